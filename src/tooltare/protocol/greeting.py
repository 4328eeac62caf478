"""Finding out which era a server speaks, and what it offers.

The client's own era is tried first, so a server that knows both behaves as it would without a gateway.
"""

import asyncio
from dataclasses import dataclass

from tooltare.protocol import eras
from tooltare.protocol.channel import Broken
from tooltare.protocol.connection import Connection
from tooltare.protocol.messages import Json, RpcError, parsed, table

# Some legacy servers never answer a method that they don't know. A slow start looks the same, so the probe stays open.
PROBE_SECONDS = 2.0
# Over HTTP a legacy server refuses at once, so silence there is a slow network, a cold start or a token refresh.
REMOTE_PROBE_SECONDS = 20.0


@dataclass(frozen=True)
class Greeting:
    capabilities: Json
    instructions: str
    refused_probe: bool  # the server is known to be legacy only; silence never proves that


async def greet(
    connection: Connection, info: Json, capabilities: Json, *, modern_first: bool, probe_seconds: float
) -> Greeting:
    hello = {"protocolVersion": eras.LEGACY[0], "capabilities": capabilities, "clientInfo": info}
    attempts: dict[bool, asyncio.Task[Json | RpcError | Broken]] = {}
    try:
        for modern in (modern_first, not modern_first):
            attempt = _discover(connection) if modern else _attempt(connection, hello, modern=False)
            attempts[modern] = asyncio.create_task(attempt)
            await asyncio.wait([attempts[modern]], timeout=probe_seconds if modern else None)
            if attempts[modern].done() and _settles(attempts[modern].result(), modern=modern):
                break
        legacy = attempts[False].result() if False in attempts else None
        # A server that has accepted `initialize` is in a legacy session, whatever it said to the probe.
        outcome = legacy if isinstance(legacy, dict | Broken) else await attempts[True]
    finally:
        for task in attempts.values():
            task.cancel()
    if isinstance(outcome, Broken):
        raise outcome
    if isinstance(outcome, RpcError):
        raise Broken(f"refused the connection: {(legacy or outcome)}")
    connection.modern = outcome is not legacy
    if not connection.modern:
        connection.notify("notifications/initialized")
    probe = attempts.get(True)
    refused = bool(probe and probe.done() and not probe.cancelled() and isinstance(probe.result(), RpcError))
    instructions = outcome.get("instructions")
    return Greeting(table(outcome.get("capabilities")), instructions if isinstance(instructions, str) else "", refused)


def _settles(outcome: Json | RpcError | Broken, *, modern: bool) -> bool:
    """Whether there is no point in trying the other era."""
    if not isinstance(outcome, RpcError):
        return True
    return modern and outcome.code in (eras.HEADER_MISMATCH, eras.MISSING_CAPABILITY)


async def _discover(connection: Connection) -> Json | RpcError | Broken:
    outcome = await _attempt(connection, {}, modern=True)
    if isinstance(outcome, RpcError) and eras.MODERN in str(table(outcome.data).get("supported")):
        return await _attempt(connection, {}, modern=True)  # with a version that the refusal offers
    return outcome


async def _attempt(connection: Connection, params: Json, *, modern: bool) -> Json | RpcError | Broken:
    try:
        result = parsed(
            await connection.round_trip("server/discover" if modern else "initialize", params, modern=modern)
        )
    except (RpcError, Broken) as error:
        return error
    versions = result.get("supportedVersions")
    if modern and not (isinstance(versions, list) and eras.MODERN in versions):
        return RpcError(eras.UNSUPPORTED_VERSION, f"it speaks {versions}, not {eras.MODERN}")
    return result
