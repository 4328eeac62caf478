"""Runs scripts, each in a worker process of its own for as long as it runs."""

import asyncio
import re
import tempfile
import textwrap
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path

from tooltare import files, paths
from tooltare.gateway.protocol.result import ToolResult
from tooltare.gateway.sandbox.calls import CallTool
from tooltare.gateway.sandbox.messages import RunScript
from tooltare.gateway.sandbox.run import ScriptOutcome, ScriptRun
from tooltare.gateway.sandbox.worker_process import WorkerProcess
from tooltare.settings import ScriptSettings
from tooltare.tasks import Tasks
from tooltare.tools.catalog import Catalog
from tooltare.tools.tool import Risk

MAX_RUNNING = 16  # further scripts wait their turn
MAX_CODE_CHARS = 1_000_000
RETIRE_AFTER_BYTES = 32 * 2**20  # a worker does not give back the memory that large results took
SPARE_SECONDS = 5  # starting a worker costs as much as a hundred scripts, and scripts that overlap come in bursts
IDLE_SECONDS = 40  # after this much more the last worker leaves too, and the next script starts a new one

_FENCED = re.compile(r"\s*```(?:python3?|py)?[ \t]*(\r?\n.*\n)\s*```\s*", re.DOTALL)
_BARE_CALL = re.compile(r"\bawait\s+([^\W\d]\w{0,200})\(")
_depth = ContextVar("depth", default=0)  # how many scripts are waiting for the present call
_INDENTED = re.compile(r"\s*[ \t]\S")


class Sandbox:
    """A pool of worker processes. It starts none until the first script, and keeps one ready while scripts come."""

    def __init__(self, settings: ScriptSettings) -> None:
        self._settings = settings
        # By depth: scripts that call saved scripts could else hold every turn, and wait for another for ever.
        self._turns: dict[int, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(MAX_RUNNING))
        self._workers: set[WorkerProcess] = set()
        self._ready: dict[WorkerProcess, asyncio.TimerHandle] = {}  # the last one in is the next one out
        self._chores = Tasks()
        self._cleanup = ExitStack()
        self._closed = False

    async def run(
        self,
        code: str,
        catalog: Catalog,
        ceiling: Risk,
        call: CallTool,
        literals: Mapping[str, str] | None = None,
        arguments: str = "",
    ) -> ScriptOutcome:
        """Run a script. Cancelling this kills it.

        `literals` maps text in the script's strings to what it stands for. `arguments` are a saved script's, as JSON.
        """
        if len(code) > MAX_CODE_CHARS:
            return _refused(f"It is over the limit of {MAX_CODE_CHARS:,} characters. Get bulk data from tools.")
        names = {server: [tool.function for tool in tools] for server, tools in catalog.servers.items()}
        job = RunScript(
            unwrapped(code),
            names,
            dict(literals or {}),
            _aliases(code, catalog),
            arguments,
            may_write=ceiling > Risk.READ,
        )
        async with self._turns[depth := _depth.get()]:
            try:
                worker = await self._take()
            except OSError as error:
                return _refused(f"Its worker process could not start: {error}.")
            run = ScriptRun(worker, self._settings, catalog, ceiling, call)
            outer = _depth.set(depth + 1)
            try:
                return await run.outcome(job)
            finally:
                _depth.reset(outer)
                self._release(worker, run.worker_is_free and run.calls.result_bytes < RETIRE_AFTER_BYTES)

    async def close(self) -> None:
        self._closed = True
        await self._chores.finish()
        await asyncio.gather(*(worker.stop() for worker in self._workers))
        self._workers.clear()
        self._cleanup.close()

    async def _take(self) -> WorkerProcess:
        while self._ready:
            worker, expiry = self._ready.popitem()
            expiry.cancel()
            if worker.is_alive:
                return worker
            await self._stop(worker)
        return await self._start()

    async def _start(self) -> WorkerProcess:
        worker = await WorkerProcess.start(self._settings, self._folder)
        self._workers.add(worker)
        return worker

    async def _stop(self, worker: WorkerProcess) -> None:
        await worker.stop()
        self._workers.discard(worker)

    def _release(self, worker: WorkerProcess, reusable: bool) -> None:
        if reusable:
            self._ready[worker] = asyncio.get_running_loop().call_later(SPARE_SECONDS, self._expire, worker)
        else:
            self._retire(worker)

    def _expire(self, worker: WorkerProcess) -> None:
        if len(self._ready) > 1 and not self._closed:
            del self._ready[worker]
            self._retire(worker)
        elif not self._closed:
            self._ready[worker] = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._let_go, worker)

    def _let_go(self, worker: WorkerProcess) -> None:
        del self._ready[worker]
        if not self._closed:
            self._chores.spawn(self._stop(worker))

    def _retire(self, worker: WorkerProcess) -> None:
        worker.dismiss()
        self._chores.spawn(self._replace(worker))

    async def _replace(self, worker: WorkerProcess) -> None:
        await self._stop(worker)
        if not (self._workers or self._closed):
            with suppress(OSError):
                self._release(await self._start(), reusable=True)

    @cached_property
    def _folder(self) -> Path:
        """Where the engine unpacks itself: the cache, or for this run only if that can't be written."""
        with suppress(OSError):
            folder = files.private_dir(paths.cache_dir() / "sandbox")
            tempfile.TemporaryFile(dir=folder).close()
            return folder
        return Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))


def _refused(cause: str) -> ScriptOutcome:
    return ScriptOutcome(ToolResult.saying(f"The script was not run. {cause}", is_error=True), "refused")


def _aliases(code: str, catalog: Catalog) -> dict[str, str]:
    """The names that are awaited as `github_list_issues(...)`. A tool's bare name is not one: it could be a guess."""
    found = {name: catalog.resolve(name) for name in set(_BARE_CALL.findall(code))}
    return {name: tools[0].id for name, tools in found.items() if len(tools) == 1 and name != tools[0].function}


def unwrapped(code: str) -> str:
    """Without a Markdown fence or a common indent, each line keeping its number."""
    if fenced := _FENCED.fullmatch(code):
        code = fenced[1]
    return textwrap.dedent(code) if _INDENTED.match(code) else code
