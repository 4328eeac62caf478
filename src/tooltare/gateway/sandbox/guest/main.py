"""One script, from its source to its end."""

import ast
import asyncio
import contextlib
import inspect
import json
import math
import operator
import os
import re
import sys
import traceback
import warnings
from collections.abc import Awaitable, Callable, Iterator
from types import CodeType, ModuleType
from typing import Any

from . import library, numbers, output, servers
from .analysis import Names, tool_uses
from .loop import FILENAME, HostCallback, HostChannel, Loop
from .rewrite import ARGUMENTS, LAST_VALUE, RETURN, rewritten

SCRATCH_FOLDER = "/data"  # the engine's own, in memory
# Scripts often use these without the import, and they are loaded anyway.
PRELOADED = (asyncio, json, math, re)
# How long background jobs may sleep after the script's last line. Waiting for a tool is not counted.
JOB_SECONDS = 5


class _Return(BaseException):
    pass


class _BackgroundJobs:
    """The tasks and timers that a script starts: which are unfinished, and which failed without the script noticing."""

    def __init__(self, loop: Loop) -> None:
        self.cut_off: list[int] = []
        self.mentions_tools = True
        self._loop = loop
        self._failed: list[asyncio.Task[Any]] = []
        loop.set_task_factory(self._create)

    def unfinished(self) -> list[int]:
        """The line of the script at which each unfinished job stands, or 0 where it stands in none."""
        if not (self.mentions_tools or self._loop.call_count):  # its jobs are cancelled, as `asyncio.run` does
            return []
        tasks = (task for task in asyncio.all_tasks(self._loop) if not task.cancelling())
        return sorted([*(line for task in tasks for line in _unfinished_lines(task)), *self._loop.timer_lines()])

    def failures(self) -> list[dict[str, Any]]:
        errors = [task.exception() for task in self._failed if task._log_traceback]  # no one has asked for those
        return [_described(error) for error in errors if error]

    def _create(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
        task = asyncio.Task(coroutine, loop=loop, **options)
        task.add_done_callback(lambda _: self._failed.append(task) if task._log_traceback else None)
        return task


def _unfinished_lines(task: asyncio.Task[Any]) -> Iterator[int]:
    """The gateway sees a write through by itself, so a task that is one tool call counts only for its callbacks."""
    for frame in task.get_stack(limit=1):
        if frame.f_globals is not vars(servers):
            yield frame.f_lineno if frame.f_code.co_filename == FILENAME else 0
        else:
            codes = (getattr(callback, "__code__", None) for callback, _ in task._callbacks or ())
            yield from (code.co_firstlineno for code in codes if code and code.co_filename == FILENAME)


async def main(exchange: HostCallback, finish: Callable[..., Awaitable[None]]) -> None:
    """Run one script. Set-up that does not depend on the script is done before it arrives."""
    stdout, stderr = output.OutputStream(sys.stdout), output.OutputStream(sys.stderr)
    host = HostChannel(exchange, lambda: stdout.chars + stderr.chars)
    loop = Loop(host)
    vars(sys).update(stdout=stdout.text, __stdout__=stdout.text, stderr=stderr.text, __stderr__=stderr.text)
    vars(asyncio)["new_event_loop"] = lambda: loop
    os.environ.clear()
    os.environ["TMPDIR"] = SCRATCH_FOLDER
    sys.argv = [FILENAME]
    warnings.simplefilter("ignore", DeprecationWarning)
    warnings.simplefilter("ignore", SyntaxWarning)
    job = await host.receive()
    script = ModuleType("__main__")
    jobs = _BackgroundJobs(loop)
    try:
        value = output.written(await _run(job, script, host, loop, jobs))
        host.send("Finished", value=value, media=output.shown_media, cut_off=jobs.cut_off, failed_jobs=jobs.failures())
    except BaseException as error:
        if isinstance(error, MemoryError):
            traceback.clear_frames(error.__traceback__)
            vars(script).clear()
        host.send("Raised", **_described(error), cut_off=jobs.cut_off)
    for stream in (stdout.text, stderr.text, sys.stdout):
        with contextlib.suppress(Exception):
            stream.flush()
    await finish(events=host.unsent(), printed_chars=host.printed_chars())


async def _run(job: dict[str, Any], script: ModuleType, host: HostChannel, loop: Loop, jobs: _BackgroundJobs) -> Any:
    scope = {module.__name__: module for module in PRELOADED} | servers.install(job["tools"], loop)
    paths = {name: value.__name__ for name, value in scope.items()}
    for alias, tool in job["aliases"].items():
        paths[alias], scope[alias] = f"{servers.PACKAGE}.{tool}", operator.attrgetter(tool)(scope[servers.PACKAGE])
    if job["arguments"]:
        scope[ARGUMENTS] = numbers.parse(job["arguments"])
    tree = ast.parse(job["code"], FILENAME)
    names = Names(tree, paths)
    uses = tool_uses(tree, names)
    jobs.mentions_tools = bool(uses) or names.rebinds_freely or "getattr" in names.words
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    code = compile(rewritten(tree, names, job["literals"]), FILENAME, "exec", flags, dont_inherit=True)
    host.send("Planned", uses=uses)
    if uses and not await host.receive():
        return None
    library.patch(job["code"], job["zones"])
    vars(script).update(scope, exit=sys.exit, quit=sys.exit, **{RETURN: _Return})
    try:
        task = loop.create_task(_evaluate(code, vars(script)))
        return await _drive(loop, script, task, jobs, JOB_SECONDS if job["may_write"] else 0)
    except SystemExit as stop:
        if stop.code not in (None, 0):
            raise
        return None


async def _evaluate(code: CodeType, scope: dict[str, Any]) -> Any:
    try:
        if running := eval(code, scope):
            await running
        value = scope.get(LAST_VALUE)
    except _Return as returned:
        value = returned.args[0]
    return await value if inspect.isawaitable(value) else value


async def _drive(loop: Loop, script: ModuleType, task: asyncio.Task[Any], jobs: _BackgroundJobs, grace: float) -> Any:
    """Run the loop until the script ends, give its background jobs `grace` seconds, and cancel what is left."""

    def run() -> None:
        with _as_main(script):
            loop.run_while_busy()

    task.add_done_callback(lambda _: loop.stop())
    try:
        run()
        while not task.done():
            await loop.wait()
            run()
        value, loop.is_ending = task.result(), True
        while grace > 0 and jobs.unfinished():
            began = loop.time()
            run()
            if loop.is_stuck or not jobs.unfinished():
                break
            for_tools = loop.has_calls
            await loop.wait(longest=grace)
            grace -= 0 if for_tools else loop.time() - began
        return value
    finally:
        jobs.cut_off = jobs.unfinished()
        loop.abandon_calls()
        loop.set_exception_handler(lambda *_: None)
        if [left.cancel() for left in asyncio.all_tasks(loop)]:
            loop.run_while_busy()


@contextlib.contextmanager
def _as_main(script: ModuleType) -> Iterator[None]:
    """`pickle` and `typing` look for a script's classes in `__main__`, where the engine keeps its own state."""
    engine, sys.modules["__main__"] = sys.modules["__main__"], script
    try:
        yield
    finally:
        sys.modules["__main__"] = engine


def _described(error: BaseException) -> dict[str, Any]:
    lines = _script_lines(error)
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
        lines += _script_lines(error)
    if isinstance(error, SyntaxError) and error.filename == FILENAME:
        lines, text = [error.lineno or 1], f"{type(error).__name__}: {error.msg}"
    else:
        text = "".join(traceback.TracebackException.from_exception(error, limit=0).format_exception_only()).strip()
    tool = error.tool if isinstance(error, servers.ToolError) else ""
    return {"text": text, "lines": list(dict.fromkeys(reversed(lines))), "tool": tool}


def _script_lines(error: BaseException) -> list[int]:
    return [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == FILENAME]
