"""The client's side of a connection: requests of neither era in, messages of the server's era out."""

import asyncio
import itertools
from collections.abc import Collection, Iterable
from typing import Protocol

from tooltare.protocol import eras
from tooltare.protocol.caller import STATE_PREFIX, Caller, Ended, no_open_question
from tooltare.protocol.channel import Broken, Channel, NeverRan
from tooltare.protocol.messages import (
    METHOD_NOT_FOUND,
    Json,
    Message,
    RequestId,
    RpcError,
    notification,
    parsed,
    table,
)
from tooltare.protocol.result import INPUT_REQUIRED, Fields

NOBODY = Caller()
# A server that still has questions after this many answers is in a loop.
MAX_ROUNDS = 50


class Host(Protocol):
    """What a connection needs from its owner."""

    info: Json
    intercepts: bool  # whether a modern server's questions go through `answer` even if the caller could take them

    def capabilities(self, caller: Caller) -> Json: ...

    async def answer(self, question: Json, caller: Caller | None) -> Json:
        """`caller` is None when the question can't be tied to one client."""

    def notified(self, method: str, params: Json) -> None:
        """A notification that belongs to no request."""

    def lost(self, error: Broken) -> None: ...


class Connection:
    channel: Channel

    def __init__(self, host: Host) -> None:
        self._host = host
        self.modern = False
        self.fault: Broken | None = None
        self._ids = itertools.count(1)
        self._open: dict[RequestId, tuple[asyncio.Future[Fields], Caller]] = {}
        self._answering: dict[RequestId, asyncio.Task[None]] = {}

    async def request(self, method: str, params: Json, caller: Caller = NOBODY) -> Fields:
        """The final result. A modern server's questions are put to the caller, or returned if it takes them itself."""
        passes = self.modern and caller.takes_questions and not self._host.intercepts
        if caller.retry and not passes:
            raise no_open_question()
        if not self.modern:
            return await self.round_trip(method, params, caller, modern=False)
        retry = caller.retry
        for _ in range(MAX_ROUNDS):
            result = await self.round_trip(method, params | retry, caller, modern=True)
            if result.get("resultType") != INPUT_REQUIRED:
                return result
            asked = parsed(result)
            # The state of a server that is itself a gateway would be taken for ours when it came back.
            if passes and not str(asked.get("requestState")).startswith(STATE_PREFIX):
                return result
            questions = {key: table(question) for key, question in table(asked.get("inputRequests")).items()}
            answers = {key: await self._host.answer(question, caller) for key, question in questions.items()}
            retry = {"inputResponses": answers} if answers else {}
            retry |= {"requestState": asked["requestState"]} if "requestState" in asked else {}
        raise Broken(f"still had questions after {MAX_ROUNDS} rounds")

    async def round_trip(self, method: str, params: Json, caller: Caller = NOBODY, *, modern: bool) -> Fields:
        if self.fault:
            raise NeverRan(str(self.fault))
        request_id = next(self._ids)
        meta = caller.meta | {"progressToken": request_id} if caller.wants_progress else caller.meta
        if modern:
            meta = meta | self._envelope(caller)
        reply = asyncio.get_running_loop().create_future()
        self._open[request_id] = (reply, caller)
        params = params | {"_meta": meta} if meta else params
        try:
            self.channel.send({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})
            result: Fields = await reply
            return result
        finally:
            del self._open[request_id]
            if reply.cancelled() and method not in ("initialize", "server/discover"):
                self.notify("notifications/cancelled", {"requestId": request_id})
            if self._answering and not self._open:
                self._drop_questions()

    def notify(self, method: str, params: Json | None = None) -> None:
        if not self.fault:
            self.channel.send(notification(method, params))

    def received(self, message: Message, related: RequestId | None = None) -> None:
        if message.method is None:
            self._replied(message)
        elif message.id is None:
            self._notified(message.method, message.params or {}, related)
        else:
            question = {"method": message.method, "params": message.params or {}}
            answer = self._answer(message.id, question, related, self._asker(related))
            self._answering[message.id] = asyncio.create_task(answer, name=message.method)

    def failed(self, request_id: RequestId, error: Broken) -> None:
        if (entry := self._open.get(request_id)) and not entry[0].done():
            entry[0].set_exception(error)

    def closed(self, error: Broken) -> None:
        if self.fault:
            return
        self.fault = error
        for request_id in self._open:
            self.failed(request_id, error)
        for task in self._answering.values():
            task.cancel()
        self._host.lost(error)

    def _envelope(self, caller: Caller) -> Json:
        meta = {eras.VERSION: eras.MODERN, eras.CLIENT_INFO: self._host.info}
        level = {eras.LOG_LEVEL: caller.log_level} if caller.log_level else {}
        return {**meta, eras.CAPABILITIES: self._host.capabilities(caller), **level}

    def _replied(self, message: Message) -> None:
        entry = None if message.id is None else self._open.get(message.id)
        if entry is None or entry[0].done():
            return
        if message.error is not None:
            entry[0].set_exception(RpcError.of(message.error))
        elif message.result is not None:
            entry[0].set_result(message.result)

    def _notified(self, method: str, params: Json, related: RequestId | None) -> None:
        if method == "notifications/progress":
            if isinstance(token := params.get("progressToken"), int) and token in self._open:
                self._open[token][1].progress(params)
        elif method == "notifications/cancelled":
            if isinstance(question_id := params.get("requestId"), int | str) and question_id in self._answering:
                self._answering.pop(question_id).cancel()
        elif method == "notifications/message" and (caller := self._asker(related)):
            caller.log(params)
        else:
            self._host.notified(method, params)

    def _asker(self, related: RequestId | None, ended: Collection[Caller] = ()) -> Caller | None:
        """Whom a message is for. Without a stream to tell, only when every open call is from one client."""
        if related is not None:
            return _sole(entry[1] for entry in [self._open.get(related)] if entry and entry[1] not in ended)
        return _sole(caller for _, caller in self._open.values() if caller not in ended)

    async def _put(self, question: Json, related: RequestId | None, caller: Caller | None) -> Json:
        """The call that carries a question need not be the one that waits for it, so another takes over if it ends."""
        ended: list[Caller] = []
        while caller:
            try:
                return await self._host.answer(question, caller)
            except Ended:
                ended.append(caller)
                heir = self._asker(related, ended)
                caller = heir if heir and heir.client is caller.client else None
        return await self._host.answer(question, None)

    async def _answer(
        self, question_id: RequestId, question: Json, related: RequestId | None, caller: Caller | None
    ) -> None:
        try:
            result = {} if question["method"] == "ping" else await self._put(question, related, caller)
            reply = {"jsonrpc": "2.0", "id": question_id, "result": result}
        except RpcError as error:
            code = METHOD_NOT_FOUND if error.code == eras.MISSING_CAPABILITY else error.code
            reply = RpcError(code, error.message).reply(question_id)
        finally:
            self._answering.pop(question_id, None)
        if not self.fault:
            self.channel.send(reply)

    def _drop_questions(self) -> None:
        """With no call left open, nobody waits for the user's or the model's answer."""
        for question_id, task in list(self._answering.items()):
            if task.get_name() in ("elicitation/create", "sampling/createMessage"):
                self._answering.pop(question_id).cancel()
                if not self.fault:
                    self.channel.send(Ended().reply(question_id))


def _sole(callers: Iterable[Caller]) -> Caller | None:
    present = [caller for caller in callers if caller is not NOBODY]
    return present[-1] if present and all(caller.client is present[0].client for caller in present) else None
