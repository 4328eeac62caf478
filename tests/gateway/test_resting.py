"""An idle gateway lets its helpers and its never-called servers go, and starts them again when they are needed."""

import asyncio

from tests.gateway.helpdesk import set_up
from tooltare.config.load import load_settings
from tooltare.gateway.gateway import Gateway
from tooltare.gateway.scope import Scope
from tooltare.tools.tool import Risk


async def test_the_script_worker_and_a_never_called_server_leave_and_a_called_server_stays(monkeypatch):
    monkeypatch.setattr("tooltare.gateway.sandbox.sandbox.SPARE_SECONDS", 0)
    monkeypatch.setattr("tooltare.gateway.sandbox.sandbox.IDLE_SECONDS", 0)
    monkeypatch.setattr("tooltare.gateway.upstream.upstream.NEVER_CALLED_SECONDS", 0)
    async with Gateway(Scope(load_settings(set_up()))) as gateway, asyncio.timeout(60):
        log, servers = gateway.session_log(""), gateway.registry.upstreams
        await gateway.catalog()
        await gateway.call_through(Risk.READ, {"code": "await desk.list_agents()"}, log)
        while gateway.runtime.sandbox._workers or servers["mail"].running:
            await asyncio.sleep(0.01)
        assert servers["desk"].running
        again = await gateway.call_through(Risk.WRITE, {"code": "await mail.send_message(recipient='a')"}, log)
        assert again.text == "ok"
