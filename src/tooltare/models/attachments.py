"""The size of an image or a document in a request, which is what providers bill it by."""

import base64
import io
import math
import re
from dataclasses import dataclass

from tooltare.models.prompt import Media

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
