"""Reading JSON Schema: following references, dropping unused definitions, and turning a schema into a type.

A shape may accept more than its schema does, never less: whatever can't be expressed, or is too deep or too large to
follow, becomes a wider type. Any JSON at all is read, in time proportional to its size, and is never modified.
"""

from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

from msgspec import Struct

from tooltare.jsondata import JsonObject, as_object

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
    """A copy of `schema` without its unreferenced definitions, or `schema` itself if none can safely be removed."""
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


MAX_DEPTH = 12  # real schemas nest 8 deep
MAX_STEPS = 5000  # references can multiply a small schema without end
MAX_WORK = 4_000_000  # characters of schema taken in, after which no reference is followed
MAX_MERGED = 64  # references and `allOf` parts that make up one schema

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_ALTERNATIVES = ("anyOf", "oneOf")
_MORE_KEYS = frozenset({"then", "else", "dependentSchemas", "dependencies", "$ref"})  # any of these may name others


class Scalar(Struct, frozen=True):
    name: str  # a Python type
    cut: bool = False  # the schema says more than this
    size: int = 0  # in an outline, the characters of a long string


class Choice(Struct, frozen=True):
    values: list[Any]


class Items(Struct, frozen=True):
    item: "Shape"
    size: int = 0  # in an outline, the number of items


class Dictionary(Struct, frozen=True):
    """An object with any keys."""

    value: "Shape"
    size: int = 0  # in an outline, the number of keys


class Field(Struct, frozen=True):
    name: str
    shape: "Shape"
    required: bool
    description: str = ""
    default: Any = None  # None when there is none


class Record(Struct, frozen=True):
    fields: tuple[Field, ...]
    open: bool = False  # the schema invites other keys too
    cut: bool = False  # the schema says more of which fields there are, or go together
    size: int = 0  # in an outline, the number of objects that it was inferred from

    @property
    def required_first(self) -> tuple[Field, ...]:
        """The order in which a signature shows the fields, and so in which a script may pass them by position."""
        return tuple(sorted(self.fields, key=lambda field: not field.required))


class Either(Struct, frozen=True):
    options: tuple["Shape", ...]


type Shape = Scalar | Choice | Items | Dictionary | Record | Either

ANY = Scalar("Any")
NOTHING = Either(())  # the items of a list that was empty
UNREAD = Scalar("Any", cut=True)


def shape_of(schema: JsonObject) -> Shape:
    return _Reader(schema).shape(schema, MAX_DEPTH, frozenset())


def parameters_of(schema: JsonObject) -> Record:
    """The keyword arguments that an input schema takes. Alternative sets of them are laid over each other."""
    reader = _Reader(schema)
    flat, inside = reader.flatten(schema, frozenset())
    options = _alternatives(flat)
    if not options:
        return reader.record(flat, MAX_DEPTH, inside)
    forms = [reader.flatten(option, inside)[0] for option in options[:MAX_MERGED]]
    offered: dict[str, list[object]] = {}
    for form in forms:
        for name, part in _properties(form).items():
            offered.setdefault(name, []).append(part)
    always = set.intersection(*(set(_required(form)) for form in forms)) if len(forms) == len(options) else set()
    overlay = {
        "properties": {name: parts[0] if len(parts) == 1 else {"anyOf": parts} for name, parts in offered.items()}
        | _properties(flat),
        "required": [*_required(flat), *sorted(always)],
    }
    return Record(reader.record(overlay, MAX_DEPTH, inside).fields, open=True, cut=True)


class _Reader:
    def __init__(self, root: JsonObject) -> None:
        self._root = root
        self._steps = self._work = 0

    def flatten(self, schema: object, inside: frozenset[int]) -> tuple[JsonObject, frozenset[int]]:
        """One schema with its `$ref` and `allOf` merged in, and the schemas that were entered on the way.

        A `$ref` stays in the result only if it was not followed.
        """
        flat: JsonObject = {}
        entered: set[int] = set()
        pending = [schema]
        while pending:
            part = pending.pop()
            if not isinstance(part, dict) or id(part) in entered:
                continue
            if id(part) in inside or len(entered) == MAX_MERGED:
                flat = {"type": part.get("type")} | flat | {"$ref": None}
                continue
            entered.add(id(part))
            self._steps += 1
            self._merge(flat, part)
            if isinstance(part.get("allOf"), list):
                pending.extend(reversed(part["allOf"][: MAX_MERGED + 1]))
            if "$ref" in part:
                target = referent(self._root, part["$ref"]) if self._work < MAX_WORK else None
                pending.append(target)
                if target is None:
                    flat["$ref"] = None
        return flat, inside | entered

    def shape(self, schema: object, depth: int, inside: frozenset[int]) -> Shape:
        return self._flat_shape(*self.flatten(schema, inside), depth)

    def record(self, flat: JsonObject, depth: int, inside: frozenset[int]) -> Record:
        required = dict.fromkeys(_required(flat))
        fields = []
        for name, part in (_properties(flat) | {n: True for n in required if n not in _properties(flat)}).items():
            if part is False and name not in required:
                continue
            own, entered = self.flatten(part, inside)
            shape = self._flat_shape(own, entered, depth - 1)
            description = own["description"] if isinstance(own.get("description"), str) else ""
            fields.append(Field(name, shape, name in required, description, own.get("default")))
        unread = not _MORE_KEYS.isdisjoint(flat)
        invites = bool(flat.get("patternProperties")) or _others(flat) is not None
        cut = unread or "dependentRequired" in flat or (invites and not fields)
        return Record(tuple(fields), open=invites or unread, cut=cut)

    def _flat_shape(self, flat: JsonObject, inside: frozenset[int], depth: int) -> Shape:
        stated = self._stated_shape(flat, inside, depth)
        return _either([stated, Scalar("None")]) if flat.get("nullable") is True else stated  # OpenAPI's spelling

    def _stated_shape(self, flat: JsonObject, inside: frozenset[int], depth: int) -> Shape:
        if "const" in flat:
            return Choice([flat["const"]])
        if isinstance(flat.get("enum"), list) and flat["enum"]:
            return Choice(flat["enum"])
        options = _alternatives(flat)
        if options and self._may_descend(depth):
            shared = {key: value for key, value in flat.items() if key not in _ALTERNATIVES}
            return _either(self._option(shared, option, depth, inside) for option in options if option is not False)
        kinds = _kinds(flat)
        if not kinds:
            return UNREAD if options or "$ref" in flat else ANY
        return _either(self._kind(kind, flat, depth, inside) for kind in kinds)

    def _option(self, shared: JsonObject, option: object, depth: int, inside: frozenset[int]) -> Shape:
        own, entered = self.flatten(option, inside)
        if self._may_descend(depth):
            self._merge(own, shared)
        return self._flat_shape(own, entered, depth - 1)

    def _kind(self, kind: str, flat: JsonObject, depth: int, inside: frozenset[int]) -> Shape:
        if kind in _SCALARS:
            return Scalar(_SCALARS[kind])
        if kind not in ("array", "object"):
            return UNREAD
        if "$ref" in flat or not self._may_descend(depth):
            return Items(UNREAD) if kind == "array" else Dictionary(UNREAD)
        if kind == "array":
            positional = "prefixItems" in flat or isinstance(flat.get("items"), list)
            return Items(UNREAD if positional else self.shape(flat.get("items"), depth - 1, inside))
        if _properties(flat) or _required(flat):
            return self.record(flat, depth, inside)
        return Dictionary(UNREAD if "patternProperties" in flat else self.shape(_others(flat), depth - 1, inside))

    def _merge(self, flat: JsonObject, part: JsonObject) -> None:
        try:
            self._work += len(repr(part))
        except RecursionError:
            self._work += MAX_WORK // 100
        _merge(flat, part)

    def _may_descend(self, depth: int) -> bool:
        self._steps += 1
        return depth > 0 and self._steps < MAX_STEPS and self._work < MAX_WORK


def _merge(flat: JsonObject, part: JsonObject) -> None:
    """Add `part`'s demands to `flat`. Where both make the same kind of demand, keeping either one only widens."""
    for key, value in part.items():
        if key not in flat:
            if key != "allOf" and (key != "$ref" or value is None):
                flat[key] = value
        elif key == "properties":
            ours, theirs = _properties(flat), _properties(part)
            flat[key] = ours | theirs | {name: {"allOf": [ours[name], theirs[name]]} for name in ours.keys() & theirs}
        elif key == "required":
            flat[key] = [*_required(flat), *_required(part)]
        elif key == "enum" and isinstance(value, list) and isinstance(flat[key], list):
            allowed = set(map(repr, value))
            flat[key] = [choice for choice in flat[key] if repr(choice) in allowed]


def _either(shapes: Iterable[Shape]) -> Shape:
    options = [option for shape in shapes for option in (shape.options if isinstance(shape, Either) else (shape,))]
    if not options or ANY in options:
        return ANY
    if UNREAD in options:
        return UNREAD
    choices = [option for option in options if isinstance(option, Choice)]
    if len(choices) > 1:
        merged = Choice([value for choice in choices for value in choice.values])
        options = [merged, *(option for option in options if not isinstance(option, Choice))]
    return options[0] if len(options) == 1 else Either(tuple(options))


def _kinds(flat: JsonObject) -> list[str]:
    stated = flat.get("type")
    kinds = [kind for kind in (stated if isinstance(stated, list) else [stated]) if isinstance(kind, str)]
    if not kinds:
        kinds = ["object"] if "properties" in flat else ["array"] if "items" in flat else []
    return list(dict.fromkeys(kinds))


def _alternatives(flat: JsonObject) -> list[object]:
    return next((flat[key] for key in _ALTERNATIVES if isinstance(flat.get(key), list) and flat[key]), [])


def _properties(flat: JsonObject) -> JsonObject:
    return as_object(flat.get("properties"))


def _required(flat: JsonObject) -> list[str]:
    found = flat.get("required")
    return [name for name in found if isinstance(name, str)] if isinstance(found, list) else []


def _others(flat: JsonObject) -> object:
    """The schema of the keys that are not named, where one is stated."""
    found = flat.get("additionalProperties")
    return found if found is True or isinstance(found, dict) else None


def listed_values(shape: Shape) -> list[str]:
    """The strings that a shape lists as its values, or as those of its items."""
    match shape:
        case Choice(values):
            return [value for value in values[:200] if isinstance(value, str)]
        case Items(item):
            return listed_values(item)
        case Either(options):
            return [value for option in options for value in listed_values(option)]
    return []
