"""Every gateway tool, over stdio, over HTTP and through the Python API, at three sizes of input."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial

from benchmarks.kit.bench import Bench
from benchmarks.kit.catalogues import Catalogues, count, payload_server
from benchmarks.kit.client import Call, Client, over_stdio
from benchmarks.kit.figures import Figures, Table, number
from benchmarks.kit.fronts import tooltare_front
from benchmarks.kit.history import request_with
from benchmarks.kit.payloads import ROW_BYTES, handle_of, summing
from benchmarks.kit.processes import Failure
from benchmarks.kit.sizes import LARGEST, SCALES, USUAL, growth, scaled, scaled_catalogues
from benchmarks.kit.subjects import DEFAULTS, task_for
from benchmarks.kit.timing import Trial, median_ms
from benchmarks.programs.server import PAYLOADS, prose
from tooltare import Gateway, count_tools, itemise
from tooltare.jsondata import JsonObject
from tooltare.tools.catalog import Catalog
from tooltare.tools.tool import Risk

ROUTES = ("stdio", "HTTP", "API")
USUAL_ARGUMENT_BYTES = 1000
USUAL_RESULT_BYTES = 500_000

type Jobs = dict[str, dict[str, Trial[object]]]  # by what is done, and then by its route


async def run(bench: Bench) -> Figures:
    times: dict[str, dict[tuple[str, str], float]] = {}  # by what is done, and then by route and size
    async with AsyncExitStack() as stack:
        sizes = {size: await _jobs(stack, bench, scale * bench.amount(1, 0.5)) for size, scale in SCALES.items()}
        for name in sizes[USUAL]:
            works = {(route, size): work for size, jobs in sizes.items() for route, work in jobs[name].items()}
            trials = {key: partial(_seconds, work) for key, work in works.items()}
            times[name] = await median_ms(trials, bench.amount(9, 1), turn_seconds=bench.amount(0.005, 0))
    keys = [(route, size) for route in ROUTES for size in SCALES]
    rows = [[name, *(number(ms[key]) if key in ms else "" for key in keys)] for name, ms in times.items()]
    columns = ["", *(f"{route}, {size.lower()}" for route, size in keys)]
    caption = (
        f"Median milliseconds. The usual input is {count(bench.usual):,} tools, {USUAL_ARGUMENT_BYTES:,} bytes of"
        f" arguments, and a large result of {USUAL_RESULT_BYTES:,} bytes. Small is a tenth of that."
    )
    usual, largest = (
        {f"{name}, {route}": ms[route, size] for name, ms in times.items() for route in ROUTES if (route, size) in ms}
        for size in (USUAL, LARGEST)
    )
    return Figures([Table(caption, columns, rows)], [growth("tool", usual, largest)])


async def _jobs(stack: AsyncExitStack, bench: Bench, scale: float) -> Jobs:
    catalogues, enter = scaled_catalogues(bench, scale), stack.enter_async_context
    serve = DEFAULTS.settled(bench, bench.replays(catalogues) | {PAYLOADS: payload_server()})
    stdio, front = await enter(over_stdio(serve)), await enter(tooltare_front(serve))
    http, api = await enter(front.client(modern=True)), await enter(Gateway.from_config(serve[-1]))
    listers: list[Trial[object]] = [stdio.tools, http.tools, partial(api.tools, "anthropic")]
    jobs: Jobs = {"List the tools": dict(zip(ROUTES, listers, strict=True))}
    senders = (partial(_text_of, stdio), partial(_text_of, http), partial(_api_text_of, api))
    for route, send in zip(ROUTES, senders, strict=True):
        for name, call in (await _calls(send, catalogues, scale)).items():
            jobs.setdefault(name, {})[route] = partial(send, *call)
    for name, work in _counting(bench, catalogues).items():
        jobs[name] = {"API": partial(asyncio.to_thread, work)}
    return jobs


async def _calls(
    send: Callable[[str, JsonObject], Awaitable[str]], catalogues: Catalogues, scale: float
) -> dict[str, Call]:
    tool = Catalog.of(catalogues).tools[-1]
    rows = scaled(USUAL_RESULT_BYTES // ROW_BYTES, scale)
    large = DEFAULTS.call(PAYLOADS, "rows", {"count": rows})
    echo = {"name": f"{PAYLOADS}.echo", "args": {"text": prose(scaled(USUAL_ARGUMENT_BYTES, scale))}}
    stored = {"handle": handle_of(await send(*large))}

    def reading(**how: object) -> Call:
        return DEFAULTS.call("tooltare", "read_result", stored | how)

    return {
        "Search by task": ("retrieve_tools", {"query": task_for(tool)}),
        "Search by server": ("retrieve_tools", {"query": tool.id.partition(".")[0]}),
        "Search by name": ("retrieve_tools", {"query": tool.id}),
        **{f"`{risk.call_tool}`": (risk.call_tool, echo) for risk in Risk},
        "A large result, shortened": large,
        "Read a page of it": reading(offset=1000),
        "Search in it": reading(search="Closed Won"),
        "Pick fields of it": reading(fields=["Id", "Amount"]),
        "A script that sums it": summing(rows),
    }


def _counting(bench: Bench, catalogues: Catalogues) -> dict[str, Callable[[], object]]:
    definitions = [tool for listing in catalogues for tool in listing.tools]
    request = request_with(catalogues, bench.model.name)
    return {
        "`count_tools`, counts cached": partial(count_tools, definitions, bench.model.name),
        "`itemise`, counts cached": partial(itemise, request),
    }


async def _seconds(work: Trial[object]) -> float:
    began = time.perf_counter()
    await work()
    return time.perf_counter() - began


async def _text_of(client: Client, name: str, arguments: JsonObject) -> str:
    return (await client.call(name, arguments)).text


async def _api_text_of(gateway: Gateway, name: str, arguments: JsonObject) -> str:
    result = await gateway.call(name, arguments)
    if result.is_error:
        raise Failure(f"The Python API failed {name}: {result.text[:500]}")
    return result.text
