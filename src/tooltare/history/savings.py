"""What the gateway and `fit` saved, net of what they added. A negative figure is a cost.

`fit` records its own figures. For the gateway, a session is replayed turn by turn. What a call kept out of the window,
or put into it, stays so until a compaction. A turn that only served the gateway is charged whole. Turns that a script
made needless earn nothing.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, get_args

from tooltare.clients.base import Client
from tooltare.clients.registry import find_client
from tooltare.clients.transcripts import BYTES_PER_TOKEN, Session, ToolCall, Turn
from tooltare.history.calls import in_script
from tooltare.history.windows import ceiling_of
from tooltare.jsondata import JsonObject, as_string
from tooltare.measure.client_costs import ClientCosts, ServerTool
from tooltare.models.model import DEFAULT_MODEL, model_named
from tooltare.models.prices import price
from tooltare.store.calls import Call, read_tool_list
from tooltare.store.database import open_store
from tooltare.tools.names import RESERVED_SERVER, identifier


@dataclass(frozen=True)
class Baseline:
    """What a client would have sent without the gateway."""

    client: Client | None
    standing: int  # the tokens of each request that the gateway's tool list saves; negative when it costs
    load: Callable[[str, str], int]  # the tokens of a definition that the client would have fetched on first use

    def shown(self, result_bytes: int) -> int:
        """How much of a result the client would have shown to the model."""
        if self.client and (cut := self.client.format.output_cut) and result_bytes > cut:
            return self.client.preview_bytes or cut
        return result_bytes


def _baseline_of(session: Session, price: Callable[..., Baseline]) -> Baseline | None:
    if not ((gateway := session.gateway) and gateway.listed_digest and gateway.served_digest):
        return None
    client = find_client(session.client)
    model = session.model or (client and client.assumed_model) or DEFAULT_MODEL
    # A recording shows deferral that the user has turned off. A lane may have turned it off by itself.
    base = next((turn.base for turn in session.main_turns if turn.recorded), None)
    left_on = bool(session.lane) or base is None or any(item.category == "deferred_listing" for item in base)
    defers = bool(client and client.can_defer(model) and (left_on or not client.deferral_is_optional))
    return price(client, model, gateway.listed_digest, gateway.served_digest, gateway.mode, defers)


def _priced_baseline(client: Client | None, model: str, listed: str, served: str, mode: str, defers: bool) -> Baseline:
    """An unknown client is taken to send every schema and every result whole."""
    costs, cap = ClientCosts(client, model_named(model), defers), client.format.tool_cap if client else None
    with open_store() as store:
        given = [(RESERVED_SERVER, tool) for tool in read_tool_list(store, listed)[:cap]]
        own = [_served_tool(tool) for tool in read_tool_list(store, served)[:cap]]
    by_name = {(identifier(server), identifier(tool["name"])): (server, tool) for server, tool in own}

    @cache
    def load(server: str, tool: str) -> int:
        found = by_name.get((identifier(server), identifier(tool)))
        return costs.definition(*found) if found and defers and mode != "direct" else 0

    # The four tools of search mode are always loaded. Directly listed ones are deferred like any others.
    paid = costs.sent(given) if mode == "direct" else costs.in_full(given)
    return Baseline(client, costs.sent(own) - paid, load)


def _served_tool(tool: JsonObject) -> ServerTool:
    """The log names each of the servers' own tools `server__tool`."""
    server, _, name = as_string(tool.get("name")).partition("__")
    return server, tool | {"name": name}


type Line = Literal["standing", "loaded_definitions", "results", "searches", "scripts", "detours", "extra_turns"]

LINES: tuple[Line, ...] = get_args(Line.__value__)
# No more can be kept out of a window than would have fitted in it. This stands in for an unknown ceiling.
USUAL_CEILING = 200_000
_REJECTED = ("unknown_tool", "bad_arguments", "refused")


@dataclass(frozen=True)
class Savings:
    """The gateway's net saving, by line. Its fields are the keys of `savings` in the JSON report."""

    basis: str
    sessions: int
    window_tokens: dict[str, int]  # by line, at the end of the mean session
    net_window_tokens: int
    sessions_with_turns: int  # the figures below are over these
    input_tokens: dict[str, int]  # by line, over all their turns
    net_input_tokens: int
    extra_turns: int
    net_usd: float | None


class _Replay:
    """Follows one session, and keeps the difference between its window and its baseline's."""

    def __init__(self, baseline: Baseline, room: int) -> None:
        self._baseline, self._room = baseline, room
        self._loaded: set[tuple[str, str]] = set()
        self._finished: set[str | None] = {None}  # the scripts that ran to their end
        self._fetched: set[tuple[str, str, int, int]] = set()
        self._cached = 0  # of the difference, what the turn before already held
        self.window: dict[Line, float] = dict.fromkeys(LINES, 0) | {"standing": baseline.standing}
        self.input: dict[Line, float] = dict.fromkeys(LINES, 0)
        self.extra_turns = 0
        self.usd: float | None = 0

    def call(self, call: Call) -> None:
        spent = (call.sent_bytes + call.shown_bytes) / BYTES_PER_TOKEN
        if call.kind != "call":
            self.window["searches" if call.kind == "search" else "scripts"] -= spent
            if call.outcome == "ok":
                self._finished.add(call.script)
        elif _is_detour(call):
            self.window["detours"] -= 0 if call.script else spent
        elif call.script in self._finished:
            self.window["results"] = min(self.window["results"] + self._kept_out(call), self._room)
            if (call.server, call.tool) not in self._loaded:
                self._loaded.add((call.server, call.tool))
                self.window["loaded_definitions"] += self._baseline.load(call.server, call.tool)

    def _kept_out(self, call: Call) -> float:
        """A script fetches again what the one before it had. A model that had read it would not."""
        likeness = (call.server, call.tool, call.sent_bytes, call.result_bytes)
        if call.script and likeness in self._fetched:
            return 0
        self._fetched.add(likeness)
        return (self._baseline.shown(call.result_bytes) - self._baseline.shown(call.shown_bytes)) / BYTES_PER_TOKEN

    def turn(self, turn: Turn, *, extra: bool) -> None:
        if turn.compacted:
            self.window = dict.fromkeys(LINES, 0) | {"standing": self._baseline.standing}
            self._loaded.clear()
            self._fetched.clear()
            self._cached = self._baseline.standing
        paid = price(turn.model, turn.time, turn.usage) if turn.usage else None
        if extra:
            self.extra_turns += 1
            self.input["extra_turns"] -= turn.input_tokens
            without: float | None = 0
        else:
            for line, tokens in self.window.items():
                self.input[line] += tokens
            without = self._cost_without(turn)
        self.usd = None if self.usd is None or paid is None or without is None else self.usd + without - paid

    def _cost_without(self, turn: Turn) -> float | None:
        """The difference is billed as the rest of this turn was: at the cached price where the cache was read."""
        if not (usage := turn.usage):
            return None
        difference = round(sum(self.window.values()))
        read = self._cached if usage.cache_read else 0
        written = difference - read if usage.cache_write else 0
        self._cached = difference
        larger = replace(
            usage,
            input=usage.input + difference,
            cache_read=usage.cache_read + read,
            cache_write=usage.cache_write + written,
            cache_write_1h=usage.cache_write_1h + (written if usage.cache_write_1h else 0),
        )
        return price(turn.model, turn.time, larger)


def savings_of(sessions: Iterable[Session], ceiling: int | None) -> Savings | None:
    """None when no session had a gateway. `ceiling` is the user's own figure."""
    priced = cache(_priced_baseline)  # many sessions share their tool lists
    served = ((session, _baseline_of(session, priced)) for session in sessions)
    replays = [(session, _replay(session, baseline, ceiling)) for session, baseline in served if baseline]
    if not replays:
        return None
    followed = [replay for session, replay in replays if session.main_turns]
    window: dict[str, int] = {
        line: round(sum(replay.window[line] for _, replay in replays) / len(replays)) for line in LINES
    }
    sent: dict[str, int] = {line: round(sum(replay.input[line] for replay in followed)) for line in LINES}
    prices = [replay.usd for replay in followed if replay.usd is not None]
    return Savings(
        basis="estimated",
        sessions=len(replays),
        window_tokens=window,
        net_window_tokens=sum(window.values()),
        sessions_with_turns=len(followed),
        input_tokens=sent,
        net_input_tokens=sum(sent.values()),
        extra_turns=sum(replay.extra_turns for replay in followed),
        net_usd=sum(prices) if prices and len(prices) == len(followed) else None,
    )


def _replay(session: Session, baseline: Baseline, ceiling: int | None) -> _Replay:
    turns = session.main_turns
    ceiling = ceiling or (ceiling_of(turns) if turns else None) or USUAL_CEILING
    used = max((turn.input_tokens for turn in turns), default=0)
    replay = _Replay(baseline, max(ceiling - used - baseline.standing, 0))
    calls = [call for call in session.calls if not call.subagent]
    done = 0
    for turn, end in zip([None, *turns], [*(turn.time for turn in turns), float("inf")], strict=True):
        start = done
        while done < len(calls) and calls[done].time < end:
            done += 1
        if turn:
            replay.turn(turn, extra=_only_served_gateway(calls[start:done]))
        for call in calls[start:done]:
            if call.logged:
                replay.call(call.logged)
    return replay


def _only_served_gateway(calls: Sequence[ToolCall]) -> bool:
    own = [call.logged for call in calls if not in_script(call)]
    return bool(own) and all(call and (call.kind == "search" or _is_detour(call)) for call in own)


def _is_detour(call: Call) -> bool:
    """Reading a shortened result back, a call that the gateway turned away, or a script that failed."""
    failed = call.outcome != "ok" if call.kind == "script" else call.outcome in _REJECTED
    return failed or call.server == RESERVED_SERVER


@dataclass(frozen=True)
class FitSavings:
    """What `fit` did to the turns that passed through it. All are tokens, but for the counts of sessions and rounds."""

    basis: str
    sessions: int
    turns: int
    came_tokens: int  # as the clients sent them
    sent_tokens: int  # as the model got them
    hidden_rounds: int
    hidden_tokens: int
    lost_cache_tokens: int
    net_tokens: int


def fit_savings_of(sessions: Iterable[Session]) -> FitSavings | None:
    fitted = [(s.id, t.recorded, t.recorded.fit) for s in sessions for t in s.turns if t.recorded and t.recorded.fit]
    if not fitted:
        return None
    figures = [fit for _, _, fit in fitted]
    return FitSavings(
        basis="counted" if all(turn.item_basis == "counted" for _, turn, _ in fitted) else "estimated",
        sessions=len({session for session, _, _ in fitted}),
        turns=len(figures),
        came_tokens=sum(fit.came_tokens for fit in figures),
        sent_tokens=sum(fit.sent_tokens for fit in figures),
        hidden_rounds=sum(fit.hidden_rounds for fit in figures),
        hidden_tokens=sum(fit.hidden_tokens for fit in figures),
        lost_cache_tokens=sum(fit.lost_cache_tokens for fit in figures),
        net_tokens=sum(fit.saved for fit in figures),
    )
