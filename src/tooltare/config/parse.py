"""`tooltare.toml` as `Settings`, or an error that gives the file and the line."""

import os
import re
from pathlib import Path

import msgspec
import msgspec.inspect
from msgspec.structs import replace

from tooltare.command_line import with_command_split
from tooltare.documents import parse_toml
from tooltare.errors import TooltareError
from tooltare.settings import Settings
from tooltare.text import did_you_mean

type _Keys = tuple[str, ...]


def parse_settings(text: str, path: Path) -> Settings:
    """Relative paths in the result are resolved against the file's folder."""
    table = parse_toml(text, path)
    try:
        settings = msgspec.convert(table, Settings)
    except msgspec.ValidationError as error:
        keys, cause = first_fault(table, Settings) or ((), str(error))
        raise TooltareError(f"{path}:{line_of(keys, text)}: {cause}") from error
    for level in ("read", "write"):
        # Meant as "these are not read tools", it would make every other tool one.
        if (rules := getattr(settings.risk, level)) and all(rule.strip().startswith("!") for rule in rules):
            advice = 'To raise a tool\'s risk, list it under `destructive`. To mean all others, add "*"'
            line = line_of(("risk", level), text)
            raise TooltareError(f"{path}:{line}: risk.{level} has only `!` patterns. {advice}.")
    return _anchored(settings, path.absolute().parent)


def first_fault(table: object, kind: type[msgspec.Struct]) -> tuple[_Keys, str] | None:
    """The keys that lead to the first value of a TOML table that does not fit `kind`, and the cause."""
    return _fault(table, msgspec.inspect.type_info(kind), ())


def _fault(value: object, kind: msgspec.inspect.Type, keys: _Keys) -> tuple[_Keys, str] | None:
    """The innermost wrong key. msgspec's own message leaves out the names of servers and lanes."""
    if isinstance(kind, msgspec.inspect.UnionType):
        kind = kind.types[0]
    if not isinstance(value, dict):
        return None
    if isinstance(kind, msgspec.inspect.DictType):
        faults = (_fault(item, kind.value_type, (*keys, key)) for key, item in value.items())
        return next(filter(None, faults), None)
    if not isinstance(kind, msgspec.inspect.StructType):
        return None
    fields = {field.name: field.type for field in kind.fields}
    for key, item in value.items():
        if key not in fields:
            hint = did_you_mean(key, fields) or f" The keys here are {', '.join(fields)}."
            return (*keys, key), f"unknown key {'.'.join((*keys, key))!r}.{hint}"
        if fault := _fault(item, fields[key], (*keys, key)):
            return fault
    try:
        msgspec.convert(value, kind.cls)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at ")
        names = re.findall(r"\.(\w+)", place)
        cause = cause.replace("`object`", "`table`").replace(" | null", "")
        hint = _value_hint(cause, fields[names[0]]) if names else ""
        return (*keys, *names), f"{'.'.join((*keys, *names))}: {cause}.{hint}".removeprefix(": ")
    return None


def _value_hint(cause: str, kind: msgspec.inspect.Type) -> str:
    match kind:
        case msgspec.inspect.UnionType(types=(inner, *_)) | msgspec.inspect.VarTupleType(item_type=inner):
            return _value_hint(cause, inner)
        case msgspec.inspect.LiteralType(values=values):
            return f" Choose from {', '.join(map(str, values))}."
    return " Put it in quotes." if re.match("Expected `str`, got `(int|float|bool)`", cause) else ""


def line_of(keys: _Keys, text: str) -> int:
    """Where a key is written: each part of its path is looked for after the one before."""
    bare = re.sub(r"(?m)^\s*#.*", lambda comment: "\n" * comment[0].count("\n"), text)
    start = end = 0
    for key in keys:
        written = re.compile(rf"""(?<![\w-])["']?{re.escape(key)}["']?\s*[=.\]]""")
        if match := written.search(bare, end):
            start, end = match.span()
    return bare.count("\n", 0, start) + 1


def _anchored(settings: Settings, folder: Path) -> Settings:
    def placed(path: str) -> str:
        # Path.expanduser would raise for an unknown user, as in `~notes`.
        return path if path.startswith("$") else str(folder / os.path.expanduser(path))  # noqa: PTH111

    def anchor[T: msgspec.Struct](section: T, *names: str) -> T:
        return replace(section, **{name: placed(path) for name in names if (path := getattr(section, name))})

    servers = {name: anchor(server, "cwd", "ca_file", "project") for name, server in settings.servers.items()}
    return replace(
        settings,
        servers={name: with_command_split(server) for name, server in servers.items()},
        lanes={name: anchor(lane, "instructions") for name, lane in settings.lanes.items()},
        search=anchor(settings.search, "model"),
        http=replace(settings.http, roots=tuple(r if "://" in r else placed(r) for r in settings.http.roots)),
    )
