"""List entries that every client and provider accepts. One that they reject loses the entries of all servers.

The listed schema may be looser than the server's own. The gate still checks arguments against the original.
"""

from tooltare.protocol.messages import Json, table

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_TYPES: dict[str, type] = {
    **dict.fromkeys(("title", "description", "mimeType"), str),
    **dict.fromkeys(("annotations", "outputSchema", "_meta"), dict),
    **dict.fromkeys(("icons", "arguments"), list),
    **dict.fromkeys(_HINTS, bool),
    "size": int,
}


def well_typed(entry: Json) -> Json:
    """A tool, prompt or resource without the optional fields that have the wrong type, which is mostly null."""
    kept: Json = {key: value for key, value in entry.items() if isinstance(value, _TYPES.get(key, object))}
    if "annotations" in kept:
        kept["annotations"] = well_typed(kept["annotations"])
    if "arguments" in kept:
        kept["arguments"] = [well_typed(argument) for argument in kept["arguments"] if isinstance(argument, dict)]
    return kept


def portable(schema: Json) -> Json:
    """An object schema whose top level is plain properties. An ordinary schema comes back equal."""
    if isinstance(schema.get("$ref"), str) and not {"properties", "allOf"} & schema.keys():
        schema = {key: value for key, value in schema.items() if key != "$ref"} | {"allOf": [{"$ref": schema["$ref"]}]}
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
