"""A real asyncio loop for the script, whose only input is the gateway's answers.

The engine's own loop lacks much of asyncio, and is the only way to wait for the host. So this one runs until it has
nothing to do, then hands over for one exchange of messages.
"""

import asyncio
import binascii
import gc
import json
import marshal
import sys
from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import Any
from weakref import WeakKeyDictionary

from .numbers import Number, patch_encoder

type HostCallback = Callable[..., Awaitable[list[tuple[str, bool]]]]

FILENAME = "<script>"
BUSY_SECONDS = 0.01  # a script that polls with `sleep(0)` must still get its answers


class HostChannel:
    """Messages to and from the worker. Events go out as JSON; values come in marshalled, which loads three times
    faster.
    """

    def __init__(self, exchange: HostCallback, printed_chars: Callable[[], int]) -> None:
        self._exchange, self.printed_chars = exchange, printed_chars
        self._events: list[str] = []
        self._partial = bytearray()

    def send(self, kind: str, **fields: object) -> None:
        if "decimal" in sys.modules:  # a Decimal becomes a `Number` only while it is being encoded
            patch_encoder()
        event = json.dumps({"type": kind, **fields}, ensure_ascii=False, allow_nan=False, default=jsonable)
        self._events.append(event.encode(errors="replace").decode())

    def unsent(self) -> str:
        events, self._events = self._events, []
        return f"[{','.join(events)}]"

    async def receive(self) -> Any:
        while not (values := await self.exchange(None, for_tools=True)):
            pass
        return values[0]

    async def exchange(self, timeout: float | None, *, for_tools: bool) -> list[Any]:
        pieces = await self._exchange(
            events=self.unsent(), printed_chars=self.printed_chars(), timeout=timeout, for_tools=for_tools
        )
        values = []
        for piece, is_last in pieces:
            self._partial += binascii.a2b_base64(piece)
            if is_last:
                values.append(_load(self._partial))
                self._partial = bytearray()
        return values


def _load(data: bytearray) -> Any:
    # Fresh data has no cycles, and the collector would walk it again and again as it grows.
    gc.disable()
    try:
        return marshal.loads(data)
    finally:
        gc.freeze()
        gc.enable()


def jsonable(value: Any) -> Any:
    """The JSON form of the values that scripts commonly build."""
    import dataclasses
    import datetime
    import decimal
    import enum
    import uuid
    from collections.abc import Iterator, Mapping, Set, ValuesView

    match value:
        case datetime.date() | datetime.time():
            return value.isoformat()
        case decimal.Decimal():
            return Number(str(value)) if value.is_finite() else float(value)
        case enum.Enum():
            return value.value
        case uuid.UUID():
            return str(value)
        case Mapping():
            return dict(value)
        case Set() | ValuesView() | Iterator() | range():
            return list(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    raise TypeError(f"A value of type {type(value).__name__!r} can't be sent to a tool: arguments must be JSON")


class Loop(asyncio.BaseEventLoop):
    """The script's event loop. It waits for tool calls and timers, and for nothing else."""

    def __init__(self, host: HostChannel) -> None:
        super().__init__()
        self._selector = self
        self._host = host
        self.call_count = 0
        self._calls: dict[int, asyncio.Future[tuple[str, Any]]] = {}
        self._resumed = 0.0
        self.is_ending = False  # only background jobs are left, and one that never waits must not hold the loop
        self._pause: float | None = 0
        self._timer_lines: WeakKeyDictionary[asyncio.TimerHandle, int] = WeakKeyDictionary()

    async def call(
        self, tool: str, positional: tuple[Any, ...], keywords: dict[str, Any], as_text: bool, sources: list[int]
    ) -> tuple[str, Any]:
        """The form of the answer ("error", "text", "value" or "json"), and the answer."""
        number, self.call_count = self.call_count, self.call_count + 1
        arguments = [positional, keywords]
        self._host.send("CallRequest", number=number, tool=tool, arguments=arguments, as_text=as_text, sources=sources)
        self._calls[number] = self.create_future()
        try:
            return await self._calls[number]
        except asyncio.CancelledError:
            if self._calls.pop(number, None):
                self._host.send("CancelRequest", number=number)
            raise

    def call_at[*Ts](
        self, when: float, callback: Callable[[*Ts], object], *args: *Ts, context: Context | None = None
    ) -> asyncio.TimerHandle:
        """Note a timer that the script sets itself, since it may start a job. One that only cancels is a timeout."""
        timer, caller = super().call_at(when, callback, *args, context=context), sys._getframe(1)
        if caller.f_code is Loop.call_later.__code__:
            caller = sys._getframe(2)
        if caller.f_code.co_filename == FILENAME and getattr(callback, "__name__", "") != "cancel":
            self._timer_lines[timer] = caller.f_lineno
        return timer

    def timer_lines(self) -> list[int]:
        """The line that set each of the script's own timers that has yet to go off."""
        waiting = (timer for timer in vars(self)["_scheduled"] if not timer.cancelled())
        return [self._timer_lines[timer] for timer in waiting if timer in self._timer_lines]

    def run_while_busy(self) -> None:
        outer, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task
        asyncio._leave_task(outer, task)
        asyncio._set_running_loop(None)
        self._resumed, self._pause = self.time(), 0
        try:
            self.run_forever()
        finally:
            asyncio._set_running_loop(outer)
            asyncio._enter_task(outer, task)

    async def wait(self, longest: float | None = None) -> None:
        """Send what the script asked for, and wait for an answer or the next timer."""
        if self.is_stuck:
            raise RuntimeError("The script is waiting for something that can never happen")
        pause = self._pause if longest is None or self._pause is None else min(self._pause, longest)
        for number, form, value in await self._host.exchange(pause, for_tools=bool(self._calls)):
            if (future := self._calls.pop(number, None)) and not future.done():
                future.set_result((form, value))

    @property
    def is_stuck(self) -> bool:
        """Whether nothing that is waiting can ever go on."""
        return self._pause is None and not self._calls

    @property
    def has_calls(self) -> bool:
        return bool(self._calls)

    def abandon_calls(self) -> None:
        """From here on, a cancelled task does not take back the call that it made."""
        self._calls.clear()

    def select(self, timeout: float | None) -> list[object]:
        if timeout != 0 or ((self._calls or self.is_ending) and self.time() - self._resumed > BUSY_SECONDS):
            self._pause = timeout
            self.stop()
        return []

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        """There are no threads, so `asyncio.to_thread` runs its function in place."""

        async def run() -> Any:
            return func(*args)

        return self.create_task(run())

    def close(self) -> None:
        """A script that closes "its" loop still needs this one to finish."""

    def _process_events(self, events: list[object]) -> None:
        """There are no sockets."""

    def _write_to_self(self) -> None:
        """There is no other thread to wake."""
