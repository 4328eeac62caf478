"""What the two kinds of agent have in common: the variants, the limits, and the interface that runs one trial."""

import logging
import socket
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tooltare.clients.base import Client
from tooltare.errors import TooltareError
from tooltare.evals.monitor import Monitor
from tooltare.evals.tasks import Task
from tooltare.gateway.trial import TrialCall, TrialGuard
from tooltare.proxy.address import ModelServer
from tooltare.proxy.fit.fitter import Fitter
from tooltare.proxy.relay import relaying
from tooltare.settings import Settings
from tooltare.text import did_you_mean

logger = logging.getLogger(__name__)

_PLAIN_VARIANTS = ("none", "fit", "gateway")


@dataclass(frozen=True)
class Variant:
    """One way to give the agent its tools."""

    name: str  # as the user wrote it

    @property
    def lane(self) -> str | None:
        return self.name.removeprefix("lane:") if self.name.startswith("lane:") else None

    def settings_in(self, settings: Settings) -> str:
        """The table of the config that defines this variant, as JSON."""
        table: object = settings.lanes[self.lane] if self.lane else settings.fit if self.name == "fit" else {}
        return msgspec.json.encode(table).decode()


def variants_named(names: str, settings: Settings) -> list[Variant]:
    """The variants of `--try`. Elsewhere an unknown lane means none, but here that would pass for a good cut."""
    known = [*_PLAIN_VARIANTS, *(f"lane:{lane}" for lane in settings.lanes)]
    chosen = [name.strip() for name in names.split(",") if name.strip()] or [names]
    for name in chosen:
        if name not in known:
            hint = did_you_mean(name, known) or did_you_mean(f"lane:{name}", known)
            raise TooltareError(f"There is no variant {name!r}.{hint} Choose from {', '.join(known)}.")
        if chosen.count(name) > 1:
            raise TooltareError(f"--try names {name} twice. To run each task more than once, use --repeat.")
    return [Variant(name) for name in chosen]


@dataclass(frozen=True)
class TrialOptions:
    """What holds for every trial."""

    max_turns: int
    timeout: float  # seconds
    live: bool = False
    stop_early: bool = False  # end a trial once the calls that its task asks for have been made
    ceiling: int | None = None  # for `fit`
    reserve: int | None = None

    def is_settled(self, task: Task, calls: list[TrialCall]) -> bool:
        """Whether a trial may stop now, since nothing that the agent goes on to do can change its outcome."""
        return self.stop_early and not (task.answer or task.check or task.missing_calls(calls))

    @property
    def out_of_time(self) -> str:
        return f"it reached the limit of {self.timeout:g} s"


@dataclass(frozen=True)
class AgentRun:
    """What an agent did in one trial."""

    monitor: Monitor
    calls: list[TrialCall]  # those that reached a tool, or were held back from one
    seconds: float
    timed_out: bool = False
    needs_live: bool = False  # it was stopped at a write that could not be answered in the server's place
    last_output: str = ""  # of a client


class Agent(ABC):
    """Runs trials against one model server, through the proxy."""

    title: str
    client: Client | None = None  # None for our own loop
    identity: object  # what must be the same for kept trials to be compared with new ones
    uses_project: bool  # it can read or change the working folder without `--live`

    def __init__(self, upstream: ModelServer, settings: Settings, options: TrialOptions) -> None:
        self.upstream, self.settings, self.options = upstream, settings, options

    @abstractmethod
    def prepare(self, variant: Variant) -> list[str]:
        """Raise if the variant can't be run as it is meant, before any money is spent. Return notes for the user."""

    @abstractmethod
    def run(self, task: Task, variant: Variant, guard: TrialGuard, root: Path, folder: Path) -> AgentRun:
        """Run one trial in `folder`, which is in the project's copy at `root`."""

    @asynccontextmanager
    async def proxy(
        self,
        listener: socket.socket,
        variant: Variant,
        monitor: Monitor,
        servers: Collection[str],
        client_ceiling: int | None,
    ) -> AsyncIterator[None]:
        """The proxy of `record` or `fit`. Nothing is stored, since a trial is no evidence of what the user needs."""
        with self._fitter(servers, client_ceiling) if variant.name == "fit" else nullcontext() as fitter:
            if fitter:
                fitter.prepare()
            async with relaying(self.upstream, listener, lambda _: None, fitter=fitter, inspect=monitor.inspect):
                yield

    def _fitter(self, servers: Collection[str], client_ceiling: int | None) -> Fitter:
        """It starts with no memory, so that no trial gains from the searches of an earlier one."""
        return Fitter(
            self.settings,
            ceiling=self.options.ceiling,
            reserve=self.options.reserve,
            client_ceiling=client_ceiling,
            servers=servers,
            ask_server=self.upstream.ask,
            say=logger.warning,
            durable=False,
        )
