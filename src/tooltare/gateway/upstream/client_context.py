"""What servers need to know of the client outside any one call: its capabilities and its roots."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tooltare.errors import RpcError
from tooltare.gateway.protocol.exchange import Caller, cannot_answer
from tooltare.jsondata import JsonObject

if TYPE_CHECKING:
    from tooltare.gateway.tracing import GatewayTracer

_ANY_CLIENT: JsonObject = {"elicitation": {"form": {}, "url": {}}, "sampling": {}}


@dataclass
class ClientContext:
    """The client, or clients, of one owner's servers."""

    client: Caller = field(default_factory=Caller)  # the only client, or one that hears nothing
    owner: str = ""  # whose servers these are, where one process serves several
    # Set where many clients share the servers. A client's roots would widen what a local server lets everyone reach.
    fixed_roots: list[JsonObject] | None = None
    learned_roots: JsonObject | None = None  # a modern client's answer, kept for legacy servers
    tracer: "GatewayTracer | None" = None  # passes a client's trace on to the servers

    @property
    def capabilities(self) -> JsonObject:
        """What a legacy server is told once, at its start."""
        offered = self.client.peer.capabilities if self.fixed_roots is None else _ANY_CLIENT
        return offered | ({"roots": {"listChanged": True}} if self.fixed_roots or "roots" in offered else {})


_ROOTS_QUESTION: JsonObject = {"method": "roots/list", "params": {}}


# No reply acknowledges an answer, and servers check their new roots on disk before they use them.
APPLY_SECONDS = 0.1


ASK_SECONDS = 2


class Roots:
    """Gives one server its roots before the call that depends on them.

    A legacy server asks as it starts, when a modern client can't be asked, so it is told that there are none. The next
    call carries the question to the client, and the server is then told that the roots have changed.
    """

    def __init__(self, context: ClientContext, *, fixed: bool, announce: Callable[[], None]) -> None:
        self._context, self._fixed, self._announce = context, fixed, announce
        self.unsettled = False  # whether a call must `settle` first
        self._owed = False
        self._answered = asyncio.Event()
        self._lock = asyncio.Lock()

    async def answer(self, caller: Caller | None, *, modern: bool) -> JsonObject:
        context = self._context
        if self._fixed:
            return {"roots": context.fixed_roots}
        if caller and (modern or context.learned_roots is None):
            return await caller.ask(_ROOTS_QUESTION)
        if not context.client.peer.can_answer(_ROOTS_QUESTION):
            raise cannot_answer(_ROOTS_QUESTION)
        self.unsettled = True
        try:
            if not context.client.peer.modern:
                return await context.client.ask(_ROOTS_QUESTION)
            self._owed = context.learned_roots is None
            return context.learned_roots or {"roots": []}
        finally:
            self._answered.set()

    async def settle(self, caller: Caller) -> None:
        if self._owed and self._context.learned_roots is None and caller.peer.can_answer(_ROOTS_QUESTION):
            with suppress(RpcError):
                self._context.learned_roots = await caller.ask(_ROOTS_QUESTION)
        async with self._lock:
            if not self.unsettled:
                return
            if self._owed and self._context.learned_roots is not None:
                self._owed = False
                self._answered.clear()
                self._announce()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._answered.wait(), ASK_SECONDS)
            await asyncio.sleep(0 if self._owed else APPLY_SECONDS)
            self.unsettled = self._owed
