"""Checks a script's tool calls before it runs, and maps Python arguments to a tool's parameters.

The check only saves the model a turn. The gate enforces the rules.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from tooltare.errors import TooltareError
from tooltare.gateway.protocol.result import parse_exactly
from tooltare.gateway.sandbox.guest.numbers import SCALAR
from tooltare.gateway.sandbox.messages import ToolUse
from tooltare.text import plural
from tooltare.tools.catalog import Catalog
from tooltare.tools.names import identifiers, meant_parameter
from tooltare.tools.shape import Choice, Dictionary, Either, Field, Items, Record, Scalar, Shape, parameters_of
from tooltare.tools.signature import signature
from tooltare.tools.tool import Risk, Tool, names_with_default


@dataclass(frozen=True)
class Parameters:
    """A tool's parameters, by the keywords that a script may use for them."""

    fields: tuple[Field, ...]  # in the order of the signature
    by_keyword: dict[str, Field]  # under its own name, and under the identifier made from that
    takes_others: bool

    @classmethod
    def of(cls, tool: Tool) -> Self:
        record = parameters_of(tool.input_schema)
        own = {field.name: field for field in record.fields}
        by_keyword = {keyword: own[name] for name, keyword in identifiers(own).items()} | own
        # A schema that names no parameters says nothing about them, unless it forbids all.
        takes_others = record.open or (not own and tool.input_schema.get("additionalProperties") is not False)
        return cls(record.required_first, by_keyword, takes_others)

    def bind(
        self, positional: Sequence[Any], keywords: Mapping[str, Any], original_text: Callable[[object], str | None]
    ) -> dict[str, Any]:
        """The tool's arguments for a Python call.

        `None` for an optional parameter that can't be null means "not given", as it does in Python. A result that was
        parsed from JSON text, and is passed where a string is wanted, becomes `original_text` again. A result
        such as the text `42`, passed where a number is wanted, becomes the number.
        """
        pairs = [*self._named(positional), *keywords.items()]
        arguments: dict[str, Any] = {}
        for keyword, value in pairs:
            field = self.by_keyword.get(keyword)
            name = field.name if field else keyword
            if name in arguments:
                raise TooltareError(f"The argument {name!r} is given twice.")
            if value is not None or not field or field.required or _may_be_null(field.shape):
                arguments[name] = _with_text(value, field.shape, original_text) if field else value
        return arguments

    def _named(self, positional: Sequence[Any]) -> list[tuple[str, Any]]:
        match positional:
            case [dict() as arguments] if self.takes_others or arguments.keys() <= self.by_keyword.keys():
                return list(arguments.items())
        if len(positional) > len(self.fields):
            raise TooltareError(f"This tool has {plural(len(self.fields), 'parameter')}. Pass arguments by keyword.")
        return [(field.name, value) for field, value in zip(self.fields, positional, strict=False)]


def _with_text(value: Any, shape: Shape, original_text: Callable[[object], str | None]) -> Any:
    if isinstance(value, str) and shape in (Scalar("int"), Scalar("float"), Scalar("bool")):
        return parse_exactly(value.encode()) if SCALAR.fullmatch(value) and original_text(value) else value
    if not isinstance(value, dict | list):
        return value
    options = [
        option for option in (shape.options if isinstance(shape, Either) else [shape]) if option != Scalar("None")
    ]
    match options, value:
        case [Scalar("str")], _:
            return original_text(value) or value
        case [Items(inner)], list():
            return [_with_text(item, inner, original_text) for item in value]
        case [Dictionary(inner)], dict():
            return {key: _with_text(item, inner, original_text) for key, item in value.items()}
        case [Record(fields)], dict():
            return value | {
                f.name: _with_text(value[f.name], f.shape, original_text) for f in fields if f.name in value
            }
    return value


def _may_be_null(shape: Shape) -> bool:
    match shape:
        case Scalar(name):
            return name in ("None", "Any")
        case Choice(values):
            return None in values
        case Either(options):
            return any(map(_may_be_null, options))
    return False


MAX_SUGGESTIONS = 3


def faults(uses: Iterable[ToolUse], catalog: Catalog, ceiling: Risk) -> Iterator[tuple[int, str]]:
    """The line and the cause of each call that is certainly wrong."""
    for use in uses:
        if cause := _fault(use, catalog, ceiling):
            yield use.line, cause


def _fault(use: ToolUse, catalog: Catalog, ceiling: Risk) -> str:
    tool = catalog.by_id.get(use.tool)
    if tool and use.dropped:
        return f"{tool.id} is async, so without `await` it would never run."
    if not use.certain or (tool and not use.awaited):
        return ""
    if not tool:
        return f"There is no tool {use.tool}. {alternatives(use.tool, catalog)}"
    # A loop that turns out empty makes a call above the ceiling harmless, but never makes a misspelt one right.
    if tool.risk > ceiling and not use.looped:
        return f"{tool.id} is a {tool.risk.label} tool, so send this script through {tool.risk.call_tool}."
    parameters = Parameters.of(tool)
    unknown = [keyword for keyword in use.keywords if keyword not in parameters.by_keyword]
    given = {parameters.by_keyword[keyword].name for keyword in use.keywords if keyword not in unknown}
    if unknown and not parameters.takes_others:
        unused = [field for field in parameters.fields if field.name not in given]
        right = meant_parameter(unknown[0], [f.name for f in unused], [f.name for f in unused if f.required])
        hint = f" Did you mean {right!r}?" if right else ""
        return f"{tool.id} has no parameter {unknown[0]!r}.{hint}\n{signature(tool)}"
    given |= names_with_default(tool.input_schema) | {f.name for f in parameters.fields if f.default is not None}
    missing = [field.name for field in parameters.fields if field.required and field.name not in given]
    return f"{tool.id} needs {', '.join(map(repr, missing))}.\n{signature(tool)}" if missing and use.complete else ""


def alternatives(name: str, catalog: Catalog) -> str:
    """Advice for a call to a tool that does not exist."""
    server = name.partition(".")[0]
    advice = f"For Python's own module, `import {server}`. " if server in sys.stdlib_module_names else ""
    if nearest := catalog.nearest(name, MAX_SUGGESTIONS):
        return "\n".join([f"{advice}The nearest:", *map(signature, nearest)])
    return f"{advice}Find the right one with retrieve_tools."
