"""The first request of a Claude Code session, rebuilt from its transcript.

The transcript holds the system prompt and tools as a shape, and the injected messages as blobs, each under a hash.
"""

from collections.abc import Iterable

from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, as_object, as_string
from tooltare.models.anthropic import read_usage
from tooltare.models.fields import content
from tooltare.models.saved import SavedRequest


def is_transcript(row: JsonObject) -> bool:
    kind = as_string(row.get("type"))
    return kind.startswith(("api-request", "file-history-")) or bool(kind and ("sessionId" in row or "leafUuid" in row))


def first_request(rows: Iterable[JsonObject]) -> SavedRequest:
    shapes: dict[str, JsonObject] = {}
    blobs: dict[str, JsonObject] = {}
    typed: JsonObject = {}
    body: JsonObject = {}
    for row in rows:
        kind, message = row.get("type"), as_object(row.get("message"))
        if kind == "api-request-shape":
            shapes[as_string(row.get("shapeHash"))] = as_object(row.get("shape"))
        elif kind == "api-request-blob":
            blobs[as_string(row.get("hash"))] = message
        elif kind == "user":
            typed = message
        elif kind == "api-request" and not row.get("keep") and (shape := shapes.get(as_string(row.get("shapeHash")))):
            # A message that went out as it was typed has no blob.
            messages = [blobs.get(as_string(part.get("text")), typed) for part in content(row.get("tail"))]
            body = as_object(row.get("params")) | shape | {"messages": messages}
        elif kind == "assistant" and body:
            usage = read_usage(as_object(message.get("usage")))
            return SavedRequest(body, "/v1/messages", usage.input if usage else None)
    if not body:
        raise TooltareError(
            "this Claude Code transcript has no request rows, which older versions don't write."
            " Run `tooltare measure -- claude` instead."
        )
    return SavedRequest(body, "/v1/messages")
