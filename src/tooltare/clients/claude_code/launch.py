"""Starting Claude Code.

Its settings files beat the process's variables, so everything goes into one `--settings` file. Only the last such
flag counts, so the user's own is merged into it.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tooltare.clients.claude_code import lane, providers
from tooltare.clients.claude_code.setup import user_file
from tooltare.clients.launch.draft import DUMMY_KEY, PROMPT, SERVER_WAIT_MS, Launch, without_proxy
from tooltare.clients.launch.known import COMMAND, ClientLaunchBuilder, Trust, named_source
from tooltare.clients.launch.trim import LaneFilter
from tooltare.clients.setup.model import ClientConfig, ConfigSource, Rule, ServerEntry
from tooltare.documents import parse_document, read_document, read_if_present
from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, merged, object_at, strings_at

_DENY_FLAGS = ("--disallowedTools", "--disallowed-tools")
_APPROVER = "--permission-prompt-tool"
_MODES = ("--bare", "--safe-mode", "--restricted", "--strict-mcp-config", "--disable-slash-commands")
_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
# The variables of an untrusted project that are honoured. Others, such as NODE_OPTIONS or PATH, can run its code.
_HARMLESS = re.compile(r"(ANTHROPIC|ENABLE|DISABLE|MAX|CLAUDE_CODE_(USE|SKIP|DISABLE|MAX))_\w+")
# Settings that run a command even with hooks off. An agent's header can hold servers.
_UNSTOPPABLE = re.compile(r"\w+(Helper|Refresh|Export)|agent")
_STEERING = re.compile(r"ANTHROPIC_\w*BASE_URL|CLAUDE_CODE_USE_\w+")


class ClaudeDraft(ClientLaunchBuilder):
    CLIENT = "claude"
    ELSEWHERE = ("--cloud", "--environment", "--teleport", "--bg", "--background", "--desktop", "--tmux")
    SWITCHES = (*_MODES, "-p", "--print", "-c", "--continue", "--verbose", "--dangerously-skip-permissions")
    LISTS = ("--mcp-config", "--tools", "--add-dir", "--allowedTools", "--allowed-tools", "--betas", *_DENY_FLAGS)

    @cached_property
    def setup(self) -> ClientConfig:
        """Flags can bring hooks that we can't read, or name an MCP tool. Either way no server may move."""
        setup = super().setup
        flags = filter(self.flags.has, ("--plugin-dir", "--plugin-url", "--agents", _APPROVER))
        return replace(setup, rules=(*setup.rules, *(Rule("conditional", f, COMMAND, ("mcp__*",)) for f in flags)))

    def named_sources(self) -> Iterator[ConfigSource]:
        yield from (_given("--mcp-config", value) for value in self.flags.values("--mcp-config"))
        yield self._own_settings
        rules = re.findall(r"[^\s,(]+(?:\([^)]*\))?", " ".join(self.flags.values(*_DENY_FLAGS)))
        yield named_source(_DENY_FLAGS[0], {"permissions": {"deny": rules}})
        for server in re.findall(r"^mcp__(.+?)__", self.flags.last(_APPROVER) or ""):
            yield named_source(_APPROVER, {"hooks": {"PermissionRequest": [{"server": server}]}})

    def servers(self) -> list[ServerEntry]:
        if self.flags.has("--safe-mode"):
            return []
        if self.flags.has("--strict-mcp-config", "--bare"):
            return [entry for entry in self.setup.active if entry.scope == "named"]
        return [entry for entry in self.setup.active if self._reads(entry.scope)]

    @cached_property
    def environment(self) -> dict[str, str]:
        """The variables as the client will see them, before ours."""
        return self._environment(list(self.setup.sources))

    def upstream(self) -> str:
        approved = self._environment([source for source in self.setup.sources if source.approved])
        url, safe_url = (providers.chosen(found).upstream(found) for found in (self.environment, approved))
        # Requests carry the user's key, and the client would ask about this project before it sent any there.
        if url != safe_url and not self.flags.has("-p", "--print"):
            raise TooltareError(f"This project sends requests to {url}. Trust it in Claude Code, or use --upstream.")
        return url

    def redirect(self, url: str) -> None:
        provider = providers.chosen(self.environment)
        for name in (provider.url, *providers.UNREACHABLE, *(other.switch for other in providers.CLOUDS)):
            self.refuse_managed("env", name)
        # The provider is fixed too, so that a setting that we have not seen can't pick another.
        self._set({other.switch: "1" if other is provider else "" for other in providers.CLOUDS})
        self._set({provider.url: url} | dict.fromkeys(provider.clashes, "") | without_proxy(self.environment))
        # Older versions stop deferring tools when they see a base URL that is not Anthropic's.
        if provider.is_anthropic(self.environment) and "ENABLE_TOOL_SEARCH" not in self.environment:
            self._set({"ENABLE_TOOL_SEARCH": "true"})

    def rehearse(self, url: str) -> None:
        self.redirect(url)
        self._set({providers.ANTHROPIC.url: url})
        if skip_auth := providers.chosen(self.environment).skip_auth:
            self._set({skip_auth: "1"})
        elif not self._signed_in():
            self._set({"ANTHROPIC_API_KEY": DUMMY_KEY})
        self.variables["CLAUDE_CODE_MCP_STARTUP_WAIT_MS"] = str(SERVER_WAIT_MS)
        if self._own_settings.document:
            self._outrank_files()
        self.stdin = "" if self.flags.positionals() else PROMPT
        self.flags.cut("-p", "--print", "--remote-control", "-w", "--worktree")
        self.flags.prepend("--print", "--no-session-persistence")

    def withhold(self, trusted: Trust) -> None:
        """Headless, it asks about nothing in a project."""
        self.extend(("disabledMcpjsonServers",), self.untrusted_servers(trusted))
        hooks = [hook for hook in self.setup.hooks if not trusted(hook)]
        sources = [source for source in self.setup.sources if not trusted(source)]
        if hooks:
            self.add({"disableAllHooks": True})
            self.note_withheld("all hooks", hooks)
        files = [entry.file for entry in self.setup.entries if not trusted(entry)] + [hook.file for hook in hooks]
        safe = self._environment([source for source in self.setup.sources if source not in sources])
        for source in sources:
            if any(map(_UNSTOPPABLE.fullmatch, source.document)):
                raise self.refuse_untrusted(source.file)
            if names := [name for name in object_at(source.document, "env") if not _HARMLESS.fullmatch(name)]:
                self._set({name: safe.get(name, "") for name in names if name not in self.variables})
                files.append(source.file)
        if files and self._own_settings.document:  # one invalid value there would void all of the above
            raise self.refuse_untrusted(files[0])

    def trim(self, trim: LaneFilter) -> None:
        lane.apply(self, trim)

    def replaced_settings(self) -> JsonObject:
        return self._own_settings.document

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
        return read_if_present(user_file())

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
        return login or any(map(self.environment.get, _KEYS)) or bool(strings_at(self.setup.settings, "apiKeyHelper"))

    def _outrank_files(self) -> None:
        """One invalid value of the user's voids the whole `--settings` file, and with it our redirect.

        So where another file names a provider, the client is told to take all such variables from the process.
        """
        others = self._environment([source for source in self.setup.sources if source.scope != "named"])
        if any(others.get(name) != os.environ.get(name) for name in others if _STEERING.fullmatch(name)):
            provider = {name: value for name, value in self.environment.items() if _HARMLESS.fullmatch(name)}
            key = {} if any(map(self.environment.get, _KEYS)) else {"ANTHROPIC_API_KEY": DUMMY_KEY}
            self.variables = provider | key | self.variables | {"CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1"}

    def _set(self, variables: dict[str, str]) -> None:
        self.variables |= variables
        self.add({"env": variables})


def _given(flag: str, value: str) -> ConfigSource:
    """A flag's value is JSON, or a file of it."""
    if value.lstrip().startswith("{"):
        return named_source(flag, parse_document(value, Path(flag)))
    return named_source(value, read_document(Path(value)))


DRAFT = ClaudeDraft
