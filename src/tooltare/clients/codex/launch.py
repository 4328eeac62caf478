"""Starting Codex. It ignores base-URL variables, so everything is a `-c` override, which beats all its files."""

import os
import re
import sys
import tomllib
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import override

import tomlkit

from tooltare.clients.codex import home, managed_folder
from tooltare.clients.config.model import ConfigSource, ServerEntry
from tooltare.clients.launch.base import ClientLaunchBuilder, IsTrusted, named_source, nested, wrapped_command
from tooltare.clients.launch.builder import DUMMY_KEY, PROMPT, SERVER_WAIT_MS, Launch, without_proxy
from tooltare.clients.launch.lane_filter import LaneFilter, ServerCuts, removed_builtins
from tooltare.documents import read_document, read_if_present
from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, merged, object_at, strings_at
from tooltare.tools.names import RESERVED_SERVER

# The settings that remove each built-in tool.
_SWITCHES: dict[str, dict[str, object]] = {
    "view_image": {"features.view_image": False},
    "exec_command": {"features.shell_tool": False},
    "web_search": {"web_search": "disabled"},
    "spawn_agent": {"features.multi_agent": False, "agents.enabled": False},
    "update_plan": {"tools.update_plan.enabled": False},
    "create_goal": {"features.goals": False},
    "image_generation": {"features.image_generation": False},
}
# The text travels on the command line. On Windows that passes npm's batch file, which takes 8,191 characters in all.
MAX_INSTRUCTION_CHARS = 5000 if sys.platform == "win32" else 24_000
_OVERRIDE = ("-c", "--config")
_LOCAL_PORTS = {"ollama": 11434, "lmstudio": 1234}
_BEFORE_EXEC = ("-a", "--ask-for-approval", "--search", "--no-alt-screen", "--no-daemon")
_EXEC_SWITCHES = ("--json", "--ephemeral", "--skip-git-repo-check", "--oss", "--worktree", "--approve-for-me")
_BYPASSES = ("--dangerously-bypass-hook-trust", "--dangerously-bypass-approvals-and-sandbox", "--yolo")


class CodexLaunchBuilder(ClientLaunchBuilder):
    ELSEWHERE = ("--cloud", "--remote", "--ignore-user-config")
    SWITCHES = (*_BEFORE_EXEC[2:], *_EXEC_SWITCHES, *_BYPASSES)

    @override
    def folder(self) -> Path:
        return super().folder() / (self.flags.last("-C", "--cd") or "")

    @override
    def named_sources(self) -> Iterator[ConfigSource]:
        if profile := self.flags.last("-p", "--profile"):
            file = home() / f"{profile}.config.toml"
            yield named_source(str(file), read_document(file))
        yield named_source("-c", self._own_overrides)

    @override
    def upstream(self) -> str:
        name, table = self._provider()
        if name in _LOCAL_PORTS:
            port = os.environ.get("CODEX_OSS_PORT") or _LOCAL_PORTS[name]
            return os.environ.get("CODEX_OSS_BASE_URL") or f"http://localhost:{port}/v1"
        place = (self.config.settings, "openai_base_url") if name == "openai" else (table, "base_url")
        if urls := strings_at(*place):
            return urls[0]
        takes_login = name == "openai" or table.get("requires_openai_auth")
        return "https://chatgpt.com/backend-api/codex" if takes_login and _on_chatgpt() else "https://api.openai.com/v1"

    @override
    def redirect(self, url: str) -> None:
        name, _ = self._provider()
        if name in _LOCAL_PORTS:
            self.variables["CODEX_OSS_BASE_URL"] = url
        else:
            self.add({"openai_base_url": url} if name == "openai" else {"model_providers": {name: {"base_url": url}}})
        self.variables |= without_proxy(os.environ)

    @override
    def prepare_dry_run(self, url: str) -> None:
        self.redirect(url)
        name, table = self._provider()
        # A setting that we have not seen, such as an older version's `profile`, may pick another provider.
        others = {other: {"base_url": url} for other, its in self._providers.items() if strings_at(its, "base_url")}
        self.add({"model_provider": name, "model_providers": others, "openai_base_url": url})
        self.add({"features": {"enable_request_compression": False}})
        if self.flags.cut("--oss"):  # which only picks the provider and a model, and would try to download that
            self.flags.cut("--local-provider")
            self.add({"model": "gpt-oss:20b" if name == "ollama" else "openai/gpt-oss-20b"})
        self.variables |= {key: DUMMY_KEY for key in strings_at(table, "env_key") if not os.environ.get(key)}
        if not ((home() / "auth.json").exists() or "cli_auth_credentials_store" in self.config.settings):
            self.variables["CODEX_API_KEY"] = DUMMY_KEY
        self._run_headless(PROMPT)

    @override
    def prepare_trial(self, prompt: str, root: Path, copy: Path, trusted: IsTrusted) -> None:
        self.flags.cut("-C", "--cd")
        self.flags.cut_subcommand("exec", "e")
        self.refuse_own_prompt()
        self._run_headless(prompt)
        # Codex keeps its trust in a project, and in each of its hooks, under their paths.
        if self.config.accepted:
            self.add({"projects": {str(copy): {"trust_level": "trusted"}}})
        for key, state in object_at(self.config.settings, "hooks", "state").items():
            if Path(key).is_relative_to(root):
                self.add({"hooks": {"state": {str(copy / Path(key).relative_to(root)): state}}})

    @override
    def wrap_server(self, entry: ServerEntry, wrapper: Sequence[str]) -> bool:
        if wrapped := wrapped_command(entry, wrapper):
            self.add({"mcp_servers": {entry.name: wrapped}})
        return bool(wrapped)

    def _run_headless(self, prompt: str) -> None:
        """`prompt` is used if the command has none."""
        self.add({"mcp_optional_startup_grace_ms": SERVER_WAIT_MS})
        self.flags.cut_subcommand("exec", "e")
        self.flags.cut("--ephemeral", "--skip-git-repo-check", "--worktree")
        self.stdin = prompt if self.flags.positionals() in ([], ["-"]) else ""
        self.flags.prepend(*self.flags.cut(*_BEFORE_EXEC), "exec", "--ephemeral", "--skip-git-repo-check")

    @override
    def show_every_tool(self) -> None:
        """With its own models it names only the servers. A model that it doesn't know is sent every tool."""
        self.add({"model": "tooltare-dry-run", "features": {"code_mode": False, "code_mode_only": False}})

    @override
    def exclude_untrusted(self, trusted: IsTrusted) -> None:
        """Codex itself ignores a project that it has not approved."""
        if files := [str(source.file) for source in self.config.sources if not source.approved]:
            self.notes.append(f"Codex ignores {', '.join(files)} until you trust the project in Codex.")

    @override
    def apply_lane(self, lane: LaneFilter) -> None:
        model = self.flags.last("-m", "--model") or str((self.config.settings | self.overlay).get("model", "gpt-"))
        if model.startswith("gpt-") and "gpt-oss" not in model and not self.flags.has("--oss"):
            self.notes.append("On its own models Codex already defers MCP tools, so a lane saves little.")
        _cut_servers(self, lane.servers)
        if lane.builtins is not None:
            for name in removed_builtins(
                lane.builtins, {**self.client.builtin_groups, "image_generation": ("image_generation",)}
            ):
                for path, value in _SWITCHES[name].items():
                    self.add(nested(path.split("."), value))
            self.notes.append("Codex can't drop its tools for patches, for asking you and for MCP resources.")
        if lane.skills == ():
            self.add({"skills": {"include_instructions": False}})
        else:
            self.extend(("skills", "config"), [{"name": name, "enabled": False} for name in lane.other_skills])
        self.note_bundled_skills(lane)
        if lane.instructions is not None:
            _replace_instructions(self, lane.instructions)

    @override
    def finish(self) -> Launch:
        # Its servers inherit no variables, so a gateway that is installed there is handed ours.
        told = {name: value for name, value in self.variables.items() if name.startswith("TOOLTARE")}
        for entry in self.servers():
            if entry.is_gateway and "command" in entry.raw:
                self.add({"mcp_servers": {entry.name: {"env": told}}})
        # Overrides after a subcommand would hide those before it, so all of them go first.
        ours = _overrides(self.overlay, merged(self._own_overrides, self.overlay))
        self.flags.prepend(*(word for setting in (*self.flags.take(*_OVERRIDE), *ours) for word in ("-c", setting)))
        return super().finish()

    @cached_property
    def _own_overrides(self) -> JsonObject:
        document: JsonObject = {}
        for setting in self.flags.values(*_OVERRIDE):
            path, _, text = (part.strip() for part in setting.partition("="))
            try:
                value = tomllib.loads(f"value = {text}")["value"]
            except tomllib.TOMLDecodeError:
                value = text.strip("\"'")
            document = merged(document, nested(path.split("."), value))
        return document

    @property
    def _providers(self) -> JsonObject:
        return object_at(self.config.settings, "model_providers")

    def _provider(self) -> tuple[str, JsonObject]:
        settings = self.config.settings
        name = str(settings.get("model_provider", "openai"))
        if self.flags.has("--oss"):
            name = self.flags.last("--local-provider") or str(settings.get("oss_provider", "ollama"))
        table = object_at(self._providers, name)
        if "aws" in table or name.startswith("amazon-bedrock") or not (table or name in ("openai", *_LOCAL_PORTS)):
            raise TooltareError(f"Codex's provider {name!r} can't be redirected. Pick another with -c model_provider=.")
        for key in ("model_provider", "model_providers", "openai_base_url"):
            self.refuse_managed(key, unless=managed_folder() / "config.toml")  # that file only sets defaults
        return name, table


def _cut_servers(builder: ClientLaunchBuilder, cuts: ServerCuts) -> None:
    builder.add({"mcp_servers": {entry.name: {"enabled": False} for entry in cuts.dropped}})
    builder.add({"mcp_servers": {kept.entry.name: {"enabled_tools": kept.tools} for kept in cuts.kept if kept.removed}})
    if not cuts.may_want("codex_apps"):
        builder.add({"features": {"apps": False}})
    if cuts.gateway:
        builder.add({"mcp_servers": {RESERVED_SERVER: cuts.gateway}})


def _replace_instructions(builder: ClientLaunchBuilder, text: str) -> None:
    whole = "\n\n".join([*strings_at(builder.config.settings, "developer_instructions"), text])
    if len(whole) > MAX_INSTRUCTION_CHARS:
        builder.notes.append(
            f"Codex takes at most {MAX_INSTRUCTION_CHARS:,} characters of instructions, so AGENTS.md stays."
        )
        return
    builder.add({"project_doc_max_bytes": 0, "developer_instructions": whole})
    builder.notes.append("Codex keeps your global AGENTS.md beside the lane's instructions.")


def _on_chatgpt() -> bool:
    login = {} if os.environ.get("CODEX_API_KEY") else read_if_present(home() / "auth.json")
    return bool(login.get("tokens")) and login.get("auth_mode") != "apikey"


def _overrides(table: JsonObject, whole: JsonObject, path: str = "") -> Iterator[str]:
    """Codex cuts a path at every dot, so a table with a dot in a key is written whole, with the user's overrides."""
    for key, value in table.items():
        if isinstance(value, dict) and not any(re.search("[.=]", inner) for inner in value):
            yield from _overrides(value, whole[key], f"{path}{key}.")
        else:
            inline = tomlkit.array()
            inline.append(whole[key])
            yield f"{path}{key}={inline.as_string()[1:-1]}"
