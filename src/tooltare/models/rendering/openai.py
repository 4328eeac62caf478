"""OpenAI's rendering: tools as TypeScript, as in its published harmony format, with frames read off recorded usage."""

from tooltare.jsondata import JsonObject, as_object, as_objects, as_string, as_text
from tooltare.models.attachments import Size
from tooltare.models.prompt import Definition, MessageStart, Namespace, ToolCall, ToolResult
from tooltare.models.rendering.template import Cost, Rendering

# References are written out in place, so a few that refer to each other could grow without bound.
MAX_EXPANSIONS = 200


def _declaration(tool: Definition) -> str:
    schema = as_object(tool.schema)
    arguments = f"_: {_Types(schema).of(schema, top=True)}" if schema.get("properties") else ""
    return f"{_comment(tool.description)}type {tool.name} = ({arguments}) => any;\n\n{_comment(tool.grammar)}"


def _comment(text: str) -> str:
    return "".join(f"// {line}\n" for line in map(str.strip, text.splitlines()) if line)


class _Types:
    """Writes a JSON Schema as a TypeScript type."""

    def __init__(self, root: JsonObject) -> None:
        self.defined = as_object(root.get("definitions")) | as_object(root.get("$defs"))
        self.open: set[str] = set()
        self.expansions = 0

    def of(self, schema: JsonObject, *, top: bool = False) -> str:
        kind = schema.get("type")
        if properties := as_object(schema.get("properties")):
            about = _comment(as_string(schema.get("title"))) + (
                _comment(as_string(schema.get("description"))) if top else ""
            )
            required = schema["required"] if isinstance(schema.get("required"), list) else []
            lines = (self._property(key, as_object(inner), key in required) for key, inner in properties.items())
            return f"{about}{{\n{''.join(lines)}}}"
        if "$ref" in schema:
            return self._referred(as_string(schema["$ref"]).rpartition("/")[2])
        if isinstance(values := [schema["const"]] if "const" in schema else schema.get("enum"), list):
            return " | ".join(f'"{value}"' if isinstance(value, str) else as_text(value) for value in values)
        if choices := as_objects(schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")):
            return self._union(choices)
        if isinstance(kind, list):  # each type becomes a choice, and takes a copy of the description with it
            return self._union([schema | {"type": one} for one in dict.fromkeys(map(as_string, kind))])
        if kind == "array":
            return f"{self.of(as_object(schema.get('items')))}[]"
        return "number" if kind == "integer" else as_string(kind) or "any"

    def _union(self, choices: list[JsonObject]) -> str:
        comments = [_comment(as_string(choice.get("description"))) for choice in choices]
        if len(choices) == 1 or not any(comments):
            return " | ".join(map(self.of, choices))
        return "\n" + "".join(f"{about} | {self.of(choice)}\n" for about, choice in zip(comments, choices, strict=True))

    def _property(self, key: str, schema: JsonObject, required: bool) -> str:
        title = "" if "properties" in schema else as_string(schema.get("title"))
        about = _comment(title) + _comment(as_string(schema.get("description")))
        default = f" // default: {as_text(schema['default']) or 'null'}" if schema.get("default", "") != "" else ""
        declared = f"{key}{'' if required else '?'}: {self.of(schema)}".replace(": \n", ":\n", 1)
        return f"{about}{declared},{default}\n"

    def _referred(self, name: str) -> str:
        if name in self.open or self.expansions >= MAX_EXPANSIONS:
            return "any"
        self.expansions += 1
        self.open.add(name)
        text = self.of(as_object(self.defined.get(name)))
        self.open.remove(name)
        return text


# These schema keywords constrain the output, and the model never reads them.
UNSHOWN = ("additionalProperties", "required")


class OpenAIRendering(Rendering):
    page_tokens = 500

    @property
    def checked(self) -> bool:
        """The rendering was checked for plain functions that are listed before the first message."""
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
        asked = as_object(self.prompt.output_schema)
        name, description = as_string(asked.get("name")), as_string(asked.get("description"))
        text = f"{name} {description}{as_text(_shown(asked.get('schema')))}"
        return Cost(text, 10 if self.prompt.api == "chat" else 5)

    def definition(self, tool: Definition) -> Cost:
        # The mark that opens its description and the end of the tool before it are one token.
        return Cost(_declaration(tool), -bool(tool.description))

    def description(self, text: str) -> str:
        return _comment(text)

    def namespace(self, group: Namespace) -> Cost:
        name = group.name
        return Cost(f"## {name}\n\n{_comment(group.description)}namespace {name} {{\n\n}} // namespace {name}\n\n")

    def turn(self, turn: MessageStart) -> Cost:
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
