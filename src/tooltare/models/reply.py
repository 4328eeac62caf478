"""The usage, text and tool calls in a model's reply, streamed or plain, of any API."""

import base64
import json
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from tooltare.jsondata import JsonObject, as_object, as_objects, as_string
from tooltare.models import anthropic, chat, gemini, responses
from tooltare.models.fields import error_of
from tooltare.models.prompt import Reply
from tooltare.sse import read_events

# The opening of a frame of an AWS event stream: its length, the length of its headers, and a checksum.
_PRELUDE = struct.Struct("!II4x")
_CHECKSUM_BYTES = 4


def read_reply(data: bytes) -> Reply:
    """Read a decompressed reply. One that was cut short gives what it holds, and a foreign one gives nothing."""
    return reply_of(_events(data))


def reply_of(events: list[JsonObject]) -> Reply:
    """The reply that these parsed events, or this one whole body, make up."""
    reader = next(filter(None, map(_reader, events)), None)
    reply = reader(events) if reader else Reply()
    return replace(reply, error=reply.error or next(filter(None, map(error_of, events)), None))


def _reader(event: JsonObject) -> Callable[[list[JsonObject]], Reply] | None:
    if "done" in event and "message" in event:
        return chat.read_ollama_reply
    kind, inner = as_string(event.get("type")), as_object(event.get("response")) or event
    if "choices" in event:
        return chat.read_reply
    if "candidates" in inner or "usageMetadata" in inner:
        return gemini.read_reply
    if kind.startswith("response.") or "output" in event or event.get("object") == "response":
        return responses.read_reply
    return anthropic.read_reply if kind.startswith(("message", "content_block")) else None


def _events(data: bytes) -> list[JsonObject]:
    if data.lstrip().startswith((b"{", b"[")):
        return _parsed(data) or [found for line in data.splitlines() for found in _parsed(line)]
    if data.startswith(b"\0"):
        return list(_bedrock_events(data))
    return [found for event in read_events(data) for found in _parsed(event.data)]


def _bedrock_events(data: bytes) -> Iterator[JsonObject]:
    """Bedrock streams binary frames. Each holds the model's own event in base64, or else an error's message."""
    start = 0
    while start + _PRELUDE.size <= len(data):
        length, headers = _PRELUDE.unpack_from(data, start)
        for payload in _parsed(data[start + _PRELUDE.size + headers : start + length - _CHECKSUM_BYTES]):
            if "bytes" not in payload:
                yield {"error": payload}
            with suppress(ValueError):
                yield from _parsed(base64.b64decode(as_string(payload.get("bytes"))))
        start += max(length, _PRELUDE.size)


def _parsed(data: bytes) -> list[JsonObject]:
    try:
        value = json.loads(data.decode(errors="replace"))
    except (ValueError, RecursionError):  # `[DONE]`, a comment, or the end of a broken stream
        return []
    return as_objects(value if isinstance(value, list) else [value])
