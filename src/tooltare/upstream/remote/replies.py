"""From the bytes of an answer to the messages in it."""

from collections.abc import Callable

import msgspec

from tooltare.protocol.channel import Broken, Receiver
from tooltare.protocol.messages import MAX_SERVER_BYTES, Message, RequestId, Unreadable, decode_from_server
from tooltare.upstream.remote.endpoint import Answer
from tooltare.upstream.remote.events import Event, EventReader
from tooltare.upstream.remote.faults import Declined


class Stream:
    """The events that belong to one request, or to none. All but that request's reply go to the receiver."""

    def __init__(self, receiver: Receiver, request_id: RequestId | None = None) -> None:
        self._receiver, self._request_id = receiver, request_id
        self.reader = EventReader(MAX_SERVER_BYTES)

    async def read(self, answer: Answer, on_other: Callable[[Event], None] | None = None) -> Message | None:
        """The reply, or None if the connection ends without one. `on_other` gets the events that aren't messages."""
        self.reader.restart()
        while (events := await answer.events(self.reader)) is not None:
            for event in events:
                if event.name == b"message":
                    if reply := self._take(event.data):
                        return reply
                elif on_other:
                    on_other(event)
        return None

    async def reply(self, answer: Answer) -> Message | None:
        """The reply in the answer to a POST. None only when that is a stream which ends without it."""
        if answer.streams and answer.ok:
            return await self.read(answer)
        reply = await self.read(answer) if answer.streams else self._take(await answer.body())
        if reply is None:
            raise Declined(answer.status)
        return reply

    def _take(self, data: bytes) -> Message | None:
        reply = None
        for part in _unbatched(data):
            try:
                message = decode_from_server(part)
            except Unreadable as error:
                if b'"jsonrpc"' in part:  # anything else is noise, such as a heartbeat or an error page
                    self._lose(error)
                continue
            if self._is_reply(message, part):
                reply = msgspec.structs.replace(message, id=self._request_id)
            else:
                self._receiver.received(message, self._request_id)
        return reply

    def _is_reply(self, message: Message, data: bytes) -> bool:
        if self._request_id is None or message.method is not None:
            return False
        if message.error is not None:
            # A server that rejects a request unread can't give its id, and some make one up.
            return message.id == self._request_id or b'"jsonrpc"' in data
        return message.result is not None and message.id == self._request_id

    def _lose(self, error: Unreadable) -> None:
        if error.request_id is None:
            return
        fault = Broken(f"sent a reply that can't be read. {error.message}")
        if self._request_id is None:
            self._receiver.failed(error.request_id, fault)
        elif error.request_id == self._request_id:
            raise fault


def _unbatched(data: bytes) -> list[bytes]:
    """Revision 2025-03-26 lets a server send several messages as one array."""
    if not data.startswith(b"["):
        return [data]
    try:
        return [bytes(part) for part in msgspec.json.decode(data, type=list[msgspec.Raw])]
    except (ValueError, RecursionError):
        return []
