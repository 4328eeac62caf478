"""A whole recording: the proxy, its worker, and the client or the wait for Ctrl-C."""

import asyncio
import signal
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from tooltare.clients.launch.builder import Launch
from tooltare.launch.process import attached
from tooltare.proxy.address import ModelServer, url_at
from tooltare.proxy.record.exchange import Origin, WorkerNote
from tooltare.proxy.record.worker_client import start_worker
from tooltare.proxy.relay import relaying
from tooltare.text import plural


@dataclass(frozen=True)
class Recording:
    """One run of the proxy. `say` prints a line for the user."""

    upstream: ModelServer
    listener: socket.socket
    origin: Origin
    say: Callable[[str], None]

    async def until_stopped(self) -> None:
        stopped, loop = asyncio.Event(), asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopped.set))
        async with self._running(live=True):
            self.say(f"Recording on {url_at(self.listener)}. Use that in place of {self.upstream}. Ctrl-C stops.")
            await stopped.wait()
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C does not wait for the last turns

    async def of_client(self, launch: Launch) -> int:
        """Return the client's exit code. The terminal is the client's while it runs, so notes wait until it ends."""
        async with self._running(live=False):
            for line in (*launch.notes, f"Recording requests to {self.upstream}."):
                self.say(line)
            return await attached(launch)

    @asynccontextmanager
    async def _running(self, *, live: bool) -> AsyncIterator[None]:
        """When the block ends, every turn has been stored."""
        turns = 0
        problems: dict[str, None] = {}

        def tell(note: WorkerNote) -> None:
            nonlocal turns
            turns += note.stored
            if live:
                self.say(note.text)
            elif not note.stored:
                problems[note.text] = None

        async with start_worker(self.origin, tell) as worker, relaying(self.upstream, self.listener, worker.keep):
            yield
        for problem in problems:
            self.say(problem)
        if turns:
            self.say(f"Recorded {plural(turns, 'turn')}. See `tooltare report`.")
        elif not problems:
            self.say("No turn was recorded. If the agent called a model, it did not go through the proxy.")
