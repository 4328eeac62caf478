"""A tool as the TypeScript that OpenAI's models read."""

from tooltare.protocol.messages import Json, table
from tooltare.wire.fields import as_text, string, tables
from tooltare.wire.prompt import Definition

# References are written out in place, so a few that refer to each other could grow without bound.
MAX_EXPANSIONS = 200


def declaration(tool: Definition) -> str:
    schema = table(tool.schema)
    arguments = f"_: {_Types(schema).of(schema, top=True)}" if schema.get("properties") else ""
    return f"{comment(tool.description)}type {tool.name} = ({arguments}) => any;\n\n{comment(tool.grammar)}"


def comment(text: str) -> str:
    return "".join(f"// {line}\n" for line in map(str.strip, text.splitlines()) if line)


class _Types:
    def __init__(self, root: Json) -> None:
        self.defined = table(root.get("definitions")) | table(root.get("$defs"))
        self.open: set[str] = set()
        self.expansions = 0

    def of(self, schema: Json, *, top: bool = False) -> str:
        kind = schema.get("type")
        if properties := table(schema.get("properties")):
            about = comment(string(schema.get("title"))) + (comment(string(schema.get("description"))) if top else "")
            required = schema["required"] if isinstance(schema.get("required"), list) else []
            lines = (self._property(key, table(inner), key in required) for key, inner in properties.items())
            return f"{about}{{\n{''.join(lines)}}}"
        if "$ref" in schema:
            return self._referred(string(schema["$ref"]).rpartition("/")[2])
        if isinstance(values := [schema["const"]] if "const" in schema else schema.get("enum"), list):
            return " | ".join(f'"{value}"' if isinstance(value, str) else as_text(value) for value in values)
        if choices := tables(schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")):
            return self._union(choices)
        if isinstance(kind, list):  # each type becomes a choice, and takes a copy of the description with it
            return self._union([schema | {"type": one} for one in dict.fromkeys(map(string, kind))])
        if kind == "array":
            return f"{self.of(table(schema.get('items')))}[]"
        return "number" if kind == "integer" else string(kind) or "any"

    def _union(self, choices: list[Json]) -> str:
        comments = [comment(string(choice.get("description"))) for choice in choices]
        if len(choices) == 1 or not any(comments):
            return " | ".join(map(self.of, choices))
        return "\n" + "".join(f"{about} | {self.of(choice)}\n" for about, choice in zip(comments, choices, strict=True))

    def _property(self, key: str, schema: Json, required: bool) -> str:
        title = "" if "properties" in schema else string(schema.get("title"))
        about = comment(title) + comment(string(schema.get("description")))
        default = f" // default: {as_text(schema['default']) or 'null'}" if schema.get("default", "") != "" else ""
        declared = f"{key}{'' if required else '?'}: {self.of(schema)}".replace(": \n", ":\n", 1)
        return f"{about}{declared},{default}\n"

    def _referred(self, name: str) -> str:
        if name in self.open or self.expansions >= MAX_EXPANSIONS:
            return "any"
        self.expansions += 1
        self.open.add(name)
        text = self.of(table(self.defined.get(name)))
        self.open.remove(name)
        return text
