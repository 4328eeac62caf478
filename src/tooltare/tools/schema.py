"""Edits of a JSON Schema that leave the values it accepts as they were. Nothing here changes its argument."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from tooltare.jsondata import JsonObject

DEFINITIONS = ("$defs", "definitions")
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")


def pointer(reference: str) -> list[str] | None:
    """The steps of a reference such as `#/$defs/Node`. None for one that goes by an anchor or an address."""
    if reference != "#" and not reference.startswith("#/"):
        return None
    return [step.replace("~1", "/").replace("~0", "~") for step in unquote(reference).split("/")[1:]]


def referent(root: JsonObject, reference: object) -> object:
    """What a reference within `root` points at, or None."""
    steps = pointer(reference) if isinstance(reference, str) else None
    if steps is None:
        return None
    node: Any = root
    try:
        for step in steps:
            node = node[int(step) if isinstance(node, list) else step]
    except (LookupError, TypeError, ValueError):
        return None
    return node


def without_unused_defs(schema: JsonObject) -> JsonObject:
    """`schema` less the definitions that nothing reaches; `schema` itself when there are none, or it can't be told."""
    tables = {key: schema[key] for key in DEFINITIONS if isinstance(schema.get(key), dict)}
    if not tables:
        return schema
    used: dict[str, set[str]] = {key: set() for key in tables}
    pending: list[object] = [{key: value for key, value in schema.items() if key not in tables}]
    while pending:
        for steps in map(pointer, _references(pending.pop())):
            if steps is None or (len(steps) == 1 and steps[0] in tables):
                return schema
            if steps and steps[0] in tables and steps[1] in tables[steps[0]] and steps[1] not in used[steps[0]]:
                used[steps[0]].add(steps[1])
                pending.append(tables[steps[0]][steps[1]])
    if all(len(used[key]) == len(table) for key, table in tables.items()):
        return schema
    kept = {key: {name: part for name, part in table.items() if name in used[key]} for key, table in tables.items()}
    return {key: kept.get(key, value) for key, value in schema.items() if key not in kept or kept[key]}


def _references(value: object) -> Iterator[str]:
    """Every reference at any depth. One inside a default or an example counts too, which only keeps more."""
    pending = [value]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield from (node[key] for key in _REFERENCES if isinstance(node.get(key), str))
            pending.extend(node.values())
        elif isinstance(node, list):
            pending.extend(node)
