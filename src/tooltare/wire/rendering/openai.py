"""OpenAI's rendering: tools as TypeScript, as in its published harmony format, with frames read off recorded usage."""

from tooltare.protocol.messages import table
from tooltare.wire.fields import as_text, string
from tooltare.wire.media import Size
from tooltare.wire.prompt import Definition, Namespace, ToolCall, ToolResult, Turn
from tooltare.wire.rendering.template import Cost, Rendering
from tooltare.wire.rendering.typescript import comment, declaration

# They constrain the output, and the model never reads them.
UNSHOWN = ("additionalProperties", "required")


class OpenAIRendering(Rendering):
    page_tokens = 500

    @property
    def checked(self) -> bool:
        """It holds for plain functions that are listed before the first message."""
        tools = self.prompt.tools
        unusual = any(tool.namespace or tool.grammar or tool.deferred or tool.name == "tool_search" for tool in tools)
        up_front = all(isinstance(block, Definition) for block in self.prompt.blocks[: len(tools)])
        return up_front and not unusual and not self.model.is_open

    @property
    def _reasons(self) -> bool:
        return self.model.version >= (5, 0) or "gpt" not in self.model.name.lower()

    def request(self) -> Cost:
        return Cost(frame=2 if self._reasons else 3)

    def tool_preamble(self) -> Cost:
        if self._reasons:
            return Cost(frame=97 if self.prompt.api == "chat" else 16)
        if self.prompt.api == "responses":
            return Cost(frame=18 if self.prompt.forced else 10)
        # The tools join the system message, where there is one.
        return Cost(frame=12 if self.prompt.said_by("system", "developer") else 16)

    def output_schema(self) -> Cost:
        asked = table(self.prompt.output_schema)
        text = f"{string(asked.get('name'))} {string(asked.get('description'))}{as_text(_shown(asked.get('schema')))}"
        return Cost(text, 10 if self.prompt.api == "chat" else 5)

    def definition(self, tool: Definition) -> Cost:
        # The mark that opens its description and the end of the tool before it are one token.
        return Cost(declaration(tool), -bool(tool.description))

    def description(self, text: str) -> str:
        return comment(text)

    def namespace(self, group: Namespace) -> Cost:
        name = group.name
        return Cost(f"## {name}\n\n{comment(group.description)}namespace {name} {{\n\n}} // namespace {name}\n\n")

    def turn(self, turn: Turn) -> Cost:
        return Cost(frame=6 if self._reasons and turn.role == "assistant" else 4)

    def call(self, call: ToolCall) -> Cost:
        if self._reasons:
            return Cost(call.name + call.arguments, 9)
        # Chat Completions wraps calls made side by side in a call to `multi_tool_use.parallel`.
        return Cost(call.name + call.arguments, 13 if call.batch > 1 and self.prompt.api == "chat" else 5)

    def result(self, result: ToolResult) -> Cost:
        return Cost(result.text, self.model.count(result.name))

    def image(self, size: Size, *, low_detail: bool) -> int:
        if self._reasons:
            return min(size.within(2048).tiles(32), 2500)
        fitted = size.within(2048)
        return 85 + (0 if low_detail else 170 * fitted.scaled(768 / min(fitted.width, fitted.height)).tiles(512))


def _shown(schema: object) -> object:
    if isinstance(schema, dict):
        return {key: _shown(value) for key, value in schema.items() if key not in UNSHOWN}
    return [_shown(entry) for entry in schema] if isinstance(schema, list) else schema
