"""The stdio framing: one message a line."""

from collections.abc import Callable

from tooltare.protocol.messages import EDGE_BYTES, Unreadable


class LineSplitter:
    """Turns chunks into lines in linear time. A line over the limit is dropped as it arrives, all but its edges."""

    def __init__(self, limit: int, on_line: Callable[[bytes], None], on_fault: Callable[[Unreadable], None]) -> None:
        self._limit, self._on_line, self._on_fault = limit, on_line, on_fault
        self._parts: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> None:
        start = 0
        while (end := chunk.find(b"\n", start)) >= 0:
            if self._parts or end - start > self._limit:
                self._keep(chunk[start:end])
                self.finish()
            elif end - start > 1:
                self._on_line(chunk[start:end])
            start = end + 1
        if start < len(chunk):
            self._keep(chunk[start:])

    def finish(self) -> None:
        """End the line in hand, as the end of the stream does."""
        line, size = b"".join(self._parts), self._size
        self._parts, self._size = [], 0
        if size > self._limit:
            self._on_fault(Unreadable.too_large(self._limit, line))
        elif size > 1:
            self._on_line(line)

    def _keep(self, part: bytes) -> None:
        self._parts.append(part)
        self._size += len(part)
        if self._size > self._limit:
            head = b"".join(piece[:EDGE_BYTES] for piece in self._parts[:EDGE_BYTES])[:EDGE_BYTES]
            self._parts = [head, b"".join(piece[-EDGE_BYTES:] for piece in self._parts[-EDGE_BYTES:])[-EDGE_BYTES:]]
