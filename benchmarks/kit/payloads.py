"""The calls that latency is measured with, and the check that a reply carries what the server sent."""

import json
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

from benchmarks.kit.bench import Bench
from benchmarks.kit.catalogues import Commands, payload_server
from benchmarks.kit.client import Call, Client, Reply
from benchmarks.kit.processes import Failure
from benchmarks.kit.subjects import NO_GATEWAY
from benchmarks.kit.timing import median_ms
from benchmarks.programs.server import PAYLOADS, prose, rows
from tooltare.jsondata import JsonObject

ROW_BYTES = 200
SHORTENED = "Handle "
SUM = 'sum(row["Amount"] or 0 for row in rows)'

type Sender = Callable[[str, JsonObject], Awaitable[Reply]]


@dataclass(frozen=True)
class Payload:
    label: str
    tool: str
    arguments: JsonObject

    def arrived(self, reply: Reply) -> bool:
        """Whether the reply holds all the data, as text or as structured content."""
        if self.tool in ("echo", "prose"):
            return bool(reply.text == (self.arguments.get("text") or prose(self.arguments["size"])))
        sent = rows(self.arguments["count"])
        if self.tool == "rows":
            return bool(json.loads(reply.text) == sent)
        return bool(reply.result.get("structuredContent") == {"records": sent})


SMALL = Payload("100 B", "echo", {"text": "x" * 100})
TEXT = Payload("1 MB text", "prose", {"size": 10**6})
JSON = Payload("1 MB JSON", "records", {"count": 10**6 // ROW_BYTES})
JSON_AS_TEXT = Payload("1 MB JSON as text", "rows", {"count": 10**6 // ROW_BYTES})


def handle_of(shortened: str) -> str:
    if not shortened.startswith(SHORTENED):
        raise Failure(f"This result was not shortened: {shortened[:200]}")
    return shortened.split()[1].rstrip(":")


def summing(count: int) -> Call:
    """A script that fetches this many rows, and prints `sum_of(count)`."""
    return "call_tool_read", {"code": f"rows = await {PAYLOADS}.rows(count={count})\nprint({SUM})"}


def sum_of(count: int) -> str:
    return str(sum(row["Amount"] or 0 for row in rows(count)))


def beside_payloads(bench: Bench) -> Commands:
    """The usual servers, and the payload server."""
    return bench.replays(bench.usual) | {PAYLOADS: payload_server()}


async def added_ms(
    bench: Bench, senders: Mapping[str, Sender], direct: Client, payloads: Iterable[Payload]
) -> dict[str, dict[str, float]]:
    """By payload, what each sender adds to the median of a direct call. That median is there too, as `NO_GATEWAY`."""
    added = {}
    for payload in payloads:
        for label, send in senders.items():
            reply = await send(payload.tool, payload.arguments)
            if not (reply.text.startswith(SHORTENED) or payload.arrived(reply)):
                raise Failure(f"{label} changed the result of {payload.label}: {reply.text[:200]}")
        every = {**senders, NO_GATEWAY: direct.call}
        trials = {label: partial(seconds_to, send, payload.tool, payload.arguments) for label, send in every.items()}
        ms = await median_ms(trials, bench.amount(10, 3), turn_seconds=0.03)
        added[payload.label] = ms | {label: ms[label] - ms[NO_GATEWAY] for label in senders}
    return added


async def seconds_to(send: Sender, tool: str, arguments: JsonObject) -> float:
    return (await send(tool, arguments)).seconds
