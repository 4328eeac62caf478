"""The calls of one script: how many run at once, and what became of each."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Literal

import msgspec

from tooltare.errors import TooltareError
from tooltare.gateway.protocol.result import SMALL_BYTES, ToolResult, parse_exactly
from tooltare.gateway.results.parts import Parts
from tooltare.gateway.sandbox.check import Parameters
from tooltare.gateway.sandbox.messages import CallReply, CallRequest
from tooltare.text import printable
from tooltare.tools.catalog import Catalog
from tooltare.tools.outline import as_json
from tooltare.tools.signature import signature
from tooltare.tools.tool import Risk, Tool

VALUE_CHARS = 60
ANSWER_CHARS = 160
WRITES_WITH_ANSWERS = 20


@dataclass(frozen=True)
class Received:
    """A successful call of a script, and its result."""

    tool: Tool
    arguments: dict[str, Any]
    result: ToolResult
    number: int


def call_text(tool: str, arguments: Mapping[str, Any]) -> str:
    """Values are shown whole or not at all, since half a value can't be masked."""
    texts = {name: printable(msgspec.json.encode(value).decode()) for name, value in arguments.items()}
    shown = (f"{name}={text if len(text) <= VALUE_CHARS else '...'}" for name, text in texts.items())
    return f"{tool}({', '.join(shown)})"


class Write:
    """One write that a script sent, and what became of it."""

    def __init__(self, tool: str, arguments: Mapping[str, Any]) -> None:
        self.call = call_text(tool, arguments)
        self.state: Literal["done", "error", "no answer yet, so it may have happened"]
        self.state = "no answer yet, so it may have happened"
        self.answer = ""

    def answered(self, result: ToolResult) -> None:
        self.state = "error" if result.is_error else "done"
        if result.size < 10 * ANSWER_CHARS and len(result.text) <= ANSWER_CHARS and "\n" not in result.text:
            self.answer = result.text


def list_writes(heading: str, writes: Sequence[Write]) -> str:
    """A line for each write. Short answers are included, since they often hold the id of what was created."""
    brief = len(writes) > WRITES_WITH_ANSWERS
    lines = (f"{w.call}: {w.state}" + ("" if brief or not w.answer else f", {w.answer}") for w in writes)
    return "\n  ".join([heading, *lines])


type CallTool = Callable[[str, dict[str, Any]], Awaitable[ToolResult]]

# After a failure, how long a write under way gets to finish, so that the error can say whether it happened.
WRITE_GRACE_SECONDS = 2
RECENT_BYTES = 64 * 2**20  # of results, kept to be passed on as text, or stored if the script fails


class ScriptCalls:
    """Runs the tool calls of one script, a limited number at a time, and records how each ended."""

    def __init__(self, catalog: Catalog, ceiling: Risk, gate: CallTool, limit: int, reply: Callable[[CallReply], None]):
        self.writes: list[Write] = []  # those that were sent
        self.latest: dict[str, ToolResult] = {}  # the last good result of each tool
        self.result_bytes = 0
        self.held_chars = 0  # of the arguments of unanswered calls
        self._catalog = catalog
        self._ceiling = ceiling
        self._gate = gate
        self._reply = reply
        self._slots = asyncio.Semaphore(limit)
        self._parameters: dict[Tool, Parameters] = {}
        self._tasks: dict[asyncio.Task[None], CallRequest] = {}
        self._failed = False
        self.recent: deque[Received] = deque()
        self._recent_bytes = 0

    @property
    def busy(self) -> bool:
        return bool(self._tasks)

    def start(self, call: CallRequest, chars: int) -> None:
        def forget(task: asyncio.Task[None]) -> None:
            del self._tasks[task]
            self.held_chars -= chars

        task = asyncio.create_task(self._answer(call))
        self._tasks[task] = call
        self.held_chars += chars
        task.add_done_callback(forget)

    def cancel(self, number: int) -> None:
        for task, call in self._tasks.items():
            if call.number == number:
                task.cancel()

    async def settle(self, *, failed: bool) -> list[Write]:
        """Wait for the writes that the script left behind, and return those that failed unseen or have no answer.

        After a failure, those not yet sent never are.
        """
        seen = {write for write in self.writes if write.state == "error"}
        self._failed = failed
        self._reply = lambda _: None
        for task, call in self._tasks.items():
            if not self._writes(self._catalog.by_id.get(call.tool)):
                task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=WRITE_GRACE_SECONDS if failed else None)
        return [write for write in self.writes if write.state != "done" and write not in seen]

    def abandon(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _writes(self, tool: Tool | None) -> bool:
        return tool is not None and Risk.READ < tool.risk <= self._ceiling

    async def _answer(self, call: CallRequest) -> None:
        async with self._slots:
            if self._failed:
                return
            result = await self._result(call)
        self.result_bytes += result.size
        fields = {key: memoryview(value) for key, value in result.fields.items()}
        self._reply(CallReply(call.number, fields, call.as_text))

    async def _result(self, call: CallRequest) -> ToolResult:
        if not (tool := self._catalog.by_id.get(call.tool)):
            return ToolResult.saying(f"There is no tool {call.tool}.", is_error=True)
        if tool not in self._parameters:
            self._parameters[tool] = Parameters.of(tool)
        try:
            positional, keywords = msgspec.convert(parse_exactly(call.arguments), tuple[list[Any], dict[str, Any]])
            original_text = partial(self._original_text, list(call.sources))
            arguments = self._parameters[tool].bind(positional, keywords, original_text)
        except (TooltareError, ValueError, RecursionError) as error:
            return ToolResult.saying(f"{error}\n{signature(tool)}", is_error=True)
        if write := self._writes(tool) and Write(tool.id, arguments):
            self.writes.append(write)
        result = await self._gate(tool.id, arguments)
        if write:
            write.answered(result)
        if not result.is_error:
            self.latest[tool.id] = result
            self._remember(Received(tool, arguments, result, call.number))
        return result

    def _remember(self, received: Received) -> None:
        self.recent.append(received)
        self._recent_bytes += received.result.size
        while self._recent_bytes > RECENT_BYTES and len(self.recent) > 1:
            self._recent_bytes -= self.recent.popleft().result.size

    def _original_text(self, sources: list[int], value: object) -> str | None:
        """The text that `value` was parsed from, if it is an unchanged result of this script.

        Equal data may have come as different texts, so the calls in `sources` are tried first, and each is used once.
        """
        wanted = msgspec.json.encode(value)
        named = (received for number in sources for received in self.recent if received.number == number)
        for received in chain(named, reversed(self.recent)):
            result = received.result
            if isinstance(value, str) and result.size > SMALL_BYTES:
                continue
            text = Parts(result).exact_text if result.size >= len(wanted) else ""
            if isinstance(value, str):
                if text == value:
                    return text
            elif (data := as_json(text)) is not None and msgspec.json.encode(parse_exactly(data)) == wanted:
                if received.number in sources:
                    sources.remove(received.number)
                return text
        return None
