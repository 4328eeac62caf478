"""The gateway's tools and `fit`, over stdio, over HTTP and through the Python API, at two sizes of input."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack
from functools import partial

import aiohttp
import msgspec

from benchmarks.kit.bench import Bench
from benchmarks.kit.catalogues import Catalogues, count, payload_server
from benchmarks.kit.client import Call, Client, over_stdio
from benchmarks.kit.figures import Figures, Table, number
from benchmarks.kit.fronts import answering, listening, tooltare_front
from benchmarks.kit.history import REPLY, request_with
from benchmarks.kit.payloads import ROW_BYTES, SUM, handle_of, summing
from benchmarks.kit.processes import LOOPBACK, TOOLTARE, Failure, free_port
from benchmarks.kit.sizes import LARGEST, SCALES, USUAL, growth, scaled, scaled_catalogues
from benchmarks.kit.subjects import DEFAULTS, task_for
from benchmarks.kit.timing import Trial, median_ms
from benchmarks.programs.server import PAYLOADS, prose
from tooltare import Fit, Gateway, count_tools, itemise
from tooltare.config.saved_scripts import user_folder
from tooltare.gateway.results.results import KEPT_VIEWS
from tooltare.jsondata import JsonObject
from tooltare.tools.catalog import Catalog

ROUTES = ("stdio", "HTTP", "API")
USUAL_ARGUMENT_BYTES = 1000
USUAL_RESULT_BYTES = 500_000
SAVED_SCRIPT = f'''
async def total(count: int) -> float:
    """Sum the amounts of sales opportunities."""
    rows = await {PAYLOADS}.rows(count=count)
    return {SUM}
'''

type Jobs = dict[str, dict[str, Trial[object]]]  # by what is done, and then by its route
type SendCall = Callable[[str, JsonObject], Awaitable[str]]
type SendTurn = Callable[[list[JsonObject]], Awaitable[None]]  # takes the messages


async def run(bench: Bench) -> Figures:
    times: dict[str, dict[tuple[str, str], float]] = {}  # by what is done, and then by route and size
    async with AsyncExitStack() as stack:
        user_folder().mkdir(exist_ok=True)
        (saved := user_folder() / "total.py").write_text(SAVED_SCRIPT, encoding="utf-8")
        stack.callback(saved.unlink)  # later sections have the same user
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
        f" arguments, and a large result of {USUAL_RESULT_BYTES:,} bytes."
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
        for name, calls in (await _calls(send, catalogues, scale)).items():
            jobs.setdefault(name, {})[route] = partial(_send_next, send, itertools.cycle(calls))
    for name, work in _counting(bench, catalogues).items():
        jobs[name] = {"API": partial(asyncio.to_thread, work)}
    return jobs | await _fitting(stack, bench, catalogues)


async def _send_next(send: SendCall, calls: Iterator[Call]) -> str:
    return await send(*next(calls))


async def _calls(send: SendCall, catalogues: Catalogues, scale: float) -> dict[str, list[Call]]:
    """For each job, the calls that take turns."""
    tool = Catalog.of(catalogues).tools[-1]
    rows = scaled(USUAL_RESULT_BYTES // ROW_BYTES, scale)
    large = DEFAULTS.call(PAYLOADS, "rows", {"count": rows})
    echo = {"name": f"{PAYLOADS}.echo", "args": {"text": prose(scaled(USUAL_ARGUMENT_BYTES, scale))}}
    # More handles than the gateway caches reads of, so that each read is a first one.
    handles = [handle_of(await send(*large)) for _ in range(KEPT_VIEWS + 1)]

    def reading(**how: object) -> list[Call]:
        return [DEFAULTS.call("tooltare", "read_result", {"handle": handle, **how}) for handle in handles]

    return {
        "Search by task": [("retrieve_tools", {"query": task_for(tool)})],
        "Search by name": [("retrieve_tools", {"query": tool.id})],
        "A call": [("call_tool_read", echo)],
        "A large result, shortened": [large],
        "Read a page of it": reading(offset=1000),
        "Search in it": reading(search="Closed Won"),
        "Pick fields of it": reading(fields=["Id", "Amount"]),
        "A script that sums it": [summing(rows)],
        "The same, saved": [DEFAULTS.call("saved", "total", {"count": rows})],
    }


def _counting(bench: Bench, catalogues: Catalogues) -> dict[str, Callable[[], object]]:
    definitions = [tool for listing in catalogues for tool in listing.tools]
    request = request_with(catalogues, bench.model.name)
    return {
        "`count_tools`, counts cached": partial(count_tools, definitions, bench.model.name),
        "`itemise`, counts cached": partial(itemise, request),
    }


async def _fitting(stack: AsyncExitStack, bench: Bench, catalogues: Catalogues) -> Jobs:
    """Requests through the `fit` proxy and through `Fit`, to a model that answers at once."""
    enter, port = stack.enter_async_context, free_port()
    model = await enter(answering(msgspec.json.encode(REPLY)))
    command = [*TOOLTARE, "fit", "--upstream", model, "--listen", f"{LOOPBACK}:{port}"]
    proxy = await enter(listening(command, port, "/v1/messages"))
    session = await enter(aiohttp.ClientSession(headers={"Content-Type": "application/json"}, raise_for_status=True))
    fit, request = stack.enter_context(Fit("anthropic")), request_with(catalogues, bench.model.name)
    task, numbers = task_for(Catalog.of(catalogues).tools[-1]), itertools.count()
    # Among very many tools `fit` builds its index in the background, which would disturb every timing.
    for some in itertools.batched(catalogues, len(bench.usual)):
        await asyncio.to_thread(fit.call, lambda **_: REPLY, **request_with(some, bench.model.name))

    async def through_proxy(messages: list[JsonObject]) -> None:
        async with session.post(proxy.url, data=msgspec.json.encode(request | {"messages": messages})) as response:
            await response.read()

    async def in_process(messages: list[JsonObject]) -> None:
        await asyncio.to_thread(fit.call, lambda **_: REPLY, **request | {"messages": messages})

    def first_turn(send: SendTurn) -> Awaitable[None]:
        return send([{"role": "user", "content": f"{task} {next(numbers)}"}])

    def later_turn(send: SendTurn, messages: list[JsonObject]) -> Awaitable[None]:
        messages += [{"role": "assistant", "content": REPLY["content"]}, {"role": "user", "content": "Go on."}]
        return send(messages)

    senders: dict[str, SendTurn] = {"HTTP": through_proxy, "API": in_process}
    return {
        "`fit`, a first turn": {route: partial(first_turn, send) for route, send in senders.items()},
        "`fit`, a later turn": {
            route: partial(later_turn, send, list(request["messages"])) for route, send in senders.items()
        },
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
