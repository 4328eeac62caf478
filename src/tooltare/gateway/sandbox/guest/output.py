"""What a script gives back: what it prints, its last value, and images."""

import codecs
import io
import json
from typing import Any, TextIO

MAX_MEDIA_DEPTH = 3
MAX_MEDIA_ITEMS = 200  # a longer list is data, and looking through it would slow every call
WRITE_BYTES = 2**20  # so that the limit on output stops one huge `print` early

shown_media: list[dict[str, Any]] = []


class Attachment(dict[str, Any]):
    """An MCP image or audio block. Printing it attaches it to the result, in place of a wall of base64."""

    def __repr__(self) -> str:
        block = {key: self[key] for key in ("type", "data", "mimeType")}
        if block not in shown_media:
            shown_media.append(block)
        return f"<{self['mimeType']}, attached>"


def marked_media(value: Any, depth: int = MAX_MEDIA_DEPTH) -> Any:
    """`value`, with the media blocks near its top turned into `Attachment`."""
    match value:
        case {"type": "image" | "audio", "data": str(), "mimeType": str()}:
            return Attachment(value)
    if depth and type(value) in (dict, list, tuple) and len(value) <= MAX_MEDIA_ITEMS:
        if isinstance(value, dict):
            return {key: marked_media(item, depth - 1) for key, item in value.items()}
        return type(value)(marked_media(item, depth - 1) for item in value)
    return value


def written(value: Any) -> str:
    """The last expression's value as text: JSON where it is JSON, so that a large one can be read back by field."""
    value = marked_media(value)
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list) and value and all(item is None for item in value):
        return ""  # a `gather` or a comprehension that was there for its effects
    if isinstance(value, Attachment):
        repr(value)
        return ""
    if isinstance(value, dict | list):
        try:
            return json.dumps(_without_media(value), ensure_ascii=False, allow_nan=False)
        except (TypeError, ValueError):
            pass
    return str(value)


def _without_media(value: Any, depth: int = MAX_MEDIA_DEPTH) -> Any:
    if isinstance(value, Attachment):
        return repr(value)
    if depth and isinstance(value, dict):
        return {key: _without_media(item, depth - 1) for key, item in value.items()}
    if depth and isinstance(value, list | tuple) and len(value) <= MAX_MEDIA_ITEMS:
        return [_without_media(item, depth - 1) for item in value]
    return value


class OutputStream(io.RawIOBase):
    """Makes a full text stream of the engine's bare one. Each line leaves at once, so it survives a hard stop."""

    def __init__(self, stream: TextIO) -> None:
        self.chars = 0
        self.text = io.TextIOWrapper(io.BufferedWriter(self), "utf-8", "backslashreplace", line_buffering=True)
        self._stream = stream
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        piece = data[:WRITE_BYTES]
        self.chars += self._stream.write(self._decode(piece))
        return len(piece)
