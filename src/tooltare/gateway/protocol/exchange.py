"""One request of a client, from its arrival to its one reply.

A modern client can't be sent a request. To ask it something, the exchange answers `input_required` and waits, with
its work suspended, for the retry that quotes its `requestState`. That state is a random name, good for one retry.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from tooltare.errors import CallEndedError, RpcError
from tooltare.gateway.protocol import eras
from tooltare.gateway.protocol.eras import MISSING_CAPABILITY, QUESTIONS, Peer
from tooltare.gateway.protocol.messages import INVALID_PARAMS, OVERLOADED, RequestId, Send, notification
from tooltare.jsondata import JsonObject, as_object

# Opens every `requestState` that is made here, and not by a server.
STATE_PREFIX = "tooltare:"
# A person may be away from the screen when the question appears.
ANSWER_SECONDS = 30 * 60
MAX_SUSPENDED = 1000
_RETRY_KEYS = ("inputResponses", "requestState")


class Caller:
    """The client behind a request. This base class ignores notifications and answers no question, as suits a shell."""

    peer = Peer()
    client: object = None  # the same object for all requests that are known to come from one client
    meta: JsonObject = {}  # what the request's `_meta` holds for the server
    retry: JsonObject = {}  # `inputResponses` and `requestState`, when the client is answering a modern server
    takes_questions = False  # whether a modern server's `input_required` can be the request's own result
    wants_progress = False
    log_level: str | None = None
    before_sampling: Callable[[JsonObject], JsonObject] | None = None  # edits a server's prompt for the model

    def progress(self, params: JsonObject) -> None:
        pass

    def log(self, params: JsonObject) -> None:
        pass

    def tell(self, method: str, params: JsonObject) -> None:
        """Pass on a notification that belongs to no request, if the client's era has a way to."""

    async def ask(self, question: JsonObject) -> JsonObject:
        """The client's answer to `{method, params}`. Raises RpcError when there is none."""
        raise cannot_answer(question)


class SubrequestCaller(Caller):
    """The caller of the requests that a single request of the client leads to, such as a script's calls."""

    def __init__(self, whole: Caller) -> None:
        self._whole = whole
        self._reports = 0
        self.peer, self.client, self.meta = whole.peer, whole.client, whole.meta
        self.wants_progress, self.log_level = whole.wants_progress, whole.log_level

    def progress(self, params: JsonObject) -> None:
        # Progress must only ever rise, which the figures of separate requests don't.
        self._reports += 1
        self._whole.progress({"progress": self._reports} | {k: params[k] for k in params.keys() & {"message"}})

    def log(self, params: JsonObject) -> None:
        self._whole.log(params)

    async def ask(self, question: JsonObject) -> JsonObject:
        return await self._whole.ask(question)


def cannot_answer(question: JsonObject) -> RpcError:
    method = str(question.get("method"))
    needed: JsonObject = {"requiredCapabilities": {QUESTIONS.get(method, method): {}}}
    return RpcError(MISSING_CAPABILITY, f"The server needs {method}, which this client does not offer.", needed)


def no_open_question() -> RpcError:
    """For a retry that nothing waits for. Running it as a new request could run something twice."""
    return RpcError(INVALID_PARAMS, "This answers no open question, so the request was not run.")


type _Reply = Mapping[str, Any] | RpcError


class Exchange(Caller):
    """One request in flight. It sends progress, logs and at most one reply to its client."""

    task: "asyncio.Task[None] | None" = None
    request_id: RequestId | None = None  # None while suspended, and once answered
    _outcome: _Reply | None = None

    def __init__(self, method: str, params: JsonObject, peer: eras.Peer) -> None:
        self.method, self.params, self.peer = method, params, peer

    def attach(self, request_id: RequestId, meta: JsonObject, send: Send, done: Callable[[RequestId], object]) -> None:
        """Send all later messages as part of this request. `done` is called when it has had its reply."""
        self.request_id, self.send, self._done = request_id, send, done
        if meta or self.wants_progress:
            self._progress_token = meta.get("progressToken")
            self.wants_progress = self._progress_token is not None
            self.meta = {key: value for key, value in meta.items() if key not in eras.ENVELOPE}

    def finish(self, outcome: _Reply) -> None:
        request_id, self.request_id = self.request_id, None
        if request_id is None:
            self._outcome = outcome
            return
        self._done(request_id)
        if isinstance(outcome, RpcError):
            self.send(eras.error_for(self.peer, outcome).reply(request_id))
        else:
            self.send({"jsonrpc": "2.0", "id": request_id, "result": eras.result_for(self.peer, self.method, outcome)})

    def cancel(self) -> None:
        request_id, self.request_id = self.request_id, None
        if request_id is not None:
            self._done(request_id)
        if self.task:
            self.task.cancel()

    def progress(self, params: JsonObject) -> None:
        if self.wants_progress and self.request_id is not None:
            self.send(notification("notifications/progress", params | {"progressToken": self._progress_token}))

    def log(self, params: JsonObject) -> None:
        threshold = self.log_level or (None if self.peer.modern else "debug")
        if threshold and self.request_id is not None and eras.loud_enough(params.get("level"), threshold):
            self.send(notification("notifications/message", params))

    def _worded(self, question: JsonObject) -> JsonObject:
        if not self.peer.can_answer(question):
            raise cannot_answer(question)
        if self.before_sampling and question["method"] == "sampling/createMessage":
            return self.before_sampling(question)
        return question


class LegacyExchange(Exchange):
    def __init__(
        self, method: str, params: JsonObject, peer: eras.Peer, ask: Callable[[JsonObject, Send], Awaitable[JsonObject]]
    ) -> None:
        super().__init__(method, params, peer)
        self._ask = ask

    async def ask(self, question: JsonObject) -> JsonObject:
        question = self._worded(question)
        params = as_object(question.get("params"))
        if question["method"] == "elicitation/create" and params.get("mode") == "url":  # only this era needs the id
            question = question | {"params": {"elicitationId": os.urandom(8).hex()} | params}
        return await self._ask(question, self.send)


class ModernExchange(Exchange):
    takes_questions = True

    def __init__(self, method: str, params: JsonObject, peer: eras.Peer, suspended: "SuspendedExchanges") -> None:
        super().__init__(method, params, peer)
        self._suspended = suspended
        self._open: dict[str, tuple[JsonObject, asyncio.Future[JsonObject]]] = {}
        if "inputResponses" in params or "requestState" in params:
            self.retry = {key: params[key] for key in _RETRY_KEYS if params.get(key) is not None}

    async def ask(self, question: JsonObject) -> JsonObject:
        if self.method not in ("tools/call", "prompts/get", "resources/read"):
            raise cannot_answer(question)
        if self.task and self.task.done():
            raise CallEndedError
        self._suspended.check_room()
        loop, key = asyncio.get_running_loop(), os.urandom(4).hex()
        self._open[key] = (self._worded(question), loop.create_future())
        loop.call_soon(self._suspend)  # so that questions raised together go out together
        try:
            return await self._open[key][1]
        finally:
            self._open.pop(key, None)

    def finish(self, outcome: _Reply) -> None:
        if self.request_id is not None:  # else the client has the questions, and its retry may still answer them
            self._return_questions()
        super().finish(outcome)

    def cancel(self) -> None:
        self._return_questions()
        super().cancel()

    def resume(self, answers: JsonObject) -> None:
        for key, answer in answers.items():
            if key in self._open and isinstance(answer, dict) and not self._open[key][1].done():
                self._open.pop(key)[1].set_result(answer)
        if self._outcome is not None:
            self.finish(self._outcome)
        else:
            self._suspend()

    def _suspend(self) -> None:
        if self._open and self.request_id is not None:
            questions = {key: question for key, (question, _) in self._open.items()}
            state = self._suspended.add(self)
            super().finish({"resultType": "input_required", "inputRequests": questions, "requestState": state})

    def _return_questions(self) -> None:
        while self._open:
            _, (_, answer) = self._open.popitem()
            if not answer.done():
                answer.set_exception(CallEndedError())


class SuspendedExchanges:
    """The exchanges that wait for answers from one owner's clients."""

    def __init__(self) -> None:
        self._waiting: dict[str, tuple[ModernExchange, asyncio.TimerHandle]] = {}

    def check_room(self) -> None:
        if len(self._waiting) >= MAX_SUSPENDED:
            raise RpcError(OVERLOADED, f"{MAX_SUSPENDED} questions are unanswered, which is the limit.")

    def add(self, exchange: ModernExchange) -> str:
        state = STATE_PREFIX + os.urandom(16).hex()
        self._waiting[state] = (exchange, asyncio.get_running_loop().call_later(ANSWER_SECONDS, self._drop, state))
        return state

    def take(self, method: str, params: JsonObject) -> ModernExchange:
        exchange, timer = self._waiting.get(params["requestState"], (None, None))
        if exchange is None or timer is None:
            cause = "This requestState has expired, was already used, or is from another replica."
            advice = "The request was not run again; check what it did before you repeat it."
            raise RpcError(INVALID_PARAMS, f"{cause} {advice}")
        if _identity(method, params) != _identity(exchange.method, exchange.params):
            raise RpcError(INVALID_PARAMS, "This requestState belongs to another request.")
        timer.cancel()
        del self._waiting[params["requestState"]]
        return exchange

    def clear(self) -> None:
        for state in list(self._waiting):
            self._drop(state)

    def _drop(self, state: str) -> None:
        exchange, timer = self._waiting.pop(state)
        timer.cancel()
        exchange.cancel()


def _identity(method: str, params: JsonObject) -> tuple[object, ...]:
    return method, params.get("name"), params.get("uri"), as_object(params.get("arguments"))
