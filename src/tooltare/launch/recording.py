"""One run of `record` or `fit`: the proxy, its worker, and the client or the wait for Ctrl-C."""

import asyncio
import signal
import socket
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tooltare.clients.launch.builder import Launch
from tooltare.launch.process import attached
from tooltare.proxy.address import ModelServer, url_at
from tooltare.proxy.record.exchange import Origin, WorkerNote
from tooltare.proxy.record.worker_client import start_worker
from tooltare.proxy.relay import relaying
from tooltare.settings import Settings
from tooltare.store.turns import FitFigures
from tooltare.text import plural

if TYPE_CHECKING:
    from tooltare.proxy.fit.fitter import Fitter


@dataclass(frozen=True)
class Recording:
    """One run of the proxy. `say` prints a line for the user. With `fit` settings, requests are rewritten."""

    upstream: ModelServer
    listener: socket.socket
    origin: Origin
    say: Callable[[str], None]
    fit: Settings | None = None
    reserve: int | None = None

    async def until_stopped(self) -> None:
        stopped, loop = asyncio.Event(), asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopped.set))
        async with self._running(live=True):
            self.say(f"{self._doing} on {url_at(self.listener)}. Use that in place of {self.upstream}. Ctrl-C stops.")
            await stopped.wait()
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C does not wait for the last turns

    async def of_client(self, launch: Launch) -> int:
        """Return the client's exit code. The terminal is the client's while it runs, so notes wait until it ends."""
        async with self._running(live=False):
            for line in (*launch.notes, f"{self._doing} requests to {self.upstream}."):
                self.say(line)
            return await attached(launch)

    @property
    def _doing(self) -> str:
        return "Fitting" if self.fit else "Recording"

    @asynccontextmanager
    async def _running(self, *, live: bool) -> AsyncIterator[None]:
        """When the block ends, every turn has been stored."""
        stored: list[FitFigures | None] = []
        problems: dict[str, None] = {}

        def warn(text: str) -> None:
            if live:
                self.say(text)
            else:
                problems[text] = None

        def tell(note: WorkerNote) -> None:
            if note.stored:
                if self.fit and not note.fit and all(stored):
                    warn("A request was only recorded: fit does not rewrite requests of its kind.")
                stored.append(note.fit)
            if live or not note.stored:
                warn(note.text)

        with self._fitter(warn) as fitter:
            async with (
                start_worker(self.origin, tell) as worker,
                relaying(self.upstream, self.listener, worker.keep, fitter=fitter),
            ):
                yield
        for problem in problems:
            self.say(problem)
        if fitted := [figures for figures in stored if figures]:
            self.say(f"{saving_sentence(fitted)} See `tooltare report`.")
        elif stored:
            self.say(f"Recorded {plural(len(stored), 'turn')}. See `tooltare report`.")
        elif not problems:
            self.say("No turn was recorded. If the agent called a model, it did not go through the proxy.")

    @contextmanager
    def _fitter(self, warn: Callable[[str], None]) -> Iterator["Fitter | None"]:
        if self.fit is None:
            yield None
            return
        from tooltare.proxy.fit.fitter import Fitter

        origin = self.origin
        with Fitter(
            self.fit,
            ceiling=origin.ceiling,
            reserve=self.reserve,
            client_ceiling=origin.client_ceiling,
            servers=origin.servers,
            ask_server=self.upstream.ask,
            say=warn,
        ) as fitter:
            fitter.prepare()
            yield fitter


def saving_sentence(turns: Sequence[FitFigures]) -> str:
    """What `fit` saved over these turns, net of what it cost."""
    came, saved = sum(turn.came_tokens for turn in turns), sum(turn.saved for turn in turns)
    rounds, lost = sum(turn.hidden_rounds for turn in turns), sum(turn.lost_cache_tokens for turn in turns)
    costs = [plural(rounds, "extra request")] * bool(rounds) + [f"{lost:,} tokens of lost cache"] * bool(lost)
    net = f", net of {' and '.join(costs)}" if costs else ""
    over = f"Over {plural(len(turns), 'turn')}"
    if saved > 0:
        return f"{over}, fit saved an estimated {saved:,} of {came:,} input tokens ({saved / came:.0%}){net}."
    if saved < 0:
        return f"{over}, fit saved nothing: it added an estimated {-saved:,} to {came:,} input tokens{net}."
    return f"{over}, fit saved nothing: it found nothing to hold back or clear."
