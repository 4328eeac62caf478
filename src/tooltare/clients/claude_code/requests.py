"""The first request of a Claude Code session, rebuilt from its transcript.

The transcript holds the system prompt and tools as a shape, and the injected messages as blobs, each under a hash.
"""

from collections.abc import Iterable

from tooltare.errors import TooltareError
from tooltare.protocol.messages import Json, table
from tooltare.wire.anthropic import read_usage
from tooltare.wire.fields import content, string
from tooltare.wire.saved import SavedRequest


def is_transcript(row: Json) -> bool:
    kind = string(row.get("type"))
    return kind.startswith(("api-request", "file-history-")) or bool(kind and ("sessionId" in row or "leafUuid" in row))


def first_request(rows: Iterable[Json]) -> SavedRequest:
    shapes: dict[str, Json] = {}
    blobs: dict[str, Json] = {}
    typed: Json = {}
    body: Json = {}
    for row in rows:
        kind, message = row.get("type"), table(row.get("message"))
        if kind == "api-request-shape":
            shapes[string(row.get("shapeHash"))] = table(row.get("shape"))
        elif kind == "api-request-blob":
            blobs[string(row.get("hash"))] = message
        elif kind == "user":
            typed = message
        elif kind == "api-request" and not row.get("keep") and (shape := shapes.get(string(row.get("shapeHash")))):
            # A message that went out as it was typed has no blob.
            messages = [blobs.get(string(part.get("text")), typed) for part in content(row.get("tail"))]
            body = table(row.get("params")) | shape | {"messages": messages}
        elif kind == "assistant" and body:
            usage = read_usage(table(message.get("usage")))
            return SavedRequest(body, "/v1/messages", usage.input if usage else None)
    if not body:
        raise TooltareError(
            "this Claude Code transcript has no request rows, which older versions don't write."
            " Run `tooltare measure -- claude` instead."
        )
    return SavedRequest(body, "/v1/messages")
