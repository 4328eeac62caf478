"""Figures about tool calls: how often they failed, how often a search led nowhere, and what results weigh."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from tooltare.clients.transcripts import Session, ToolCall
from tooltare.history.recordings import BYTES_PER_TOKEN
from tooltare.store.calls import Outcome

ERRORS: tuple[Outcome, ...] = ("unknown_tool", "bad_arguments", "refused", "server_error", "tool_error")
Z_95 = 1.96


@dataclass(frozen=True)
class Reliability:
    calls: int  # that the model made and that ended: a script is one, and a search is none
    errors: dict[str, int]
    error_rate: float | None
    error_interval: tuple[float, float] | None  # 95%
    calls_in_scripts: int
    searches: int
    searches_without_call: int  # followed by another search, or by nothing
    failed_requests: int  # that the provider refused or never answered


def in_script(call: ToolCall) -> bool:
    return call.logged is not None and call.logged.kind == "call" and call.logged.script is not None


def reliability_of(sessions: Iterable[Session]) -> Reliability:
    outcomes: Counter[Outcome | None] = Counter()
    scripted = searches = fruitless = failed_requests = 0
    for session in sessions:
        own = [call for call in session.calls if not in_script(call)]
        outcomes.update(_outcome(call) for call in own)
        kinds = [call.logged.kind for call in own if call.logged]
        scripted += len(session.calls) - len(own)
        searches += kinds.count("search")
        fruitless += sum(pair == ("search", "search") for pair in pairwise([*kinds, "search"]))
        failed_requests += len(session.failed_requests)
    errors: dict[str, int] = {kind: outcomes[kind] for kind in ERRORS}
    failed = sum(errors.values())
    calls = failed + outcomes["ok"]
    rate, interval = (failed / calls, _wilson(failed, calls)) if calls else (None, None)
    return Reliability(calls, errors, rate, interval, scripted, searches, fruitless, failed_requests)


def _outcome(call: ToolCall) -> Outcome | None:
    """From the source that saw most. A transcript says only that a call failed."""
    if call.logged:
        return None if call.logged.kind == "search" else call.logged.outcome
    if call.recorded and call.recorded.outcome not in ("ok", None):
        return call.recorded.outcome
    if call.failed:
        return "tool_error"
    return call.recorded.outcome if call.recorded else "ok"


def _wilson(failed: int, calls: int) -> tuple[float, float]:
    centre, spread = failed + Z_95**2 / 2, Z_95 * math.sqrt(failed * (calls - failed) / calls + Z_95**2 / 4)
    return max((centre - spread) / (calls + Z_95**2), 0), min((centre + spread) / (calls + Z_95**2), 1)


@dataclass(frozen=True)
class Weight:
    """What one tool's results added to the window."""

    tool: str
    calls: int
    tokens: int
    largest: int
    basis: str


def heaviest_results(sessions: Iterable[Session]) -> list[Weight]:
    """Of what the model was shown, so without the results that stayed inside a script."""
    sizes: dict[str, list[int]] = defaultdict(list)
    estimated = set()
    for session in sessions:
        counted = {turn.time for turn in session.turns if turn.recorded and turn.recorded.item_basis == "counted"}
        for call in session.calls:
            recorded = call.recorded.result_tokens if call.recorded else 0
            if tokens := recorded or -(-call.result_bytes // BYTES_PER_TOKEN):
                sizes[call.name].append(tokens)
                if not (recorded and call.recorded and call.recorded.time in counted):
                    estimated.add(call.name)
    basis = dict.fromkeys(sizes, "counted") | dict.fromkeys(estimated, "estimated")
    weights = (Weight(name, len(own), sum(own), max(own), basis[name]) for name, own in sizes.items())
    return sorted(weights, key=lambda weight: -weight.tokens)
