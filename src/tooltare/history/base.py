"""The base prompt: what the latest one holds, and which of the tools in any of them were never called."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

from tooltare.clients.labels import LISTING, Item
from tooltare.clients.registry import find_client
from tooltare.clients.transcripts import ContentKind, Session, ToolCall, Turn
from tooltare.errors import TooltareError
from tooltare.history.composition import composition_of
from tooltare.history.recordings import items_of
from tooltare.history.windows import ceiling_of
from tooltare.measure.bill import BASE_CATEGORIES, Bill, Part
from tooltare.measure.choose import CountOptions, bill_of
from tooltare.measure.requests import read_requests
from tooltare.models.model import Basis
from tooltare.store.turns import RecordedTurn
from tooltare.tools.names import RESERVED_SERVER, identifier

_TOOL_CATEGORIES = ("builtin_tools", "mcp_tools", "deferred_listing")
_RESULT_KINDS: tuple[ContentKind, ...] = ("reads", "search", "shell", "web", "mcp", "agents")
# The most transcripts that one report itemises, newest first. Each takes some hundredths of a second.
MAX_ITEMISED = 60

type Key = tuple[str, str]


class Latest:
    """The bill of the newest request whose base is known item by item."""

    def __init__(self, session: Session, bill: Bill) -> None:
        self.session, self.bill = session, bill

    def to_json(self) -> dict[str, object]:
        return self.bill.to_json() | {"session": self.session.id}


@dataclass(frozen=True)
class Unused:
    """A tool that requests carried, and that was never called."""

    category: str
    source: str
    name: str
    tokens: int  # in one request
    turns: int  # that carried it
    paid_tokens: int
    sessions: int


@dataclass(frozen=True)
class CarriedBase:
    """One base prompt, and how many of a session's requests carried it."""

    session: Session
    items: tuple[Item, ...]
    turns: int


class Bases:
    """The items of sessions' base prompts. A recording has them, and a transcript may hold its first request.

    Itemising a transcript is slow. Sessions of one client and project that were offered the same tools are taken to
    have the base of the newest of them.
    """

    def __init__(self, sessions: Iterable[Session], ceiling: int | None) -> None:
        self._ceiling = ceiling
        self._bills: dict[Hashable, Bill | None] = {}
        self._newest = {_base_key(session): session for session in sessions if session.holds_request}
        for base_key, session in sorted(self._newest.items(), key=lambda pair: -pair[1].started)[:MAX_ITEMISED]:
            self._bills[base_key] = self._first_request(session)

    def carried(self, session: Session) -> Iterator[CarriedBase]:
        """Nothing for the turns whose base is not known."""
        recorded = {turn.recorded.base_digest: turn.base for turn in session.turns if turn.recorded}
        for digest, count in Counter(turn.recorded.base_digest for turn in session.turns if turn.recorded).items():
            yield CarriedBase(session, recorded[digest], count)
        unrecorded = sum(not turn.recorded for turn in session.main_turns)
        if unrecorded and session.holds_request and (bill := self._bills.get(_base_key(session))):
            yield CarriedBase(session, base_of(bill).items, unrecorded)

    def latest(self, sessions: Iterable[Session]) -> Latest | None:
        ended = [(session, turns[-1]) for session in sessions if (turns := session.main_requests)]
        for session, last in sorted(ended, key=lambda pair: -pair[1].time):
            turn = next((turn for turn in reversed(session.main_requests) if turn.recorded), None)
            if turn and turn.recorded:
                return Latest(session, _recorded_bill(turn.recorded, turn.base, session.client, self._ceiling))
            if session.holds_request and (first := self._first_request(session)):
                return Latest(session, _last_request(first, session, last, self._ceiling))
        return None

    def _first_request(self, session: Session) -> Bill | None:
        if self._newest.get(base_key := _base_key(session)) is session and base_key in self._bills:
            return self._bills[base_key]
        try:
            requests = read_requests(session.path).requests if session.path else ()
            return bill_of(requests[0], CountOptions(ceiling=self._ceiling)) if requests else None
        except TooltareError:
            return None


def _base_key(session: Session) -> Hashable:
    """Equal for sessions that are taken to have the same base."""
    offers = frozenset((kind, name) for kind, names in session.offered.items() for name in names)
    return session.client, session.project, offers


def _last_request(first: Bill, session: Session, last: Turn, ceiling: int | None) -> Bill:
    """A transcript holds only its first request. The last one has that base, and the conversation since."""
    first = replace(first, model=last.model, ceiling=ceiling or ceiling_of(session.main_turns))
    sums = first.by_category()
    if "builtin_tools" not in sums and (gap := sums.get("unattributed", 0)) > 0:
        tools = Part("builtin_tools", first.client, "(not in the transcript)", gap, "")
        first = replace(first, item_basis="estimated", parts=(tools, *first.without_reported().parts))
        first = first.with_reported(first.total_tokens)
    if len(session.main_turns) == 1:
        return first
    kinds = composition_of(session).last
    talk = [Part("messages", first.client, "text", kinds["messages"], "")]
    talk.append(Part("messages", first.client, "tool calls", kinds["tool_inputs"], ""))
    talk += [Part("tool_results", first.client, kind, kinds[kind], "") for kind in _RESULT_KINDS]
    return replace(first, item_basis="estimated", parts=(*base_of(first).parts, *talk)).with_reported(last.input_tokens)


def _recorded_bill(turn: RecordedTurn, base: Iterable[Item], client: str, ceiling: int | None) -> Bill:
    parts = tuple(Part(i.category, i.source, i.name, i.tokens, "") for i in (*base, *items_of(turn.rest)))
    own = "agent" if client == "other" else client
    bill = Bill(turn.model, cast(Basis, turn.item_basis), parts, own, ceiling or turn.ceiling, turn.reserved or 0)
    return bill.with_reported(turn.total_tokens) if turn.basis == "reported" else bill


def base_of(bill: Bill) -> Bill:
    return replace(bill, parts=tuple(part for part in bill.parts if part.category in BASE_CATEGORIES))


class Use:
    """Which tools each client called in a set of sessions."""

    def __init__(self, sessions: Sequence[Session]) -> None:
        self._called: dict[str, set[Key]] = defaultdict(set)
        distinct = {
            (session.client, call.server, call.tool, call.gateway, call.recorded and call.recorded.name): call
            for session in sessions
            for call in session.calls
        }
        for (client, *_), call in distinct.items():
            self._called[client].update(_keys(call))

    def idle_tools(self, base: CarriedBase) -> list[Item]:
        name = base.session.client
        named = bool(base.session.recording) or not (client := find_client(name)) or client.transcripts_name_builtins
        tools = (i for i in base.items if i.category in _TOOL_CATEGORIES and (named or i.category != "builtin_tools"))
        return [item for item in tools if _is_idle(item, self._called[name], name)]


def unused_tools(carried: Iterable[CarriedBase], use: Use) -> list[Unused]:
    turns: Counter[tuple[str, str, str]] = Counter()
    paid: Counter[tuple[str, str, str]] = Counter()
    sessions: dict[tuple[str, str, str], set[str]] = defaultdict(set)
    for base in carried:
        for item in use.idle_tools(base):
            key = (item.category, item.source, item.name)
            turns[key] += base.turns
            paid[key] += base.turns * item.tokens
            sessions[key].add(base.session.id)
    return [Unused(*key, round(n / turns[key]), turns[key], n, len(sessions[key])) for key, n in paid.most_common()]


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
