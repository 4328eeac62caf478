"""Starting OpenCode. `OPENCODE_CONFIG_CONTENT` is the one source of settings that beats a project's."""

import json
import os
import re
from pathlib import Path

from tooltare.clients.launch.draft import DUMMY_KEY, PROMPT, Launch, without_proxy
from tooltare.clients.launch.known import ClientLaunchBuilder, Trust
from tooltare.clients.launch.trim import LaneFilter
from tooltare.clients.opencode import lane, providers
from tooltare.documents import parse_document
from tooltare.errors import TooltareError
from tooltare.files import read_text
from tooltare.jsondata import merged, object_at

CONTENT = "OPENCODE_CONFIG_CONTENT"
_REFERENCE = r"\{(?:env|file):"
_STRING = r'"(?:[^"\\]|\\.)*+"'
# Group 1 is a block comment or a key. The rest is a line comment or a value.
_PARTS = re.compile(rf"(/\*.*?(?:\*/|\Z)|{_STRING}(?!\s*[,\]}}]))|//[^\r\n]*|{_STRING}", re.DOTALL)


class OpenCodeDraft(ClientLaunchBuilder):
    CLIENT = "opencode"
    ELSEWHERE = ("--attach",)
    SWITCHES = ("--pure", "--auto", "--print-logs", "--thinking", "--fork", "--mini", "-c", "--continue", "-i")
    LISTS = ("-f", "--file")

    def folder(self) -> Path:
        return super().folder() / (self.flags.last("--dir") or self._project() or "")

    def check(self) -> None:
        super().check()
        if self.flags.positionals()[:1] == ["attach"]:
            raise TooltareError("With attach, OpenCode runs out of tooltare's reach. Start its server instead.")

    def upstream(self) -> str:
        return providers.upstream(self._provider(), self.setup.settings)

    def redirect(self, url: str) -> None:
        name = self._provider()
        self.refuse_managed("provider", name)
        self.add({"provider": {name: {"options": {"baseURL": url}}}})
        self.variables |= without_proxy(os.environ)

    def rehearse(self, url: str) -> None:
        name = self._provider()
        self.redirect(url)
        self.refuse_managed("enabled_providers")
        self.add({"provider": {name: {"options": {"apiKey": DUMMY_KEY}}}})
        self.add({"enabled_providers": [name], "share": "disabled", "snapshot": False})
        self.variables["OPENCODE_DB"] = ":memory:"
        if providers.signs_in(name):
            # The plugin behind a login sends requests to its own host, whatever the base URL.
            self.variables["OPENCODE_AUTH_CONTENT"] = json.dumps({name: {"type": "api", "key": DUMMY_KEY}})
            self.notes.append(f"Your {name} login can't be redirected, so this is the request that an API key gets.")
        if project := self._project():
            self.flags.cut_subcommand(project)
            self.flags.prepend(f"--dir={project}")
        self.flags.cut_subcommand("run")
        self.flags.cut("--title", "--mini", "-i", "--interactive", "--share")
        prompt = self.flags.take("--prompt")
        self.stdin = "" if self.flags.positionals() else prompt[-1] if prompt else PROMPT
        self.flags.prepend("run", "--title=dry run")  # with a title, none is asked of a model

    def withhold(self, trusted: Trust) -> None:
        """It asks about nothing in a project."""
        self.add({"mcp": {name: {"enabled": False} for name in self.untrusted_servers(trusted)}})
        # Nothing stops it from importing plugins and custom tools: one of its loaders ignores `--pure`.
        files = [hook.file for hook in self.setup.hooks if not trusted(hook)]
        files += [s.file for s in self.setup.sources if not trusted(s) and _may_change_shape(read_text(s.file))]
        if files:
            raise self.refuse_untrusted(files[0])

    def trim(self, trim: LaneFilter) -> None:
        lane.apply(self, trim)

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
        settings = self.setup.settings
        agent = object_at(settings, "agent", self.flags.last("--agent") or str(settings.get("default_agent", "build")))
        return providers.chosen(self.flags.last("-m", "--model") or agent.get("model"), settings)


def _may_change_shape(text: str) -> bool:
    """OpenCode fills in references before it parses a file, so one outside a value can make keys that we don't see."""
    outside_values = _PARTS.sub(r"\1", text)
    return bool(re.search(_REFERENCE, outside_values) or re.search(rf'{_REFERENCE}[^{{}}"\r\n]*+(?!\}})', text))


DRAFT = OpenCodeDraft
