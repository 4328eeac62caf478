"""What a recording leaves on disk besides its turns, and deleting it all: on request, or at the retention limit."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tooltare import paths, redact
from tooltare.errors import TooltareError
from tooltare.files import write_atomic
from tooltare.jsondata import JsonObject, as_objects
from tooltare.store.calls import forget_calls
from tooltare.store.database import open_store, store_path
from tooltare.store.fit_states import forget_states
from tooltare.store.state import delete_expired
from tooltare.store.turns import forget_turns

DAY_SECONDS = 86_400
STRUCK = "(removed)"


def bodies_dir() -> Path:
    return paths.state_dir() / "bodies"


def keep_bodies(number: int, started: float, request: JsonObject, reply: bytes, keys: Iterable[str]) -> None:
    """Write a turn's request, in the form that `measure` reads, and its reply, without keys. Changes `request`."""
    for holder in (request, *as_objects(request.get("mcp_servers")), *as_objects(request.get("tools"))):
        holder.update({field: STRUCK for field in redact.REQUEST_KEY_FIELDS if field in holder})
    stem = f"{time.strftime('%Y%m%d-%H%M%S', time.localtime(started))}-{number:06}"
    text = json.dumps(request, ensure_ascii=False).encode(errors="backslashreplace")
    for name, data in (("request.json", text), ("reply.txt", reply)):
        data = redact.replace_values(data, [key.encode() for key in keys], STRUCK.encode())
        write_atomic(bodies_dir() / f"{stem}.{name}", data, durable=False)


@dataclass(frozen=True)
class Forgotten:
    turns: int = 0
    calls: int = 0
    bodies: int = 0


def expire(keep_days: int) -> None:
    """Apply the retention limit."""
    delete_expired()
    forget(before=time.time() - keep_days * DAY_SECONDS)


def forget(*, before: float) -> Forgotten:
    bodies = _forget_bodies(before)
    if not store_path().exists():
        return Forgotten(bodies=bodies)
    with open_store() as store:
        gone = Forgotten(forget_turns(store, before=before), forget_calls(store, before=before), bodies)
        states = forget_states(store, before=before)
        store.commit()
        if gone.turns or gone.calls or states:
            # The store zeroes what it deletes, but the write-ahead log holds old pages while a gateway has it open.
            store.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return gone


def _forget_bodies(before: float) -> int:
    count = 0
    for path in bodies_dir().glob("*"):
        try:
            if path.stat().st_mtime < before:
                path.unlink()
                count += 1
        except FileNotFoundError:
            continue  # another process is applying the limit too
        except OSError as error:
            raise TooltareError(f"Can't delete {path}: {error.strerror}.") from error
    return count
