"""The two parts of a result that a model may be shown as text. Which one it gets depends on the client."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import msgspec

from tooltare.gateway.protocol.result import ToolResult
from tooltare.tools.outline import joined

type Part = Literal["text", "structured"]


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

    def data(self, part: Part | None = None) -> str:
        """What paths and fields apply to: unless a part is asked for, the one that a script would get."""
        return self.structured if self.structured and part != "text" else joined(self.texts)

    @property
    def chars(self) -> int:
        """The size of the larger part. A copy of an image in the structured part is still an image."""
        payloads = (block.get("data") or block["resource"]["blob"] for block in self.media)
        copies = sum(len(payload) for payload in payloads if payload[:64] in self.structured)
        return max(len(self.text), len(self.structured) - copies)

    @property
    def main(self) -> Part:
        """The text, unless it is only a summary of the structured part."""
        return "text" if 2 * len(self.text) >= len(self.structured) else "structured"

    def get(self, part: Part) -> str:
        return self.text if part == "text" else self.structured


def _text(block: dict[str, Any]) -> str | None:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"data": str(payload)} | {"resource": {"blob": str(payload)}} if payload:
            return None
        case {"resource": {"text": str(text), "uri": str(uri)}}:
            return f"{uri}\n{text}"
    return msgspec.json.encode(block).decode()
