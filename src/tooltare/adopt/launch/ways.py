"""The three ways to start a client, each as a `Launch` whose temporary files last as long as the `with` block."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from tooltare.adopt.trust.approval import may_start
from tooltare.catalog.names import RESERVED_SERVER
from tooltare.clients.launch.draft import UNLOGGED, Draft, Launch
from tooltare.clients.launch.known import ClientDraft
from tooltare.clients.registry import CLIENTS, Client
from tooltare.errors import TooltareError

type Step = Callable[[Draft], None]


def client_of(command: Sequence[str]) -> Client | None:
    """The client that a command starts, if tooltare knows how to launch it."""
    name = PureWindowsPath(command[0]).stem.lower()  # it reads either kind of path, and drops `.exe` or `.cmd`
    return next((client for client in CLIENTS if client.name == name and client.aspect("launch")), None)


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

    def redirect(draft: Draft) -> None:
        _check(draft)
        draft.redirect(url)

    with _laned(command, lane, config, redirect) as (_, launch):
        yield launch


@contextmanager
def with_lane(command: Sequence[str], lane: str, config: Path | None) -> Iterator[Launch]:
    with _laned(command, lane, config, lambda _: None) as (_, launch):
        yield launch


@contextmanager
def rehearsal(
    command: Sequence[str],
    url: str,
    *,
    lane: str | None = None,
    config: Path | None = None,
    folder: Path | None = None,
    extra: Step = lambda _: None,
) -> Iterator[tuple[Launch, list[str]]]:
    """A headless run against `url` that starts nothing untrusted, and the names of the client's servers."""

    def rehearse(draft: Draft) -> None:
        _check(draft)
        draft.variables[UNLOGGED] = "1"
        draft.rehearse(url)
        if isinstance(draft, ClientDraft):
            draft.withhold(may_start)
        extra(draft)

    with _laned(command, lane, config, rehearse, folder) as (draft, launch):
        names = [entry.name for entry in draft.servers()] if isinstance(draft, ClientDraft) else []
        yield launch, names + ([RESERVED_SERVER] if launch.lane else [])


@contextmanager
def _laned(
    command: Sequence[str], lane: str | None, config: Path | None, step: Step, folder: Path | None = None
) -> Iterator[tuple[Draft, Launch]]:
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


def _trimmed(draft: Draft, lane: str, config: Path | None) -> Launch:
    from tooltare.adopt.launch.lane import apply_lane

    if not isinstance(draft, ClientDraft):
        names = [client.name for client in CLIENTS if client.aspect("launch")]
        raise TooltareError(f"Lanes work with {', '.join(names)}.")
    apply_lane(draft, lane, config)
    return replace(draft.finish(), lane=lane)


def _check(draft: Draft) -> None:
    if isinstance(draft, ClientDraft):
        draft.check()


@contextmanager
def _drafting(command: Sequence[str], folder: Path | None = None) -> Iterator[Draft]:
    """Temporary files are the owner's alone, and go when the client has ended."""
    module = (client := client_of(command)) and client.aspect("launch")
    with tempfile.TemporaryDirectory(prefix="tooltare-", ignore_cleanup_errors=True) as scratch:
        draft: Draft = (module.DRAFT if module else Draft)(command, Path(scratch).resolve(), folder)
        try:
            yield draft
        finally:
            draft.close()
