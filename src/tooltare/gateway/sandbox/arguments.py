"""From a Python call to a tool's arguments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from tooltare.errors import TooltareError
from tooltare.text import plural
from tooltare.tools.names import identifiers
from tooltare.tools.shape import Choice, Either, Field, Named, Shape, parameters_of
from tooltare.tools.tool import Tool


@dataclass(frozen=True)
class Parameters:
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

    def bind(self, positional: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        """`None` for an optional parameter that can't be null means "not given", as it does in Python."""
        pairs = [*self._named(positional), *keywords.items()]
        arguments: dict[str, Any] = {}
        for keyword, value in pairs:
            field = self.by_keyword.get(keyword)
            name = field.name if field else keyword
            if name in arguments:
                raise TooltareError(f"The argument {name!r} is given twice.")
            if value is not None or not field or field.required or _may_be_null(field.shape):
                arguments[name] = value
        return arguments

    def _named(self, positional: Sequence[Any]) -> list[tuple[str, Any]]:
        match positional:
            case [dict() as arguments] if self.takes_others or arguments.keys() <= self.by_keyword.keys():
                return list(arguments.items())
        if len(positional) > len(self.fields):
            raise TooltareError(f"This tool has {plural(len(self.fields), 'parameter')}. Pass arguments by keyword.")
        return [(field.name, value) for field, value in zip(self.fields, positional, strict=False)]


def _may_be_null(shape: Shape) -> bool:
    match shape:
        case Named(name):
            return name in ("None", "Any")
        case Choice(values):
            return None in values
        case Either(options):
            return any(map(_may_be_null, options))
    return False
