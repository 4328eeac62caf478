"""Starting Gemini CLI. Settings go into a merged copy of the user's, in a temporary home."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from io import StringIO
from pathlib import Path

from tooltare.clients.gemini import lane, mirror
from tooltare.clients.gemini.setup import home, read_policies, user_file
from tooltare.clients.launch.draft import DUMMY_KEY, PROMPT, Launch, without_proxy
from tooltare.clients.launch.known import COMMAND, ClientLaunchBuilder, Trust, nested
from tooltare.clients.launch.trim import LaneFilter
from tooltare.clients.setup.model import ClientConfig, ConfigSource, ServerEntry
from tooltare.clients.setup.reader import ConfigReader
from tooltare.documents import read_if_present
from tooltare.errors import TooltareError
from tooltare.files import read_text
from tooltare.jsondata import JsonObject, merged, strings_at, value_at

_API_KEY = "gemini-api-key"
_SELECTED = ("security", "auth", "selectedType")
_CODE_ASSIST = ("CODE_ASSIST_ENDPOINT", "https://cloudcode-pa.googleapis.com")
# For each way to sign in, the variable that holds its base URL, and its default.
_URLS = {
    _API_KEY: ("GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"),
    "gateway": ("GOOGLE_GEMINI_BASE_URL", ""),
    "vertex-ai": ("GOOGLE_VERTEX_BASE_URL", ""),
    "oauth-personal": _CODE_ASSIST,
    "compute-default-credentials": _CODE_ASSIST,
}


class GeminiDraft(ClientLaunchBuilder):
    CLIENT = "gemini"
    SWITCHES = ("-y", "--yolo", "-d", "--debug", "-s", "--sandbox", "--skip-trust", "--screen-reader")
    _rehearsing = False

    @cached_property
    def setup(self) -> ClientConfig:
        setup = super().setup
        reader = ConfigReader(setup.client, setup.folder)
        for place in self.flags.items("--policy", "--admin-policy"):
            read_policies(reader, Path(place).expanduser())
        if allowed := self.flags.items(lane.ALLOWED):
            reader.add_rule("deny", lane.ALLOWED, COMMAND, "mcp_*", unless=map(reader.every_tool, allowed))
        given = reader.setup()
        return replace(setup, rules=setup.rules + given.rules, problems=setup.problems + given.problems)

    @property
    def own_home(self) -> Path:
        return self.scratch / lane.OWN_HOME

    def servers(self) -> list[ServerEntry]:
        allowed = self.flags.items(lane.ALLOWED)
        entries = self.setup.active if self._accepted or self._rehearsing else super().servers()
        return [entry for entry in entries if entry.name in allowed or not allowed]

    def check(self) -> None:
        super().check()
        asked = os.environ.get("GEMINI_SANDBOX", "") not in ("", "0", "false") or self.flags.has("-s", "--sandbox")
        if asked or value_at(self.setup.settings, "tools", "sandbox") not in (None, False):
            raise TooltareError("In its sandbox Gemini CLI is out of tooltare's reach. Switch the sandbox off.")

    def upstream(self) -> str:
        variable, default = _URLS.get(self._sign_in(), _URLS[_API_KEY])
        if url := self._environment.get(variable) or default:
            return url
        raise TooltareError(
            f"Gemini CLI uses {self._sign_in()} and {variable} is not set. Name the URL with --upstream."
        )

    def redirect(self, url: str) -> None:
        sign_in = self._sign_in()
        self.variables |= {_URLS.get(sign_in, _URLS[_API_KEY])[0]: url} | without_proxy(self._environment)
        if sign_in == _API_KEY and not self._selected():  # or our variable would select another way to sign in
            self.add(nested(_SELECTED, sign_in))

    def rehearse(self, url: str) -> None:
        """A project's or an administrator's settings beat the copy, so every way to sign in is redirected."""
        self._rehearsing = True
        self.variables |= {variable: url for variable, _ in _URLS.values()} | without_proxy(self._environment)
        self.variables |= {"GEMINI_API_KEY": DUMMY_KEY, "GEMINI_CLI_TRUST_WORKSPACE": "true"}
        if self._sign_in() == "vertex-ai":
            self.variables["GOOGLE_API_KEY"] = DUMMY_KEY
        else:
            self.add(nested(_SELECTED, _API_KEY))
        if _URLS.get(self._sign_in()) == _CODE_ASSIST:
            self._refuse_fixed_login()
            self.notes.append("Your Google login can't be redirected, so this is the request that an API key gets.")
        if not (self.flags.has("-y", "--yolo") or self.flags.last("--approval-mode") == "yolo"):
            self.notes.append(
                "Headless, Gemini CLI hides each tool that would ask, MCP tools too. Add -y to count them."
            )
        prompts = self.flags.take("-p", "--prompt", "-i", "--prompt-interactive")
        self.flags.cut("-w", "--worktree")
        if prompts or not self.flags.positionals():  # without a terminal, a bare prompt is headless too
            self.flags.prepend(f"--prompt={prompts[-1] if prompts else PROMPT}")

    def withhold(self, trusted: Trust) -> None:
        """Headless, it runs only in a trusted folder, and there nothing can switch the project's settings off."""
        if self._accepted:
            return
        files = (file for file in self._variable_files(trusting=True) if file.parent not in (home(), home().parent))
        for source in (*self.setup.sources, *(ConfigSource(file, "project", {}, approved=False) for file in files)):
            if not trusted(source):
                raise self.refuse_untrusted(source.file)

    def trim(self, trim: LaneFilter) -> None:
        lane.apply(self, trim)

    @cached_property
    def user_settings(self) -> JsonObject:
        return read_if_present(user_file())

    def replaced_settings(self) -> JsonObject:
        return self.user_settings

    def finish(self) -> Launch:
        if self.overlay or self._rehearsing or self.own_home.exists():
            self.write(f"{lane.OWN_HOME}/settings.json", merged(self.user_settings, self.overlay))
            self._own_files = {path.name: path.read_bytes() for path in self.own_home.iterdir()}
            project = self.setup.folder if self._rehearsing else None
            mirror.mirror(home(), self.own_home, own=self._own_files, project=project)
            self.variables["GEMINI_CLI_HOME"] = str(self.own_home.parent)
            self.stand_ins.setdefault(str(self.own_home.parent), str(home().parent))
        return super().finish()

    def close(self) -> None:
        if "GEMINI_CLI_HOME" in self.variables and not self._rehearsing:
            mirror.carry_back(home(), self.own_home, own=self._own_files)

    @property
    def _accepted(self) -> bool:
        return self.setup.accepted or self.flags.has("--skip-trust")

    @cached_property
    def _environment(self) -> dict[str, str]:
        """The process's variables, over those of the first `.env` file. An untrusted folder can't set a base URL."""
        from dotenv import dotenv_values

        file = next(self._variable_files(trusting=self._accepted), None)
        values = dotenv_values(stream=StringIO(read_text(file)), interpolate=False) if file else {}
        return {name: value for name, value in values.items() if value} | dict(os.environ)

    def _variable_files(self, *, trusting: bool) -> Iterator[Path]:
        folders = (self.setup.folder, *self.setup.folder.parents) if trusting else ()
        files = (folder / name for folder in (*folders, home().parent) for name in (".gemini/.env", ".env"))
        return filter(Path.is_file, files)

    def _refuse_fixed_login(self) -> None:
        """In the home folder, the user's settings would be read a second time, as a project's."""
        for source in self.setup.sources:
            beats_ours = source.scope != "user" or self.setup.folder == home().parent
            if beats_ours and strings_at(source.document, *_SELECTED) == self._selected() != []:
                raise TooltareError(
                    f"Here {source.file} fixes a Google login, which can't be redirected. Run elsewhere."
                )

    def _selected(self) -> list[str]:
        return strings_at(self.setup.settings, *_SELECTED)

    def _sign_in(self) -> str:
        switches = {"GOOGLE_GENAI_USE_GCA": "oauth-personal", "GOOGLE_GENAI_USE_VERTEXAI": "vertex-ai"}
        switched = [kind for name, kind in switches.items() if self._environment.get(name) == "true"]
        return (self._selected() or switched or [_API_KEY])[0]


DRAFT = GeminiDraft
