"""What one client has configured, as seen from one folder, and the format in which the client writes it."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Literal

from tooltare.clients.base import Client
from tooltare.documents import Keys
from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, strings_at
from tooltare.settings import Server

# Regular expressions for a client's references to variables. The group is the variable's name. A pattern without a
# group refers to something that only the client can look up.
type Syntax = tuple[str, ...]

BRACES = r"\$\{([A-Za-z_]\w*(?::-[^}]*)?)\}"
BARE = r"\$([A-Za-z_]\w*)"
PERCENT = r"%([A-Za-z_]\w+)%"
PREFIXED = r"\$\{env:([A-Za-z_]\w*)\}"
CLIENTS_OWN = r"\$\{(?:input|command|config|file|keyring|workspaceFolder):[^}]*\}"

LITERAL: Syntax = ()
EDITOR: Syntax = (PREFIXED, r"\$\{(userHome|workspaceFolder|workspaceFolderBasename|pathSeparator|/)\}", CLIENTS_OWN)
ANY: Syntax = (*EDITOR, BRACES)


def places(folder: Path) -> dict[str, str]:
    """The names that editors give to paths."""
    return {
        "userHome": str(Path.home()),
        "workspaceFolder": str(folder),
        "workspaceFolderBasename": folder.name,
        "pathSeparator": os.sep,
        "/": os.sep,
    }


def rewritten(text: str, syntax: Syntax, known: Mapping[str, str]) -> str:
    """Rewrite each reference as `${VAR}` or `${VAR:-default}`, unexpanded. Names in `known` become their text."""

    def reference(match: re.Match[str]) -> str:
        if match[0] == "${":
            return "$${"
        if match.lastindex is None:
            raise TooltareError(f"only the client can fill in {match[0]}")
        name = match[match.lastindex]
        return known[name].replace("${", "$${") if name in known else f"${{{name}}}"

    return re.sub("|".join((*syntax, r"\$\{")), reference, text)


def passing(reference: str) -> Callable[[JsonObject, list[str]], JsonObject]:
    """How a client hands variables to a server when each must be named in `env`, by a `reference` to fill in."""

    def write(entry: JsonObject, variables: list[str]) -> JsonObject:
        env = {name: reference.format(name) for name in variables} | entry.get("env", {})
        return entry | ({"env": env} if env else {})

    return write


# `local` is the user's own setting for one project; `project` comes with the repository; `named` is a file that the
# user gave on a command line.
type ConfigScope = Literal["user", "local", "project", "plugin", "managed", "named"]
# `conditional` is a rule that `deny` can't express: it depends on arguments, on a mode or on the agent.
type Effect = Literal["deny", "ask", "hook", "conditional"]


@dataclass(frozen=True)
class ConfigFormat:
    """How a client writes its servers and the names of their tools, and its limits."""

    table: Keys = ("mcpServers",)  # where a file keeps its servers
    syntax: Syntax = LITERAL
    tool_prefix: str = "mcp__{}__"  # what its rules put before a tool's name, around the server's
    forbidden: str = r"[^A-Za-z0-9_-]"  # the characters of a name that become `_`
    merges: bool = False  # entries of one name in several files are merged, not replaced
    gated: bool = False  # a project's files are ignored until the user approves it
    starts_in_project: bool = False  # its servers start in the folder that the user works in
    defers: bool = False  # it keeps MCP schemas out of the prompt by itself
    tool_cap: int | None = None
    output_cut: int | None = None  # the most characters of a result that reach the model whole
    withholds: str = "(?!)"  # matches the variables that a server gets only if its own entry names them
    gateway_keys: Mapping[str, object] = field(default_factory=dict)  # what the gateway's entry needs
    always_load: Mapping[str, object] = field(default_factory=dict)  # the keys that keep its tools from being deferred
    timeout_keys: tuple[str, ...] = ()
    reshape: Callable[[JsonObject], JsonObject] = dict  # an entry's own keys, turned into the common ones
    # The reverse of `reshape`. It is also given the variables to pass on.
    write: Callable[[JsonObject, list[str]], JsonObject] = lambda entry, _: entry

    def loads(self, item: "ServerEntry | ConfigSource") -> bool:
        """Whether the client reads it as things stand. Whether tooltare may start it is another question."""
        return item.approved or not self.gated

    def prefix(self, server: str) -> str:
        return self.tool_prefix.format(self.spell_name(server))

    def spell_name(self, name: str) -> str:
        return re.sub(self.forbidden, "_", name)

    def spell(self, server: str, tool: str) -> str:
        return self.prefix(server) + self.spell_name(tool)


@dataclass(frozen=True)
class ConfigSource:
    """One document that a client reads: a file, or the value of a flag or a variable."""

    file: Path
    scope: ConfigScope
    document: JsonObject
    project: Path | None = None
    approved: bool = True  # the user wrote it, or told the client to accept it


@dataclass(frozen=True)
class ServerEntry:
    """One server in one file."""

    name: str
    file: Path
    scope: ConfigScope
    keys: Keys  # where it is in the file
    raw: JsonObject  # as written, with what it inherits from lower files where the client merges
    server: Server | None  # None when tooltare can't start it
    obstacle: str = ""  # why it can't move behind the gateway
    enabled: bool = True
    approved: bool = True
    only: tuple[str, ...] | None = None  # its own list of the tools to keep
    without: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()  # tools that the client kept back in a dry run, by a rule that tooltare hasn't read
    pinned: bool = False
    is_gateway: bool = False

    @property
    def serve_options(self) -> list[tuple[str, str]]:
        """The flags after `serve` in a gateway's entry, each with its value if it has one."""
        words = strings_at(self.raw, "command") + strings_at(self.raw, "args")
        pairs = pairwise((*words[words.index("serve") + 1 :], "--") if "serve" in words else ())
        return [(flag, "" if value.startswith("--") else value) for flag, value in pairs if flag.startswith("--")]


@dataclass(frozen=True)
class Rule:
    """Something that the client does when a tool's name, in its own spelling, matches."""

    effect: Effect
    written: str
    file: Path
    globs: tuple[str, ...]  # between them they match every name that the rule does
    unless: tuple[str, ...] = ()
    exact: bool = True  # the globs match no other name
    bare: bool = False  # the globs are for a tool's own name, whichever server has it

    def __str__(self) -> str:
        noun = {"hook": "hook", "conditional": "rule"}.get(self.effect, f"{self.effect} rule")
        return f"the {noun} `{self.written}` in {self.file}"


@dataclass(frozen=True)
class Hook:
    """Code that the client runs by itself."""

    event: str
    matcher: str
    command: str
    file: Path
    scope: ConfigScope
    approved: bool
    raw: JsonObject


@dataclass(frozen=True)
class ClientConfig:
    """The servers, rules, hooks and settings that one client would use in one folder."""

    client: Client
    format: ConfigFormat
    folder: Path
    entries: tuple[ServerEntry, ...]  # lowest precedence first
    rules: tuple[Rule, ...]
    hooks: tuple[Hook, ...]
    files: tuple[Path, ...]
    sources: tuple[ConfigSource, ...]  # its general settings, approved or not, lowest precedence first
    settings: JsonObject  # those that it loads, merged
    accepted: bool  # the user has told the client to trust this folder
    plugins: Mapping[str, Path]  # the enabled ones, with their folders
    projects: tuple[Path, ...]  # every project that the client remembers
    problems: tuple[str, ...]  # files that could not be read
    unreadable_rules: tuple[str, ...]  # those of the problems that may hide a rule
    opaque: tuple[str, ...] = ()  # clauses that each name a program or a plugin that may hold rules and can't be read

    @cached_property
    def active(self) -> tuple[ServerEntry, ...]:
        """The enabled entry that wins under each name."""
        winners: dict[str, ServerEntry] = {}
        for entry in self.entries:
            if self.format.loads(entry) or entry.name not in winners:
                winners[entry.name] = entry
        return tuple(entry for entry in winners.values() if entry.enabled)
