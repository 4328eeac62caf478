"""Starting Gemini CLI against another URL, for a dry run, or with a lane.

It has no flag for settings, so it gets a temporary home that holds a merged copy of the user's settings and links to
their other files. A lane removes tools by `--admin-policy`, since `--policy` would replace the user's policies.
"""

import logging
import os
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from io import StringIO
from pathlib import Path
from typing import override

import tomlkit

from tooltare import paths
from tooltare.clients.config.model import ClientConfig, ConfigSource, ServerEntry
from tooltare.clients.config.reader import ConfigReader
from tooltare.clients.gemini import home, managed_folder, read_policies
from tooltare.clients.launch.base import COMMAND, ClientLaunchBuilder, IsTrusted, nested, wrapped_command
from tooltare.clients.launch.builder import DUMMY_KEY, PROMPT, Launch, without_proxy
from tooltare.clients.launch.lane_filter import LaneFilter, ServerCuts, removed_builtins
from tooltare.documents import read_document, read_if_present
from tooltare.errors import TooltareError
from tooltare.files import read_text, write_atomic
from tooltare.jsondata import JsonObject, merged, strings_at, value_at
from tooltare.tools.names import RESERVED_SERVER

_ALLOWED_FLAG = "--allowed-mcp-server-names"
_OWN_HOME = "home/.gemini"
_TOP_PRIORITY = 999
logger = logging.getLogger(__name__)
_SESSIONS = ("tmp", "history", "projects.json")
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


class GeminiCLILaunchBuilder(ClientLaunchBuilder):
    SWITCHES = ("-y", "--yolo", "-d", "--debug", "-s", "--sandbox", "--skip-trust", "--screen-reader")
    _is_throwaway = False  # its session is not kept

    @cached_property
    @override
    def config(self) -> ClientConfig:
        config = super().config
        reader = ConfigReader(config.client, config.folder)
        for place in self.flags.items("--policy", "--admin-policy"):
            read_policies(reader, Path(place).expanduser())
        if allowed := self.flags.items(_ALLOWED_FLAG):
            reader.add_rule("deny", _ALLOWED_FLAG, COMMAND, "mcp_*", unless=map(reader.every_tool, allowed))
        given = reader.finish()
        return replace(config, rules=config.rules + given.rules, problems=config.problems + given.problems)

    @property
    def own_home(self) -> Path:
        return self.scratch / _OWN_HOME

    @override
    def servers(self) -> list[ServerEntry]:
        allowed = self.flags.items(_ALLOWED_FLAG)
        entries = self.config.active if self._accepted or self._is_throwaway else super().servers()
        return [entry for entry in entries if entry.name in allowed or not allowed]

    @override
    def check(self) -> None:
        super().check()
        asked = os.environ.get("GEMINI_SANDBOX", "") not in ("", "0", "false") or self.flags.has("-s", "--sandbox")
        if asked or value_at(self.config.settings, "tools", "sandbox") not in (None, False):
            raise TooltareError("In its sandbox Gemini CLI is out of tooltare's reach. Switch the sandbox off.")

    @override
    def upstream(self) -> str:
        variable, default = _URLS.get(self._sign_in(), _URLS[_API_KEY])
        if url := self._environment.get(variable) or default:
            return url
        raise TooltareError(
            f"Gemini CLI uses {self._sign_in()} and {variable} is not set. Name the URL with --upstream."
        )

    @override
    def redirect(self, url: str) -> None:
        sign_in = self._sign_in()
        self.variables |= {_URLS.get(sign_in, _URLS[_API_KEY])[0]: url} | without_proxy(self._environment)
        if sign_in == _API_KEY and not self._selected():  # or our variable would select another way to sign in
            self.add(nested(_SELECTED, sign_in))

    @override
    def prepare_dry_run(self, url: str) -> None:
        """A project's or an administrator's settings beat the copy, so every way to sign in is redirected."""
        self._is_throwaway = True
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

    @override
    def show_every_tool(self) -> None:
        """When headless it hides each tool that would ask. Deny rules outrank this flag, and no tool is called."""
        self.flags.prepend("--yolo")

    @override
    def prepare_trial(self, prompt: str, root: Path, copy: Path, trusted: IsTrusted) -> None:
        self._is_throwaway = True
        self.flags.cut("-p", "--prompt", "-i", "--prompt-interactive", "-w", "--worktree")
        self.refuse_own_prompt()
        self.flags.prepend(f"--prompt={prompt}")
        if self._accepted:  # it keeps its trust in a folder under the folder's path
            self.variables["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
        if not self.flags.has("-y", "--yolo", "--approval-mode"):
            self.notes.append("Headless, Gemini CLI hides each tool that would ask. Trust its server, or add -y.")

    @override
    def wrap_server(self, entry: ServerEntry, wrapper: Sequence[str]) -> bool:
        """Only the user's own settings are copied, and a project's entry would beat the copy."""
        wrapped = wrapped_command(entry, wrapper) if entry.scope == "user" else {}
        self.add({"mcpServers": {entry.name: wrapped}} if wrapped else {})
        return bool(wrapped)

    @override
    def exclude_untrusted(self, trusted: IsTrusted) -> None:
        """Headless, it runs only in a trusted folder, and there nothing can switch the project's settings off."""
        if self._accepted:
            return
        files = (file for file in self._variable_files(trusting=True) if file.parent not in (home(), home().parent))
        for source in (*self.config.sources, *(ConfigSource(file, "project", {}, approved=False) for file in files)):
            if not trusted(source):
                raise self.refuse_untrusted(source.file)

    @override
    def apply_lane(self, lane: LaneFilter) -> None:
        removed = [] if lane.builtins is None else removed_builtins(lane.builtins, self.client.builtin_groups)
        rules: list[JsonObject] = [{"toolName": removed}] if removed else []
        if "invoke_agent" in removed:
            self.add({"experimental": {"enableAgents": False}})
        _cut_servers(self, lane.servers)
        rules += [{"mcpName": kept.entry.name, "toolName": kept.removed} for kept in lane.servers.kept if kept.removed]
        if rules:
            _deny(self, rules)
        if lane.skills == ():
            self.add({"skills": {"enabled": False}})
        else:
            self.extend(("skills", "disabled"), lane.other_skills)
        self.note_bundled_skills(lane)
        if lane.instructions is not None:
            name = (strings_at(self.config.settings, "context", "fileName") or ["GEMINI.md"])[0]
            self.write_text(f"{_OWN_HOME}/{Path(name).name}", lane.instructions)
            self.notes.append(
                "The lane's instructions replace your global GEMINI.md; Gemini CLI can't drop a project's."
            )

    @cached_property
    def user_settings(self) -> JsonObject:
        return read_if_present(self.client.user_file())

    @override
    def replaced_settings(self) -> JsonObject:
        return self.user_settings

    @override
    def finish(self) -> Launch:
        if self.overlay or self._is_throwaway or self.own_home.exists():
            self.write(f"{_OWN_HOME}/settings.json", merged(self.user_settings, self.overlay))
            self._own_files = {path.name: path.read_bytes() for path in self.own_home.iterdir()}
            project = self.config.folder if self._is_throwaway else None
            _mirror_home(home(), self.own_home, own=self._own_files, project=project)
            self.variables["GEMINI_CLI_HOME"] = str(self.own_home.parent)
            self.stand_ins.setdefault(str(self.own_home.parent), str(home().parent))
        return super().finish()

    @override
    def close(self) -> None:
        if "GEMINI_CLI_HOME" in self.variables and not self._is_throwaway:
            _carry_back(home(), self.own_home, own=self._own_files)

    @property
    def _accepted(self) -> bool:
        return self.config.accepted or self.flags.has("--skip-trust")

    @cached_property
    def _environment(self) -> dict[str, str]:
        """The process's variables, over those of the first `.env` file. An untrusted folder can't set a base URL."""
        from dotenv import dotenv_values

        file = next(self._variable_files(trusting=self._accepted), None)
        values = dotenv_values(stream=StringIO(read_text(file)), interpolate=False) if file else {}
        return {name: value for name, value in values.items() if value} | dict(os.environ)

    def _variable_files(self, *, trusting: bool) -> Iterator[Path]:
        folders = (self.config.folder, *self.config.folder.parents) if trusting else ()
        files = (folder / name for folder in (*folders, home().parent) for name in (".gemini/.env", ".env"))
        return filter(Path.is_file, files)

    def _refuse_fixed_login(self) -> None:
        """In the home folder, the user's settings would be read a second time, as a project's."""
        for source in self.config.sources:
            beats_ours = source.scope != "user" or self.config.folder == home().parent
            if beats_ours and strings_at(source.document, *_SELECTED) == self._selected() != []:
                raise TooltareError(
                    f"Here {source.file} fixes a Google login, which can't be redirected. Run elsewhere."
                )

    def _selected(self) -> list[str]:
        return strings_at(self.config.settings, *_SELECTED)

    def _sign_in(self) -> str:
        switches = {"GOOGLE_GENAI_USE_GCA": "oauth-personal", "GOOGLE_GENAI_USE_VERTEXAI": "vertex-ai"}
        switched = [kind for name, kind in switches.items() if self._environment.get(name) == "true"]
        return (self._selected() or switched or [_API_KEY])[0]


def _cut_servers(builder: ClientLaunchBuilder, cuts: ServerCuts) -> None:
    """Servers are excluded one by one. A list of allowed servers would also let their tools run unasked."""
    builder.extend(("mcp", "excluded"), [entry.name for entry in cuts.dropped])
    if cuts.gateway:
        builder.add({"mcpServers": {RESERVED_SERVER: cuts.gateway}})
    if own := builder.flags.items(_ALLOWED_FLAG):  # the user's flag hides `mcp.excluded`, and an empty one allows all
        left = [name for name in own if name not in (entry.name for entry in cuts.dropped)]
        builder.flags.cut(_ALLOWED_FLAG)
        builder.flags.prepend(*(f"{_ALLOWED_FLAG}={name}" for name in left or ["(none)"]))


def _deny(builder: ClientLaunchBuilder, rules: list[JsonObject]) -> None:
    policy = {"rule": [rule | {"decision": "deny", "priority": _TOP_PRIORITY} for rule in rules]}
    file = builder.write_text("lane.toml", tomlkit.dumps(policy))
    if any(managed_folder().glob("policies/*.toml")):
        builder.notes.append("An administrator has installed policies, so Gemini CLI ignores cuts to single tools.")
    # The flag takes the place of the setting.
    places = [] if builder.flags.has("--admin-policy") else strings_at(builder.config.settings, "adminPolicyPaths")
    builder.flags.prepend(*(f"--admin-policy={place}" for place in (*places, file)))


def _mirror_home(real: Path, copy: Path, *, own: Collection[str], project: Path | None) -> None:
    """Fill the `.gemini` folder `copy`, apart from the names in `own`. A dry run's `project` gets no sessions."""
    try:
        copy.mkdir(parents=True, exist_ok=True)
        link = partial(_link, may_copy=project is not None)
        link(real.parent, copy.parent, [".agents", ".env"])
        with suppress(OSError):
            _link(real.parent, copy.parent, [".cache"], may_copy=False)
        if project is None:
            for name in _SESSIONS[:2]:
                (real / name).mkdir(parents=True, exist_ok=True)
        skipped = (*own, *(_SESSIONS if project else ()))
        link(real, copy, [path.name for path in real.glob("*") if path.name not in skipped])
        if project:
            _mirror_memory(real, copy, project)
    except OSError as error:
        hint = " On Windows, links need Developer Mode." if os.name == "nt" else ""
        raise TooltareError(f"Can't link to Gemini CLI's files in {real}: {error.strerror or error}.{hint}") from error


def _carry_back(real: Path, copy: Path, *, own: Mapping[str, bytes]) -> None:
    """Move home what the client made or replaced there, such as a login, as if it had been there all along.

    Our `own` files differ from the user's, so a change to one of those is kept aside.
    """
    for path in copy.glob("*"):
        if path.is_symlink() or path.suffix == ".lock":
            continue
        if path.is_dir():
            shutil.copytree(path, real / path.name, symlinks=True, dirs_exist_ok=True)
        elif path.name not in own:
            write_atomic(real / path.name, path.read_bytes())
        elif (content := path.read_bytes()) != own[path.name]:
            kept = paths.state_dir() / "gemini" / f"{copy.parents[1].name}-{path.name}"
            write_atomic(kept, content)
            logger.warning("Gemini CLI changed its temporary %s, not yours. That copy is kept as %s.", path.name, kept)


def _mirror_memory(real: Path, copy: Path, project: Path) -> None:
    """A project's private memory is part of the prompt, and lies among its sessions."""
    if (real / "projects.json").is_file():
        shutil.copyfile(real / "projects.json", copy / "projects.json")
        for slug in strings_at(read_document(copy / "projects.json"), "projects", os.path.normcase(project)):
            _link(real / "tmp" / slug, copy / "tmp" / Path(slug).name, [".project_root", "memory"], may_copy=True)
    _link(real / "tmp", copy / "tmp", ["bin"], may_copy=True)


def _link(source: Path, target: Path, names: list[str], *, may_copy: bool) -> None:
    """Windows makes links only in Developer Mode. A dry run brings nothing back, so copies serve it as well."""
    for path in filter(Path.exists, (source / name for name in names)):
        target.mkdir(parents=True, exist_ok=True)
        try:
            (target / path.name).symlink_to(path, target_is_directory=path.is_dir())
        except OSError:
            if not may_copy:
                raise
            (shutil.copytree if path.is_dir() else shutil.copy)(path, target / path.name)
