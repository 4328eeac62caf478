"""The text that `--keep-bodies` leaves on disk, without the keys."""

import json
import time
from collections.abc import Iterable
from pathlib import Path

from tooltare import paths
from tooltare.files import write_atomic
from tooltare.protocol.messages import Json
from tooltare.wire.fields import tables

STRUCK = "(removed)"
# A shorter key is a placeholder such as `EMPTY`, and striking it would damage ordinary text.
MIN_KEY_CHARS = 8
# Where routers, and the providers' own MCP connectors, take credentials in a body.
_KEY_FIELDS = ("api_key", "authorization", "authorization_token", "headers", "extra_headers")


def bodies_dir() -> Path:
    return paths.state_dir() / "bodies"


def keep_bodies(number: int, started: float, request: Json, reply: bytes, keys: Iterable[str]) -> None:
    """Write a turn's request, in the form that `measure` reads, and its reply. Changes `request`."""
    for holder in (request, *tables(request.get("mcp_servers")), *tables(request.get("tools"))):
        holder.update({field: STRUCK for field in _KEY_FIELDS if field in holder})
    stem = f"{time.strftime('%Y%m%d-%H%M%S', time.localtime(started))}-{number:06}"
    text = json.dumps(request, ensure_ascii=False).encode(errors="backslashreplace")
    for name, data in (("request.json", text), ("reply.txt", reply)):
        for key in keys:
            if len(key) >= MIN_KEY_CHARS:
                data = data.replace(key.encode(), STRUCK.encode())
        write_atomic(bodies_dir() / f"{stem}.{name}", data, durable=False)
