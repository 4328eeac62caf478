"""A tool's result, parsed no deeper than its reader asks.

Fields stay the bytes that the server sent, so relaying costs no parsing and changes no number or unknown key.
"""

import json
import re
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import msgspec
from msgspec import Raw

type Fields = dict[str, Raw]

INPUT_REQUIRED = Raw(b'"input_required"')
_NULL = Raw(b"null")
_TRUE = Raw(b"true")
# An image under this size is not worth the search for it.
SMALL_BYTES = 1024


def raw(value: object) -> Raw:
    return value if isinstance(value, Raw) else Raw(msgspec.json.encode(value))


def exact_number(text: str) -> float | Raw:
    """A JSON number as a float, or as its own digits where a float would be written back differently, as 3.10 is."""
    digits, number = text.encode(), float(text)
    return number if msgspec.json.encode(number) == digits else Raw(digits)


_decode_exactly = msgspec.json.Decoder(float_hook=exact_number).decode
NEGATIVE_ZERO = re.compile(rb"-0[\s,\]}]")
MAX_INT_CHARS = 4000  # Python refuses to convert much longer ones


def parse_exactly(data: bytes | Raw) -> Any:
    """Parse JSON so that encoding the value again gives every number the digits that it had."""
    if not NEGATIVE_ZERO.search(data):
        with suppress(msgspec.ValidationError):
            return _decode_exactly(data)

    def integer(text: str) -> int | Raw:
        return Raw(text.encode()) if text == "-0" or len(text) > MAX_INT_CHARS else int(text)

    return json.loads(bytes(data), parse_float=exact_number, parse_int=integer)


class ToolResult:
    def __init__(self, fields: Fields) -> None:
        self.fields = fields

    @classmethod
    def of(cls, value: dict[str, Any]) -> Self:
        return cls({key: raw(item) for key, item in value.items()})

    @classmethod
    def saying(cls, text: str, *, is_error: bool = False) -> Self:
        return cls.of({"content": [{"type": "text", "text": text}], **({"isError": True} if is_error else {})})

    @property
    def size(self) -> int:
        """Bytes on the wire: never less than the characters that a model could be shown."""
        return sum(map(len, self.fields.values()))

    @cached_property
    def text_size(self) -> int:
        """Bytes that a model would read as text: clients show the content or its structured copy, and no base64."""
        content = self.fields.get("content", _NULL)
        size = len(content)
        # Unparsed content is first searched for a sign of media. `rfind` was measured to be faster than `in`.
        if size > SMALL_BYTES and ("content" in vars(self) or bytes(content).rfind(b'"mimeType"') >= 0):
            size -= sum(len(media_data(block)) for block in self.content)
        return max(size, len(self.fields.get("structuredContent", _NULL)))

    @property
    def is_error(self) -> bool:
        return self.fields.get("isError") == _TRUE

    @property
    def asks(self) -> bool:
        """Whether this is a modern server's question, and no result yet."""
        return self.fields.get("resultType") == INPUT_REQUIRED

    @cached_property
    def content(self) -> list[dict[str, Any]]:
        blocks = msgspec.json.decode(self.fields.get("content", _NULL))
        return [block for block in blocks if isinstance(block, dict)] if isinstance(blocks, list) else []

    @property
    def text(self) -> str:
        """The text blocks, one after another."""
        texts = (block.get("text") for block in self.content if block.get("type") == "text")
        return "\n".join(text for text in texts if isinstance(text, str))

    @property
    def structured(self) -> Raw | None:
        """`structuredContent` as JSON bytes."""
        value = self.fields.get("structuredContent", _NULL)
        return None if value == _NULL else value

    def replace(self, **changes: object) -> Self:
        """A copy with these fields set, or removed where the value is None."""
        kept = {key: value for key, value in self.fields.items() if key not in changes}
        return type(self)(kept | {key: raw(value) for key, value in changes.items() if value is not None})

    def with_note(self, text: str) -> Self:
        """A copy with one more text block, unless `text` is empty."""
        return self.replace(content=[*self.content, {"type": "text", "text": text}]) if text else self

    def to_dict(self) -> dict[str, Any]:
        return {key: msgspec.json.decode(value) for key, value in self.fields.items()}


def media_data(block: dict[str, Any]) -> str:
    """The base64 of an image, audio or binary resource block. Empty for a block that a model would read as text."""
    match block:
        case {"type": "text"}:
            return ""
        case {"data": str(data)} | {"resource": {"blob": str(data)}}:
            return data
    return ""
