"""Talking to a server: finding out which era it speaks, and sending it requests in that era.

The client's own era is tried first, so a server that knows both behaves as it would without a gateway.
"""

import asyncio
import itertools
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from tooltare.errors import CallEndedError, NotSentError, RpcError, UpstreamError
from tooltare.gateway.protocol import eras
from tooltare.gateway.protocol.exchange import STATE_PREFIX, Caller, no_open_question
from tooltare.gateway.protocol.messages import METHOD_NOT_FOUND, Message, RequestId, notification, parsed
from tooltare.gateway.protocol.result import INPUT_REQUIRED, Fields, ToolResult, raw
from tooltare.jsondata import JsonObject, as_object, as_string

NOBODY = Caller()
# A server that still has questions after this many answers is in a loop.
MAX_ROUNDS = 50
# Some legacy servers never answer a method that they don't know. A slow start looks the same, so the probe stays open.
PROBE_SECONDS = 2.0
# Over HTTP a legacy server refuses at once, so silence there is a slow network, a cold start or a token refresh.
REMOTE_PROBE_SECONDS = 20.0


type _Attempt = JsonObject | RpcError | UpstreamError  # how one try at a handshake ended


class Receiver(Protocol):
    """What a `Channel` reports to."""

    def received(self, message: Message, related: RequestId | None = None) -> None:
        """`related` is the request on whose own stream the message came, where requests have streams."""

    def failed(self, request_id: RequestId, error: UpstreamError) -> None:
        """One request will get no reply. The channel still works."""

    def closed(self, error: UpstreamError) -> None:
        """The channel is no longer usable. Every request that is still open fails with this error."""


class Channel(Protocol):
    """Carries messages to one server."""

    def send(self, message: JsonObject) -> None:
        """Neither blocks nor raises: faults go to the `Receiver`. This includes `notifications/cancelled`."""

    async def close(self) -> None: ...


class ConnectionOwner(Protocol):
    """What a connection needs from its owner."""

    info: JsonObject
    intercepts: bool  # whether a modern server's questions go through `answer` even if the caller could take them

    def capabilities(self, caller: Caller) -> JsonObject: ...

    async def answer(self, question: JsonObject, caller: Caller | None) -> JsonObject:
        """`caller` is None when the question can't be tied to one client."""

    def hide_secrets[T](self, value: T) -> T:
        """A server's error, log or progress message without the credentials that the server was given."""

    def notified(self, method: str, params: JsonObject) -> None:
        """A notification that belongs to no request."""

    def lost(self, error: UpstreamError) -> None: ...


class Connection:
    """Matches a server's replies to our requests, and routes its questions and notifications to the right caller."""

    channel: Channel

    def __init__(self, host: ConnectionOwner) -> None:
        self._host = host
        self.modern = False
        self.fault: UpstreamError | None = None
        self._ids = itertools.count(1)
        self._open: dict[RequestId, tuple[asyncio.Future[Fields], Caller]] = {}
        self._answering: dict[RequestId, asyncio.Task[None]] = {}

    async def request(self, method: str, params: JsonObject, caller: Caller = NOBODY) -> Fields:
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
            questions = {key: as_object(question) for key, question in as_object(asked.get("inputRequests")).items()}
            answers = {key: await self._host.answer(question, caller) for key, question in questions.items()}
            retry = {"inputResponses": answers} if answers else {}
            retry |= {"requestState": asked["requestState"]} if "requestState" in asked else {}
        raise UpstreamError(f"still had questions after {MAX_ROUNDS} rounds")

    async def round_trip(self, method: str, params: JsonObject, caller: Caller = NOBODY, *, modern: bool) -> Fields:
        if self.fault:
            raise NotSentError(str(self.fault))
        request_id = next(self._ids)
        meta = caller.meta | {"progressToken": request_id} if caller.wants_progress else caller.meta
        if modern:
            meta = meta | self._envelope(caller)
        reply = asyncio.get_running_loop().create_future()
        self._open[request_id] = (reply, caller)
        params = params | {"_meta": meta | params.get("_meta", {})} if meta else params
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

    def notify(self, method: str, params: JsonObject | None = None) -> None:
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

    def failed(self, request_id: RequestId, error: UpstreamError) -> None:
        if (entry := self._open.get(request_id)) and not entry[0].done():
            entry[0].set_exception(error)

    def closed(self, error: UpstreamError) -> None:
        if self.fault:
            return
        self.fault = error
        for request_id in self._open:
            self.failed(request_id, error)
        for task in self._answering.values():
            task.cancel()
        self._host.lost(error)

    def _envelope(self, caller: Caller) -> JsonObject:
        meta = {eras.VERSION: eras.MODERN, eras.CLIENT_INFO: self._host.info}
        level = {eras.LOG_LEVEL: caller.log_level} if caller.log_level else {}
        return {**meta, eras.CAPABILITIES: self._host.capabilities(caller), **level}

    def _replied(self, message: Message) -> None:
        entry = None if message.id is None else self._open.get(message.id)
        if entry is None or entry[0].done():
            return
        if message.error is not None:
            entry[0].set_exception(RpcError.of(self._host.hide_secrets(message.error)))
        elif message.result is not None:
            entry[0].set_result(self._without_secrets(message.result))

    def _without_secrets(self, result: Fields) -> Fields:
        """A failure may quote a credential. Any other result is data, and is passed on as it is."""
        if not ToolResult(result).is_error:
            return result
        with suppress(RpcError):
            fields = parsed(result)
            hidden = self._host.hide_secrets(fields)
            return result | {key: raw(value) for key, value in hidden.items() if value != fields[key]}
        return result

    def _notified(self, method: str, params: JsonObject, related: RequestId | None) -> None:
        if method in ("notifications/progress", "notifications/message"):
            params = self._host.hide_secrets(params)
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

    async def _put(self, question: JsonObject, related: RequestId | None, caller: Caller | None) -> JsonObject:
        """Ask the client. If the call that carries the question ends first, use another of its open calls."""
        ended: list[Caller] = []
        while caller:
            try:
                return await self._host.answer(question, caller)
            except CallEndedError:
                ended.append(caller)
                heir = self._asker(related, ended)
                caller = heir if heir and heir.client is caller.client else None
        return await self._host.answer(question, None)

    async def _answer(
        self, question_id: RequestId, question: JsonObject, related: RequestId | None, caller: Caller | None
    ) -> None:
        try:
            result = {} if question["method"] == "ping" else await self._put(question, related, caller)
            reply: JsonObject = {"jsonrpc": "2.0", "id": question_id, "result": result}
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
                    self.channel.send(CallEndedError().reply(question_id))


def _sole(callers: Iterable[Caller]) -> Caller | None:
    present = [caller for caller in callers if caller is not NOBODY]
    return present[-1] if present and all(caller.client is present[0].client for caller in present) else None


@dataclass(frozen=True)
class Handshake:
    """What a server said of itself as the connection opened."""

    capabilities: JsonObject
    instructions: str
    refused_probe: bool  # the server is known to be legacy only; silence never proves that


async def negotiate(connection: Connection, hello: JsonObject, *, modern_first: bool, remote: bool) -> Handshake:
    probe_seconds = REMOTE_PROBE_SECONDS if remote else PROBE_SECONDS
    attempts: dict[bool, asyncio.Task[_Attempt]] = {}
    try:
        for modern in (modern_first, not modern_first):
            attempt = _discover(connection) if modern else _attempt(connection, hello, modern=False)
            attempts[modern] = asyncio.create_task(attempt)
            await asyncio.wait([attempts[modern]], timeout=probe_seconds if modern else None)
            if attempts[modern].done() and _settles(attempts[modern].result(), modern=modern):
                break
        legacy = attempts[False].result() if False in attempts else None
        # A server that has accepted `initialize` is in a legacy session, whatever it said to the probe.
        outcome = legacy if isinstance(legacy, dict | UpstreamError) else await attempts[True]
    finally:
        for task in attempts.values():
            task.cancel()
    if isinstance(outcome, UpstreamError):
        raise outcome
    if isinstance(outcome, RpcError):
        raise UpstreamError(f"refused the connection: {(legacy or outcome)}")
    connection.modern = outcome is not legacy
    if not connection.modern:
        connection.notify("notifications/initialized")
    probe = attempts.get(True)
    refused = bool(probe and probe.done() and not probe.cancelled() and isinstance(probe.result(), RpcError))
    return Handshake(as_object(outcome.get("capabilities")), as_string(outcome.get("instructions")), refused)


def _settles(outcome: _Attempt, *, modern: bool) -> bool:
    """Whether there is no point in trying the other era."""
    if not isinstance(outcome, RpcError):
        return True
    return modern and outcome.code in (eras.HEADER_MISMATCH, eras.MISSING_CAPABILITY)


async def _discover(connection: Connection) -> _Attempt:
    outcome = await _attempt(connection, {}, modern=True)
    if isinstance(outcome, RpcError) and eras.MODERN in str(as_object(outcome.data).get("supported")):
        return await _attempt(connection, {}, modern=True)  # with a version that the refusal offers
    return outcome


async def _attempt(connection: Connection, params: JsonObject, *, modern: bool) -> _Attempt:
    method = "server/discover" if modern else "initialize"
    try:
        result = parsed(await connection.round_trip(method, params, modern=modern))
    except (RpcError, UpstreamError) as error:
        return error
    versions = result.get("supportedVersions")
    if modern and not (isinstance(versions, list) and eras.MODERN in versions):
        return RpcError(eras.UNSUPPORTED_VERSION, f"it speaks {versions}, not {eras.MODERN}")
    return result
