"""Starting OpenCode against another URL, for a dry run, or with a lane.

Changes go into `OPENCODE_CONFIG_CONTENT`, the one source of settings that beats a project's. A lane writes only deny
rules: the last rule that matches wins, so an allow rule would undo the user's own.
"""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import override

from tooltare.clients.config.model import ServerEntry
from tooltare.clients.folders import from_variable
from tooltare.clients.launch.base import ClientLaunchBuilder, IsTrusted
from tooltare.clients.launch.builder import DUMMY_KEY, PROMPT, Launch, without_proxy
from tooltare.clients.launch.lane_filter import LaneFilter, ServerCuts, removed_builtins
from tooltare.clients.opencode.plugins import cache_folder, data_folder
from tooltare.documents import parse_document, read_if_present
from tooltare.errors import TooltareError
from tooltare.files import read_text
from tooltare.jsondata import JsonObject, as_string, merged, object_at, objects_at, strings_at, value_at
from tooltare.tools.names import RESERVED_SERVER

# The packages that obey `baseURL` and speak an API that tooltare reads.
_PACKAGES = re.compile(
    r"@ai-sdk/(openai(-compatible)?|anthropic|google|azure|xai|groq|mistral|cerebras|deepinfra|togetherai|perplexity)"
    r"|@openrouter/ai-sdk-provider"
)
# The built-in providers that use other packages.
_OTHERS = re.compile(
    r"amazon-bedrock|google-vertex.*|cloudflare-ai-gateway|gitlab|sap-ai-core|vercel|cohere|watsonx"
    r"|merge-gateway|salad-cloud|venice|qvac|aihubmix"
)
# The variable that switches each one on, and the URL that its package has built in.
_USUAL = {
    "anthropic": ("ANTHROPIC_API_KEY", "https://api.anthropic.com/v1"),
    "openai": ("OPENAI_API_KEY", "https://api.openai.com/v1"),
    "google": ("GOOGLE_GENERATIVE_AI_API_KEY", "https://generativelanguage.googleapis.com/v1beta"),
    "openrouter": ("OPENROUTER_API_KEY", "https://openrouter.ai/api/v1"),
}
CONTENT = "OPENCODE_CONFIG_CONTENT"
_REFERENCE = r"\{(?:env|file):"
_STRING = r'"(?:[^"\\]|\\.)*+"'
# Group 1 is a block comment or a key. The rest is a line comment or a value.
_PARTS = re.compile(rf"(/\*.*?(?:\*/|\Z)|{_STRING}(?!\s*[,\]}}]))|//[^\r\n]*|{_STRING}", re.DOTALL)


class OpenCodeLaunchBuilder(ClientLaunchBuilder):
    ELSEWHERE = ("--attach",)
    SWITCHES = ("--pure", "--auto", "--print-logs", "--thinking", "--fork", "--mini", "-c", "--continue", "-i")
    LISTS = ("-f", "--file")

    @override
    def folder(self) -> Path:
        return super().folder() / (self.flags.last("--dir") or self._project() or "")

    @override
    def model(self) -> str | None:
        return super().model() or as_string(self._agent().get("model")) or None

    @override
    def check(self) -> None:
        super().check()
        if self.flags.positionals()[:1] == ["attach"]:
            raise TooltareError("With attach, OpenCode runs out of tooltare's reach. Start its server instead.")

    @override
    def upstream(self) -> str:
        return _provider_url(self._provider(), self.config.settings)

    @override
    def redirect(self, url: str) -> None:
        name = self._provider()
        self.refuse_managed("provider", name)
        self.add({"provider": {name: {"options": {"baseURL": url}}}})
        self.variables |= without_proxy(os.environ)

    @override
    def prepare_dry_run(self, url: str) -> None:
        name = self._provider()
        self.redirect(url)
        self.add({"provider": {name: {"options": {"apiKey": DUMMY_KEY}}}})
        if _signs_in(name):
            # The plugin behind a login sends requests to its own host, whatever the base URL.
            self.variables["OPENCODE_AUTH_CONTENT"] = json.dumps({name: {"type": "api", "key": DUMMY_KEY}})
            self.notes.append(f"Your {name} login can't be redirected, so this is the request that an API key gets.")
        if project := self._project():
            self.flags.cut_subcommand(project)
            self.flags.prepend(f"--dir={project}")
        self._run_headless(PROMPT)

    @override
    def prepare_trial(self, prompt: str, root: Path, copy: Path, trusted: IsTrusted) -> None:
        self.flags.cut("--dir", "--prompt")
        self.flags.cut_subcommand("run", self._project() or "run")
        self.refuse_own_prompt()
        self._run_headless(prompt)

    @override
    def wrap_server(self, entry: ServerEntry, wrapper: Sequence[str]) -> bool:
        if words := strings_at(entry.raw, "command"):
            self.add({"mcp": {entry.name: {"type": "local", "command": [*wrapper, *words]}}})
        return bool(words)

    def _run_headless(self, prompt: str) -> None:
        """`prompt` is used if the command has none. No request may go to a provider that is not redirected."""
        self.refuse_managed("enabled_providers")
        self.add({"enabled_providers": [self._provider()], "share": "disabled", "snapshot": False})
        self.variables["OPENCODE_DB"] = ":memory:"
        self.flags.cut_subcommand("run")
        self.flags.cut("--title", "--mini", "-i", "--interactive", "--share")
        own = self.flags.take("--prompt")
        self.stdin = "" if self.flags.positionals() else own[-1] if own else prompt
        self.flags.prepend("run", "--title=dry run")  # with a title, none is asked of a model

    @override
    def show_every_tool(self) -> None:
        self.variables["OPENCODE_EXPERIMENTAL_CODE_MODE"] = "false"

    @override
    def exclude_untrusted(self, trusted: IsTrusted) -> None:
        """OpenCode starts a project's servers and plugins without asking."""
        self.add({"mcp": {name: {"enabled": False} for name in self.untrusted_servers(trusted)}})
        # Nothing stops it from importing plugins and custom tools: one of its loaders ignores `--pure`.
        files = [hook.file for hook in self.config.hooks if not trusted(hook)]
        files += [s.file for s in self.config.sources if not trusted(s) and _may_change_shape(read_text(s.file))]
        if files:
            raise self.refuse_untrusted(files[0])

    @override
    def apply_lane(self, lane: LaneFilter) -> None:
        _cut_servers(self, lane.servers)
        if lane.builtins is not None:
            wanted = ["edit" if name in ("write", "apply_patch") else name for name in lane.builtins]
            _deny(self, removed_builtins(wanted, self.client.builtin_groups))
        if lane.skills == ():
            _deny(self, ["skill"])
        elif lane.other_skills:
            # A table would take the place of the user's plain "ask" or "deny".
            own = value_at(self.config.settings, "permission", "skill")
            rest = {"*": own} if own in ("ask", "deny") else {}
            self.add({"permission": {"skill": rest | dict.fromkeys(lane.other_skills, "deny")}})
        self.note_bundled_skills(lane)
        if lane.instructions is not None:
            self.extend(("instructions",), [str(self.write_text("instructions.md", lane.instructions))])
            self.notes.append("OpenCode can't drop its instruction files, so the lane's is added to them.")

    @override
    def finish(self) -> Launch:
        own = parse_document(os.environ.get(CONTENT, ""), Path(CONTENT))
        if isinstance(own.get("permission"), str):
            own["permission"] = {"*": own["permission"]}
        self.variables[CONTENT] = json.dumps(merged(own, self.overlay), separators=(",", ":"))
        return super().finish()

    def _project(self) -> str | None:
        """The folder that the interactive client was given."""
        first = self.flags.positionals()[:1]
        return first[0] if first and first[0] != "run" and os.path.isdir(first[0]) else None  # noqa: PTH112

    def _provider(self) -> str:
        return _chosen_provider(super().model() or self._agent().get("model"), self.config.settings)

    def _agent(self) -> JsonObject:
        name = self.flags.last("--agent") or str(self.config.settings.get("default_agent", "build"))
        return object_at(self.config.settings, "agent", name)


def _cut_servers(builder: ClientLaunchBuilder, cuts: ServerCuts) -> None:
    builder.add({"mcp": {entry.name: {"enabled": False} for entry in cuts.dropped}})
    _deny(builder, [builder.config.format.spell(kept.entry.name, tool) for kept in cuts.kept for tool in kept.removed])
    if cuts.gateway:
        builder.add({"mcp": {RESERVED_SERVER: cuts.gateway}})


def _deny(builder: ClientLaunchBuilder, names: list[str]) -> None:
    builder.add({"permission": dict.fromkeys(names, "deny")})


def _chosen_provider(model: object, settings: JsonObject) -> str:
    """In OpenCode's own order: the model asked for, the configured one, the last used, then any provider set up."""
    named = [_filled(text).partition("/")[0] for text in (model, settings.get("model")) if isinstance(text, str)]
    named += strings_at(model, "providerID") + strings_at(settings, "model", "providerID")
    recent = [name for item in objects_at(_state(), "recent") for name in strings_at(item, "providerID")]
    keyed = [name for name, (key, _) in _USUAL.items() if os.environ.get(key)]
    logins = [name for name in _logins() if "://" not in name]
    allowed, barred = strings_at(settings, "enabled_providers"), strings_at(settings, "disabled_providers")
    usable = [*recent, *object_at(settings, "provider"), *keyed, *logins, *allowed]
    name = next(iter([*named, *(n for n in usable if n not in barred and (n in allowed or not allowed))]), "opencode")
    table = object_at(settings, "provider", name)
    models = object_at(table, "models").values()
    packages = [*strings_at(table, "npm"), *(npm for item in models for npm in strings_at(item, "provider", "npm"))]
    if _OTHERS.fullmatch(name) or not all(map(_PACKAGES.fullmatch, packages)):
        raise TooltareError(f"OpenCode's provider {name!r} can't be redirected. Pick another with --model.")
    return name


def _signs_in(name: str) -> bool:
    return object_at(_logins(), name).get("type") == "oauth"


def _provider_url(name: str, settings: JsonObject) -> str:
    if _signs_in(name):
        raise TooltareError(f"Your {name} login in OpenCode ignores base URLs, so it can't pass a proxy. Use a key.")
    table = object_at(settings, "provider", name)
    known = read_if_present(cache_folder() / "models.json")
    urls = [*strings_at(table, "options", "baseURL"), *strings_at(table, "api"), *strings_at(known, name, "api")]
    if name in ("anthropic", "openai"):
        urls.append(os.environ.get(f"{name.upper()}_BASE_URL", ""))
    url = next(filter(None, map(_filled, [*urls, *_USUAL.get(name, ())[1:]])), "")
    if not url or "{" in url:
        raise TooltareError(f"Can't tell the base URL of OpenCode's provider {name!r}. Name it with --upstream.")
    return url


def _filled(text: str) -> str:
    return re.sub(r"\{env:(\w+)\}", lambda match: os.environ.get(match[1], ""), text)


def _logins() -> JsonObject:
    if content := os.environ.get("OPENCODE_AUTH_CONTENT"):
        return parse_document(content, Path("OPENCODE_AUTH_CONTENT"))
    return read_if_present(data_folder() / "auth.json")


def _state() -> JsonObject:
    return read_if_present(from_variable("XDG_STATE_HOME", Path.home() / ".local/state") / "opencode/model.json")


def _may_change_shape(text: str) -> bool:
    """OpenCode fills in references before it parses a file, so one outside a value can make keys that we don't see."""
    outside_values = _PARTS.sub(r"\1", text)
    return bool(re.search(_REFERENCE, outside_values) or re.search(rf'{_REFERENCE}[^{{}}"\r\n]*+(?!\}})', text))
