"""The server's side of a connection: messages of either era in, calls to one `Service` out."""

import asyncio
import itertools
import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, Protocol

from tooltare.errors import INTERNAL_ERROR, RpcError
from tooltare.gateway.protocol import eras, messages
from tooltare.gateway.protocol.exchange import (
    STATE_PREFIX,
    Caller,
    Exchange,
    LegacyExchange,
    ModernExchange,
    SuspendedExchanges,
    cannot_answer,
)
from tooltare.gateway.protocol.messages import INVALID_REQUEST, OVERLOADED, Message, RequestId, Send
from tooltare.jsondata import JsonObject, as_object

logger = logging.getLogger(__name__)


type Listener = Callable[[str, JsonObject], None]
# Agents run a few dozen calls at once at the most.
MAX_IN_FLIGHT = 2048


class Publisher(Protocol):
    listeners: set[Listener]  # each is called with every change messages.notification's method and params

    async def subscribe(self, uri: str) -> None: ...

    def unsubscribe(self, uri: str) -> None: ...


class Subscription:
    """The changes that a legacy session, or one `subscriptions/listen` stream, has asked to hear of."""

    def __init__(self, publisher: Publisher, send: Send, stream_id: RequestId | None = None) -> None:
        self._publisher, self._send = publisher, send
        self._tag = {} if stream_id is None else {"_meta": {eras.SUBSCRIPTION: stream_id}}
        self._methods: set[str] = set()
        self._uris: set[str] = set()

    def open(self, methods: Iterable[str]) -> None:
        self._methods.update(methods)
        self._publisher.listeners.add(self._changed)

    async def acknowledge(self, wanted: JsonObject) -> None:
        """Open a modern stream, and tell the client which part of its filter holds."""
        uris = wanted.get("resourceSubscriptions")
        for uri in uris if isinstance(uris, list) else ():
            with suppress(RpcError):
                await self.add(str(uri))
        lists = {method: key for method, key in eras.LIST_CHANGES.items() if wanted.get(key) is True}
        agreed: JsonObject = dict.fromkeys(lists.values(), True)
        if self._uris:
            agreed["resourceSubscriptions"] = sorted(self._uris)
        self._send(
            messages.notification("notifications/subscriptions/acknowledged", {"notifications": agreed} | self._tag)
        )
        self.open(lists)

    async def add(self, uri: str) -> None:
        if uri not in self._uris:
            await self._publisher.subscribe(uri)
            if uri in self._uris:  # a second request for it ended first
                self._publisher.unsubscribe(uri)
            self._uris.add(uri)

    def remove(self, uri: str) -> None:
        if uri in self._uris:
            self._uris.remove(uri)
            self._publisher.unsubscribe(uri)

    def close(self) -> None:
        self._publisher.listeners.discard(self._changed)
        for uri in list(self._uris):
            self.remove(uri)

    def _changed(self, method: str, params: JsonObject) -> None:
        # An update may name a part of the resource that was subscribed to.
        updated = method == eras.RESOURCE_UPDATED and str(params.get("uri")).startswith(tuple(self._uris))
        if updated or method in self._methods:
            self._send(messages.notification(method, params | self._tag))


class Service(Publisher, Protocol):
    """What is served, in terms that belong to neither era."""

    info: JsonObject

    def on_connect(self, client: Caller) -> None:
        """Called ahead of a connection's first request, and again if the client then falls back to `initialize`."""

    async def describe(self) -> JsonObject:
        """`capabilities`, and `instructions` if there are any."""

    async def handle(self, method: str, params: JsonObject, caller: Caller) -> Mapping[str, Any]: ...

    def roots_changed(self) -> None: ...


class ClientSession(Caller):
    """One client's connection, in either era.

    It is also the `Caller` for messages that belong to no request, which only the legacy era can deliver.
    """

    def __init__(self, service: Service, send: Send, suspended: SuspendedExchanges) -> None:
        self._service, self._send, self._suspended = service, send, suspended
        self.in_flight: dict[RequestId, Exchange] = {}
        self._asked: dict[RequestId, asyncio.Future[JsonObject]] = {}
        self._question_ids = itertools.count(1)
        self._subscription = Subscription(service, send)
        self._initialized = asyncio.Event()
        self._connected = False
        self.client = self

    def receive(self, message: Message, send: Send | None = None) -> None:
        """Handle one message. `send` takes what belongs to a request, where it has a stream of its own."""
        if message.method is None:
            self._answered(message, send or self._send)
        elif message.id is None:
            self._notified(message.method, message.params or {})
        else:
            try:
                self._begin(message.id, message.method, message.params or {}, send or self._send)
            except RpcError as error:
                (send or self._send)(error.reply(message.id))

    def end_subscriptions(self) -> None:
        self._subscription.close()
        for request_id, exchange in list(self.in_flight.items()):
            if exchange.method == "subscriptions/listen":
                exchange.finish({"_meta": {eras.SUBSCRIPTION: request_id}})
                exchange.cancel()

    async def drain(self, seconds: float) -> None:
        """Give the requests in flight this long to be answered."""
        self.end_subscriptions()
        if tasks := [exchange.task for exchange in self.in_flight.values() if exchange.task]:
            await asyncio.wait(tasks, timeout=seconds)

    def abort(self, error: RpcError) -> None:
        """Answer every request in flight with this error, and stop its work."""
        for exchange in list(self.in_flight.values()):
            exchange.finish(error)
            exchange.cancel()

    def close(self) -> None:
        self._subscription.close()
        for exchange in list(self.in_flight.values()):
            exchange.cancel()

    def log(self, params: JsonObject) -> None:
        if eras.loud_enough(params.get("level"), self.log_level or "debug"):
            self.tell("notifications/message", params)

    def tell(self, method: str, params: JsonObject) -> None:
        if self._initialized.is_set():
            self._send(messages.notification(method, params))

    async def ask(self, question: JsonObject) -> JsonObject:
        # Only roots: any other question must come from a call, or a server could reach the user and the model unbidden.
        if self.peer.modern or question.get("method") != "roots/list" or not self.peer.can_answer(question):
            raise cannot_answer(question)
        await self._initialized.wait()
        return await self._ask(question, self._send)

    def _begin(self, request_id: RequestId, method: str, params: JsonObject, send: Send) -> None:
        if request_id in self.in_flight:
            raise RpcError(INVALID_REQUEST, "A request with this id is still in flight.")
        if len(self.in_flight) >= MAX_IN_FLIGHT:
            raise RpcError(OVERLOADED, f"{MAX_IN_FLIGHT} requests are in flight, which is the limit. Wait for some.")
        meta = as_object(params.get("_meta"))
        exchange = self._exchange(method, params, meta)
        self.in_flight[request_id] = exchange
        exchange.attach(request_id, meta, send, self.in_flight.pop)
        if isinstance(exchange, ModernExchange) and exchange.task:
            exchange.resume(as_object(params.get("inputResponses")))
        else:
            exchange.task = asyncio.Task(self._run(exchange), loop=asyncio.get_running_loop(), eager_start=True)

    def _exchange(self, method: str, params: JsonObject, meta: JsonObject) -> Exchange:
        exchange: Exchange
        if eras.VERSION in meta or method == "server/discover":
            peer = eras.modern_peer(meta)
            if str(params.get("requestState")).startswith(STATE_PREFIX):
                return self._suspended.take(method, params)
            exchange = ModernExchange(method, params, peer, self._suspended)
            exchange.log_level = meta[eras.LOG_LEVEL] if meta.get(eras.LOG_LEVEL) in eras.LOG_LEVELS else None
            if not self._connected:
                self._connect(peer)
        else:
            if method == "initialize":
                self._connect(eras.Peer.of(params.get("clientInfo"), params.get("capabilities"), modern=False))
            elif not self._connected:
                self._connect(self.peer)
            peer = eras.Peer() if self.peer.modern else self.peer
            exchange = LegacyExchange(method, params, peer, self._ask)
            exchange.log_level = self.log_level
        exchange.client = self
        return exchange

    def _connect(self, peer: eras.Peer) -> None:
        self.peer, self._connected = peer, True
        self._service.on_connect(self)

    async def _run(self, exchange: Exchange) -> None:
        own = (_MODERN_METHODS if exchange.peer.modern else _LEGACY_METHODS).get(exchange.method)
        try:
            if own:
                exchange.finish(await own(self, exchange))
            else:
                exchange.finish(await self._service.handle(exchange.method, exchange.params, exchange))
        except RpcError as error:
            exchange.finish(error)
        except Exception as error:
            logger.exception("%s failed", exchange.method)
            exchange.finish(RpcError(INTERNAL_ERROR, f"Internal error ({type(error).__name__}). See the server's log."))

    async def _discover(self, _: Exchange) -> JsonObject:
        identity = {"supportedVersions": [eras.MODERN], "_meta": {eras.SERVER_INFO: self._service.info}}
        return identity | await self._service.describe()

    async def _listen(self, exchange: Exchange) -> JsonObject:
        subscription = Subscription(self._service, exchange.send, exchange.request_id)
        try:
            await subscription.acknowledge(as_object(exchange.params.get("notifications")))
            return await asyncio.Future[JsonObject]()  # until either side ends it
        finally:
            subscription.close()

    async def _initialize(self, exchange: Exchange) -> JsonObject:
        wanted = exchange.params.get("protocolVersion")
        identity = {"protocolVersion": wanted if wanted in eras.LEGACY else eras.LEGACY[0]}
        description = await self._service.describe()
        self._subscription.open(eras.LIST_CHANGES)
        return identity | {"serverInfo": self._service.info} | description

    async def _ping(self, _: Exchange) -> JsonObject:
        return {}

    async def _set_level(self, exchange: Exchange) -> JsonObject:
        if exchange.params.get("level") not in eras.LOG_LEVELS:
            raise RpcError(messages.INVALID_PARAMS, f"`level` must be one of {', '.join(eras.LOG_LEVELS)}.")
        self.log_level = exchange.params["level"]
        return {}

    async def _subscribe(self, exchange: Exchange) -> JsonObject:
        await self._subscription.add(str(exchange.params.get("uri")))
        return {}

    async def _unsubscribe(self, exchange: Exchange) -> JsonObject:
        self._subscription.remove(str(exchange.params.get("uri")))
        return {}

    def _notified(self, method: str, params: JsonObject) -> None:
        if method == "notifications/cancelled":
            request_id = params.get("requestId")
            if isinstance(request_id, int | str) and (exchange := self.in_flight.get(request_id)):
                exchange.cancel()
        elif method == "notifications/initialized":
            self._initialized.set()
        elif method == "notifications/roots/list_changed":
            self._service.roots_changed()

    async def _ask(self, question: JsonObject, send: Send) -> JsonObject:
        question_id = f"q{next(self._question_ids)}"
        self._asked[question_id] = asyncio.get_running_loop().create_future()
        send({**question, "jsonrpc": "2.0", "id": question_id})
        try:
            return await self._asked[question_id]
        finally:
            if self._asked.pop(question_id).cancelled():
                send(messages.notification("notifications/cancelled", {"requestId": question_id}))

    def _answered(self, message: Message, send: Send) -> None:
        waiting = None if message.id is None else self._asked.get(message.id)
        if message.result is None and message.error is None:
            send(RpcError(INVALID_REQUEST, "A message needs a method, a result or an error.").reply(message.id))
        elif waiting and not waiting.done():
            try:
                if message.error is not None:
                    raise RpcError.of(message.error)
                waiting.set_result(messages.parsed(message.result or {}))
            except RpcError as error:
                waiting.set_exception(error)


def method_not_found(method: str) -> RpcError:
    return RpcError(messages.METHOD_NOT_FOUND, f"Method not found: {method[:200]}")


_MODERN_METHODS = {"server/discover": ClientSession._discover, "subscriptions/listen": ClientSession._listen}
_LEGACY_METHODS = {
    "initialize": ClientSession._initialize,
    "ping": ClientSession._ping,
    "logging/setLevel": ClientSession._set_level,
    "resources/subscribe": ClientSession._subscribe,
    "resources/unsubscribe": ClientSession._unsubscribe,
}
