"""Gemini's rendering. Only its prices for images and pages are published."""

from tooltare.jsondata import as_text
from tooltare.models.attachments import Size
from tooltare.models.prompt import Definition, MessageStart
from tooltare.models.rendering.template import Cost, Rendering

TILE_TOKENS = 258


class GeminiRendering(Rendering):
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
