"""Patches the standard library where its WebAssembly build differs from ordinary CPython."""

import functools
import io
import re
import sys
import time
from collections.abc import Callable
from typing import Any

_DIRECTIVE = re.compile(r"%([-_0^]?)(.?)", re.DOTALL)
_SPACE_PADDED = {"k": "H", "l": "I"}
_strftime = time.strftime


def patch(code: str, zones: dict[str, bytes]) -> None:
    """Patches that take time are applied only if the source mentions the module."""
    vars(time)["strftime"] = _gnu_strftime
    if zones:
        _provide_zones(zones)
    if "functools" in code and "cache" in code:
        _cache_in_python()
    if "ThreadPoolExecutor" in code:
        _pool_in_place()
    if "sqlite3" in code:
        _sort_in_memory()


def _gnu_strftime(template: str, *moment: Any) -> str:
    """This C library answers a template with one directive that it doesn't know, such as `%l`, with nothing at all."""

    def filled(directive: re.Match[str]) -> str:
        flag, letter = directive.groups()
        if letter in _SPACE_PADDED:
            flag, letter = flag or "_", _SPACE_PADDED[letter]
        text = _strftime(f"%{flag.strip('^')}{'p' if letter == 'P' else letter}", *moment)
        text = text.lower() if letter == "P" else text.upper() if flag == "^" else text
        return text if text or letter in ("z", "Z") else directive[0]

    return _strftime(template, *moment) or _DIRECTIVE.sub(filled, template)


def _provide_zones(zones: dict[str, bytes]) -> None:
    import zoneinfo

    def load(key: str) -> io.BytesIO:
        if key not in zones:
            raise zoneinfo.ZoneInfoNotFoundError(f"No time zone found with key {key}")
        return io.BytesIO(zones[key])

    vars(sys.modules["zoneinfo._common"])["load_tzdata"] = load
    vars(zoneinfo)["available_timezones"] = lambda: set(zones)


def _cache_in_python() -> None:
    """Recursion through C overflows the engine's small stack, so the module's own Python wrapper is put back."""
    with open(functools.__file__, encoding="utf-8") as file:  # noqa: PTH123 (pathlib is not loaded)
        source = file.read()
    start = source.index("def _lru_cache_wrapper")
    exec(source[start : source.index("\ntry:", start)], vars(functools))
    sys.setrecursionlimit(2 * sys.getrecursionlimit())  # each level now takes two frames


def _pool_in_place() -> None:
    from concurrent.futures import Future, ThreadPoolExecutor

    def submit(_: object, function: Callable[..., Any], /, *positional: Any, **keywords: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(function(*positional, **keywords))
        except Exception as error:
            future.set_exception(error)
        return future

    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign]


def _sort_in_memory() -> None:
    """A sort of over 2 MB would spill into a temporary file, which SQLite can't make here."""
    import sqlite3

    plain = sqlite3.connect

    def connect(*positional: Any, **keywords: Any) -> Any:
        connection = plain(*positional, **keywords)
        connection.execute("PRAGMA temp_store = MEMORY")
        return connection

    vars(sqlite3)["connect"] = connect
