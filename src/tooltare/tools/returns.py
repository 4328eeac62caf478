"""What a tool returns: from its output schema, or else from the shapes of its results, with no data left in them."""

import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

from tooltare.tools.outline import MAX_KEYS
from tooltare.tools.shape import ANY, NOTHING, Choice, Dictionary, Either, Field, Items, Record, Scalar, Shape, shape_of
from tooltare.tools.tool import Tool

type Returns = Callable[[Tool], Shape | None]  # what a tool returns, if that is known

# A field's name is words, with at most a version or a size at the end of one (`line2`, `sha256`, `@odata.nextLink`).
_WORD = r"[^\W\d_]++(?:256|512|\d\d?)?+"
_FIELD_NAME = re.compile(rf"(?:@odata\.|[_$@#]{{0,2}}){_WORD}(?:(?:_{{1,2}}|[ -]){_WORD}){{0,5}}_{{0,2}}")
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# One object alone does not show whether its keys are fields or data, such as `{"alice": 3, "bob": 4}`.
# It is taken for a record if enough of its keys hold one of these words.
_COMMON_WORDS = """
account action active added address after age amount answer args array attribute author available balance before body
branch bytes category change channel character check child children city code column comment commit company config
connection contact content context count country created currency current cursor customer data database date day
default deleted description detail diff digest directory distance document domain done duration edge email enabled end
entity entries entry error event exit field file first folder format found from group has hash header height hit host
href html id image index info input is issue item job key kind label language last lat latitude length level limit line
link list lng location log lon longitude markdown match matches max media member message meta metadata method min mode
modified more name next node note number object offset ok order org output owner page pagination parent path payload
per permission plan previous price priority product profile project properties query rate reason record ref region
relation repo repository request resource response result role row schema score sha size slug source start state stats
status stderr stdout step subject success summary table tag target task team text thread ticket time timestamp timezone
title to token total ts type unit updated uri url user username uuid value version warning width zone
"""
_FIELD_WORDS = frozenset(_COMMON_WORDS.split())
_SCALARS = ("str", "int", "float", "bool", "None")


def return_shape(tool: Tool, learned: Shape | None = None) -> Shape | None:
    """What a script gets from the tool, as far as is known. An output schema wins, unless it says nothing."""
    declared = shape_of(tool.output_schema or {})
    match declared:
        case Record([Field("result", inner)]):  # perhaps the Python SDKs' wrapper, which a script does not see
            title = str((tool.output_schema or {}).get("title"))
            is_wrapper = title.endswith("Output") or "x-fastmcp-wrap-result" in (tool.output_schema or {})
            declared = inner if is_wrapper else declared
            if learned:
                return learned
        case Record(fields) if isinstance(learned, Record):  # text or media that came beside the structured content
            names = {field.name for field in fields}
            extras = (f for f in learned.fields if f.name in ("text", "data", "media") and f.name not in names)
            return Record((*fields, *extras), declared.open, declared.cut)
    return declared if has_fields(declared) else learned


def has_fields(shape: Shape) -> bool:
    match shape:
        case Items(inner) | Dictionary(inner):
            return has_fields(inner)
        case Either(options):
            return any(map(has_fields, options))
    return isinstance(shape, Record)


def without_data(shape: Shape, arguments: Collection[str] = ()) -> Shape:
    """An inferred shape without its sizes, and without the keys that are data. `arguments` are the call's values."""
    match shape:
        case Scalar(name):
            return Scalar(name)
        case Items(item):
            return Items(without_data(item, arguments))
        case Dictionary(value):
            return Dictionary(without_data(value, arguments))
        case Either(options):
            return merge(without_data(option, arguments) for option in options)
        case Record():
            fields = [Field(f.name, without_data(f.shape, arguments), f.required) for f in shape.fields]
            named = [field for field in fields if _FIELD_NAME.fullmatch(field.name)]
            if 2 * len(named) <= len(fields) or not _are_fields(named, shape.size, arguments):
                return Dictionary(merge(field.shape for field in fields))
            return Record(tuple(named), cut=shape.cut or len(named) < len(fields))
    return shape


def _are_fields(fields: list[Field], objects: int, arguments: Collection[str]) -> bool:
    """Whether these keys, seen in so many objects, are the names of fields."""
    if objects > 1 and any(field.required for field in fields):
        return True
    is_uniform = len({_kind(field.shape) for field in fields} - {"None"}) <= 1
    if is_uniform and all(field.name in arguments for field in fields):
        return False
    common = sum(map(_is_common, fields))
    is_lone_list = len(fields) == 1 and isinstance(fields[0].shape, Items) and re.fullmatch("[a-z_]+s", fields[0].name)
    return bool(is_lone_list) or common * (2 if is_uniform else 4) >= len(fields)


def _is_common(field: Field) -> bool:
    words = [word.lower() for word in _WORDS.findall(field.name)]
    return " " not in field.name and any(w in _FIELD_WORDS or w.removesuffix("s") in _FIELD_WORDS for w in words)


def _kind(shape: Shape) -> str:
    return shape.name.replace("int", "float") if isinstance(shape, Scalar) else type(shape).__name__


def merge(shapes: Iterable[Shape]) -> Shape:
    """One shape for values of any of these. Merging in a shape that is covered already changes nothing."""
    options = [option for shape in shapes for option in (shape.options if isinstance(shape, Either) else (shape,))]
    if ANY in options:
        return ANY
    merged: list[Shape] = []
    if objects := [option for option in options if isinstance(option, Record | Dictionary)]:
        merged.append(_merged_objects(objects))
    if lists := [option.item for option in options if isinstance(option, Items)]:
        merged.append(Items(merge(lists)))
    names = {option.name for option in options if isinstance(option, Scalar)}
    choices = (value for option in options if isinstance(option, Choice) for value in option.values)
    names |= {"None" if value is None else type(value).__name__ for value in choices}
    merged += [Scalar(name) for name in _SCALARS if name in names and not (name == "int" and "float" in names)]
    return merged[0] if len(merged) == 1 else Either(tuple(merged))


def _merged_objects(objects: list[Record | Dictionary]) -> Shape:
    records = [one for one in objects if isinstance(one, Record)]
    values = [one.value for one in objects if isinstance(one, Dictionary)]
    columns: dict[str, list[Field]] = {}
    for field in (field for record in records for field in record.fields):
        columns.setdefault(field.name, []).append(field)
    # Keys that were data in one result are data in the others. An empty object shows nothing either way.
    if not records or any(value != NOTHING for value in values):
        return Dictionary(merge([*values, *(field.shape for fields in columns.values() for field in fields)]))
    fields = (
        Field(name, merge(one.shape for one in seen), len(seen) == len(objects) and all(one.required for one in seen))
        for name, seen in list(columns.items())[:MAX_KEYS]
    )
    return Record(tuple(fields), cut=len(columns) > MAX_KEYS or any(record.cut for record in records))


def to_json(shape: Shape) -> object:
    """A shape that `merge` gave, in the form in which it is stored. Each list starts with its kind."""
    match shape:
        case Items(inner) | Dictionary(inner):
            return ["list" if isinstance(shape, Items) else "dict", to_json(inner)]
        case Either(options):
            return ["either", *map(to_json, options)]
        case Record(fields):
            return ["record", shape.cut, *([field.name, field.required, to_json(field.shape)] for field in fields)]
    return shape.name if isinstance(shape, Scalar) else "Any"


def from_json(value: Any) -> Shape:
    match value:
        case ["list", inner]:
            return Items(from_json(inner))
        case ["dict", inner]:
            return Dictionary(from_json(inner))
        case ["either", *options]:
            return Either(tuple(map(from_json, options)))
        case ["record", bool(cut), *fields]:
            return Record(tuple(Field(name, from_json(inner), required) for name, required, inner in fields), cut=cut)
    return Scalar(value) if isinstance(value, str) else ANY
