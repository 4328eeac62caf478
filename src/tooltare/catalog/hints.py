"""The same shapes as signatures show, written as Python type hints for `.pyi` files."""

from collections import Counter

from tooltare.catalog.names import identifier, identifiers
from tooltare.catalog.shape import Choice, Either, Items, Named, Record, Shape, Table, parameters_of, shape_of
from tooltare.catalog.tool import Tool
from tooltare.protocol.messages import Json

# A tool may be called `list` or `Any`, so the hints reach every type through a private name.
IMPORTS = "import builtins as _b\nimport typing as _t"
_ANY = "_t.Any"
_LITERAL_TYPES = (str, int, bool, type(None))
MAX_LITERALS = 1000


class Hints:
    """The hints of one stub file. Write `IMPORTS`, then `declarations`, then whatever uses the hints."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}  # of each TypedDict, by its fields
        self._uses: Counter[str] = Counter()

    @property
    def declarations(self) -> list[str]:
        """A line for each TypedDict that the hints so far refer to, inner ones first."""
        return [f"{name} = _t.TypedDict({name!r}, {{{fields}}})" for fields, name in self._names.items()]

    def parameters(self, tool: Tool) -> str:
        """What stands between the brackets of the tool's `async def`."""
        record = parameters_of(tool.input_schema)
        keywords = identifiers(field.name for field in record.fields)
        parts = [
            f"{keywords[field.name]}: {self._hint(field.shape, field.name)}{'' if field.required else ' = ...'}"
            for field in record.fields
        ]
        others = [f"**_others: {_ANY}"] if record.open and "_others" not in keywords.values() else []
        return ", ".join([*(["*"] if parts else []), *parts, *others])

    def of(self, schema: Json, name: str) -> str:
        """The hint for any value of `schema`. Its TypedDicts are called after `name`."""
        return self._hint(shape_of(schema), name)

    def _hint(self, shape: Shape, name: str) -> str:
        match shape:
            case Named(type_name):
                return {"Any": _ANY, "None": "None"}.get(type_name, f"_b.{type_name}")
            case Choice(values):
                if len(values) <= MAX_LITERALS and all(isinstance(value, _LITERAL_TYPES) for value in values):
                    return f"_t.Literal[{', '.join(map(repr, values))}]"
                return _ANY
            case Items(item):
                return f"_b.list[{self._hint(item, name)}]"
            case Table(value):
                return f"_b.dict[_b.str, {self._hint(value, name)}]"
            case Record():
                return f"_b.dict[_b.str, {_ANY}]" if shape.open else self._declare(shape, name)
            case Either(options):
                return " | ".join(dict.fromkeys(self._hint(option, name) for option in options))

    def _declare(self, record: Record, name: str) -> str:
        hints = [(field, self._hint(field.shape, field.name)) for field in record.fields]
        fields = ", ".join(f"{f.name!r}: {hint if f.required else f'_t.NotRequired[{hint}]'}" for f, hint in hints)
        if fields not in self._names:
            stem = "_" + (identifier(name).title().replace("_", "") or "Object")
            self._uses[stem] += 1
            self._names[fields] = f"{stem}_{self._uses[stem]}"
        return self._names[fields]
