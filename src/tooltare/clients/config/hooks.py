"""Rules that live in code or prose: hooks, the scripts that they run, and the front matter of agents and skills.

None of this is run. It is searched for the names of tools, and each name found counts as a rule for that tool.
"""

import os
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from tooltare.clients.config.globs import after_prefix, of_regex
from tooltare.clients.config.model import ConfigSource, Effect, Rule
from tooltare.clients.config.reader import ConfigReader
from tooltare.jsondata import JsonObject, object_at, objects_at, strings_at
from tooltare.markdown import front_matter
from tooltare.paths import find_program
from tooltare.tools.names import RESERVED_SERVER

_TOOL_EVENT = re.compile("tool(?!selection)|permission|mcp", re.IGNORECASE)
_BLOCKING_EVENT = re.compile("pre|before|permissionrequest", re.IGNORECASE)
# Clients let a handler have a command for each system. The rules of all of them count.
_COMMAND_KEYS = ("command", "bash", "linux", "osx", "powershell", "windows", "commandWindows", "command_windows")
_PLAIN_NAMES = re.compile(r"[\w|, -]+")
_WORD = re.compile(r'"([^"]+)"(\S*)|(\S+)')
_BARE_NAME = re.compile(r"""(?<=["'])[\w-]+(?=["'])|\b[A-Za-z][A-Za-z0-9]*+[_-][\w-]+""")
_QUOTED_NAME = r"""(?<=["'`/^])[A-Za-z][A-Za-z0-9-]*_[\w-]*"""
_ROOT = re.compile(r"\$\{?(?:\w+_PROJECT_DIR|\w*PLUGIN_ROOT|extensionPath|workspaceFolder)\}?")
_PROGRAM = re.compile(r"(?:^|[;&|(])\s*(?:\w+=\S*\s+)*([\w.+-]+)(?=\s|$)", re.MULTILINE)
# These do only what their arguments say, so a command that uses them can be read wherever they are installed.
_INTERPRETER = re.compile(r"(python[\d.]*|py|uv|node|bun|deno|tsx|ruby|perl|(ba|z)?sh|pwsh|powershell|jq)(\.exe)?")
_SYSTEM_FOLDERS = (Path("/bin"), Path("/usr/bin"))
# These run code that is in a package or on another machine.
_FETCHER = re.compile(r"npx|bunx|uvx|pipx|pnpx|npm|pnpm|yarn|docker|curl|wget")
_SCRIPT_SUFFIXES = (".js", ".mjs", ".cjs", ".ts", ".py", ".sh", ".ps1", ".jar", ".exe")


def add_hooks(reader: ConfigReader, source: ConfigSource, events: JsonObject, *, plain_is_exact: bool = True) -> None:
    """Add the `hooks` table that most clients share: for each event, groups of a matcher and its handlers.

    With `plain_is_exact`, a matcher of nothing but names and `|` is compared whole, not searched for.
    """
    for event, matcher, handler in _handlers(events):
        reader.add_command(source, event, next(iter(_commands(handler)), ""), handler, matcher)
    add_hook_rules(reader, source, events, plain_is_exact=plain_is_exact)


def add_hook_rules(
    reader: ConfigReader, source: ConfigSource, events: JsonObject, *, plain_is_exact: bool = True
) -> None:
    """Add only the rules of some hooks. That suits those that belong to another client, or run only now and then."""
    for event, matcher, handler in _handlers(events):
        for server in strings_at(handler, "server"):  # the hook is a call to that server
            reader.add_rule("hook", f"{event}: {server}", source.file, reader.every_tool(server))
        if not _TOOL_EVENT.search(event):
            continue
        rule = _matcher_rule(matcher, source.file, plain_is_exact)
        reader.rules.append(rule)
        command = "\n".join(_commands(handler))
        folder = (source.project or reader.folder) / "".join(strings_at(handler, "cwd")[:1])
        scripts = {file: reader.text(file) for file in sorted(_files_named(command, folder, source.file))}
        code = "\n".join((str(handler), *filter(None, scripts.values())))
        add_mentions(reader, "hook", source.file, code)
        if "mcp" in event.lower():
            _add_bare_mentions(reader, source.file, code)
        can_block = _BLOCKING_EVENT.match(event) and not handler.get("async")
        if can_block and _sees_every_call(reader, rule) and (unread := _unread_part(handler, command, scripts)):
            reader.add_opaque(f"the {event} hook in {source.file} leaves its decision to {unread}")


def add_mentions(reader: ConfigReader, effect: Effect, file: Path, text: str) -> None:
    """Code that sees every call may still pick tools by name, so each name in it counts as a rule."""
    marker = reader.format.tool_prefix.partition("{")[0]
    name = rf"\b{re.escape(marker)}[A-Za-z0-9][\w-]*" if marker else rf"\bmcp_[\w-]+|{_QUOTED_NAME}"
    for word in dict.fromkeys(re.findall(name, text)):
        reader.add_rule(effect, word, file, f"{word}*")


def add_hook_spellings(reader: ConfigReader) -> None:
    """For a client whose hooks call a tool `mcp_server_tool` or `mcp__server__tool`, unlike its other rules.

    Either name may hold a `_`, so each one is tried as the place where the server's name ends.
    """
    for rule in [rule for rule in reader.rules if rule.effect == "hook"]:
        names = [name for glob in rule.globs for name in re.findall(r"^\*?mcp_+(.+)", glob)]
        halves = ((name[: cut.start()], name[cut.end() :]) for name in names for cut in re.finditer("_+", name))
        globs = (reader.format.prefix(server) + tool for server, tool in halves if (server, tool) != ("*", "*"))
        reader.add_rule("hook", rule.written, rule.file, *globs)


def read_front_matter(reader: ConfigReader, files: Iterable[Path], *keys: str) -> Iterator[tuple[Path, str]]:
    """Add the hooks in each file's front matter, and yield the text of those of its fields that have these keys."""
    field = re.compile(rf"""(?m)^["']?({"|".join((*keys, "hooks"))})["']?[ \t]*:(.*(?:\n[\s#\]}}-].*)*)""")
    for file in files:
        header = reader.once(("front matter", file), partial(reader.front_matter, file))
        for key, text in field.findall(header):
            if key != "hooks":
                yield file, text
                continue
            # Only this field is parsed, since a header as a whole often isn't valid YAML.
            events = object_at(front_matter(f"---\nhooks:{text}\n---\n"), "hooks")
            add_hook_rules(reader, ConfigSource(file, "user", {}), events)
            add_mentions(reader, "hook", file, text)


def markdown_files(*folders: Path) -> list[Path]:
    """All the Markdown files below these folders. `**` follows no link, so the first level is matched by itself."""
    return sorted({file for folder in folders for pattern in ("*.md", "*/**/*.md") for file in folder.glob(pattern)})


def with_its_tools(name: str) -> str:
    """`mcp__server` stands for all of that server's tools."""
    return f"{name}__*" if name.startswith("mcp__") and "__" not in name[5:] and not name.endswith("*") else name


def _handlers(events: JsonObject) -> Iterator[tuple[str, str, JsonObject]]:
    """Each handler, after its event and its matcher."""
    for event in events:
        for group in objects_at(events, event):
            for handler in objects_at(group, "hooks") if "hooks" in group else [group]:
                yield event, "|".join(strings_at(group, "matcher")), handler


def _commands(handler: JsonObject) -> list[str]:
    lines = (strings_at(handler, key) for key in (*_COMMAND_KEYS, "url"))
    return [" ".join((*words, *strings_at(handler, "args"))) for words in lines if words]


def _matcher_rule(matcher: str, file: Path, plain_is_exact: bool) -> Rule:
    if matcher.strip() in ("", "*"):
        return Rule("hook", "*", file, ("*",))
    if plain_is_exact and _PLAIN_NAMES.fullmatch(matcher):
        return Rule("hook", matcher, file, tuple(with_its_tools(name.strip()) for name in re.split("[|,]", matcher)))
    globs, exact = of_regex(matcher)
    return Rule("hook", matcher, file, globs, exact=exact)


def _add_bare_mentions(reader: ConfigReader, file: Path, code: str) -> None:
    """An event for MCP calls alone gives the server's name and the tool's apart, so any name may be either."""
    any_server = reader.format.tool_prefix.format("*")
    for word in dict.fromkeys(_BARE_NAME.findall(code)):
        reader.add_rule("hook", word, file, any_server + word, reader.every_tool(word))


def _files_named(command: str, project: Path, file: Path) -> set[Path]:
    """Each word of a command as a path: from the project, and from the plugin, skill or home that `file` is in."""
    words = (_ROOT.sub(".", "".join(parts).strip("';")) for parts in _WORD.findall(command.replace("${/}", "/")))
    paths = [re.sub(r"^(?:~|\$\{?HOME\}?)(?=/)", lambda _: str(Path.home()), word) for word in words]
    paths += [path.replace("\\", "/") for path in paths]
    return {folder / path for path in paths for folder in (project, file.parent, file.parent.parent)}


def _sees_every_call(reader: ConfigReader, rule: Rule) -> bool:
    prefixes = (reader.format.prefix(RESERVED_SERVER), f"mcp__{RESERVED_SERVER}__", "MCP:")
    return any(after_prefix(glob, prefix) == ["*"] for glob in rule.globs for prefix in prefixes)


def _unread_part(handler: JsonObject, command: str, scripts: dict[Path, str | None]) -> str:
    """What a handler runs that can't be searched for names, or an empty string."""
    if handler.get("url") or handler.get("server"):
        return "a web service" if handler.get("url") else "an MCP server"
    for file, text in scripts.items():
        if text is None and _is_program(file) and not _is_plain(file):
            return str(file)
    for name in _PROGRAM.findall(command):
        if _FETCHER.fullmatch(name) or ((found := find_program(name)) and not _is_plain(Path(found))):
            return f"the program `{name}`"
    return ""


def _is_program(file: Path) -> bool:
    """As opposed to a log that the command writes to."""
    return file.suffix in _SCRIPT_SUFFIXES or (os.name == "posix" and os.access(file, os.X_OK))


def _is_plain(program: Path) -> bool:
    return program.parent in _SYSTEM_FOLDERS or bool(_INTERPRETER.fullmatch(program.name.lower()))
