"""The smallest changes that make a tool list or a result acceptable to every client and provider.

A client that rejects one entry loses the entries of all servers. A listed schema may be looser than the server's own;
the gate still checks arguments against the original.
"""

import msgspec

from tooltare.clients.registry import client_by_mcp_name
from tooltare.gateway.protocol.eras import Peer
from tooltare.gateway.protocol.result import Fields, ToolResult
from tooltare.jsondata import JsonObject, as_object

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_TYPES: dict[str, type] = {
    **dict.fromkeys(("title", "description", "mimeType"), str),
    **dict.fromkeys(("annotations", "outputSchema", "_meta"), dict),
    **dict.fromkeys(("icons", "arguments"), list),
    **dict.fromkeys(_HINTS, bool),
    "size": int,
}
_OBJECT = ord("{")


def well_typed(entry: JsonObject) -> JsonObject:
    """A tool, prompt or resource without the optional fields that have the wrong type, which is mostly null."""
    kept: JsonObject = {key: value for key, value in entry.items() if isinstance(value, _TYPES.get(key, object))}
    if "annotations" in kept:
        kept["annotations"] = well_typed(kept["annotations"])
    if "arguments" in kept:
        kept["arguments"] = [well_typed(argument) for argument in kept["arguments"] if isinstance(argument, dict)]
    return kept


def portable(schema: JsonObject) -> JsonObject:
    """An object schema whose top level is plain properties. An ordinary schema comes back equal."""
    if isinstance(schema.get("$ref"), str) and not {"properties", "allOf"} & schema.keys():
        schema = {key: value for key, value in schema.items() if key != "$ref"} | {"allOf": [{"$ref": schema["$ref"]}]}
    result = {key: value for key, value in schema.items() if key not in _COMBINATORS} | {"type": "object"}
    choices = {name: [field] for name, field in as_object(schema.get("properties")).items()}
    own, required = set(choices), _required(schema)
    for combinator in _COMBINATORS:
        written = schema.get(combinator)
        branches = [_followed(as_object(branch), schema) for branch in written] if isinstance(written, list) else []
        for branch in branches:
            for name, field in as_object(branch.get("properties")).items():
                if name not in own and field not in choices.setdefault(name, []):
                    choices[name].append(field)
        needed = [name for branch in branches for name in _required(branch)]
        required += [n for n in needed if combinator == "allOf" or all(n in _required(branch) for branch in branches)]
    if choices or "properties" in schema:
        result["properties"] = {
            name: as_object(fields[0]) if len(fields) == 1 else {"anyOf": list(map(as_object, fields))}
            for name, fields in choices.items()
            if fields != [False]
        }
    if required or "required" in schema:
        result["required"] = list(dict.fromkeys(required))
    return result


def _required(schema: JsonObject) -> list[str]:
    names = schema.get("required")
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def _followed(branch: JsonObject, root: JsonObject) -> JsonObject:
    match str(branch.get("$ref")).split("/"):
        case ["#", section, name]:
            return as_object(as_object(root.get(section)).get(name))
    return branch


def tools(definitions: list[JsonObject], peer: Peer) -> list[JsonObject]:
    """In the legacy era an output schema must describe an object."""
    if peer.modern:
        return definitions
    return [
        {key: value for key, value in entry.items() if key != "outputSchema" or value.get("type") == "object"}
        for entry in definitions
    ]


def result(given: ToolResult, peer: Peer) -> Fields:
    if "content" not in given.fields and not given.asks:
        given = given.replace(content=[])
    if peer.modern:
        return given.fields
    structured = given.fields.get("structuredContent")
    if structured is not None and memoryview(structured)[0] != _OBJECT:  # the legacy era allows only an object
        needed = not given.text and given.structured is not None
        as_text = [{"type": "text", "text": bytes(structured).decode()}] if needed else []
        given = given.replace(structuredContent=None, content=[*given.content, *as_text])
    client = client_by_mcp_name(peer.name)
    if client and client.rejects_bare_json and given.structured is None and _starts_with_bare_json(given):
        given = given.replace(structuredContent={})
    return given.fields


def _starts_with_bare_json(given: ToolResult) -> bool:
    text = given.content[0].get("text") if given.content else None
    if not isinstance(text, str) or text.lstrip().startswith("{"):
        return False
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return False
    return True
