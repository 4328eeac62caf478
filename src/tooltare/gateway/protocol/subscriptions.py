"""The changes that one client has asked to hear of: a legacy session's, or one `subscriptions/listen` stream's."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Protocol

from tooltare.errors import RpcError
from tooltare.gateway.protocol import eras
from tooltare.gateway.protocol.messages import RequestId, Send, notification
from tooltare.jsondata import JsonObject

type Listener = Callable[[str, JsonObject], None]


class Publisher(Protocol):
    listeners: set[Listener]  # each is called with every change notification's method and params

    async def subscribe(self, uri: str) -> None: ...

    def unsubscribe(self, uri: str) -> None: ...


class Subscription:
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
        self._send(notification("notifications/subscriptions/acknowledged", {"notifications": agreed} | self._tag))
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
            self._send(notification(method, params | self._tag))
