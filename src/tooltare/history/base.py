"""The base prompt: what the latest one holds, and which of the tools in any of them were never called."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

from tooltare.clients.labels import LISTING, Item
from tooltare.clients.registry import find_client
from tooltare.clients.transcripts import Session, ToolCall
from tooltare.errors import TooltareError
from tooltare.history.recordings import items_of
from tooltare.measure.bill import BASE_CATEGORIES, Bill, Part
from tooltare.measure.choose import CountOptions, bill_of
from tooltare.measure.requests import SUFFIXES, read_requests
from tooltare.models.model import Basis
from tooltare.store.turns import RecordedTurn
from tooltare.tools.names import RESERVED_SERVER, identifier

_TOOL_CATEGORIES = ("builtin_tools", "mcp_tools", "deferred_listing")

type Key = tuple[str, str]


class Latest:
    """The bill of a session's last recorded request, or else of the first one in its transcript."""

    def __init__(self, session: Session, bill: Bill) -> None:
        self.session, self.bill = session, bill

    def to_json(self) -> dict[str, object]:
        return self.bill.to_json() | {"session": self.session.id}


@dataclass(frozen=True)
class Unused:
    category: str
    source: str
    name: str
    tokens: int  # in one request
    turns: int  # that carried it
    paid_tokens: int


def latest_bill(sessions: Sequence[Session], ceiling: int | None) -> Latest | None:
    """Itemising takes a second, so only each client's newest transcript is tried, where no recording is newer."""
    tried: set[str] = set()
    for session in sorted((s for s in sessions if s.main_turns), key=lambda session: -session.turns[-1].time):
        for turn in reversed(session.main_turns):
            if turn.recorded:
                return Latest(session, _recorded_bill(turn.recorded, turn.base, session.client, ceiling))
        if session.client not in tried and (latest := _from_transcript(session, ceiling)):
            return latest
        tried.add(session.client)
    return None


def _recorded_bill(turn: RecordedTurn, base: Iterable[Item], client: str, ceiling: int | None) -> Bill:
    parts = tuple(Part(i.category, i.source, i.name, i.tokens, "") for i in (*base, *items_of(turn.rest)))
    own = "agent" if client == "other" else client
    bill = Bill(turn.model, cast(Basis, turn.item_basis), parts, own, ceiling or turn.ceiling, turn.reserved or 0)
    return bill.with_reported(turn.total_tokens) if turn.reported else bill


def _from_transcript(session: Session, ceiling: int | None) -> Latest | None:
    if not session.path or session.path.suffix not in SUFFIXES:
        return None
    try:
        return Latest(session, bill_of(read_requests(session.path).requests[0], CountOptions(ceiling=ceiling)))
    except TooltareError:  # most clients and versions keep no request in their transcripts
        return None


def base_of(bill: Bill) -> Bill:
    return replace(bill, parts=tuple(part for part in bill.parts if part.category in BASE_CATEGORIES))


def unused_tools(sessions: Sequence[Session], latest: Latest | None) -> list[Unused]:
    """A tool counts as used when its client called it in any of these sessions."""
    used: dict[str, set[Key]] = defaultdict(set)
    distinct = {
        (session.client, call.server, call.tool, call.gateway, call.recorded and call.recorded.name): call
        for session in sessions
        for call in session.calls
    }
    for (client, *_), call in distinct.items():
        used[client].update(_keys(call))
    turns: Counter[tuple[str, str, str]] = Counter()
    paid: Counter[tuple[str, str, str]] = Counter()
    for client, items, count in _carried(sessions, latest):
        for item in items:
            if item.category in _TOOL_CATEGORIES and _is_idle(item, used[client], client):
                turns[item.category, item.source, item.name] += count
                paid[item.category, item.source, item.name] += count * item.tokens
    return [Unused(*key, round(tokens / turns[key]), turns[key], tokens) for key, tokens in paid.most_common()]


def _carried(sessions: Sequence[Session], latest: Latest | None) -> Iterator[tuple[str, Sequence[Item], int]]:
    """Each distinct base prompt, with its client and the number of turns that carried it."""
    recorded = [(s.client, turn.recorded.base_digest, turn.base) for s in sessions for turn in s.turns if turn.recorded]
    bases = {digest: base for _, digest, base in recorded}
    for (client, digest), count in Counter((client, digest) for client, digest, _ in recorded).items():
        yield client, bases[digest], count
    if latest and not latest.session.recording:
        client = latest.session.client
        named = not (known := find_client(client)) or known.transcripts_name_builtins
        items = [item for item in latest.bill.items if named or item.category != "builtin_tools"]
        yield client, items, len(latest.session.main_turns)


def _keys(call: ToolCall) -> Iterator[Key]:
    """A call through the gateway is known by the server behind it, and its definition by the gateway's own name."""
    yield identifier(call.server), identifier(call.tool)
    if call.recorded:
        yield identifier(call.recorded.server), identifier(call.recorded.tool)
        yield identifier(""), identifier(call.recorded.name)  # a built-in tool that runs code which calls others
    if call.gateway:
        yield RESERVED_SERVER, identifier(f"{call.server}__{call.tool}")
        yield RESERVED_SERVER, identifier(call.tool)


def _is_idle(item: Item, used: set[Key], client: str) -> bool:
    if item.name == LISTING or (item.source == RESERVED_SERVER and item.name.startswith(("call_tool_", "retrieve_"))):
        return False  # neither can be removed by itself
    if item.category == "builtin_tools" or item.source == client:
        return (identifier(""), identifier(item.name.rpartition(".")[2])) not in used
    return (identifier(item.source), identifier(item.name)) not in used
