"""Input schemas that every client and provider accepts. One that they reject loses all of a server's tools.

The listed schema may be looser than the server's own. The gate still checks arguments against the original.
"""

from tooltare.catalog.tool import Json
from tooltare.protocol.messages import table

_COMBINATORS = ("allOf", "anyOf", "oneOf")


def portable(schema: Json) -> Json:
    """An object schema whose top level is plain properties. An ordinary schema comes back equal."""
    result = {key: value for key, value in schema.items() if key not in _COMBINATORS} | {"type": "object"}
    choices = {name: [field] for name, field in table(schema.get("properties")).items()}
    own, required = set(choices), _required(schema)
    for combinator in _COMBINATORS:
        written = schema.get(combinator)
        branches = [_followed(table(branch), schema) for branch in written] if isinstance(written, list) else []
        for branch in branches:
            for name, field in table(branch.get("properties")).items():
                if name not in own and field not in choices.setdefault(name, []):
                    choices[name].append(field)
        needed = [name for branch in branches for name in _required(branch)]
        required += [n for n in needed if combinator == "allOf" or all(n in _required(branch) for branch in branches)]
    if choices or "properties" in schema:
        result["properties"] = {
            name: table(fields[0]) if len(fields) == 1 else {"anyOf": list(map(table, fields))}
            for name, fields in choices.items()
            if fields != [False]
        }
    if required or "required" in schema:
        result["required"] = list(dict.fromkeys(required))
    return result


def _required(schema: Json) -> list[str]:
    names = schema.get("required")
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def _followed(branch: Json, root: Json) -> Json:
    match str(branch.get("$ref")).split("/"):
        case ["#", section, name]:
            return table(table(root.get(section)).get(name))
    return branch
