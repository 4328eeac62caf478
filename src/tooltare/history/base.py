"""The base prompt: what the latest one holds, and which of the tools in any of them were never called."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

from tooltare.clients.labels import LISTING, Category
from tooltare.clients.registry import find_client
from tooltare.clients.transcripts import ToolCall
from tooltare.errors import TooltareError
from tooltare.history.runs import Bases, Run
from tooltare.measure.bill import BASE_CATEGORIES, Bill, Item, Part
from tooltare.measure.choose import CountOptions, bill_of
from tooltare.measure.requests import SUFFIXES, read_requests
from tooltare.models.model import Basis
from tooltare.store.turns import Entry, Turn
from tooltare.tools.names import RESERVED_SERVER, identifier

_TOOL_CATEGORIES = ("builtin_tools", "mcp_tools", "deferred_listing")

type Key = tuple[str, str]


@dataclass(frozen=True)
class Latest:
    run: Run
    bill: Bill  # of its last recorded request, or else of the first one in its transcript

    def to_json(self) -> dict[str, object]:
        return self.bill.to_json() | {"session": self.run.id}


@dataclass(frozen=True)
class Unused:
    category: str
    source: str
    name: str
    tokens: int  # in one request
    turns: int  # that carried it
    paid_tokens: int


def latest_bill(runs: Sequence[Run], bases: Bases, ceiling: int | None) -> Latest | None:
    """Itemising takes a second, so only each client's newest transcript is tried, where no recording is newer."""
    tried: set[str] = set()
    for run in sorted((run for run in runs if run.main), key=lambda run: -run.steps[-1].time):
        if turn := next((step.recorded for step in reversed(run.main) if step.recorded), None):
            return Latest(run, _recorded_bill(turn, bases[turn.base_digest], run.client, ceiling))
        if run.client not in tried and (latest := _from_transcript(run, ceiling)):
            return latest
        tried.add(run.client)
    return None


def _recorded_bill(turn: Turn, base: Iterable[Entry], client: str, ceiling: int | None) -> Bill:
    parts = tuple(Part(cast(Category, e.category), e.source, e.name, e.tokens, "") for e in (*base, *turn.rest))
    own = "agent" if client == "other" else client
    bill = Bill(turn.model, cast(Basis, turn.item_basis), parts, own, ceiling or turn.ceiling, turn.reserved or 0)
    return bill.with_reported(turn.total_tokens) if turn.reported else bill


def _from_transcript(run: Run, ceiling: int | None) -> Latest | None:
    if not run.transcript or run.transcript.suffix not in SUFFIXES:
        return None
    try:
        return Latest(run, bill_of(read_requests(run.transcript).requests[0], CountOptions(ceiling=ceiling)))
    except TooltareError:  # most clients and versions keep no request in their transcripts
        return None


def base_of(bill: Bill) -> Bill:
    return replace(bill, parts=tuple(part for part in bill.parts if part.category in BASE_CATEGORIES))


def unused_tools(runs: Sequence[Run], bases: Bases, latest: Latest | None) -> list[Unused]:
    """A tool counts as used when its client called it in any of these sessions."""
    used: dict[str, set[Key]] = defaultdict(set)
    distinct = {
        (run.client, call.server, call.tool, call.gateway, call.recorded and call.recorded.name): call
        for run in runs
        for call in run.calls
    }
    for (client, *_), call in distinct.items():
        used[client].update(_keys(call))
    turns: Counter[tuple[str, str, str]] = Counter()
    paid: Counter[tuple[str, str, str]] = Counter()
    for client, items, count in _carried(runs, bases, latest):
        for item in items:
            if item.category in _TOOL_CATEGORIES and _is_idle(item, used[client], client):
                turns[item.category, item.source, item.name] += count
                paid[item.category, item.source, item.name] += count * item.tokens
    return [Unused(*key, round(tokens / turns[key]), turns[key], tokens) for key, tokens in paid.most_common()]


def _carried(
    runs: Sequence[Run], bases: Bases, latest: Latest | None
) -> Iterator[tuple[str, Sequence[Entry | Item], int]]:
    counts = Counter((run.client, step.recorded.base_digest) for run in runs for step in run.steps if step.recorded)
    for (client, digest), count in counts.items():
        yield client, bases[digest], count
    if latest and latest.run.origin == "transcript":
        client = latest.run.client
        named = not (known := find_client(client)) or known.transcripts_name_builtins
        items = [item for item in latest.bill.items if named or item.category != "builtin_tools"]
        yield client, items, len(latest.run.main)


def _keys(call: ToolCall) -> Iterator[Key]:
    """A call through the gateway is known by the server behind it, and its definition by the gateway's own name."""
    yield identifier(call.server), identifier(call.tool)
    if call.recorded:
        yield identifier(call.recorded.server), identifier(call.recorded.tool)
        yield identifier(""), identifier(call.recorded.name)  # a built-in tool that runs code which calls others
    if call.gateway:
        yield RESERVED_SERVER, identifier(f"{call.server}__{call.tool}")
        yield RESERVED_SERVER, identifier(call.tool)


def _is_idle(item: Entry | Item, used: set[Key], client: str) -> bool:
    if item.name == LISTING or (item.source == RESERVED_SERVER and item.name.startswith(("call_tool_", "retrieve_"))):
        return False  # neither can be removed by itself
    if item.category == "builtin_tools" or item.source == client:
        return (identifier(""), identifier(item.name.rpartition(".")[2])) not in used
    return (identifier(item.source), identifier(item.name)) not in used
