"""How long small calls to one server wait while the same gateway does something heavy."""

import asyncio
import statistics
from collections.abc import Awaitable

from benchmarks.kit.bench import Bench
from benchmarks.kit.catalogues import count, payload_server
from benchmarks.kit.client import Call, Client, over_stdio
from benchmarks.kit.figures import Figures, Table, Target, number
from benchmarks.kit.payloads import ROW_BYTES, SMALL, handle_of, summing
from benchmarks.kit.sizes import GROWTH, scaled_catalogues
from benchmarks.kit.subjects import DEFAULTS, Tooltare
from benchmarks.programs.server import PAYLOADS

PROBE = DEFAULTS.call("probe", SMALL.tool, SMALL.arguments)
PAUSE_SECONDS = 0.002
# People notice a delay from about here.
NOTICEABLE_MS = 100
WORST_SHOWN = 4
MASKING = Tooltare("masking", {"privacy": {"mask": ["email", "phone", "card", "iban", "secret"]}})


async def run(bench: Bench) -> Figures:
    size = bench.amount(10**7, 10**5)
    rows, megabytes = size // ROW_BYTES, f"{size / 1e6:g} MB"
    many = scaled_catalogues(bench, bench.amount(GROWTH, 1))
    own = {PAYLOADS: payload_server(), "probe": payload_server()}
    plain = DEFAULTS.call(PAYLOADS, "prose", {"size": size})
    as_text = DEFAULTS.call(PAYLOADS, "rows", {"count": rows})
    jobs: dict[str, Call] = {
        f"Shortening {megabytes} of text": plain,
        f"Shortening {megabytes} of JSON": DEFAULTS.call(PAYLOADS, "records", {"count": rows}),
        f"Shortening {megabytes} of JSON as text": as_text,
        f"The first script, over {rows:,} rows": summing(rows),
        "A script that only computes": ("call_tool_read", {"code": f"print(sum(range({size // 2})))"}),
    }
    found = {}
    async with over_stdio(DEFAULTS.settled(bench, own)) as client:
        found["Nothing"] = await _waits(client, asyncio.sleep(bench.amount(1, 0.1)))
        for name, call in jobs.items():
            found[name] = await _waits(client, client.call(*call))
        handle = handle_of((await client.call(*as_text)).text)
        search = DEFAULTS.call("tooltare", "read_result", {"handle": handle, "search": "Closed Won"})
        found[f"Searching a stored result of {megabytes}"] = await _waits(client, client.call(*search))
    async with over_stdio(MASKING.settled(bench, own)) as client:
        found[f"Masking {megabytes} of text"] = await _waits(client, client.call(*plain))
        found[f"Masking {megabytes} of JSON as text"] = await _waits(client, client.call(*as_text))
    servers, query = bench.replays(many) | own, {"query": "read a file"}
    async with over_stdio(DEFAULTS.command(bench, servers), bench.new_user()) as client:
        name = f"Starting {len(servers)} servers, and a first search of {count(many):,} tools"
        found[name] = await _waits(client, client.call("retrieve_tools", query))
        found["Indexing them"] = await _waits(client, asyncio.sleep(bench.amount(3, 0.1)))
    async with over_stdio(DEFAULTS.settled(bench, servers)) as client:
        found["A first search that loads the model and the index"] = await _waits(
            client, client.call("retrieve_tools", query)
        )
    jobs_by_wait = sorted(found.keys() - {"Nothing"}, key=lambda name: max(found[name]), reverse=True)
    table = [
        [name, number(statistics.median(found[name])), number(max(found[name]))]
        for name in (*jobs_by_wait[:WORST_SHOWN], "Nothing")
    ]
    caption = f"Milliseconds of small calls to another server, during the worst of {len(jobs_by_wait)} heavy jobs."
    worst = Target(
        "Longest wait of a small call behind heavy work", max(map(max, found.values())), NOTICEABLE_MS, unit=" ms"
    )
    return Figures([Table(caption, ["Meanwhile", "Median", "Longest"], table)], [worst])


async def _waits(client: Client, job: Awaitable[object]) -> list[float]:
    await client.call(*PROBE)
    task, waits = asyncio.ensure_future(job), []
    while not task.done():
        await asyncio.sleep(PAUSE_SECONDS)
        waits.append(1000 * (await client.call(*PROBE)).seconds)
    await task
    return waits
