"""A tool as the TypeScript that OpenAI's models read."""

import json

from tooltare.wire.fields import string, table
from tooltare.wire.prompt import Definition


def declaration(tool: Definition) -> str:
    arguments = f"_: {_type(tool.schema)}" if table(tool.schema).get("properties") else ""
    return f"{comment(tool.description)}type {tool.name} = ({arguments}) => any;\n\n"


def comment(text: str) -> str:
    return "".join(f"// {line}\n" for line in text.splitlines())


def _type(value: object) -> str:
    schema = table(value)
    if isinstance(schema.get("enum"), list):
        return " | ".join(map(json.dumps, schema["enum"]))
    if schema.get("type") == "array":
        return f"{_type(schema.get('items'))}[]"
    if properties := table(schema.get("properties")):
        required = schema.get("required") or ()
        lines = (
            f"{comment(string(table(p).get('description')))}{key}{'' if key in required else '?'}: {_type(p)},\n"
            for key, p in properties.items()
        )
        return "{\n" + "".join(lines) + "}"
    return string(schema.get("type")) or "any"
