"""Setting up the process that a gateway runs in: its event loop, its limits, its signals and its memory."""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

# Threads mostly wait here, for a disk or for a server to end, so the count is not tied to the cores.
THREADS = 64
# A server takes three descriptors and an HTTP client one. macOS starts a process with 256, and allows it this many.
DESCRIPTORS = 10240


def release_free_memory() -> None:
    """glibc keeps the memory that large results took, long after they are gone, unless it is asked to give it back."""
    if sys.platform == "linux":
        import ctypes

        with suppress(AttributeError, OSError):  # another C library
            ctypes.CDLL(None).malloc_trim(0)


def run_loop[T](work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on the fastest event loop at hand."""

    async def main() -> T:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
        return await work

    if sys.platform == "win32":
        return asyncio.run(main())
    import resource

    import uvloop

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < DESCRIPTORS:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, DESCRIPTORS) if hard > 0 else DESCRIPTORS, hard))
    return asyncio.run(main(), loop_factory=uvloop.new_event_loop)


def on_stop_signal(callback: Callable[[], None]) -> None:
    loop = asyncio.get_running_loop()
    if sys.platform == "win32":
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(callback))
    else:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, callback)
