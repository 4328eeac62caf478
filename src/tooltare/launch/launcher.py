"""The three ways to start a client, each as a `Launch` whose temporary files last as long as the `with` block."""

import json
import shlex
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from tooltare.clients.base import TerminalClient
from tooltare.clients.launch.base import ClientLaunchBuilder
from tooltare.clients.launch.builder import UNLOGGED, Launch, LaunchBuilder
from tooltare.clients.registry import terminal_clients
from tooltare.config.trust import may_start
from tooltare.errors import TooltareError
from tooltare.redact import hidden
from tooltare.tools.names import RESERVED_SERVER

type Step = Callable[[LaunchBuilder], None]


def client_of(command: Sequence[str]) -> TerminalClient | None:
    """The client that a command starts, if tooltare knows how to launch it."""
    name = PureWindowsPath(command[0]).stem.lower()  # it reads either kind of path, and drops `.exe` or `.cmd`
    return next((client for client in terminal_clients() if client.name == name), None)


def upstream_of(command: Sequence[str]) -> str:
    """The base URL that the client's model requests go to now."""
    with _drafting(command) as draft:
        _check(draft)
        return draft.upstream()


@contextmanager
def redirected(
    command: Sequence[str], url: str, *, lane: str | None = None, config: Path | None = None
) -> Iterator[Launch]:
    """The client with `url` in place of its base URL."""

    def redirect(draft: LaunchBuilder) -> None:
        _check(draft)
        draft.redirect(url)

    with _laned(command, lane, config, redirect) as (_, launch):
        yield launch


@contextmanager
def with_lane(command: Sequence[str], lane: str, config: Path | None) -> Iterator[Launch]:
    with _laned(command, lane, config, lambda _: None) as (_, launch):
        yield launch


@contextmanager
def dry_run_launch(
    command: Sequence[str],
    url: str,
    *,
    lane: str | None = None,
    config: Path | None = None,
    folder: Path | None = None,
    extra: Step = lambda _: None,
) -> Iterator[tuple[Launch, list[str]]]:
    """A headless run against `url` that starts nothing untrusted, and the names of the client's servers."""

    def rehearse(draft: LaunchBuilder) -> None:
        _check(draft)
        draft.variables[UNLOGGED] = "1"
        draft.prepare_dry_run(url)
        if isinstance(draft, ClientLaunchBuilder):
            draft.exclude_untrusted(may_start)
        extra(draft)

    with _laned(command, lane, config, rehearse, folder) as (draft, launch):
        names = [entry.name for entry in draft.servers()] if isinstance(draft, ClientLaunchBuilder) else []
        yield launch, names + ([RESERVED_SERVER] if launch.lane else [])


@contextmanager
def _laned(
    command: Sequence[str], lane: str | None, config: Path | None, step: Step, folder: Path | None = None
) -> Iterator[tuple[LaunchBuilder, Launch]]:
    """A lane is an optimisation: at any doubt, the launch is made again without it. An error in `step` is final."""
    doubts = []
    if lane:
        with _drafting(command, folder) as draft:
            step(draft)
            try:
                launch = _trimmed(draft, lane, config)
            except TooltareError as doubt:
                doubts.append(f"{doubt} {command[0]} starts without the lane.")
            else:
                yield draft, launch
                return
    with _drafting(command, folder) as draft:
        step(draft)
        draft.notes += doubts
        yield draft, draft.finish() if draft.variables else Launch(tuple(command), notes=tuple(doubts))


def _trimmed(draft: LaunchBuilder, lane: str, config: Path | None) -> Launch:
    from tooltare.launch.lane import apply_lane

    if not isinstance(draft, ClientLaunchBuilder):
        names = [client.name for client in terminal_clients()]
        raise TooltareError(f"Lanes work with {', '.join(names)}.")
    apply_lane(draft, lane, config)
    return replace(draft.finish(), lane=lane)


def _check(draft: LaunchBuilder) -> None:
    if isinstance(draft, ClientLaunchBuilder):
        draft.check()


@contextmanager
def _drafting(command: Sequence[str], folder: Path | None = None) -> Iterator[LaunchBuilder]:
    """Temporary files are the owner's alone, and go when the client has ended."""
    client = client_of(command)
    with tempfile.TemporaryDirectory(prefix="tooltare-", ignore_cleanup_errors=True) as scratch:
        draft = (client.launch_builder if client else LaunchBuilder)(command, Path(scratch).resolve(), folder)
        try:
            yield draft
        finally:
            draft.close()


# MERGED: A launch as text, with anything that may be a credential hidden.


def described(launch: Launch) -> str:
    """The command as a POSIX shell would take it, then the temporary files that it refers to, as comments."""
    variables = [f"{name}={shlex.quote(_value(value))}" for name, value in launch.variables.items()]
    lines = [" \\\n  ".join([*variables, shlex.join(launch.command)])]
    for path, document in launch.files.items():
        lines += ["", f"# {path} (temporary)"]
        lines += [f"#   {key}: {json.dumps(value, ensure_ascii=False)}" for key, value in hidden(document).items()]
    return "\n".join(lines)


def _value(text: str) -> str:
    """A variable that holds settings holds the user's own too."""
    return json.dumps(hidden(json.loads(text)), separators=(",", ":")) if text.startswith("{") else text
