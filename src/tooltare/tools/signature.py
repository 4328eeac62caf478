"""A tool's one-line signature and its full definition, as the model reads them."""

import re

from tooltare.text import CUT, compact_json, indented
from tooltare.tools.shape import (
    ANY,
    NOTHING,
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
MAX_RESULT_CHARS = 1500  # in a full definition
MAX_RETURN_CHARS = 400  # after a signature
MAX_ENUM_CHARS = 1000
MAX_DEFAULT_CHARS = 24
# How many objects deep the required and the optional parameters are spelled out, from most detail to least.
_DETAIL = ((3, 3), (2, 1), (1, 1), (1, 0))
# The same for a result, each with the most fields that one object shows.
_RESULT_DETAIL = ((5, 100), (3, 100), (2, 100), (2, 24), (2, 12), (1, 100), (1, 24), (1, 8))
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


def typed_signature(tool: Tool, returns: Shape | None) -> str:
    """The signature, and the return type if it is known: `git.log(repo: str) -> list[{sha: str}]`."""
    return signature(tool) + (f" -> {type_text(returns, MAX_RETURN_CHARS)}" if returns else "")


def definition(tool: Tool, returns: Shape | None = None) -> str:
    """The signature, then all that the server says of the tool and its arguments."""
    lines = [f"{signature(tool)} [{tool.risk.label}]", indented(tool.description)]
    schema = {key: value for key, value in without_unused_defs(tool.input_schema).items() if key != "$schema"}
    if any(value not in ("object", False, {}, []) for value in schema.values()):
        lines.append(f"  args: {compact_json(schema)}")
    if returns := returns or (shape_of(tool.output_schema) if tool.output_schema else None):
        lines.append(f"  returns: {type_text(returns, MAX_RESULT_CHARS)}")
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


def type_text(shape: Shape, max_chars: int, *, with_sizes: bool = False) -> str:
    """A result's type, in as much detail as fits. `with_sizes` gives the roomier form of an outline."""
    texts = (_type(shape, depth, fields, with_sizes) for depth, fields in _RESULT_DETAIL)
    return next((text for text in texts if len(text) <= max_chars), None) or _type(shape, 0)


def _field(field: Field, depth: int, max_fields: int | None = None, with_sizes: bool = False) -> str:
    name = field.name if _PLAIN_KEY.fullmatch(field.name) else compact_json(field.name)
    text = f"{name}{'' if field.required else '?'}: {_type(field.shape, depth, max_fields, with_sizes)}"
    if not field.required and field.default not in (None, "", [], {}):
        default = compact_json(field.default)
        return f"{text}={default}" if len(default) <= MAX_DEFAULT_CHARS else text
    return text


def _type(shape: Shape, depth: int, max_fields: int | None = None, with_sizes: bool = False) -> str:
    """`depth` is how many objects deep the fields are spelled out."""

    def inner(part: Shape) -> str:
        return _type(part, depth, max_fields, with_sizes)

    def sized(text: str, size: int, unit: str) -> str:
        return f"{text} ({unit.format(size)})" if with_sizes and size > 1 else text

    match shape:
        case Scalar(name, cut, size):
            return CUT if cut else sized(name, round(size, -2), "about {:,} characters")
        case Choice(values):
            return _choices(values)
        case Items(item, size):
            return "list" if item in (ANY, NOTHING) else sized(f"list[{inner(item)}]", size, "{:,} items")
        case Dictionary(value, size):
            return "dict" if value in (ANY, NOTHING) else sized(f"dict[str, {inner(value)}]", size, "{:,} keys")
        case Record(fields):
            shown = fields[:max_fields] if depth > 0 else ()
            parts = [_field(field, depth - 1, max_fields, with_sizes) for field in shown]
            partial = depth <= 0 or len(shown) < len(fields) or (max_fields and shape.cut)
            return "{" + ", ".join([*parts, CUT] if partial else parts) + "}"
        case Either(options):
            return (" | " if with_sizes else "|").join(dict.fromkeys(map(inner, options)))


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
