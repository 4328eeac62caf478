"""Claude's rendering."""

import json

from tooltare.tokens.models import NEW_CLAUDE_VOCABULARY
from tooltare.wire.media import Size
from tooltare.wire.prompt import Definition, ToolCall, ToolResult, Turn
from tooltare.wire.rendering.template import Cost, Rendering

# The documented system prompt for tool use, as (auto, forced), from each version on.
PREAMBLES = {
    (3, 0): (313, 315),
    (4, 5): (496, 588),
    (4, 6): (497, 589),
    (4, 7): (675, 804),
    (4, 8): (290, 410),
    (5, 0): (354, 474),
}


class ClaudeRendering(Rendering):
    @property
    def checked(self) -> bool:
        return self.model.version < NEW_CLAUDE_VOCABULARY or not self.prompt.tools

    def request(self) -> Cost:
        return Cost(frame=4 + 30 * bool(self.prompt.thinking))

    def tool_preamble(self) -> Cost:
        version = max((since for since in PREAMBLES if since <= self.model.version), default=(3, 0))
        return Cost(frame=PREAMBLES[version][self.prompt.forced])

    def definition(self, tool: Definition) -> Cost:
        shown = {"description": tool.description} if tool.description else {}
        return Cost(json.dumps({**shown, "name": tool.name, "parameters": tool.schema}, sort_keys=True), 6)

    def turn(self, turn: Turn) -> Cost:
        return Cost(frame=3)

    def call(self, call: ToolCall) -> Cost:
        return Cost(call.name + call.arguments, 40)

    def result(self, result: ToolResult) -> Cost:
        return Cost(result.text, 10)

    def image(self, size: Size, *, low_detail: bool) -> int:
        return min(size.within(1568).tiles(28), 1568)
