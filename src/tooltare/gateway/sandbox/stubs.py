"""The modules that a script sees, as typed `.pyi` files."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tooltare import files
from tooltare.errors import TooltareError
from tooltare.text import printable
from tooltare.tools.catalog import Catalog
from tooltare.tools.names import identifier, identifiers
from tooltare.tools.returns import Returns, return_shape
from tooltare.tools.shape import ANY, Choice, Dictionary, Either, Items, Record, Scalar, Shape, parameters_of
from tooltare.tools.tool import Tool

PACKAGE = "servers"
HEADER = "# Written by `tooltare stubs`, which replaces this file each time.\n"
# A tool may be called `list` or `Any`, so the hints reach every type through a private name.
IMPORTS = "import builtins as _b\nimport typing as _t"


_ANY = "_t.Any"


_LITERAL_TYPES = (str, int, bool, type(None))


MAX_LITERALS = 1000


class Hints:
    """Writes shapes as type hints for one stub file. Emit `IMPORTS`, then `declarations`, then the functions."""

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

    def of(self, shape: Shape, name: str) -> str:
        """The hint for any value of this shape. Its TypedDicts are called after `name`."""
        return self._hint(shape, name)

    def _hint(self, shape: Shape, name: str) -> str:
        match shape:
            case Scalar(type_name):
                return {"Any": _ANY, "None": "None"}.get(type_name, f"_b.{type_name}")
            case Choice(values):
                if len(values) <= MAX_LITERALS and all(isinstance(value, _LITERAL_TYPES) for value in values):
                    return f"_t.Literal[{', '.join(map(repr, values))}]"
                return _ANY
            case Items(item):
                return f"_b.list[{self._hint(item, name)}]"
            case Dictionary(value):
                return f"_b.dict[_b.str, {self._hint(value, name)}]"
            case Record():
                return f"_b.dict[_b.str, {_ANY}]" if shape.open else self._declare(shape, name)
            case Either(options):
                return " | ".join(dict.fromkeys(self._hint(option, name) for option in options)) or _ANY

    def _declare(self, record: Record, name: str) -> str:
        hints = [(field, self._hint(field.shape, field.name)) for field in record.fields]
        fields = ", ".join(f"{f.name!r}: {hint if f.required else f'_t.NotRequired[{hint}]'}" for f, hint in hints)
        if fields not in self._names:
            stem = "_" + (identifier(name).title().replace("_", "") or "Object")
            self._uses[stem] += 1
            self._names[fields] = f"{stem}_{self._uses[stem]}"
        return self._names[fields]


def write_stubs(catalog: Catalog, folder: Path, returns: Returns = return_shape) -> list[Path]:
    """Write `folder/servers/`, and return its files. Only files that an earlier run wrote are replaced or removed."""
    package = folder / PACKAGE
    texts = {package / f"{server}.pyi": _module(tools, returns) for server, tools in catalog.servers.items()}
    texts[package / "__init__.pyi"] = _package(list(catalog.servers))
    try:
        present = set(package.glob("*.pyi"))
        ours = {path for path in present if _is_ours(files.read_bytes(path))}
        if theirs := sorted((present - ours) & texts.keys()):
            raise TooltareError(f"{theirs[0]} was not written by tooltare. Move it, or choose another folder.")
        package.mkdir(parents=True, exist_ok=True)
        for path in ours - texts.keys():
            path.unlink()
        for path, text in texts.items():
            path.write_text(HEADER + text, encoding="utf-8")
    except OSError as error:
        raise TooltareError(f"Can't write to {package}: {error.strerror}. Choose another folder.") from error
    return sorted(texts)


def _is_ours(content: bytes) -> bool:
    """A full disk may have cut a file short, even inside its first line."""
    mark = HEADER.rstrip().encode()
    return mark.startswith(content[: len(mark)])


def _package(servers: Sequence[str]) -> str:
    imports = "".join(f"from . import {server} as {server}\n" for server in servers)
    return f"{imports}\nclass ToolError(RuntimeError):\n    tool: str\n"


def _module(tools: Sequence[Tool], returns: Returns) -> str:
    types = Hints()
    functions = [_function(tool, types, returns(tool)) for tool in tools]
    return "\n\n".join(filter(None, [IMPORTS, "\n".join(types.declarations), *functions])) + "\n"


def _function(tool: Tool, types: Hints, shape: Shape | None) -> str:
    returns = types.of(shape or ANY, f"{tool.function}_result")
    notes = [f"{f.name}: {f.description}" for f in parameters_of(tool.input_schema).fields if f.description]
    prose = "\n\n".join(filter(None, [f"[{tool.risk.label}] {tool.description.strip()}".strip(), "\n".join(notes)]))
    escaped = printable(prose).replace("\\", "\\\\").replace('"""', r"\"\"\"")
    docstring = "\n".join(f"    {line}".rstrip() for line in f'"""{escaped}\n"""'.split("\n"))
    return f"async def {tool.function}({types.parameters(tool)}) -> {returns}:\n{docstring}"
