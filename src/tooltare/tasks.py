"""Background work: asyncio tasks that end with their owner, and long loops in threads."""

import asyncio
import threading
import time
from collections.abc import Coroutine, Iterable, Iterator
from typing import Any

from tooltare.errors import TooltareError


class Tasks:
    """A set of background tasks that can be awaited or cancelled together."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def spawn[T](self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def finish(self) -> None:
        await asyncio.gather(*self._running, return_exceptions=True)

    async def cancel(self) -> None:
        for task in self._running:
            task.cancel()
        await self.finish()


def yield_gil[T](items: Iterable[T], stop: threading.Event, every: int = 8) -> Iterator[T]:
    """Iterate in a worker thread, letting the event loop run after `every` items. Raises once `stop` is set.

    A busy thread keeps the interpreter's lock for 5 ms at a time, and a relayed call needs the lock a dozen times.
    """
    for count, item in enumerate(items, 1):
        if count % every == 0:
            if stop.is_set():
                raise TooltareError("tooltare is shutting down.")
            time.sleep(0)
        yield item
