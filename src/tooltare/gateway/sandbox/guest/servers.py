"""Each server as a module of async functions."""

import builtins
import functools
import sys
from collections.abc import Awaitable, Callable
from types import ModuleType
from typing import Any

from . import numbers
from .loop import Loop
from .output import marked_media

PACKAGE = "servers"
SOURCE_DEPTH = 3  # reaches `files=[{"content": result}]`
SOURCE_ITEMS = 200  # a longer list is data, and looking through it would slow every call

# The call that returned each parsed result, by the result's `id`. Two files can hold equal JSON in different text.
# An id may have been used again since, so the gateway takes this only as a hint.
_returned_by: dict[int, int] = {}


class ToolError(RuntimeError):
    """A tool failed or was refused. Its text is the tool's own."""

    __module__ = "builtins"
    tool = ""


class UnknownToolError(ToolError, AttributeError):
    """Also an AttributeError, so that `hasattr` can ask whether a tool exists."""

    __module__ = "builtins"


def install(tools: dict[str, list[str]], loop: Loop) -> dict[str, Any]:
    """Make the servers importable, and return the names that are in scope without an import."""
    modules = {server: _module(server, names, loop) for server, names in tools.items()}
    package = sys.modules[PACKAGE] = ModuleType(PACKAGE)
    vars(package).update({"__path__": [], "ToolError": ToolError}, **modules)
    for server, module in modules.items():
        sys.modules[f"{PACKAGE}.{server}"] = module
        if server not in sys.stdlib_module_names:
            sys.modules.setdefault(server, module)
    in_scope = {server: module for server, module in modules.items() if not hasattr(builtins, server)}
    return in_scope | {PACKAGE: package, "ToolError": ToolError}


def _module(server: str, names: list[str], loop: Loop) -> ModuleType:
    @functools.cache
    def find(name: str) -> Callable[..., Awaitable[Any]]:
        if name not in names:
            error = UnknownToolError(f"There is no tool {server}.{name}")
            error.tool = f"{server}.{name}"
            raise error
        return _function(server, name, loop)

    module = ModuleType(f"{PACKAGE}.{server}")
    vars(module).update(__getattr__=find, __all__=names, __dir__=lambda: names)
    return module


def _sources(value: dict[str, Any] | list[Any], depth: int) -> list[int]:
    """The numbers of the calls whose results are inside `value`."""
    found: list[int] = []
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict | list):
            found += [_returned_by[id(item)]] if id(item) in _returned_by else []
            found += _sources(item, depth - 1) if depth > 1 and len(item) <= SOURCE_ITEMS else []
    return found


def _function(server: str, name: str, loop: Loop) -> Callable[..., Awaitable[Any]]:
    """`await tool(...)` gives the result's data, and `await tool.text(...)` its exact text."""

    def variant(as_text: bool) -> Callable[..., Awaitable[Any]]:
        async def call(*positional: Any, **keywords: Any) -> Any:
            number, sources = loop.call_count, _sources([*positional, *keywords.values()], SOURCE_DEPTH)
            form, value = await loop.call(f"{server}.{name}", positional, keywords, as_text, sources)
            if form == "error":
                error = ToolError(value)
                error.tool = f"{server}.{name}"
                raise error
            if form == "text" and numbers.SCALAR.fullmatch(value):
                return numbers.ScalarText(value)
            value = marked_media(numbers.parse(value) if form == "json" else value)
            if isinstance(value, dict | list):
                _returned_by[id(value)] = number
            return value

        call.__name__, call.__qualname__ = name, f"{server}.{name}"
        return call

    function = variant(as_text=False)
    vars(function)["text"] = variant(as_text=True)
    return function
