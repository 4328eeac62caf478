"""Reading JSON whose shape nobody promised. A value of the wrong type reads as empty."""

import base64
import io
import math
import re
from dataclasses import dataclass

from tooltare.jsondata import JsonObject, as_object, as_string, as_text
from tooltare.models.prompt import Media


def content(value: object) -> list[JsonObject]:
    """A message's content as typed parts, whether it came as a string, one part or a list."""
    entries = value if isinstance(value, list) else [value]
    parts = ({"type": "text", "text": entry} if isinstance(entry, str) else entry for entry in entries)
    return [part for part in parts if isinstance(part, dict)]


def unknown_part(part: JsonObject) -> str:
    """The text to count for a part of a type that is not known here, less its bookkeeping and opaque payloads."""
    return as_text(_readable(part))


def _readable(value: object) -> object:
    if isinstance(value, list):
        return [_readable(entry) for entry in value]
    if not isinstance(value, dict):
        return "" if isinstance(value, str) and len(value) > 1000 and " " not in value else value
    return {key: _readable(entry) for key, entry in value.items() if key not in ("cache_control", "id", "status")}


def error_of(event: JsonObject) -> str | None:
    """The message of an error, which all four APIs put under the same key."""
    error = event.get("error")
    return (as_string(as_object(error).get("message")) or as_text(error)) if error else None


# MERGED: The size of an attachment, which is what providers bill it by.

# An image's size is in its header, which follows at most a few segments of metadata.
HEADER_CHARS = 400_000


@dataclass(frozen=True)
class Size:
    width: int
    height: int

    def scaled(self, factor: float) -> "Size":
        """Providers shrink an image but never enlarge it."""
        return Size(*(max(1, int(side * min(factor, 1))) for side in (self.width, self.height)))

    def within(self, side: int) -> "Size":
        return self.scaled(side / max(self.width, self.height))

    def tiles(self, side: int) -> int:
        return math.ceil(self.width / side) * math.ceil(self.height / side)


USUAL_IMAGE = Size(1024, 768)


def image_size(image: Media) -> Size:
    """The size in pixels, or a usual one when the request holds only an address."""
    import imagesize  # type: ignore[import-untyped]

    try:
        width, height = imagesize.get(io.BytesIO(_bytes(image.data[:HEADER_CHARS])))
    except ValueError:
        return USUAL_IMAGE
    return Size(width, height) if width > 0 and height > 0 else USUAL_IMAGE


def pages(document: Media) -> int:
    """The pages that a PDF declares outside its compressed streams, and at least one."""
    return max(1, len(re.findall(rb"/Type\s*/Page\b", _bytes(document.data))))


def _bytes(data: str) -> bytes:
    encoded = data.rpartition(",")[2]
    try:
        return base64.b64decode(encoded[: len(encoded) // 4 * 4].replace("-", "+").replace("_", "/"))
    except ValueError:
        return b""
