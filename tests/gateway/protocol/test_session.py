import asyncio

from tests.gateway.client import envelope
from tooltare.gateway.protocol import exchange, session
from tooltare.gateway.protocol.exchange import SuspendedExchanges
from tooltare.gateway.protocol.messages import Message
from tooltare.gateway.protocol.session import ClientSession


class Asking:
    """A service whose every request waits for the user."""

    def __init__(self):
        self.listeners, self.begun, self.ended = set(), 0, asyncio.Event()

    def on_connect(self, client):
        pass

    async def handle(self, method, params, caller):
        self.begun += 1
        try:
            return await (caller.ask({"method": "roots/list"}) if caller.peer.modern else asyncio.Future())
        finally:
            self.ended.set()


async def test_expired_state_ends_the_work_and_is_an_error_not_a_second_run(monkeypatch):
    monkeypatch.setattr(exchange, "ANSWER_SECONDS", 0.01)
    service, sent = Asking(), asyncio.Queue()
    served = ClientSession(service, sent.put_nowait, SuspendedExchanges())
    params = {"name": "t", "_meta": envelope()}
    served.receive(Message(1, "tools/call", params))
    state = (await sent.get())["result"]["requestState"]
    await service.ended.wait()
    served.receive(Message(2, "tools/call", params | {"requestState": state, "inputResponses": {}}))
    assert "expired" in (await sent.get())["error"]["message"]
    assert service.begun == 1


async def test_requests_past_the_limit_or_with_an_id_in_use_are_refused_at_once():
    service, sent = Asking(), []
    served = ClientSession(service, sent.append, SuspendedExchanges())
    for request_id in [0, *range(session.MAX_IN_FLIGHT + 1)]:
        served.receive(Message(request_id, "tools/call"))
    assert [(reply["id"], reply["error"]["code"]) for reply in sent] == [(0, -32600), (session.MAX_IN_FLIGHT, -32000)]
    assert service.begun == session.MAX_IN_FLIGHT
    served.close()
