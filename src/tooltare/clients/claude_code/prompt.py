"""What Claude Code puts in its prompt: where each part comes from, and how to recognise it in a request."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import override

from tooltare.clients.claude_code import DENIABLE_NAME, home, managed_folder
from tooltare.clients.config.model import ServerEntry
from tooltare.clients.context import Builtin, Instructions, NoDeferral, PromptSources, SettingEdit, SkillOrAgent, field
from tooltare.clients.labels import UNRECOGNISED, Label
from tooltare.clients.markers import BULLET, LINE, PARAGRAPH, Markers, Section, pattern_of, spelled, unrecognised
from tooltare.documents import read_document
from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, strings_at, value_at
from tooltare.markdown import front_matter
from tooltare.models.prompt import Prompt, Role, ToolResult

DESCRIPTION_CUT = 1536
_DENY = ("permissions", "deny")
_DEFERRED_TOOLS = ("CronCreate", "CronDelete", "CronList", "EnterWorktree", "ExitWorktree", "Monitor", "NotebookEdit")
_WORKFLOW = Builtin("Workflow", ("Workflow",), about="Runs scripts that direct many subagents")
# What a plugin can bring that works without being called.
_UNSEEN = (".lsp.json", "output-styles", "bin", "monitors", "settings.json")
# Each variable that turns deferral off, with the values that do, and whether that is all it does.
_VARIABLES = (
    ("ENABLE_TOOL_SEARCH", ("false", "0", "no", "off"), True),
    ("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", ("true", "1", "yes", "on"), False),
)


class ClaudeCodeSources(PromptSources):
    """Instruction files, skills, commands, agents and plugins."""

    model = "opus"
    builtins = (
        _WORKFLOW,
        Builtin("Agent", ("Agent", "Task", "Workflow"), also=(("agents", "*"),), about="Starts every subagent"),
        Builtin("ListAgents", ("ListAgents", "SendMessage"), about="Lists the agents and sessions to message"),
        Builtin("ScheduleWakeup", ("ScheduleWakeup",), about="Paces a /loop that has no interval"),
        Builtin("ReportFindings", ("ReportFindings",), about="Reports a code review's findings"),
        Builtin("TodoWrite", ("TodoWrite",), about="Keeps the model's to-do list"),
        *(Builtin(name, (name,)) for name in _DEFERRED_TOOLS),
    )
    deferrable = (*_DEFERRED_TOOLS, "SendMessage", "TaskStop", "WebFetch", "WebSearch", "EnterPlanMode", "ExitPlanMode")
    search_tokens = 700
    lists_deferred_tools = True
    user_only_key = "disable-model-invocation"
    skills_folder = ".claude/skills"

    @override
    def instructions(self) -> Iterable[Instructions]:
        found = [*self.files([managed_folder() / "CLAUDE.md", home() / "CLAUDE.md"]), *self._rules(home())]
        ancestors = [*reversed(self.config.folder.parents), self.config.folder]
        project = []
        for folder in ancestors:
            own = folder / ".claude" != home()
            project += self.files([folder / "CLAUDE.md", *([folder / ".claude/CLAUDE.md"] if own else [])])
            project += self._rules(folder / ".claude") if own else []
            project += self.files([folder / "CLAUDE.local.md"])
        if not any(file.path.name.startswith("CLAUDE") for file in project):
            project += self.files(folder / "AGENTS.md" for folder in self.folders)
        excluded = strings_at(self.config.settings, "claudeMdExcludes")
        loaded = self.with_imports(file for file in found + project if not _excluded(file.path, excluded))
        return [file for file in loaded if not _excluded(file.path, excluded)]

    @override
    def listed(self) -> Iterator[SkillOrAgent]:
        roots = [(folder / ".claude", "") for folder in self.folders] + [(home(), "")]
        for root, plugin in roots + [(root, plugin) for plugin, root in self.config.plugins.items()]:
            yield from self._skills(root, plugin)
            yield from self._agents(root, plugin)

    @override
    def skill_entry(self, name: str, description: str) -> str:
        return f"- {name}: {description[:DESCRIPTION_CUT]}\n"

    @override
    def hides(self, item: SkillOrAgent) -> bool:
        if item.kind == "agent":
            denied = {rule.written for rule in self.config.rules}
            return bool(denied & {"Agent", "Task", f"Agent({item.name})", f"Task({item.name})"})
        choice = value_at(self.config.settings, "skillOverrides", item.name)
        return not item.plugin and choice in ("off", "user-invocable-only")

    @override
    def essential(self) -> set[str]:
        """Its commands start these agents. Without that skill, the Workflow tool carries the skill's whole text."""
        return {"claude", "general-purpose", "statusline-setup", *(["workflow-authoring"] * self.has(_WORKFLOW))}

    @override
    def no_deferral(self) -> NoDeferral | None:
        for name, values, harmless in _VARIABLES:
            written = value_at(self.config.settings, "env", name)
            value = str(os.environ.get(name) if written is None else written).lower()
            if value in values:
                file = self._file_with("env", name)
                fix = SettingEdit(file, ("env", name), "unset") if file else None
                return NoDeferral(f"{name}={value} in {file or 'your environment'}", fix, harmless)
        for rule in self.config.rules:
            if rule.effect == "deny" and rule.written == "ToolSearch":
                return NoDeferral(str(rule), SettingEdit(rule.file, _DENY, "drop", ["ToolSearch"]))
        return None

    @override
    def works_unseen(self, plugin: str) -> bool:
        root = self.config.plugins[plugin]
        declared = re.search(r'"(?:lspServers|outputStyles|skills|commands|agents)"', self._manifest(root))
        counted = value_at(self._state, "pluginUsage", plugin, "usageCount")
        return bool(counted or declared or super().works_unseen(plugin) or any((root / n).exists() for n in _UNSEEN))

    @override
    def server_off(self, entry: ServerEntry) -> SettingEdit | None:
        if entry.scope == "project":
            return SettingEdit(self._settings_file(local=True), ("disabledMcpjsonServers",), "add", [entry.name])
        if entry.scope in ("user", "local") and DENIABLE_NAME.fullmatch(entry.name):
            file = self._settings_file(local=entry.scope == "local")
            return SettingEdit(file, ("deniedMcpServers",), "add", [{"serverName": entry.name}])
        return None

    @override
    def tools_off(self, entry: ServerEntry, tools: list[str]) -> SettingEdit:
        names = [self.config.format.spell(entry.name, tool) for tool in tools]
        return SettingEdit(self._settings_file(local=entry.scope in ("project", "local")), _DENY, "add", names)

    @override
    def builtin_off(self, builtin: Builtin) -> SettingEdit:
        return SettingEdit(self._settings_file(local=False), _DENY, "add", [builtin.name])

    @override
    def listed_off(self, items: list[SkillOrAgent]) -> SettingEdit | None:
        file = self._settings_file(local=self.in_project(items[0].path))
        if items[0].kind == "agent":
            return SettingEdit(file, _DENY, "add", [f"Agent({item.name})" for item in items])
        if items[0].plugin:  # overrides don't reach a plugin's skills
            return None
        return SettingEdit(file, ("skillOverrides",), "set", {item.name: "user-invocable-only" for item in items})

    @override
    def plugin_off(self, plugin: str) -> SettingEdit:
        local = self.in_project(self._file_with("enabledPlugins", plugin))
        return SettingEdit(self._settings_file(local=local), ("enabledPlugins", plugin), "set", False)

    def _settings_file(self, *, local: bool) -> Path:
        in_project = local and self.folders
        return self.config.folder / ".claude/settings.local.json" if in_project else home() / "settings.json"

    def _file_with(self, *keys: str) -> Path | None:
        """The settings file whose value for a key wins."""
        sources = reversed(self.config.sources)
        return next((source.file for source in sources if value_at(source.document, *keys) is not None), None)

    @cached_property
    def _state(self) -> JsonObject:
        with suppress(TooltareError):  # `read_config` has already reported it
            return read_document(self.client.user_file())
        return {}

    def _manifest(self, root: Path) -> str:
        return self.text(root / ".claude-plugin/plugin.json")

    def _rules(self, folder: Path) -> list[Instructions]:
        """A rule with `paths` loads only when a matching file is read."""
        rules = self.files(sorted(folder.glob("rules/**/*.md")))
        return [rule for rule in rules if not front_matter(rule.text).get("paths")]

    def _skills(self, root: Path, plugin: str) -> Iterator[SkillOrAgent]:
        skills: list[tuple[tuple[str, ...], Path, JsonObject]] = []
        for path, fields in self.headed([root], "skills/*/SKILL.md"):
            skills.append(((path.parent.name,), path, fields))
        for path, fields in self.headed([root], "commands/**/*.md"):
            skills.append((path.relative_to(root / "commands").with_suffix("").parts, path, fields))
        for parts, path, fields in skills:
            name = _qualified(plugin, *parts)
            said = field(fields, "description") or field(fields, "body").partition("\n")[0].lstrip("# ")[:100]
            description = " - ".join(filter(None, (said, field(fields, "when_to_use"))))
            used = value_at(self._state, "skillUsage", name, "lastUsedAt")
            last_used = used / 1000 if isinstance(used, int) else 0
            hidden = field(fields, self.user_only_key).lower() == "true" or bool(fields.get("paths"))
            entry = self.skill_entry(name, description)
            yield SkillOrAgent("skill", name, description, entry, path, plugin, last_used, hidden)

    def _agents(self, root: Path, plugin: str) -> Iterator[SkillOrAgent]:
        for path, fields in self.headed([root], "agents/**/*.md"):
            if description := field(fields, "description"):
                name = _qualified(plugin, field(fields, "name") or path.stem)
                entry = f"- {name}: {description} (Tools: {', '.join(strings_at(fields, 'tools')) or 'All tools'})\n"
                yield SkillOrAgent("agent", name, description, entry, path, plugin)


def _excluded(path: Path, globs: Iterable[str]) -> bool:
    """In doubt a file is taken for excluded, so that its text never stands in for another file's."""
    return any(fnmatch(path.as_posix(), "*" + glob.replace("**/", "*")) for glob in globs)


def _qualified(plugin: str, *parts: str) -> str:
    return ":".join(filter(None, (plugin.partition("@")[0], *parts)))


IDENTITY = ("You are Claude Code", "You are a Claude agent")
DEFERRED = "The following deferred tools are now available"
SERVERS_HEADING = r"^# MCP Server Instructions$"
# A description can hold blank lines, so a list stops only at one that no entry follows.
AFTER_LIST = r"\n\n(?![\s\S]{0,2000}?^- )"
FILE = Section(
    r"^Contents of (?P<source>(?:[/~]|[A-Za-z]:[/\\]|\\\\).*?)(?: \([^()\n]*\))?:\n\n",
    "instructions",
)
FILES_END = r"(?=^# (?:currentDate|userEmail|gitStatus)$|^</system-reminder>$)"
AGENTS = Section(r"^Available agent types.*:$", "agents", inner=(Section(BULLET, "agents", stop=AFTER_LIST),))
NOTICES = (
    Section(r"^</?system-reminder>$", "scaffolding", "reminder tags", stop=LINE),
    Section(r"^(?:# claudeMd\n)?Codebase and user instructions are", "instructions", end=FILES_END, inner=(FILE,)),
    Section(r"(?<=<system-reminder>\n)Contents of ", "instructions", end=FILES_END, inner=(FILE,)),
    Section(
        rf"^{DEFERRED}", "deferred_listing", stop=PARAGRAPH, inner=(Section(r"^(?P<name>\S+)$", "deferred_listing"),)
    ),
    AGENTS,
    Section(r"^The following skills are available", "skills", stop=AFTER_LIST, inner=(Section(BULLET, "skills"),)),
    Section(
        r"^(?P<name>[A-Z]\w+(?::\S+)?) hook (?:success|additional context|[a-z -]{0,20}error)",
        "scaffolding",
        source="hook",
    ),
    Section(r"^(?:# Environment\n)?You have been invoked in", "scaffolding", "environment", stop=PARAGRAPH),
    Section(r"^You are powered by", "scaffolding", "environment", stop=PARAGRAPH),
    Section(r"^As you answer the user's questions|^# gitStatus$", "scaffolding", "git status"),
    Section(r"^Attribution for git commits", "scaffolding", "commit attribution"),
    Section(r"^(?:# currentDate\n)?Today's date is", "scaffolding", "date", stop=LINE),
    Section(r"^<total_tokens>", "scaffolding", "token budget", stop=LINE),
)
LOADED_SKILL = Section(r"\ABase directory for this skill: .*[/\\](?P<name>.+)", "messages", source="skill", end=r"\Z")


def _reminder(notices: tuple[Section, ...]) -> Section:
    # The tag comes first in the pattern, since a search for plain text is many times faster.
    return Section(
        r"<system-reminder>(?<![^\n]<system-reminder>)\n",
        "scaffolding",
        UNRECOGNISED,
        end=r"^</system-reminder>$",
        inner=notices,
    )


def _server_instructions(servers: Collection[str]) -> Section:
    """A server's text has `##` headings of its own, so only the first and those that name a server start an entry."""
    first = Section(r"(?<=resources:\n\n)## (?P<source>.+)$", "mcp_instructions")
    known = Section(rf"^## (?P<source>{'|'.join(map(pattern_of, sorted(servers))) or '(?!)'})$", "mcp_instructions")
    return Section(SERVERS_HEADING, "mcp_instructions", inner=(first, known))


class ClaudeCodeMarkers(Markers):
    """The same notices come in two layouts.

    They are either joined in one system message after the user's, or each in its own `<system-reminder>` inside the
    user's message or a tool's result.
    """

    client = "claude"
    prefix = "mcp__"
    in_tools = dict.fromkeys(("Agent", "Task"), (replace(AGENTS, stop=PARAGRAPH),))
    in_results = (_reminder(NOTICES),)

    @override
    def recognises(self, prompt: Prompt) -> bool:
        return any(text.lstrip().startswith(IDENTITY) for text in prompt.said_by("system"))

    @override
    def servers(self, prompt: Prompt, known: Collection[str] = ()) -> frozenset[str]:
        listings = [text for text in prompt.said_by("user", "developer") if DEFERRED in text]
        names = "\n".join([*(tool.name for tool in prompt.tools), *listings])
        return frozenset(known) | {spelled(server, known) for server in re.findall(r"^mcp__(\S+?)__", names, re.M)}

    @override
    def sections(self, role: Role, servers: Collection[str]) -> Sequence[Section]:
        notices = (*NOTICES, _server_instructions(servers))
        match role:
            case "system":
                return (notices[-1], Section(r"^gitStatus: ", "scaffolding", "git status"))
            case "developer":
                return notices
            case "user":
                return (_reminder(notices), LOADED_SKILL)
        return ()

    @override
    def unmarked(self, role: Role) -> Label:
        return unrecognised(self.client) if role == "developer" else super().unmarked(role)

    @override
    def failed(self, result: ToolResult) -> bool:
        return result.error
