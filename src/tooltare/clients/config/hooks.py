"""The `hooks` table that most clients share: per event, groups of a matcher and its handlers."""

import re
from pathlib import Path

from tooltare.clients.config.globs import of_regex
from tooltare.clients.config.model import ConfigSource, Effect, Hook, Rule
from tooltare.clients.config.reader import ConfigReader
from tooltare.jsondata import JsonObject, objects_at, strings_at

_TOOL_EVENT = re.compile("tool(?!selection)|permission|mcp", re.IGNORECASE)
_NAMES = re.compile(r"[\w|, -]+")
_WORD = re.compile(r'"([^"]+)"(\S*)|(\S+)')
_BARE_NAME = re.compile(r"""(?<=["'])[\w-]+(?=["'])|\b[A-Za-z][A-Za-z0-9]*+[_-][\w-]+""")
_ROOT = re.compile(r"\$\{?\w+_(?:PROJECT_DIR|PLUGIN_ROOT)\}?")


def add_hooks(reader: ConfigReader, source: ConfigSource, events: JsonObject, *, plain_is_exact: bool = True) -> None:
    """`plain_is_exact`: a matcher of nothing but names and `|` is compared whole, not searched for."""
    for event in events:
        for group in objects_at(events, event):
            matcher = "|".join(strings_at(group, "matcher"))
            handlers = objects_at(group, "hooks") if "hooks" in group else [group]
            for handler in handlers:
                command = " ".join(word for key in ("command", "args", "url") for word in strings_at(handler, key))
                reader.hooks.append(Hook(event, matcher, command, source.file, source.scope, source.approved, handler))
                for server in strings_at(handler, "server"):  # the hook is a call to that server
                    reader.add_rule("hook", f"{event}: {server}", source.file, reader.every_tool(server))
                if _TOOL_EVENT.search(event):
                    reader.rules.append(_rule(matcher, source.file, plain_is_exact))
                    scripts = sorted(_files_named(command, source.project or reader.folder, source.file))
                    code = "\n".join((str(handler), *map(reader.text, scripts)))
                    add_mentions(reader, "hook", source.file, code)
                    if "mcp" in event.lower():
                        _add_bare_mentions(reader, source.file, code)


def add_mentions(reader: ConfigReader, effect: Effect, file: Path, text: str) -> None:
    """Code that sees every call may still pick tools by name, so each name in it counts as a rule."""
    marker = reader.format.tool_prefix.partition("{")[0]
    name = rf"\b{re.escape(marker)}[A-Za-z0-9][\w-]*" if marker else r"""(?<=["'`/^])[A-Za-z][A-Za-z0-9-]*_[\w-]*"""
    for word in dict.fromkeys(re.findall(name, text)):
        reader.add_rule(effect, word, file, f"{word}*")


def _add_bare_mentions(reader: ConfigReader, file: Path, code: str) -> None:
    """An event for MCP calls alone gives the server's name and the tool's apart, so any name may be either."""
    any_server = reader.format.tool_prefix.format("*")
    for word in dict.fromkeys(_BARE_NAME.findall(code)):
        reader.add_rule("hook", word, file, any_server + word, reader.every_tool(word))


def with_its_tools(name: str) -> str:
    """`mcp__server` stands for all of that server's tools."""
    return f"{name}__*" if name.startswith("mcp__") and "__" not in name[5:] and not name.endswith("*") else name


def _rule(matcher: str, file: Path, plain_is_exact: bool) -> Rule:
    if matcher.strip() in ("", "*"):
        return Rule("hook", "*", file, ("*",))
    if plain_is_exact and _NAMES.fullmatch(matcher):
        return Rule("hook", matcher, file, tuple(with_its_tools(name.strip()) for name in re.split("[|,]", matcher)))
    globs, exact = of_regex(matcher)
    return Rule("hook", matcher, file, globs, exact=exact)


def _files_named(command: str, project: Path, file: Path) -> set[Path]:
    """Each word of a command as a path, from the project and from the plugin or home that `file` is in."""
    words = (_ROOT.sub(".", "".join(parts).strip("'")) for parts in _WORD.findall(command))
    paths = [re.sub(r"^(?:~|\$\{?HOME\}?)(?=/)", lambda _: str(Path.home()), word) for word in words]
    return {folder / path for path in paths for folder in (project, file.parent.parent)}
