"""Claude's rendering. The preambles are documented; the other figures are read off recorded usage."""

import json

from tooltare.jsondata import as_object
from tooltare.models.attachments import Size
from tooltare.models.model import NEW_CLAUDE_VOCABULARY
from tooltare.models.prompt import Definition, MessageStart, Reasoning, ToolCall, ToolResult
from tooltare.models.rendering.template import Cost, Rendering

# The system prompt for tool use, as (auto, forced), from each version on.
PREAMBLES = {
    (0, 0): (264, 340),
    (3, 7): (313, 315),
    (4, 5): (496, 588),
    (4, 6): (497, 589),
    (4, 7): (675, 804),
    (4, 8): (290, 410),
    (5, 0): (354, 474),
}
EARLY_PREAMBLES = {"opus": (530, 281), "sonnet": (294, 261)}
ARGUMENT_TAGS = 15
BATCH_TAGS = 28  # around the results of calls made side by side


class ClaudeRendering(Rendering):
    @property
    def checked(self) -> bool:
        return self.model.version < NEW_CLAUDE_VOCABULARY or not self.prompt.tools

    def request(self) -> Cost:
        version = self.model.version
        opening = 8 if version == (4, 7) else 3 if version > (4, 7) else 4
        adaptive = 17 if version < NEW_CLAUDE_VOCABULARY and not self.prompt.forced else 0
        return Cost(frame=opening + {"enabled": 29, "adaptive": adaptive}.get(self.prompt.thinking, 0))

    def tool_preamble(self) -> Cost:
        preamble = PREAMBLES[max(since for since in PREAMBLES if since <= self.model.version)]
        if self.model.version < (3, 7):
            preamble = next((early for size, early in EARLY_PREAMBLES.items() if size in self.model.name), preamble)
        return Cost(frame=preamble[self.prompt.forced])

    def output_schema(self) -> Cost:
        return Cost(json.dumps(as_object(self.prompt.output_schema).get("schema"), indent=2), 81)

    def definition(self, tool: Definition) -> Cost:
        shown = {"description": tool.description} if tool.description else {}
        return Cost(json.dumps({**shown, "name": tool.name, "parameters": tool.schema}, sort_keys=True), 6)

    def description(self, text: str) -> str:
        return json.dumps(text)[1:-1]

    def turn(self, turn: MessageStart) -> Cost:
        if turn.role == "system":
            return Cost(frame=int(bool(self.prompt.tools)))
        return Cost(frame=1 if turn.continues or turn.role == "developer" else 3)

    def keeps(self, thought: Reasoning) -> bool:
        return not thought.spent or self.model.version >= ((4, 5) if "opus" in self.model.name else (4, 6))

    def reasoning(self, thought: Reasoning) -> Cost:
        return Cost(thought.text, 9)

    def call(self, call: ToolCall) -> Cost:
        """Each argument is an XML element that holds a string as it is, and anything else as JSON."""
        try:
            arguments = as_object(json.loads(call.arguments))
        except ValueError:
            arguments = {"input": call.arguments}
        values = (
            f"{key}\n{v if isinstance(v, str) else json.dumps(v, ensure_ascii=False)}" for key, v in arguments.items()
        )
        frame = 25 + (ARGUMENT_TAGS - 2) * len(arguments)
        if call.batch > 1:
            frame += self.model.count(call.name) - 3 + BATCH_TAGS // call.batch
        return Cost("\n".join([call.name, *values]), frame)

    def result(self, result: ToolResult) -> Cost:
        return Cost(result.text, 15 + 8 * result.error)

    def image(self, size: Size, *, low_detail: bool) -> int:
        side, most = (1568, 1568) if self.model.version < NEW_CLAUDE_VOCABULARY else (2576, 4784)
        return min(size.within(side).tiles(28), most)
