"""The three ways to start a client, each as a `Launch` whose temporary files last as long as the `with` block."""

import json
import os
import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

from tooltare.clients.base import TerminalClient
from tooltare.clients.launch.base import ClientLaunchBuilder
from tooltare.clients.launch.builder import UNLOGGED, Launch, LaunchBuilder
from tooltare.clients.registry import terminal_clients
from tooltare.config.load import load_settings, switched_off
from tooltare.config.trust import may_start
from tooltare.errors import TooltareError
from tooltare.measure.advisor import is_small_or_local
from tooltare.processes.scratch import scratch_folder
from tooltare.redact import hidden
from tooltare.settings import Settings
from tooltare.store.calls import RUN_MODE, GatewaySession, put_session
from tooltare.store.database import open_store
from tooltare.text import did_you_mean
from tooltare.tools.names import RESERVED_SERVER

type Prepare = Callable[[LaunchBuilder], None]


def client_of(command: Sequence[str]) -> TerminalClient | None:
    """The client that a command starts, if tooltare knows how to launch it."""
    name = PureWindowsPath(command[0]).stem.lower()  # it reads either kind of path, and drops `.exe` or `.cmd`
    return next((client for client in terminal_clients() if client.name == name), None)


@dataclass(frozen=True)
class ClientModel:
    """The model that a client is set to use. Each part is empty where the client's settings don't say."""

    name: str = ""
    ceiling: int | None = None
    url: str = ""

    @property
    def small_or_local(self) -> str:
        return is_small_or_local(self.name, self.ceiling, self.url)


def model_of(command: Sequence[str]) -> ClientModel:
    """Nothing is started."""
    client = client_of(command)
    return model_in(client.launch_builder(command, Path(), None)) if client else ClientModel()


def model_in(builder: ClientLaunchBuilder) -> ClientModel:
    sources, url = builder.client.prompt_sources(builder.config), ""
    with suppress(TooltareError):
        url = builder.upstream()
    return ClientModel(builder.model() or sources.configured_model() or sources.model, builder.context_limit(), url)


def upstream_of(command: Sequence[str]) -> str:
    """The base URL that the client's model requests go to now."""
    with new_builder(command) as builder:
        builder.check()
        return builder.upstream()


@contextmanager
def redirected(
    command: Sequence[str], url: str, *, lane: str | None = None, config: Path | None = None
) -> Iterator[Launch]:
    """The client with `url` in place of its base URL."""

    def redirect(builder: LaunchBuilder) -> None:
        builder.check()
        builder.redirect(url)

    with _launch(command, lane, config, redirect) as (_, launch):
        yield launch


@contextmanager
def with_lane(command: Sequence[str], lane: str, config: Path | None, *, strict: bool = False) -> Iterator[Launch]:
    """With `strict`, a lane that can't be applied is an error. `TOOLTARE=off` still starts the client without it."""
    with _launch(command, lane, config, lambda _: None, strict=strict) as (_, launch):
        yield launch


@contextmanager
def dry_run_launch(
    command: Sequence[str],
    url: str,
    *,
    lane: str | None = None,
    config: Path | None = None,
    folder: Path | None = None,
    extra: Prepare = lambda _: None,
) -> Iterator[tuple[Launch, list[str]]]:
    """A headless run against `url` that starts nothing untrusted, and the names of the client's servers."""

    def prepare(builder: LaunchBuilder) -> None:
        builder.check()
        builder.variables[UNLOGGED] = "1"
        builder.prepare_dry_run(url)
        if isinstance(builder, ClientLaunchBuilder):
            builder.exclude_untrusted(may_start)
        extra(builder)

    with _launch(command, lane, config, prepare, folder) as (builder, launch):
        names = [entry.name for entry in builder.servers()] if isinstance(builder, ClientLaunchBuilder) else []
        yield launch, names + ([RESERVED_SERVER] if launch.lane else [])


@contextmanager
def _launch(
    command: Sequence[str],
    lane: str | None,
    config: Path | None,
    prepare: Prepare,
    folder: Path | None = None,
    *,
    strict: bool = False,
) -> Iterator[tuple[LaunchBuilder, Launch]]:
    """A lane is an optimisation: if it can't be applied, the launch is built without it. Other errors are final."""
    problems = []
    if lane:
        with new_builder(command, folder) as builder:
            prepare(builder)
            try:
                launch = _with_lane_applied(builder, lane, config)
            except TooltareError as problem:
                if strict:
                    raise
                problems.append(f"{problem} {command[0]} starts without the lane.")
            else:
                if launch:
                    yield builder, launch
                    return
                problems.append(f"tooltare is switched off. {command[0]} starts without the lane.")
    with new_builder(command, folder) as builder:
        prepare(builder)
        builder.notes += problems
        yield builder, builder.finish() if builder.variables else Launch(tuple(command), notes=tuple(problems))


def _with_lane_applied(builder: LaunchBuilder, lane: str, config: Path | None) -> Launch | None:
    """None when tooltare is switched off."""
    known = builder if isinstance(builder, ClientLaunchBuilder) else None
    folder = known.folder() if known else None
    if switched_off(Settings()) or switched_off(settings := load_settings(config, folder=folder)):
        return None
    if lane not in settings.lanes:
        raise TooltareError(f"There is no lane {lane!r}.{did_you_mean(lane, settings.lanes)}")
    builder.variables["TOOLTARE_LANE"] = lane
    if known:
        from tooltare.launch.lane import apply_lane

        apply_lane(known, lane, settings, keep_installed=config is None)
    else:
        builder.notes.append(
            f"{builder.program} gets TOOLTARE_LANE={lane}, which `tooltare serve` and the Python API read."
            " Its own tools are not cut."
        )
    return replace(builder.finish(), lane=lane)


@contextmanager
def new_builder(command: Sequence[str], folder: Path | None = None) -> Iterator[LaunchBuilder]:
    """Temporary files are the owner's alone, and go when the client has ended or this process is killed."""
    client = client_of(command)
    with scratch_folder() as scratch:
        builder = (client.launch_builder if client else LaunchBuilder)(command, scratch, folder)
        try:
            yield builder
        finally:
            builder.close()


def described(launch: Launch) -> str:
    """A launch as a POSIX shell command, with its temporary files as comments. Possible credentials are hidden."""
    variables = [f"{name}={shlex.quote(_value(value))}" for name, value in launch.variables.items()]
    lines = [" \\\n  ".join([*variables, shlex.join(launch.command)])]
    for path, document in launch.files.items():
        lines += ["", f"# {path} (temporary)"]
        lines += [f"#   {key}: {json.dumps(value, ensure_ascii=False)}" for key, value in hidden(document).items()]
    return "\n".join(lines)


def _value(text: str) -> str:
    """A variable that holds JSON settings includes the user's own, which may have secrets."""
    return json.dumps(hidden(json.loads(text)), separators=(",", ":")) if text.startswith("{") else text


def log_launch(launch: Launch) -> None:
    """Note which lane a client starts with, so that its transcript can later be told to belong to that lane."""
    if launch.lane and (client := client_of(launch.command)):
        row = GatewaySession(os.urandom(8).hex(), time.time(), client.name, launch.lane, RUN_MODE, str(Path.cwd()))
        with suppress(TooltareError), open_store() as store:
            put_session(store, row)
