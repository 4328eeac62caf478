"""Starting Claude Code against another URL, for a dry run, or with a lane.

Its settings files beat the process's variables, so every change goes into one `--settings` file. Only the last such
flag counts, so the user's own is merged into ours. A lane leaves each server's entry where it is, so the approvals,
logins and rules for that server still apply.
"""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import override

from tooltare.clients.claude_code import DENIABLE_NAME, home
from tooltare.clients.claude_code.plugin_skills import cut_plugin_skills
from tooltare.clients.config.model import ClientConfig, ConfigSource, Rule, ServerEntry
from tooltare.clients.launch.base import (
    COMMAND,
    ClientLaunchBuilder,
    HookTest,
    IsTrusted,
    named_source,
    wrapped_command,
)
from tooltare.clients.launch.builder import DUMMY_KEY, PROMPT, SERVER_WAIT_MS, Launch, LaunchBuilder, without_proxy
from tooltare.clients.launch.lane_filter import LaneFilter, ServerCuts, kept_builtins
from tooltare.documents import parse_document, read_document, read_if_present
from tooltare.errors import TooltareError
from tooltare.files import read_text, write_atomic
from tooltare.jsondata import JsonObject, as_objects, merged, object_at, objects_at, strings_at
from tooltare.tools.names import RESERVED_SERVER

_DEFAULT_URL = "https://api.anthropic.com"
# With either of these variables set, no base URL decides where requests go.
_UNREACHABLE = ("ANTHROPIC_UNIX_SOCKET", "CLAUDE_CODE_USE_GATEWAY")
_DENY_FLAGS = ("--disallowedTools", "--disallowed-tools")
_APPROVER = "--permission-prompt-tool"
_MODES = ("--bare", "--safe-mode", "--restricted", "--strict-mcp-config", "--disable-slash-commands")
_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
# The variables of an untrusted project that are honoured. Others, such as NODE_OPTIONS or PATH, can run its code.
_HARMLESS = re.compile(r"(ANTHROPIC|ENABLE|DISABLE|MAX|CLAUDE_CODE_(USE|SKIP|DISABLE|MAX))_\w+")
# Settings that run a command even with hooks off. An agent's header can hold servers.
_UNSTOPPABLE = re.compile(r"\w+(Helper|Refresh|Export)|agent")
_TAKES_PATH = re.compile(r"--(settings|agents|[\w-]+-(file|dir|config))")
_STEERING = re.compile(r"ANTHROPIC_\w*BASE_URL|CLAUDE_CODE_USE_\w+")


class ClaudeCodeLaunchBuilder(ClientLaunchBuilder):
    ELSEWHERE = ("--cloud", "--environment", "--teleport", "--bg", "--background", "--desktop", "--tmux")
    SWITCHES = (*_MODES, "-p", "--print", "-c", "--continue", "--verbose", "--dangerously-skip-permissions")
    LISTS = ("--mcp-config", "--tools", "--add-dir", "--allowedTools", "--allowed-tools", "--betas", *_DENY_FLAGS)

    @cached_property
    @override
    def config(self) -> ClientConfig:
        """Flags can bring hooks that we can't read, or name an MCP tool. Either way no server may move."""
        config = super().config
        flags = filter(self.flags.has, ("--plugin-dir", "--plugin-url", "--agents", _APPROVER))
        return replace(config, rules=(*config.rules, *(Rule("conditional", f, COMMAND, ("mcp__*",)) for f in flags)))

    @override
    def named_sources(self) -> Iterator[ConfigSource]:
        yield from (_given("--mcp-config", value) for value in self.flags.values("--mcp-config"))
        yield self._own_settings
        rules = re.findall(r"[^\s,(]+(?:\([^)]*\))?", " ".join(self.flags.values(*_DENY_FLAGS)))
        yield named_source(_DENY_FLAGS[0], {"permissions": {"deny": rules}})
        for server in re.findall(r"^mcp__(.+?)__", self.flags.last(_APPROVER) or ""):
            yield named_source(_APPROVER, {"hooks": {"PermissionRequest": [{"server": server}]}})

    @override
    def servers(self) -> list[ServerEntry]:
        if self.flags.has("--safe-mode"):
            return []
        if self.flags.has("--strict-mcp-config", "--bare"):
            return [entry for entry in self.config.active if entry.scope == "named"]
        return [entry for entry in self.config.active if self._reads(entry.scope)]

    @cached_property
    def environment(self) -> dict[str, str]:
        """The variables as the client will see them, before ours."""
        return self._environment(list(self.config.sources))

    @override
    def upstream(self) -> str:
        approved = self._environment([source for source in self.config.sources if source.approved])
        url, safe_url = (_provider_for(found).upstream(found) for found in (self.environment, approved))
        # Requests carry the user's key, and the client would ask about this project before it sent any there.
        if url != safe_url and not self.flags.has("-p", "--print"):
            raise TooltareError(f"This project sends requests to {url}. Trust it in Claude Code, or use --upstream.")
        return url

    @override
    def redirect(self, url: str) -> None:
        provider = _provider_for(self.environment)
        for name in (provider.url, *_UNREACHABLE, *(other.switch for other in _CLOUDS)):
            self.refuse_managed("env", name)
        # The provider is fixed too, so that a setting that we have not seen can't pick another.
        self._set({other.switch: "1" if other is provider else "" for other in _CLOUDS})
        self._set({provider.url: url} | dict.fromkeys(provider.clashes, "") | without_proxy(self.environment))
        # Older versions stop deferring tools when they see a base URL that is not Anthropic's.
        if provider.is_anthropic(self.environment) and "ENABLE_TOOL_SEARCH" not in self.environment:
            self._set({"ENABLE_TOOL_SEARCH": "true"})

    @override
    def prepare_dry_run(self, url: str) -> None:
        self.redirect(url)
        self._set({_ANTHROPIC.url: url})
        if skip_auth := _provider_for(self.environment).skip_auth:
            self._set({skip_auth: "1"})
        elif not self._signed_in():
            self._set({"ANTHROPIC_API_KEY": DUMMY_KEY})
        if self._own_settings.document:
            self._outrank_files()
        self._run_headless("" if self.flags.positionals() else PROMPT)

    @override
    def prepare_trial(self, prompt: str, root: Path, copy: Path, trusted: IsTrusted) -> None:
        self.refuse_own_prompt()
        self._run_headless(prompt)
        # `~/.claude.json` keeps a project's own servers, and the user's choices about them, under its path.
        self._name_servers({e.name: e.raw for e in self.servers() if e.scope in ("local", "project") and trusted(e)})
        off = {entry.name for entry in self.config.entries} - {entry.name for entry in self.config.active}
        self.extend(("permissions", "deny"), [self.config.format.prefix(n).removesuffix("__") for n in sorted(off)])
        self.extend(("deniedMcpServers",), [{"serverName": n} for n in sorted(off) if DENIABLE_NAME.fullmatch(n)])
        for source in self.config.sources:
            # A worktree also obeys a settings file of its main checkout, which is not copied.
            left_behind = source.scope == "project" and not source.file.is_relative_to(root)
            for effect in ("deny", "ask"):
                rules = strings_at(source.document, "permissions", effect)
                moved = [_for_copy(rule, root, copy) for rule in rules]
                self.extend(("permissions", effect), [rule for rule in moved if left_behind or rule not in rules])
            for event, hooks in object_at(source.document, "hooks").items() if left_behind else ():
                self.extend(("hooks", event), as_objects(hooks))

    @override
    def wrap_server(self, entry: ServerEntry, wrapper: Sequence[str]) -> bool:
        """A list that allows or denies servers by their commands would not see the real one."""
        is_policed = any(rule.written.endswith("McpServers") for rule in self.config.rules)
        is_dropped = {"serverName": entry.name} in objects_at(self.overlay, "deniedMcpServers")
        wrapped = wrapped_command(entry, wrapper)
        if not wrapped or is_policed or entry.scope in ("plugin", "managed"):
            return False
        self._name_servers({} if is_dropped else {entry.name: entry.raw | wrapped})
        return True

    def _name_servers(self, servers: JsonObject) -> None:
        """Give servers on the command line, where they beat those of the same names in any file."""
        if servers:
            named = _named_servers(self)
            self.flags.cut("--mcp-config")
            self.flags.prepend(f"--mcp-config={self.write('mcp.json', {'mcpServers': named | servers})}")

    def _run_headless(self, prompt: str) -> None:
        self.variables["CLAUDE_CODE_MCP_STARTUP_WAIT_MS"] = str(SERVER_WAIT_MS)
        self.stdin = prompt
        self.flags.cut("-p", "--print", "--remote-control", "-w", "--worktree")
        self.flags.prepend("--print", "--no-session-persistence")

    @override
    def exclude_untrusted(self, trusted: IsTrusted) -> None:
        """When headless, Claude Code starts a project's servers and hooks without asking."""
        self.extend(("disabledMcpjsonServers",), self.untrusted_servers(trusted))
        hooks = [hook for hook in self.config.hooks if not trusted(hook)]
        sources = [source for source in self.config.sources if not trusted(source)]
        if hooks:
            self.add({"disableAllHooks": True})
            self.note_excluded("all hooks", hooks)
        files = [entry.file for entry in self.config.entries if not trusted(entry)] + [hook.file for hook in hooks]
        safe = self._environment([source for source in self.config.sources if source not in sources])
        for source in sources:
            if any(map(_UNSTOPPABLE.fullmatch, source.document)):
                raise self.refuse_untrusted(source.file)
            if names := [name for name in object_at(source.document, "env") if not _HARMLESS.fullmatch(name)]:
                self._set({name: safe.get(name, "") for name in names if name not in self.variables})
                files.append(source.file)
        if files and self._own_settings.document:  # one invalid value there would void all of the above
            raise self.refuse_untrusted(files[0])

    @override
    def apply_lane(self, lane: LaneFilter) -> None:
        _cut_servers(self, lane.servers)
        # Its bundled skills are among its built-ins. With them gone and none of the user's, the Skill tool has no use.
        if lane.skills is None and lane.builtins is not None and not {"Skill", "Workflow"} & set(lane.builtins):
            self.notes.append('`builtins` cuts Claude Code\'s bundled skills, not yours. `skills = ["*"]` keeps them.')
            self.add({"disableBundledSkills": True})
            if not (lane.has_skills or self.flags.has("--add-dir", "--plugin-dir", "--plugin-url")):
                lane = replace(lane, skills=())
        tools = _cut_builtins(self, lane)
        if lane.skills is not None:
            # Without its bundled skill, the Workflow tool carries that skill's whole text in its description.
            denied = strings_at(self.config.settings, "permissions", "deny")
            _cut_skills(self, lane, backfires=(tools is None or "Workflow" in tools) and "Workflow" not in denied)
        if lane.instructions is not None:
            _replace_instructions(self, lane.instructions)

    @override
    def replaced_settings(self) -> JsonObject:
        return self._own_settings.document

    @override
    def finish(self) -> Launch:
        if self.overlay:
            file = self.write("settings.json", merged(self._own_settings.document, self.overlay))
            self.flags.cut("--settings")
            self.flags.prepend(f"--settings={file}")
        return super().finish()

    @cached_property
    def _own_settings(self) -> ConfigSource:
        return _given("--settings", self.flags.last("--settings") or "{}")

    @cached_property
    def _account(self) -> JsonObject:
        return read_if_present(self.client.user_file())

    def _reads(self, scope: str) -> bool:
        limited = self.flags.has("--setting-sources") and scope in ("user", "project", "local")
        return not limited or scope in self.flags.items("--setting-sources")

    def _environment(self, sources: list[ConfigSource]) -> dict[str, str]:
        read = (s for s in sources if self._reads("local" if s.file.name == "settings.local.json" else s.scope))
        tables = [object_at(document, "env") for document in (self._account, *(source.document for source in read))]
        return dict(os.environ) | {name: str(value) for table in tables for name, value in table.items()}

    def _signed_in(self) -> bool:
        """A key would take the place of a login, and with it go the login's model and connectors."""
        login = not self.flags.has("--bare") and any(map(self._account.get, ("oauthAccount", "primaryApiKey")))
        return login or any(map(self.environment.get, _KEYS)) or bool(strings_at(self.config.settings, "apiKeyHelper"))

    def _outrank_files(self) -> None:
        """One invalid value of the user's voids the whole `--settings` file, and with it our redirect.

        So where another file names a provider, the client is told to take all such variables from the process.
        """
        others = self._environment([source for source in self.config.sources if source.scope != "named"])
        if any(others.get(name) != os.environ.get(name) for name in others if _STEERING.fullmatch(name)):
            provider = {name: value for name, value in self.environment.items() if _HARMLESS.fullmatch(name)}
            key = {} if any(map(self.environment.get, _KEYS)) else {"ANTHROPIC_API_KEY": DUMMY_KEY}
            self.variables = provider | key | self.variables | {"CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1"}

    def _set(self, variables: dict[str, str]) -> None:
        self.variables |= variables
        self.add({"env": variables})


class ClaudeCodeHookTest(HookTest):
    """The user's own hooks stay out of the test, but their setting that turns all hooks off is kept."""

    def __init__(self, config: ClientConfig) -> None:
        self._disabled = config.settings.get("disableAllHooks") is True

    @override
    def plant(self, home: Path, marks: Mapping[tuple[str, str], Path], builder: LaunchBuilder) -> None:
        project = builder.start_folder or Path.cwd()
        for scope, file in {"user": home / "settings.json", "project": project / ".claude/settings.json"}.items():
            hooks = {
                event: [{"hooks": [{"type": "command", "command": f"echo > {shlex.quote(mark.as_posix())}"}]}]
                for (its_scope, event), mark in marks.items()
                if its_scope == scope
            }
            write_atomic(file, json.dumps({"hooks": hooks, "disableAllHooks": self._disabled}).encode(), durable=False)
        builder.variables |= {"CLAUDE_CONFIG_DIR": str(home), "ANTHROPIC_API_KEY": DUMMY_KEY}

    @override
    def harmless_calls(self, file: Path) -> dict[str, JsonObject]:
        return {"Read": {"file_path": str(file)}, "Bash": {"command": "pwd"}, "Glob": {"pattern": file.name}}

    @override
    def with_absolute_paths(self, command: Sequence[str]) -> list[str]:
        words, flag = [], ""
        for word in command:
            written, equals, value = word.partition("=") if word.startswith("-") else ("", "", word)
            flag = written or flag
            if value and _TAKES_PATH.fullmatch(flag) and not value.lstrip().startswith("{"):
                value = str(Path(value).absolute())
            words.append(written + equals + value)
            flag = flag if flag in ("--mcp-config", "--add-dir") or (written and not equals) else ""
        return words


def _cut_servers(builder: ClientLaunchBuilder, cuts: ServerCuts) -> None:
    names = [entry.name for entry in cuts.dropped]
    # A server that can't be named here starts, and lists nothing.
    builder.extend(("deniedMcpServers",), [{"serverName": name} for name in names if DENIABLE_NAME.fullmatch(name)])
    narrowed = [builder.config.format.spell(kept.entry.name, tool) for kept in cuts.kept for tool in kept.removed]
    whole = [builder.config.format.prefix(name).removesuffix("__") for name in names]
    builder.extend(("permissions", "deny"), whole + narrowed)
    if not cuts.may_want("claude"):
        builder.variables["ENABLE_CLAUDEAI_MCP_SERVERS"] = "false"
    if cuts.gateway and any(entry.scope == "managed" for entry in builder.config.entries):
        raise TooltareError("An administrator manages Claude Code's servers, so it accepts no gateway.")
    # It blames "enterprise policy" for a denied server of its command line, so those are not passed on.
    named = _named_servers(builder)
    if cuts.gateway or any(entry.name in named for entry in cuts.dropped):
        servers = {kept.entry.name: kept.entry.raw for kept in cuts.kept if kept.entry.name in named}
        servers |= {RESERVED_SERVER: cuts.gateway} if cuts.gateway else {}
        builder.flags.cut("--mcp-config")
        builder.flags.prepend(f"--mcp-config={builder.write('mcp.json', {'mcpServers': servers})}")


def _cut_builtins(builder: ClientLaunchBuilder, lane: LaneFilter) -> list[str] | None:
    """The built-in tools that are left, or None for all of them."""
    own = [name for item in builder.flags.items("--tools") for name in item.split()]
    limit = own if builder.flags.has("--tools") and "default" not in own else None
    if lane.builtins is None:
        return limit
    tools = kept_builtins(lane.builtins, builder.client.builtin_groups)
    if "files" in lane.builtins and "Bash" not in tools:  # with a shell, it searches through that
        tools += ["Glob", "Grep"]
    if lane.skills != ():
        tools.append("Skill")
    # Without ToolSearch every schema is sent in full. It can go only when nothing is left to defer.
    if lane.servers.defers or not {*builder.client.core_tools, "Skill"}.issuperset(tools):
        tools.append("ToolSearch")
    tools = [name for name in dict.fromkeys(tools) if limit is None or name in limit]
    builder.flags.cut("--tools")
    builder.flags.prepend(f"--tools={','.join(tools)}")
    return tools


def _cut_skills(builder: ClientLaunchBuilder, lane: LaneFilter, *, backfires: bool) -> None:
    if not lane.skills and not backfires:
        builder.extend(("permissions", "deny"), ["Skill"])
        return
    if lane.other_skills:
        builder.add({"skillOverrides": dict.fromkeys(lane.other_skills, "off")})
        cut_plugin_skills(builder, lane.other_skills, home() / "plugins")
    if backfires:
        builder.notes.append("Claude Code's bundled skills stay: without them its Workflow tool grows. Set `builtins`.")
    elif lane.bundled_skills:
        builder.notes.append("Claude Code's bundled skills stay, since the lane's `skills` may mean some of them.")
    else:
        builder.add({"disableBundledSkills": True})


def _replace_instructions(builder: ClientLaunchBuilder, text: str) -> None:
    """Only one text can be appended, so the user's own goes first."""
    own = builder.flags.take("--append-system-prompt")
    own += [read_text(Path(name)) for name in builder.flags.take("--append-system-prompt-file")]
    file = builder.write_text("instructions.md", "\n\n".join([*own, text]))
    builder.flags.prepend(f"--append-system-prompt-file={file}")
    builder.variables["CLAUDE_CODE_DISABLE_CLAUDE_MDS"] = "1"


@dataclass(frozen=True)
class _Provider:
    """A provider that Claude Code can use. `switch`, `url` and `skip_auth` are names of environment variables."""

    switch: str
    url: str
    skip_auth: str = ""
    signs_host: bool = False  # its signature covers the host's name, so no proxy can stand in between
    clashes: tuple[str, ...] = ()  # variables that the client refuses beside `url`

    def is_anthropic(self, environment: Mapping[str, str]) -> bool:
        return self is _ANTHROPIC and self.upstream(environment).rstrip("/") == _DEFAULT_URL

    def upstream(self, environment: Mapping[str, str]) -> str:
        if self.signs_host and not (_is_on(environment, self.skip_auth) or environment.get("AWS_BEARER_TOKEN_BEDROCK")):
            raise TooltareError(f"With {self.switch}, requests are signed for AWS's host and can't pass a proxy.")
        if url := environment.get(self.url) or (_DEFAULT_URL if self is _ANTHROPIC else None):
            return url
        raise TooltareError(f"{self.switch} is on and {self.url} is not set. Name the URL with --upstream.")


def _cloud(name: str, url: str, *, signs_host: bool = False, clashes: tuple[str, ...] = ()) -> _Provider:
    switch, skip_auth = f"CLAUDE_CODE_USE_{name}", f"CLAUDE_CODE_SKIP_{name}_AUTH"
    return _Provider(switch, f"ANTHROPIC_{url}_BASE_URL", skip_auth, signs_host, clashes)


_ANTHROPIC = _Provider("", "ANTHROPIC_BASE_URL")


_CLOUDS = (
    _cloud("BEDROCK", "BEDROCK", signs_host=True),
    _cloud("FOUNDRY", "FOUNDRY", clashes=("ANTHROPIC_FOUNDRY_RESOURCE",)),
    _cloud("ANTHROPIC_AWS", "AWS", signs_host=True),
    _cloud("ANTHROPIC_GOOGLE_CLOUD", "GOOGLE_CLOUD"),
    _cloud("MANTLE", "BEDROCK_MANTLE", signs_host=True),
    _cloud("VERTEX", "VERTEX"),
)


def _provider_for(environment: Mapping[str, str]) -> _Provider:
    if blocker := next((name for name in _UNREACHABLE if _is_on(environment, name)), None):
        raise TooltareError(f"With {blocker} set, Claude Code can't be redirected. Unset it, or measure a transcript.")
    return next((provider for provider in _CLOUDS if _is_on(environment, provider.switch)), _ANTHROPIC)


def _is_on(environment: Mapping[str, str], name: str) -> bool:
    return environment.get(name, "").strip().lower() not in ("", "0", "false", "no", "off")


def _named_servers(builder: ClientLaunchBuilder) -> JsonObject:
    """The servers that the command line gives, as it now stands."""
    documents = (_given("--mcp-config", value).document for value in builder.flags.values("--mcp-config"))
    return {name: raw for document in documents for name, raw in object_at(document, "mcpServers").items()}


def _for_copy(rule: str, root: Path, copy: Path) -> str:
    """A rule that names a path in the project, made to name the same path in its copy."""
    if root.is_relative_to(Path.home()):
        rule = rule.replace(f"(~/{root.relative_to(Path.home()).as_posix()}/", f"(/{copy.as_posix()}/")
    return rule.replace(f"{root.as_posix()}/", f"{copy.as_posix()}/")


def _given(flag: str, value: str) -> ConfigSource:
    """A flag's value is JSON, or a file of it."""
    if value.lstrip().startswith("{"):
        return named_source(flag, parse_document(value, Path(flag)))
    return named_source(value, read_document(Path(value)))
