"""The bytes of a streamed reply, as events for a splicer and back. An event that needs no change keeps its bytes."""

import json
from collections.abc import Collection, Iterable
from typing import Any

from tooltare.jsondata import JsonObject, as_string
from tooltare.models.prompt import ToolCall
from tooltare.proxy.fit.apis.base import Dialect
from tooltare.proxy.record.exchange import MAX_BODY_BYTES
from tooltare.sse import Event, EventReader

_DONE = b"[DONE]"


def parsed(data: bytes) -> Any:
    """A JSON value, or None."""
    try:
        return json.loads(data)
    except ValueError:
        return None


class ReplyStream:
    """The one stream that the client gets for all the rounds of a turn."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._splicer = dialect.splicer()
        self.start_round(())

    def start_round(self, own: Collection[str], *, holds_end: bool = False) -> None:
        self._splicer.start_round(own)
        self._splicer.holds_end = holds_end
        self._reader = EventReader(MAX_BODY_BYTES)
        self._done = False
        self.events: list[JsonObject] = []  # of this round

    @property
    def ended(self) -> bool:
        """The model finished its reply, and was not cut off."""
        return self._splicer.ended or self._done

    @property
    def complete(self) -> bool:
        return self._splicer.complete or self._done

    def feed(self, chunk: bytes) -> bytes:
        forward = b"".join(map(self._forward, self._reader.feed(chunk)))
        # Routers send comments to keep a slow reply's connection open.
        return forward or (b":\n\n" if chunk.startswith(b":") and chunk.endswith(b"\n\n") else b"")

    def add_call(self, call: ToolCall) -> None:
        self._splicer.add_call(call)

    def close(self, note: str) -> bytes:
        """What is left to send when no round follows."""
        closing = self._splicer.close(note) if self._splicer.closing or note else []
        return self._encoded(closing) + (_framed(Event(b"message", _DONE)) if self._done else b"")

    def error(self, error: JsonObject) -> bytes:
        return self._encoded([self.dialect.error_event(error)])

    def _forward(self, event: Event) -> bytes:
        if event.data.strip() == _DONE:
            self._done = True
            return b""
        if not isinstance(value := parsed(event.data), dict):
            return _framed(event)
        self.events.append(value)
        shown = self._splicer.feed(value)
        return _framed(event) if shown == [value] else self._encoded(shown)

    def _encoded(self, events: Iterable[JsonObject]) -> bytes:
        def name(event: JsonObject) -> bytes:
            return (self.dialect.names_events and as_string(event.get("type")).encode()) or b"message"

        return b"".join(_framed(Event(name(e), json.dumps(e, separators=(",", ":")).encode())) for e in events)


def _framed(event: Event) -> bytes:
    name = b"" if event.name == b"message" else b"event: %b\n" % event.name
    return b"%bdata: %b\n\n" % (name, event.data.replace(b"\n", b"\ndata: "))
