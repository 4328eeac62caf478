"""What a client puts in the prompt besides MCP tools, and the settings that take each part out."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

from tooltare.clients.base import TerminalClient
from tooltare.clients.config.globs import matches
from tooltare.clients.config.model import ClientConfig, ServerEntry
from tooltare.clients.labels import Category
from tooltare.documents import Keys
from tooltare.errors import TooltareError
from tooltare.files import read_text
from tooltare.git import project_folders, project_root
from tooltare.jsondata import JsonObject
from tooltare.markdown import front_matter, imports_in, split_front_matter

# Clients warn about an instruction file at 40,000 characters. No model could read one of this size.
MAX_TEXT_BYTES = 4 * 2**20
MAX_IMPORT_DEPTH = 5
MAX_FOLDERS = 5000  # searched for instruction files, nearest first
_ON_DEMAND = (
    "rules/**/*.md*",
    "command*/**/*.md",
    "commands/**/*.toml",
    "prompts/**/*.md",
    "agent*/**/*.md",
    "agents/*.toml",
    "skill*/*/SKILL.md",
    "output-styles/*.md",
)
_PLUGIN_TEXT = (".md", ".toml", ".sh")
_FOR_PEOPLE = ("README.md", "CHANGELOG.md", "CONTRIBUTING.md")
_INSTRUCTION_NAME = re.compile(r"(?:AGENTS|CLAUDE|GEMINI)(?:\.\w+)?\.md")
_PROMPT_KEYS = ("agent", "command", "mode", "instructions", "developer_instructions")


@dataclass(frozen=True)
class SettingEdit:
    """One change to a settings file. `add` and `drop` take a list of items; `unset` takes nothing."""

    file: Path
    keys: Keys
    action: Literal["set", "add", "drop", "unset"]
    value: object = None


@dataclass(frozen=True)
class Instructions:
    """An instruction file, such as AGENTS.md."""

    path: Path
    text: str


@dataclass(frozen=True)
class SkillOrAgent:
    """A skill or an agent that the prompt names."""

    kind: Literal["skill", "agent"]
    name: str
    description: str = ""
    entry: str = ""  # its words in the prompt
    path: Path | None = None  # None for one that comes with the client
    plugin: str = ""
    last_used: float = 0  # by the client's own count, which outlives its transcripts
    hidden: bool = False  # its own file keeps it out of the prompt


@dataclass(frozen=True)
class Builtin:
    """An optional built-in feature of a client."""

    name: str
    tools: tuple[str, ...]  # a call to any of these is a use
    typical: int = 0  # its tokens in a version that was measured, for when no request has been seen; 0 if it varies
    also: tuple[tuple[Category, str], ...] = ()  # what leaves the prompt with it: a category and a glob of names
    about: str = ""  # what it does, for a user who must decide whether to keep it

    @property
    def parts(self) -> tuple[tuple[Category, str], ...]:
        """All that leaves the prompt when it is turned off."""
        return (("builtin_tools", self.name), *self.also)


@dataclass(frozen=True)
class NoDeferral:
    """Why a client that can keep schemas out of the prompt does not."""

    cause: str
    fix: SettingEdit | None = None
    harmless: bool = False  # the fix changes nothing else


@dataclass(frozen=True)
class OutputLimit:
    """A setting with which a client shortens each long tool result."""

    setting: SettingEdit
    chars: int  # about what is left of a result
    whole: tuple[str, ...] = ()  # the tools whose results it leaves alone


class PromptSources:
    """One client's instruction files, skills, agents and built-in tools. This base class knows of none.

    Each `*_off` method returns an edit that turns something off. It goes into one of the user's own files where the
    client allows that, and never deletes anything.
    """

    flags: tuple[str, ...] = ()  # with which the client's dry run is most like a user's session
    model = ""  # what it uses unless told otherwise
    builtins: tuple[Builtin, ...] = ()
    deferrable: tuple[str, ...] = ()  # the built-in tools that it defers along with MCP tools
    search_tokens = 0  # what its own search tool adds when it defers
    lists_deferred_tools = False  # by name, and not just their servers
    user_only_key = ""  # the front matter that keeps a skill for the user alone
    repeats_skill_names = False  # twice, in the tool that loads them
    last_skill_tokens = 0  # what else goes with the listing of skills; negative where a notice takes its place
    reads_ignored_files = True  # its tool for reading opens a file that Git ignores
    skills_folder = ""  # in a project

    def __init__(self, config: ClientConfig) -> None:
        self.config, self.client = config, config.client
        self.command = self.client.name if isinstance(self.client, TerminalClient) else ""  # for a dry run
        self.folders = project_folders(config.folder)[::-1]  # outermost first
        self.root = project_root(config.folder)
        self.problems: list[str] = []

    def in_use(self) -> bool:
        """Whether the files here show that the user has this client. One that several clients read is no sign."""
        config, home = self.config, self.client.home()
        return bool(
            (home and home.is_dir())
            or any((folder / sign).exists() for folder in self.folders for sign in self.client.signs)
            or any(not self.in_project(entry.file) for entry in config.entries)
            or any(not self.in_project(file) for file in config.files if config.problems)
        )

    def configured_model(self) -> str:
        model = self.config.settings.get("model")
        return model if isinstance(model, str) else ""

    def instructions(self) -> Iterable[Instructions]:
        """The files that load together at the start of a session."""
        root, (key, value) = self.config.folder, self.client.always_applied
        rules = self.files(path for pattern in self.client.rule_files for path in sorted(root.glob(pattern)))
        always = (rule for rule in rules if field(front_matter(rule.text), key) == value)
        files = self.files(root / name for name in self.client.instruction_files)
        return [*(files[:1] if self.client.one_instruction_file else files), *always]

    def listed(self) -> Iterable[SkillOrAgent]:
        """The user's, the project's and the plugins' skills and agents."""
        return ()

    def skill_entry(self, name: str, description: str) -> str:
        """About what a new skill would add to the prompt."""
        path = self.config.folder / self.skills_folder / name / "SKILL.md"
        return tagged_skill(path, {"name": name, "description": description}).entry

    def folder_entry(self, folder: Path) -> str:
        """What the prompt gains with the first skill in a folder."""
        return ""

    def hides(self, item: SkillOrAgent) -> bool:
        return False

    def on_demand_files(self, *, nested: bool = True) -> Iterator[Path]:
        """The files whose text may reach the model later in a session: skills, agents, commands, rules and plugins.

        With `nested`, also the instruction files of the project's subfolders.
        """
        own = [folder / name for folder in self.folders for name in self.config.client.signs] + [
            *filter(None, [self.config.client.home()])
        ]
        yield from (path for folder in own for pattern in _ON_DEMAND for path in folder.glob(pattern))
        if nested:
            for item in self.listed():
                if item.path:
                    yield from item.path.parent.rglob("*.md") if item.path.name == "SKILL.md" else [item.path]
            for root in self.config.plugins.values():
                yield from _files_below(root, lambda name: name.endswith(_PLUGIN_TEXT) and name not in _FOR_PEOPLE)
            yield from _files_below(self.root, _INSTRUCTION_NAME.fullmatch) if self.folders else ()

    def prompts_in_settings(self) -> Iterator[tuple[Path, str]]:
        """The agents, commands and instructions that are written in a settings file, as text."""
        for source in self.config.sources:
            if found := [source.document[key] for key in _PROMPT_KEYS if key in source.document]:
                yield source.file, json.dumps(found, default=str, ensure_ascii=False).replace("\\n", "\n")

    def output_limit(self) -> OutputLimit | None:
        """The client's own way to shorten long tool results, unless the user has set it already."""
        return None

    def essential(self) -> set[str]:
        """The skills and agents of its own that must stay, used or not."""
        return set()

    def has(self, builtin: Builtin) -> bool:
        denies = [glob for rule in self.config.rules if rule.effect == "deny" for glob in rule.globs]
        return not any(matches(glob, builtin.name) for glob in denies)

    def defers(self, model: str) -> bool:
        return self.config.client.can_defer(model) and not self.no_deferral()

    def no_deferral(self) -> NoDeferral | None:
        return None

    def reads_resources(self, listed: int | None) -> bool:
        """Whether a server brings in the client's tools for resources. None is one that announces no resources."""
        return listed is not None

    def works_unseen(self, plugin: str) -> bool:
        """Whether a plugin does something that leaves no call in a transcript."""
        root = self.config.plugins[plugin]
        return any(hook.file.is_relative_to(root) for hook in self.config.hooks)

    def server_off(self, entry: ServerEntry) -> SettingEdit | None:
        return None

    def tools_off(self, entry: ServerEntry, tools: list[str]) -> SettingEdit | None:
        return None

    def builtin_off(self, builtin: Builtin) -> SettingEdit | None:
        return None

    def listed_off(self, items: list[SkillOrAgent]) -> SettingEdit | None:
        """For skills, or for agents, that come from one place."""
        return None

    def plugin_off(self, plugin: str) -> SettingEdit | None:
        return None

    def in_project(self, path: Path | None) -> bool:
        return bool(path and self.folders and path.is_relative_to(self.root))

    def text(self, path: Path) -> str:
        """Empty for a file that is missing, or that can't be read, which is noted."""
        try:
            return read_text(path, MAX_TEXT_BYTES) if os.path.isfile(path) else ""  # noqa: PTH113 - it never raises
        except TooltareError as error:
            self.problems.append(str(error))
            return ""

    def files(self, paths: Iterable[Path]) -> list[Instructions]:
        return [Instructions(path, text) for path in paths if (text := self.text(path)).strip()]

    def with_imports(self, files: Iterable[Instructions]) -> Iterator[Instructions]:
        """Each file, then those that it names as `@path`. A project's file reaches nothing outside the project."""
        seen: set[str] = set()

        def follow(file: Instructions, depth: int) -> Iterator[Instructions]:
            if (real := os.path.realpath(file.path)) in seen:
                return
            seen.add(real)
            yield file
            names = imports_in(file.text) if depth < MAX_IMPORT_DEPTH else []
            targets = (file.path.parent / os.path.expanduser(name) for name in names)  # noqa: PTH111
            paths = [Path(os.path.normpath(target)) for target in targets]
            for imported in self.files(p for p in paths if self.in_project(p) or not self.in_project(file.path)):
                yield from follow(imported, depth + 1)

        for file in files:
            yield from follow(file, 0)

    def headed(self, folders: Iterable[Path], pattern: str) -> Iterator[tuple[Path, JsonObject]]:
        """The Markdown files that match, each with its front matter. `body` is the text after it."""
        for file in self.files(path for folder in folders for path in sorted(folder.glob(pattern))):
            yield file.path, front_matter(file.text) | {"body": split_front_matter(file.text)[1].lstrip()}


def _files_below(root: Path, wanted: Callable[[str], object]) -> Iterator[Path]:
    """Breadth first, and without hidden or installed folders, so that a huge tree costs a bounded time."""
    queue = [root]
    for folder in islice(queue, MAX_FOLDERS):
        _, folders, names = next(folder.walk(), (folder, [], []))
        queue += (folder / name for name in sorted(folders) if name[0] != "." and name != "node_modules")
        yield from (folder / name for name in sorted(names) if wanted(name))


def field(fields: JsonObject, key: str) -> str:
    value = fields.get(key)
    return value.strip() if isinstance(value, str) else ""


def tagged_skill(path: Path, fields: JsonObject, plugin: str = "") -> SkillOrAgent:
    """A skill in the XML form that the Agent Skills standard suggests."""
    name, description = field(fields, "name") or path.parent.name, field(fields, "description")
    tags = {"name": name, "description": description, "location": path}
    entry = "".join(f"    <{tag}>{value}</{tag}>\n" for tag, value in tags.items())
    return SkillOrAgent("skill", name, description, f"  <skill>\n{entry}  </skill>\n", path, plugin)
