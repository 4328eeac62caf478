"""Starting Claude Code against another URL, for a dry run, or with a lane.

Its settings files beat the process's variables, so every change goes into one `--settings` file. Only the last such
flag counts, so the user's own is merged into ours.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import override

from tooltare.clients.claude_code import DENIABLE_NAME
from tooltare.clients.claude_code.lane import cut_to_lane
from tooltare.clients.claude_code.providers import ANTHROPIC, CLOUDS, UNREACHABLE, provider_for
from tooltare.clients.config.model import ClientConfig, ConfigSource, Rule, ServerEntry
from tooltare.clients.launch.base import (
    COMMAND,
    ClientLaunchBuilder,
    IsTrusted,
    named_source,
    wrapped_command,
)
from tooltare.clients.launch.builder import DUMMY_KEY, PROMPT, SERVER_WAIT_MS, Launch, without_proxy
from tooltare.clients.launch.lane_filter import LaneFilter
from tooltare.documents import parse_document, read_document, read_if_present
from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, as_objects, merged, object_at, objects_at, strings_at

_DENY_FLAGS = ("--disallowedTools", "--disallowed-tools")
_APPROVER = "--permission-prompt-tool"
_MODES = ("--bare", "--safe-mode", "--restricted", "--strict-mcp-config", "--disable-slash-commands")
_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
# The variables of an untrusted project that are honoured. Others, such as NODE_OPTIONS or PATH, can run its code.
_HARMLESS = re.compile(r"(ANTHROPIC|ENABLE|DISABLE|MAX|CLAUDE_CODE_(USE|SKIP|DISABLE|MAX))_\w+")
# Settings that run a command even with hooks off. An agent's header can hold servers.
_UNSTOPPABLE = re.compile(r"\w+(Helper|Refresh|Export)|agent")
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
        url, safe_url = (provider_for(found).upstream(found) for found in (self.environment, approved))
        # Requests carry the user's key, and the client would ask about this project before it sent any there.
        if url != safe_url and not self.flags.has("-p", "--print"):
            raise TooltareError(f"This project sends requests to {url}. Trust it in Claude Code, or use --upstream.")
        return url

    @override
    def redirect(self, url: str) -> None:
        provider = provider_for(self.environment)
        for name in (provider.url, *UNREACHABLE, *(other.switch for other in CLOUDS)):
            self.refuse_managed("env", name)
        # The provider is fixed too, so that a setting that we have not seen can't pick another.
        self._set({other.switch: "1" if other is provider else "" for other in CLOUDS})
        self._set({provider.url: url} | dict.fromkeys(provider.clashes, "") | without_proxy(self.environment))
        # Older versions stop deferring tools when they see a base URL that is not Anthropic's.
        if provider.is_anthropic(self.environment) and "ENABLE_TOOL_SEARCH" not in self.environment:
            self._set({"ENABLE_TOOL_SEARCH": "true"})

    @override
    def prepare_dry_run(self, url: str) -> None:
        self.redirect(url)
        self._set({ANTHROPIC.url: url})
        if skip_auth := provider_for(self.environment).skip_auth:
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

    def named_servers(self) -> JsonObject:
        """The servers that the command line gives, as it now stands."""
        documents = (_given("--mcp-config", value).document for value in self.flags.values("--mcp-config"))
        return {name: raw for document in documents for name, raw in object_at(document, "mcpServers").items()}

    def set_named_servers(self, servers: JsonObject) -> None:
        """Give only these servers on the command line, where they beat those of the same names in any file."""
        self.flags.cut("--mcp-config")
        self.flags.prepend(f"--mcp-config={self.write('mcp.json', {'mcpServers': servers})}")

    def _name_servers(self, servers: JsonObject) -> None:
        if servers:
            self.set_named_servers(self.named_servers() | servers)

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
        cut_to_lane(self, lane)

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
