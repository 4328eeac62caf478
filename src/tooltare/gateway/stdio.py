"""The gateway for the one client that started it."""

import asyncio

from tooltare.gateway.gateway import Gateway
from tooltare.gateway.loop import on_stop_signal
from tooltare.gateway.protocol.exchange import Suspended
from tooltare.gateway.protocol.session import ClientSession
from tooltare.gateway.protocol.stdio import Stdio
from tooltare.gateway.service import GatewayService

# After stdin closes, what is in flight may still be answered. Clients send SIGTERM after about as long.
DRAIN_SECONDS = 2


async def serve(gateway: Gateway) -> None:
    stdio, suspended, stopped = Stdio(), Suspended(), asyncio.Event()
    session = ClientSession(GatewayService(gateway, sole=True), stdio.send, suspended)

    async def until_the_client_leaves() -> None:
        await stdio.ended.wait()
        await session.drain(DRAIN_SECONDS)
        stopped.set()

    async with gateway:
        on_stop_signal(stopped.set)
        await stdio.open(session.receive)
        leaving = asyncio.create_task(until_the_client_leaves())
        await stopped.wait()
        leaving.cancel()
        stdio.stop_reading()
        session.close()
        suspended.clear()
        await asyncio.sleep(0)  # cancelled calls tell their servers, and reach the log
    await stdio.close()
