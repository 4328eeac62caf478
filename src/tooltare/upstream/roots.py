"""Giving one server its roots before the call that depends on them.

A legacy server asks as it starts, when a modern client can't be asked. It is told that there are none. The next
call then carries the question to the client, and the server is told that they have changed.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from tooltare.protocol.caller import Caller, cannot_answer
from tooltare.protocol.messages import Json, RpcError
from tooltare.upstream.audience import Audience

QUESTION: Json = {"method": "roots/list", "params": {}}
# No reply acknowledges an answer, and servers check their new roots on disk before they use them.
APPLY_SECONDS = 0.1
ASK_SECONDS = 2


class Roots:
    def __init__(self, audience: Audience, *, fixed: bool, announce: Callable[[], None]) -> None:
        self._audience, self._fixed, self._announce = audience, fixed, announce
        self.unsettled = False  # whether a call must `settle` first
        self._owed = False
        self._answered = asyncio.Event()
        self._lock = asyncio.Lock()

    async def answer(self, caller: Caller | None, *, modern: bool) -> Json:
        audience = self._audience
        if self._fixed:
            return {"roots": audience.fixed_roots}
        if caller and (modern or audience.learned_roots is None):
            return await caller.ask(QUESTION)
        if not audience.client.peer.can_answer(QUESTION):
            raise cannot_answer(QUESTION)
        self.unsettled = True
        try:
            if not audience.client.peer.modern:
                return await audience.client.ask(QUESTION)
            self._owed = audience.learned_roots is None
            return audience.learned_roots or {"roots": []}
        finally:
            self._answered.set()

    async def settle(self, caller: Caller) -> None:
        if self._owed and self._audience.learned_roots is None and caller.peer.can_answer(QUESTION):
            with suppress(RpcError):
                self._audience.learned_roots = await caller.ask(QUESTION)
        async with self._lock:
            if not self.unsettled:
                return
            if self._owed and self._audience.learned_roots is not None:
                self._owed = False
                self._answered.clear()
                self._announce()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._answered.wait(), ASK_SECONDS)
            await asyncio.sleep(0 if self._owed else APPLY_SECONDS)
            self.unsettled = self._owed
