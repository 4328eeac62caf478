"""The modules that a script sees, as typed `.pyi` files."""

from collections.abc import Sequence
from pathlib import Path

from tooltare import files
from tooltare.errors import TooltareError
from tooltare.text import printable
from tooltare.tools import signature
from tooltare.tools.catalog import Catalog
from tooltare.tools.shape import parameters_of
from tooltare.tools.tool import Tool

PACKAGE = "servers"
HEADER = "# Written by `tooltare stubs`, which replaces this file each time.\n"


def write_stubs(catalog: Catalog, folder: Path) -> list[Path]:
    """Write `folder/servers/`, and return its files. Only files that an earlier run wrote are replaced or removed."""
    package = folder / PACKAGE
    texts = {package / f"{server}.pyi": _module(tools) for server, tools in catalog.servers.items()}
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


def _module(tools: Sequence[Tool]) -> str:
    types = signature.Hints()
    functions = [_function(tool, types) for tool in tools]
    return "\n\n".join(filter(None, [signature.IMPORTS, "\n".join(types.declarations), *functions])) + "\n"


def _function(tool: Tool, types: signature.Hints) -> str:
    returns = types.of(tool.output_schema or {}, f"{tool.function}_result")
    notes = [f"{f.name}: {f.description}" for f in parameters_of(tool.input_schema).fields if f.description]
    prose = "\n\n".join(filter(None, [f"[{tool.risk.label}] {tool.description.strip()}".strip(), "\n".join(notes)]))
    escaped = printable(prose).replace("\\", "\\\\").replace('"""', r"\"\"\"")
    docstring = "\n".join(f"    {line}".rstrip() for line in f'"""{escaped}\n"""'.split("\n"))
    return f"async def {tool.function}({types.parameters(tool)}) -> {returns}:\n{docstring}"
