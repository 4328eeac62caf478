"""Reading a saved script: each public async function with a docstring is a tool. Nothing in the file is run here."""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tooltare.errors import TooltareError
from tooltare.gateway.sandbox.guest.analysis import Names
from tooltare.gateway.sandbox.guest.rewrite import ARGUMENTS
from tooltare.gateway.sandbox.sandbox import unwrapped
from tooltare.jsondata import JsonObject

_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean", "None": "null"}
_TYPES |= dict.fromkeys(("list", "List", "Sequence"), "array") | dict.fromkeys(("dict", "Dict", "Mapping"), "object")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_DECLARATIONS = (*_DEFINITIONS, ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign, ast.TypeAlias)


@dataclass(frozen=True)
class SavedFunction:
    """One tool of a saved script."""

    path: Path
    name: str
    code: str  # the whole file, and then a call of the function
    definition: JsonObject  # its `tools/list` entry, without the annotations
    uses: frozenset[str]  # each `server.tool` that it can reach, and each bare `server` that it passes around


def functions_in(source: str, path: Path, servers: Mapping[str, str]) -> list[SavedFunction]:
    """`servers` maps each server's name in a script to its path. Raises TooltareError for an unusable file."""
    tree = _parsed(source, path)
    lines = re.split(r"\r\n?|\n", source)
    for statement in list(tree.body):
        if isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'":
            for number in range(statement.lineno - 1, statement.end_lineno or 0):
                lines[number] = ""
            tree.body.remove(statement)
        elif not _only_declares(statement):
            cause = "this would run on every call. Move it into a function, or under `if __name__ == '__main__':`"
            raise TooltareError(f"{path}:{statement.lineno}: {cause}.")
    names, code = Names(tree, dict(servers)), "\n".join(lines)
    return [
        SavedFunction(
            path, f.name, f"{code}\nawait {f.name}(**{ARGUMENTS})", _definition(f, path), _uses(f, tree, names)
        )
        for f in tree.body
        if isinstance(f, ast.AsyncFunctionDef) and not f.name.startswith("_") and ast.get_docstring(f)
    ]


def as_function(code: str, name: str, description: str) -> str:
    """A script from the log as a saved script: the body of an async function, which returns its last value."""
    code = "\n".join(re.split(r"\r\n?|\n", unwrapped(code))).strip("\n")
    tree = _parsed(code, Path("the script"))
    for node in ast.walk(tree):
        if isinstance(node, ast.Global) or (isinstance(node, ast.ImportFrom) and node.names[0].name == "*"):
            raise TooltareError(f"Line {node.lineno} of the script can't stand in a function. Save this one by hand.")
    lines = code.split("\n")
    match tree.body[-1:]:
        case [ast.Expr(value) as last] if not ast.unparse(value).startswith("print("):
            line = lines[last.lineno - 1].encode()
            lines[last.lineno - 1] = (line[: last.col_offset] + b"return " + line[last.col_offset :]).decode()
    # Indenting a line inside a string would change the string.
    strings = (node for node in ast.walk(tree) if isinstance(node, ast.Constant | ast.JoinedStr))
    inside = {number for node in strings for number in range(node.lineno, node.end_lineno or 0)}
    body = [line if number in inside or not line else f"    {line}" for number, line in enumerate(lines)]
    docstring = description.replace("\\", "\\\\").replace('"', '\\"')
    return "\n".join([f"async def {name}():", f'    """{docstring}"""', *body, ""])


def _parsed(source: str, path: Path) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError as error:
        place = f"{path}:{error.lineno}" if error.lineno else path
        raise TooltareError(f"{place}: {error.msg}.") from error
    except (ValueError, RecursionError, MemoryError) as error:
        raise TooltareError(f"{path} can't be read as Python ({error}).") from error


def _only_declares(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        waits = any(isinstance(node, ast.Await) for node in ast.walk(statement))
        return not waits and "asyncio.run(" not in ast.unparse(statement)
    return isinstance(statement, _DECLARATIONS) or isinstance(getattr(statement, "value", None), ast.Constant)


def _uses(function: ast.AsyncFunctionDef, tree: ast.Module, names: Names) -> frozenset[str]:
    """The tools that a function can reach. One that this misses still can't run above the class that the rest give."""
    definitions = {node.name: node for node in tree.body if isinstance(node, _DEFINITIONS)}
    pending: list[ast.AST] = [function, *(node for node in tree.body if not isinstance(node, _DEFINITIONS))]
    uses = set()
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name) and node.id in definitions:
            pending.append(definitions.pop(node.id))
        elif (path := names.path(node)).startswith("servers.") and not path.endswith(".ToolError"):
            uses.add(".".join(path.split(".")[1:3]))
        elif isinstance(node, ast.Await) and (server := _undefined_server(node, names)):
            uses.add(server)
        else:
            pending += ast.iter_child_nodes(node)
    return frozenset(uses)


def _undefined_server(node: ast.Await, names: Names) -> str | None:
    match node.value:
        case ast.Call(ast.Attribute(ast.Name(server), tool)) if names.is_undefined(server):
            return f"{server}.{tool}"
    return None


def _definition(function: ast.AsyncFunctionDef, path: Path) -> JsonObject:
    arguments = function.args
    if arguments.posonlyargs or arguments.vararg or arguments.kwarg:
        raise TooltareError(f"{path}:{function.lineno}: give {function.name} only parameters that have names.")
    defaults = [*[None] * (len(arguments.args) - len(arguments.defaults)), *arguments.defaults, *arguments.kw_defaults]
    parameters = list(zip([*arguments.args, *arguments.kwonlyargs], defaults, strict=True))
    schema = {
        "type": "object",
        "properties": {one.arg: _schema(one.annotation) | _default(default) for one, default in parameters},
        "required": [one.arg for one, default in parameters if default is None],
        "additionalProperties": False,
    }
    return {"name": function.name, "description": ast.get_docstring(function), "inputSchema": schema}


def _default(node: ast.expr | None) -> JsonObject:
    values = _scalars([node] if node else [])
    return {"default": values[0]} if values and values[0] is not None else {}


def _scalars(nodes: list[ast.expr]) -> list[object]:
    """The values of the nodes. Empty unless each is a literal string, number, boolean or None."""
    with suppress(ValueError, TypeError):
        values = list(map(ast.literal_eval, nodes))
        if all(isinstance(value, str | int | float | None) for value in values):
            return values
    return []


def _schema(hint: ast.expr | None) -> JsonObject:
    """The JSON Schema of a type hint. One that JSON has no word for accepts anything."""
    match hint:
        case ast.BinOp(left, ast.BitOr(), right):
            return _any_of([left, right])
        case ast.Subscript(generic, inner):
            name, parts = (
                ast.unparse(generic).rpartition(".")[2],
                inner.elts if isinstance(inner, ast.Tuple) else [inner],
            )
            if name == "Literal":
                return {"enum": choices} if (choices := _scalars(parts)) else {}
            if name in ("Optional", "Union"):
                return _any_of([*parts, *([ast.Constant(None)] if name == "Optional" else [])])
            if name == "Annotated":
                notes = [part.value for part in parts[1:] if isinstance(part, ast.Constant)]
                return _schema(parts[0]) | ({"description": str(notes[0])} if notes else {})
            key = {"array": "items", "object": "additionalProperties"}.get(_TYPES.get(name, ""))
            return {"type": _TYPES[name], key: _schema(parts[-1])} if key else {}
    kind = _TYPES.get(ast.unparse(hint).rpartition(".")[2]) if hint else None
    return {"type": kind} if kind else {}


def _any_of(hints: list[ast.expr]) -> JsonObject:
    return {"anyOf": list(map(_schema, hints))}
