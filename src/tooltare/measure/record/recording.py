"""A whole recording: the proxy, its worker, and the client or the wait for Ctrl-C."""

import asyncio
import signal
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from tooltare.adopt.launch import redirected
from tooltare.adopt.launch_process import attached
from tooltare.measure.record.address import Upstream
from tooltare.measure.record.clerk import clerk_for
from tooltare.measure.record.exchange import Note, Origin
from tooltare.measure.record.proxy import relaying
from tooltare.text import plural

type Address = tuple[str, int]
type Say = Callable[[str], None]


@asynccontextmanager
async def recording(
    upstream: Upstream, listen: Address, origin: Origin, tell: Callable[[Note], None]
) -> AsyncIterator[str]:
    """Give the proxy's URL. When the block ends, every turn has been stored."""
    async with clerk_for(origin, tell) as clerk, relaying(upstream, *listen, clerk.keep) as url:
        yield url


async def record_until_stopped(upstream: Upstream, listen: Address, origin: Origin, say: Say) -> None:
    stopped, loop, stored = asyncio.Event(), asyncio.get_running_loop(), 0
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopped.set))

    def tell(note: Note) -> None:
        nonlocal stored
        stored += note.stored
        say(note.text)

    async with recording(upstream, listen, origin, tell) as url:
        say(f"Recording on {url}. Give your agent that in place of {upstream}. Ctrl-C stops.")
        await stopped.wait()
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C does not wait for the last turns
    say(_closing(stored))


async def record_client(command: Sequence[str], upstream: Upstream, listen: Address, origin: Origin, say: Say) -> int:
    """Return the client's exit code. The terminal is the client's while it runs, so notes wait until it ends."""
    notes: list[Note] = []
    async with recording(upstream, listen, origin, notes.append) as url:
        with redirected(command, url) as launch:
            for line in (*launch.notes, f"Recording requests to {upstream}."):
                say(line)
            code = await attached(launch)
    for problem in dict.fromkeys(note.text for note in notes if not note.stored):
        say(problem)
    say(_closing(sum(note.stored for note in notes)))
    return code


def _closing(turns: int) -> str:
    if not turns:
        return "No request to a model was recorded. If the agent made one, it did not go through the proxy."
    return f"Recorded {plural(turns, 'turn')}. See `tooltare report`."
