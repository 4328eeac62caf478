"""The two parts of a result that a model may be shown as text. Which one it gets depends on the client."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import msgspec

from tooltare.gateway.protocol.result import ToolResult, media_data
from tooltare.tools.outline import joined

type PartName = Literal["text", "structured"]


@dataclass(frozen=True)
class Parts:
    texts: list[str]  # every block that is not media: text, embedded text resources and links
    structured: str
    media: list[dict[str, Any]]

    @classmethod
    def of(cls, result: ToolResult) -> Self:
        texts = [(block, _text(block)) for block in result.content]
        structured = "" if result.structured is None else str(result.structured, "utf-8")
        media = [block for block, text in texts if text is None]
        return cls([text for _, text in texts if text is not None], structured, media)

    @cached_property
    def text(self) -> str:
        return "\n".join(self.texts)

    def data(self, part: PartName | None = None) -> str:
        """What paths and fields apply to: unless a part is asked for, the one that a script would get."""
        return self.structured if self.structured and part != "text" else joined(self.texts)

    @property
    def chars(self) -> int:
        """The size of the larger part. A copy of an image in the structured part is still an image."""
        payloads = map(media_data, self.media)
        copies = sum(len(payload) for payload in payloads if payload[:64] in self.structured)
        return max(len(self.text), len(self.structured) - copies)

    @property
    def main(self) -> PartName:
        """The text, unless it is only a summary of the structured part."""
        return "text" if 2 * len(self.text) >= len(self.structured) else "structured"

    def get(self, part: PartName) -> str:
        return self.text if part == "text" else self.structured


def _text(block: dict[str, Any]) -> str | None:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case _ if media_data(block):
            return None
        case {"resource": {"text": str(text), "uri": str(uri)}}:
            return f"{uri}\n{text}"
    return msgspec.json.encode(block).decode()


def data_of(result: ToolResult) -> Any:
    """Several blocks give a list, unless they are all plain text. Media stay MCP blocks."""
    if result.structured is not None:
        return _with_media(_parsed(str(result.structured, "utf-8")), result)
    if "structuredContent" in result.fields and not result.content:
        return None
    values = [_block(block) for block in result.content]
    if len(values) == 1:
        return values[0]
    all_text = all(block.get("type") == "text" for block in result.content)
    return result.text if all_text and not any(isinstance(value, dict | list) for value in values) else values


def _with_media(value: Any, result: ToolResult) -> Any:
    """An image beside structured content would otherwise be out of the script's reach."""
    if b'"mimeType"' not in bytes(result.fields.get("content", b"")) or not isinstance(value, dict):
        return value
    structured = bytes(result.fields["structuredContent"])
    media = [b for b in result.content if (data := media_data(b)) and data[:64].encode() not in structured]
    return {"media": media} | value if media else value


def _block(block: dict[str, Any]) -> Any:
    match block:
        case {"type": "text", "text": str(text)} | {"type": "resource", "resource": {"text": str(text)}}:
            return _parsed(text)
    return block


def _parsed(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        pass
    # Python servers write NaN, and JavaScript ones cut an emoji in half. Only the slower parser reads those.
    try:
        return json.loads(text) if text[:64].lstrip().startswith(("{", "[")) else text
    except (ValueError, RecursionError):
        return text
