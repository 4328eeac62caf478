"""A tool's one-line signature and its full definition, as the model reads them."""

import re

from tooltare.jsondata import JsonObject
from tooltare.text import CUT, compact_json, indented
from tooltare.tools.shape import (
    ANY,
    Choice,
    Dictionary,
    Either,
    Field,
    Items,
    Record,
    Scalar,
    Shape,
    parameters_of,
    shape_of,
    without_unused_defs,
)
from tooltare.tools.tool import Tool

MAX_PARAMETERS_CHARS = 500  # past this, optional parameters give way; required ones never do
MAX_RESULT_CHARS = 1500
MAX_ENUM_CHARS = 1000
MAX_DEFAULT_CHARS = 24
# How many objects deep the required and the optional parameters are spelled out, from most detail to least.
_DETAIL = ((3, 3), (2, 1), (1, 1), (1, 0))
_PLAIN_KEY = re.compile(r"[\w$@.-]+")


def signature(tool: Tool) -> str:
    """One line, such as `git.log(repo: str, limit?: int=10, order?: "asc"|"desc")`."""
    record = parameters_of(tool.input_schema)
    fields = record.required_first
    for required_depth, optional_depth in _DETAIL:
        parts = [_field(field, required_depth if field.required else optional_depth) for field in fields]
        if sum(map(len, parts)) <= MAX_PARAMETERS_CHARS:
            break
    else:
        parts = _most_needed(fields)
    return f"{tool.id}({', '.join([*parts, CUT] if record.cut else parts)})"


def definition(tool: Tool) -> str:
    """The signature, then all that the server says of the tool and its arguments."""
    lines = [f"{signature(tool)} [{tool.risk.label}]", indented(tool.description)]
    schema = {key: value for key, value in without_unused_defs(tool.input_schema).items() if key != "$schema"}
    if any(value not in ("object", False, {}, []) for value in schema.values()):
        lines.append(f"  args: {compact_json(schema)}")
    if tool.output_schema:
        lines.append(f"  returns: {_result(tool.output_schema)}")
    return "\n".join(filter(None, lines))


def _most_needed(fields: tuple[Field, ...]) -> list[str]:
    """Every required parameter, and the optional ones that still fit: first those whose values can't be guessed."""
    parts = {field.name: _field(field, 0) for field in fields}
    for field in fields:
        if field.required and len(detailed := _field(field, 1)) <= MAX_PARAMETERS_CHARS:
            parts[field.name] = detailed
    kept = {field.name for field in fields if field.required}
    room = max(MAX_PARAMETERS_CHARS - sum(len(parts[name]) for name in kept), MAX_PARAMETERS_CHARS // 2)
    for field in sorted(fields, key=lambda field: '"|' not in parts[field.name]):
        if field.name not in kept and len(parts[field.name]) <= room:
            kept.add(field.name)
            room -= len(parts[field.name])
    left_out = [f"{CUT}{len(fields) - len(kept)} more"] if len(kept) < len(fields) else []
    return [part for name, part in parts.items() if name in kept] + left_out


def _result(schema: JsonObject) -> str:
    shape = shape_of(schema)
    return next((text for depth in (4, 2, 1) if len(text := _type(shape, depth)) <= MAX_RESULT_CHARS), _type(shape, 0))


def _field(field: Field, depth: int) -> str:
    name = field.name if _PLAIN_KEY.fullmatch(field.name) else compact_json(field.name)
    text = f"{name}{'' if field.required else '?'}: {_type(field.shape, depth)}"
    if not field.required and field.default not in (None, "", [], {}):
        default = compact_json(field.default)
        return f"{text}={default}" if len(default) <= MAX_DEFAULT_CHARS else text
    return text


def _type(shape: Shape, depth: int) -> str:
    match shape:
        case Scalar(name, cut):
            return CUT if cut else name
        case Choice(values):
            return _choices(values)
        case Items(item):
            return "list" if item == ANY else f"list[{_type(item, depth)}]"
        case Dictionary(value):
            return "dict" if value == ANY else f"dict[str, {_type(value, depth)}]"
        case Record(fields):
            return "{" + (", ".join(_field(field, depth - 1) for field in fields) if depth > 0 else CUT) + "}"
        case Either(options):
            return "|".join(dict.fromkeys(_type(option, depth) for option in options))


def _choices(values: list[object]) -> str:
    shown: list[str] = []
    room = MAX_ENUM_CHARS
    for value in values:
        text = compact_json(value)
        room -= len(text) + 1
        if room < 0:
            return "|".join([*shown, f"{CUT}{len(values) - len(shown)} more"])
        shown.append(text)
    return "|".join(shown)
