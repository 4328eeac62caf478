"""The renderings that are assumed: a usual chat template, for every model whose own is not known, and Gemini's."""

import json
from dataclasses import dataclass

from tooltare.jsondata import as_text
from tooltare.models.attachments import Size
from tooltare.models.model import Model
from tooltare.models.prompt import Definition, MessageStart, Namespace, Prompt, Reasoning, ToolCall, ToolResult


@dataclass(frozen=True, slots=True)
class Cost:
    """Text to count, and the tokens of the provider's own around it."""

    text: str = ""
    frame: int = 0


class Rendering:
    """A template prints one JSON object for each tool and each call, and a few marks around each message."""

    page_tokens = 1600  # a page of a PDF, as text and as a picture

    def __init__(self, model: Model, prompt: Prompt) -> None:
        self.model = model
        self.prompt = prompt

    @property
    def checked(self) -> bool:
        """Whether this rendering of this prompt has been checked against providers' own counts."""
        return False

    def request(self) -> Cost:
        return Cost(frame=3)

    def tool_preamble(self) -> Cost:
        return Cost(frame=80)

    def output_schema(self) -> Cost:
        return Cost()  # a grammar constrains the output, and the model never reads it

    def definition(self, tool: Definition) -> Cost:
        function = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
        return Cost(json.dumps({"type": "function", "function": function}, ensure_ascii=False), 1)

    def description(self, text: str) -> str:
        """A stretch of a tool's description, as it stands inside `definition`."""
        return json.dumps(text, ensure_ascii=False)[1:-1]

    def namespace(self, group: Namespace) -> Cost:
        return Cost(f"{group.name}\n{group.description}")

    def turn(self, turn: MessageStart) -> Cost:
        return Cost(frame=5)

    def keeps(self, thought: Reasoning) -> bool:
        return not thought.spent

    def reasoning(self, thought: Reasoning) -> Cost:
        return Cost(thought.text)

    def call(self, call: ToolCall) -> Cost:
        return Cost(f'{{"name": "{call.name}", "arguments": {call.arguments}}}', 4)

    def result(self, result: ToolResult) -> Cost:
        return Cost(result.text, 4)

    def image(self, size: Size, *, low_detail: bool) -> int:
        return min(size.tiles(28), 16_384)


TILE_TOKENS = 258


class GeminiRendering(Rendering):
    """Only Gemini's prices for images and pages are published, so the rest is assumed."""

    page_tokens = TILE_TOKENS

    def request(self) -> Cost:
        return Cost()

    def tool_preamble(self) -> Cost:
        return Cost()

    def output_schema(self) -> Cost:
        return Cost(as_text(self.prompt.output_schema))

    def definition(self, tool: Definition) -> Cost:
        return Cost(as_text({"name": tool.name, "description": tool.description, "parameters": tool.schema}))

    def turn(self, turn: MessageStart) -> Cost:
        return Cost(frame=1)

    def image(self, size: Size, *, low_detail: bool) -> int:
        return TILE_TOKENS * size.within(3072).tiles(768)
