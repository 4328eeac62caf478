"""OpenAI's rendering."""

from tooltare.wire.prompt import Definition, Turn
from tooltare.wire.rendering.template import Cost, Rendering
from tooltare.wire.rendering.typescript import declaration


class OpenAIRendering(Rendering):
    @property
    def checked(self) -> bool:
        return True

    def tool_preamble(self) -> Cost:
        return Cost(frame=14)

    def definition(self, tool: Definition) -> Cost:
        return Cost(declaration(tool))

    def turn(self, turn: Turn) -> Cost:
        return Cost(frame=4)
