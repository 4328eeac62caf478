"""The one reader of server-sent events, for MCP servers' streams and models' replies.

It works on bytes, in linear time. An event's data is JSON that is often only relayed, so it is not decoded here.
"""

from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import NamedTuple

from tooltare.errors import MessageTooLargeError

# The wait before reconnecting, until the server names one, and the bounds on what it may name.
DEFAULT_RETRY_SECONDS = 1.0
MIN_RETRY_SECONDS, MAX_RETRY_SECONDS = 0.05, 300.0


class Event(NamedTuple):
    name: bytes
    data: bytes


def read_events(stream: bytes) -> Iterator[Event]:
    """The events of a stream that is over. A last event that lacks its closing blank line counts too."""
    return EventReader(limit=len(stream)).feed(stream + b"\n\n")


class EventReader:
    """Turns the chunks of one stream into events. Raises MessageTooLargeError for an event of over `limit` bytes.

    A stream may outlive its connection: `last_id` and `retry` say where and when to resume it.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.last_id = b""
        self.retry = DEFAULT_RETRY_SECONDS
        self.restart()

    def restart(self) -> None:
        """Forget the event that a lost connection left unfinished."""
        self._line: list[bytes] = []
        self._data: list[bytes] = []
        self._name, self._id = b"", self.last_id
        self._size = 0
        self._after_cr = False

    def feed(self, chunk: bytes) -> Iterator[Event]:
        if not chunk:
            return
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        start = 0
        while (end := chunk.find(b"\n", start)) >= 0:
            self._keep(chunk[start:end])
            line, self._line, start = b"".join(self._line), [], end + 1
            if line:
                self._read_field(line.removeprefix(BOM_UTF8))
            elif event := self._finish():
                yield event
        self._keep(chunk[start:])

    def _keep(self, part: bytes) -> None:
        self._line.append(part)
        self._size += len(part)
        if self._size > self._limit:
            raise MessageTooLargeError(self._limit)

    def _read_field(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        if name == b"data":
            self._data.append(value.removeprefix(b" "))
            return
        self._size -= len(line)  # comments may keep a stream alive for weeks
        value = value.strip()
        if name == b"event":
            self._name = value
        elif name == b"id" and b"\0" not in value:
            self._id = value
        elif name == b"retry" and value.isdigit():
            self.retry = min(max(float(value) / 1000, MIN_RETRY_SECONDS), MAX_RETRY_SECONDS)

    def _finish(self) -> Event | None:
        event = Event(self._name or b"message", b"\n".join(self._data))
        self.last_id, self._name, self._data, self._size = self._id, b"", [], 0
        return event if event.data else None
