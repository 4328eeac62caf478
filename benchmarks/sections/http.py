"""What each gateway adds to a call when the client comes over HTTP and the server is on stdio."""

from contextlib import AsyncExitStack
from functools import partial

from benchmarks.kit.bench import Bench
from benchmarks.kit.catalogues import entries, payload_server
from benchmarks.kit.client import over_stdio
from benchmarks.kit.figures import Figures, Table, Target, losses, number
from benchmarks.kit.fronts import ERAS, listening, tooltare_front
from benchmarks.kit.payloads import JSON, JSON_AS_TEXT, SMALL, TEXT, Sender, added_ms, beside_payloads
from benchmarks.kit.processes import LOOPBACK, free_port
from benchmarks.kit.subjects import COMPRESSOR, DEFAULTS, WHOLE, Started, peers_named
from benchmarks.programs.server import PAYLOADS

PROXY = "mcp-proxy"


async def run(bench: Bench) -> Figures:
    servers = beside_payloads(bench)
    senders: dict[str, Sender] = {}
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        for subject in (DEFAULTS, WHOLE):
            front = await enter(tooltare_front(subject.settled(bench, servers)))
            for era, modern in ERAS.items():
                client = await enter(front.client(modern=modern))
                label = f"{subject.label}, {era}" if modern else subject.label
                senders[label] = partial(Started(subject, client, await client.tools()).call, PAYLOADS)
        for peer in peers_named(bench, COMPRESSOR):
            port = free_port()
            command = [*peer.command(bench, servers), "--transport", "streamable-http", "--port", str(port)]
            client = await enter((await enter(listening(command, port))).client())
            senders[peer.label] = partial(Started(peer, client, await client.tools()).call, PAYLOADS)
        if bench.peers:
            port, config = free_port(), bench.json_file({"mcpServers": entries(servers)})
            command = [bench.peers.program(PROXY, PROXY), "--host", LOOPBACK, "--port", str(port)]
            command += ["--log-level", "ERROR", "--named-server-config", config]
            front = await enter(listening(command, port, f"/servers/{PAYLOADS}/mcp/"))
            senders[PROXY] = (await enter(front.client())).call
        direct = await enter(over_stdio(payload_server()))
        added = await added_ms(bench, senders, direct, (SMALL, TEXT, JSON, JSON_AS_TEXT))
    rows = [[label, *(number(ms[label]) for ms in added.values())] for label in senders]
    table = Table("Median milliseconds added to a direct call over stdio. The HTTP hop is in each.", ["", *added], rows)
    if not bench.peers:
        return Figures([table])
    small, large, shown = added[SMALL.label], added[JSON.label], [DEFAULTS.label, COMPRESSOR, PROXY]
    slower_era = max(ms for label, ms in small.items() if label.startswith(DEFAULTS.label))
    targets = [
        Target(f"Latency added to 100 B over HTTP, slower era, against {PROXY}", slower_era / small[PROXY], 0.5),
        Target(
            f"Latency added to 1 MB of JSON over HTTP, whole, against {PROXY}", large[WHOLE.label] / large[PROXY], 0.5
        ),
    ]
    lost = [
        line for size, ms in added.items() for line in losses(f"Latency added to {size} over HTTP", ms, shown, "ms")
    ]
    return Figures([table], targets, losses=lost)
