"""The one reading of a result: what a script receives, and what the shape, `path`, `fields` and `search` apply to."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import msgspec
from msgspec import Raw

from tooltare.gateway.protocol.result import ToolResult, media_data, parse_exactly
from tooltare.tools.outline import QUICK_SEARCH, as_json, infer, looks_like_json
from tooltare.tools.shape import Scalar, Shape

type PartName = Literal["text", "structured"]

# Structured content up to this size may be only metadata, whatever the size of the text beside it.
METADATA_CHARS = 1000
_WRAPPER = re.compile(r'\s*\{\s*"result"\s*:')
_members = msgspec.json.Decoder(dict[str, Raw]).decode


@dataclass(frozen=True)
class Reading:
    """A result's data: JSON as the server wrote it, or plain text."""

    text: str
    is_json: bool
    mixed_blocks: bool = False  # the JSON is a list of content blocks of different kinds, such as data and then prose


class Parts:
    """A result's text and structured content, either of which a client may show the model, and its media."""

    def __init__(self, result: ToolResult) -> None:
        self._result = result
        self._blocks = result.content
        self.media = [block for block in self._blocks if media_data(block)]
        self.text = "\n".join(_shown(block) for block in self._blocks if not media_data(block))

    @cached_property
    def structured(self) -> str:
        return "" if self._result.structured is None else str(self._result.structured, "utf-8")

    @property
    def chars(self) -> int:
        """The size of the larger part. A copy of an image in the structured part is still an image."""
        copies = sum(len(payload) for payload in map(media_data, self.media) if payload[:64] in self.structured)
        return max(len(self.text), len(self.structured) - copies)

    @property
    def main(self) -> PartName:
        """The part that is previewed and paged: the text, unless it is only a summary of the structured part."""
        return "text" if 2 * len(self.text) >= len(self.structured) else "structured"

    def get(self, part: PartName) -> str:
        return self.text if part == "text" else self.structured

    @property
    def exact_text(self) -> str:
        """The text as the server sent it, with nothing parsed. Without any, the JSON of the structured content."""
        bodies = [body for body in map(_body, self._blocks) if body is not None]
        return "\n".join(bodies) if bodies else self.structured

    @property
    def unchecked_json(self) -> bytes | None:
        """The data in the usual case, one text block that looks like JSON. It may still turn out not to parse.

        A caller that parses it anyway saves the pass in which `reading` checks that.
        """
        is_one_block = not self.structured and len(self._blocks) == 1
        return text.strip().encode() if is_one_block and looks_like_json(text := self.exact_text) else None

    def reading(self, part: PartName | None = None) -> Reading:
        """The result's data, or that of one part alone."""
        if part == "structured":
            return Reading(self.structured, is_json=True)
        return self._of_blocks if part == "text" else self._of_result

    def shape(self, search: int = QUICK_SEARCH) -> Shape:
        """The shape of the data. `search` is how many items of a list are searched for rare nulls and fields."""
        with suppress(ValueError, RecursionError):
            if unchecked := self.unchecked_json:
                return infer(Raw(unchecked), search)
        reading = self.reading()
        data = as_json(reading.text) or Raw(reading.text.strip().encode()) if reading.is_json else None
        return Scalar("str") if data is None else infer(data, search)

    @cached_property
    def _of_blocks(self) -> Reading:
        """Only an object or array counts as JSON: the text `3.10` or `true` stays text."""
        bodies = [_body(block) for block in self._blocks]
        parses = [body is not None and as_json(body) is not None for body in bodies]
        if None not in bodies and not any(parses):
            return Reading(self.exact_text, is_json=False)
        items = [
            body if body and is_json else _encoded(block if body is None else body)
            for block, body, is_json in zip(self._blocks, bodies, parses, strict=True)
        ]
        if len(items) == 1:
            return Reading(items[0], is_json=True)
        return Reading(f"[{','.join(items)}]", is_json=True, mixed_blocks=any(parses) and not all(parses))

    @cached_property
    def _of_result(self) -> Reading:
        if not self.structured:
            is_null = "structuredContent" in self._result.fields and not self._blocks
            return Reading("null", is_json=True) if is_null else self._of_blocks
        if not self.structured.startswith("{"):
            return Reading(self.structured, is_json=True)
        return self._unwrapped() or self._with_extras()

    def _unwrapped(self) -> Reading | None:
        """The Python SDKs put whatever is not an object under `result`, and send the value itself as the content."""
        if not _WRAPPER.match(self.structured) or len(members := _members(self.structured)) > 1:
            return None
        inner = str(members["result"], "utf-8")
        if inner.startswith('"'):
            return self._of_blocks if msgspec.json.decode(inner) == self.exact_text and self._blocks else None
        if self.media or _WRAPPER.match(self.text) or not (self._blocks or inner in ("[]", "null")):
            return None
        # Metadata such as `{"result": true}` only looks like the wrapper: the text beside it holds more than it does.
        text_says_more = len(inner) <= METADATA_CHARS and len("".join(self.text.split())) > len(inner)
        return None if text_says_more and not self._repeats_text() else Reading(inner, is_json=True)

    def _with_extras(self) -> Reading:
        """The structured content, plus the media and the text that it lacks, which a script could not else reach."""
        extras = {}
        if media := [block for block in self.media if media_data(block)[:64] not in self.structured]:
            extras["media"] = _encoded(media)
        if self.text and len(self.structured) <= max(METADATA_CHARS, len(self.text) // 2) and not self._repeats_text():
            is_json = as_json(self.exact_text) is not None
            extras["data" if is_json else "text"] = self.exact_text if is_json else _encoded(self.exact_text)
        if not extras:
            return Reading(self.structured, is_json=True)
        taken = _members(self.structured)
        added = ",".join(f'"{f"_{key}" if key in taken else key}":{value}' for key, value in extras.items())
        return Reading(f"{self.structured.rstrip()[:-1]}{',' if taken else ''}{added}}}", is_json=True)

    def _repeats_text(self) -> bool:
        """Whether the structured content is the text over again, or has it as one of its values."""
        text = self.exact_text
        if text == self.structured:
            return True
        whole = parse_exactly(self.structured.encode())
        if text in whole.values() or _encoded(text) in _encoded(whole):
            return True
        if not self._of_blocks.is_json:
            return False
        try:
            whole = json.loads(self.structured)
            return json.loads(self._of_blocks.text) in (whole, *whole.values())
        except ValueError:  # a number with more digits than Python reads
            return False


def _encoded(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _body(block: dict[str, Any]) -> str | None:
    """The text of a text block or an embedded text resource."""
    match block:
        case {"type": "text", "text": str(text)} | {"resource": {"text": str(text)}}:
            return text
    return None


def _shown(block: dict[str, Any]) -> str:
    """A block that is not media, as a model would read it."""
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"resource": {"text": str(text), "uri": str(uri)}}:
            return f"{uri}\n{text}"
    return _encoded(block)
