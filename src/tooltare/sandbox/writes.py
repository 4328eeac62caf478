"""What a script has changed, in few words. A value is kept whole or not at all, since masking comes later."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from tooltare.catalog.prose import compact_json
from tooltare.protocol.result import ToolResult

VALUE_CHARS = 60
ANSWER_CHARS = 160
WRITES_WITH_ANSWERS = 20


class Write:
    def __init__(self, tool: str, arguments: Mapping[str, Any]) -> None:
        texts = {name: compact_json(value) for name, value in arguments.items()}
        shown = (f"{name}={text if len(text) <= VALUE_CHARS else '...'}" for name, text in texts.items())
        self.call = f"{tool}({', '.join(shown)})"
        self.state: Literal["done", "error", "no answer yet, so it may have happened"]
        self.state = "no answer yet, so it may have happened"
        self.answer = ""

    def answered(self, result: ToolResult) -> None:
        self.state = "error" if result.is_error else "done"
        if result.size < 10 * ANSWER_CHARS and len(result.text) <= ANSWER_CHARS and "\n" not in result.text:
            self.answer = result.text


def listed(heading: str, writes: Sequence[Write]) -> str:
    """A short answer often holds the id of what was made."""
    brief = len(writes) > WRITES_WITH_ANSWERS
    lines = (f"{w.call}: {w.state}" + ("" if brief or not w.answer else f", {w.answer}") for w in writes)
    return "\n  ".join([heading, *lines])
