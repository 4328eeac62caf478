"""The three ways to start a client, each as a `Launch` whose temporary files last as long as the `with` block."""

import json
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from tooltare.clients.base import TerminalClient
from tooltare.clients.launch.base import ClientLaunchBuilder
from tooltare.clients.launch.builder import UNLOGGED, Launch, LaunchBuilder
from tooltare.clients.registry import TERMINAL_NAMES, terminal_clients
from tooltare.config.trust import may_start
from tooltare.errors import TooltareError
from tooltare.processes.scratch import scratch_folder
from tooltare.redact import hidden
from tooltare.tools.names import RESERVED_SERVER

type Prepare = Callable[[LaunchBuilder], None]


def client_of(command: Sequence[str]) -> TerminalClient | None:
    """The client that a command starts, if tooltare knows how to launch it."""
    name = PureWindowsPath(command[0]).stem.lower()  # it reads either kind of path, and drops `.exe` or `.cmd`
    return next((client for client in terminal_clients() if client.name == name), None)


def upstream_of(command: Sequence[str]) -> str:
    """The base URL that the client's model requests go to now."""
    with _new_builder(command) as builder:
        builder.check()
        return builder.upstream()


def context_limit_of(command: Sequence[str]) -> int | None:
    """The context window that the client's own config gives its model."""
    with _new_builder(command) as builder:
        return builder.context_limit() if isinstance(builder, ClientLaunchBuilder) else None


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
def with_lane(command: Sequence[str], lane: str, config: Path | None) -> Iterator[Launch]:
    with _launch(command, lane, config, lambda _: None) as (_, launch):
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
    command: Sequence[str], lane: str | None, config: Path | None, prepare: Prepare, folder: Path | None = None
) -> Iterator[tuple[LaunchBuilder, Launch]]:
    """A lane is an optimisation: if it can't be applied, the launch is built without it. Other errors are final."""
    problems = []
    if lane:
        with _new_builder(command, folder) as builder:
            prepare(builder)
            try:
                launch = _with_lane_applied(builder, lane, config)
            except TooltareError as problem:
                problems.append(f"{problem} {command[0]} starts without the lane.")
            else:
                yield builder, launch
                return
    with _new_builder(command, folder) as builder:
        prepare(builder)
        builder.notes += problems
        yield builder, builder.finish() if builder.variables else Launch(tuple(command), notes=tuple(problems))


def _with_lane_applied(builder: LaunchBuilder, lane: str, config: Path | None) -> Launch:
    from tooltare.launch.lane import apply_lane

    if not isinstance(builder, ClientLaunchBuilder):
        raise TooltareError(f"Lanes work with {', '.join(TERMINAL_NAMES)}.")
    apply_lane(builder, lane, config)
    return replace(builder.finish(), lane=lane)


@contextmanager
def _new_builder(command: Sequence[str], folder: Path | None = None) -> Iterator[LaunchBuilder]:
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
