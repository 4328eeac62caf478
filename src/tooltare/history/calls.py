"""Figures about tool calls: how often they failed, how often a search led nowhere, and what results weigh."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tooltare.clients.transcripts import BYTES_PER_TOKEN, Session, ToolCall

# A call that the model wrote as text, and that its server did not parse, is a failed call that reached no tool.
ERRORS = ("unknown_tool", "bad_arguments", "refused", "server_error", "tool_error", "call_as_text")
Z_95 = 1.96


@dataclass(frozen=True)
class ToolErrors:
    """The failures of one tool."""

    tool: str
    calls: int  # whose outcome is known
    failed: int
    errors: dict[str, int]  # by kind


@dataclass(frozen=True)
class Reliability:
    """How the model's calls and requests ended."""

    calls: int  # that the model made and that are known to have succeeded or failed. A script is one, a search none
    errors: dict[str, int]
    error_rate: float | None
    error_interval: tuple[float, float] | None  # 95%
    unknown_outcomes: int  # calls that are left out, since no source shows how they ended
    cancelled: int  # calls that are left out, since the user stopped them
    by_tool: tuple[ToolErrors, ...]  # most failures first
    calls_in_scripts: int
    searches: int
    searches_without_call: int  # followed by another search, or by nothing
    failed_requests: int  # that the provider refused or never answered
    overflowed_requests: int  # those of them that were too long
    cut_requests: int  # that were answered, although the server dropped a part of them


def in_script(call: ToolCall) -> bool:
    return call.logged is not None and call.logged.kind == "call" and call.logged.script is not None


def reliability_of(sessions: Sequence[Session]) -> Reliability:
    by_tool: dict[str, Counter[str | None]] = defaultdict(Counter)
    scripted = searches = fruitless = 0
    for session in sessions:
        own = [call for call in session.calls if not in_script(call)]
        for call in own:
            if not (call.logged and call.logged.kind == "search"):
                by_tool[call.name][call.outcome] += 1
        kinds = [call.logged.kind for call in own if call.logged]
        scripted += len(session.calls) - len(own)
        searches += kinds.count("search")
        fruitless += sum(pair == ("search", "search") for pair in pairwise([*kinds, "search"]))
    requests = Counter(t.recorded.failure for s in sessions for t in (*s.turns, *s.failed_requests) if t.recorded)
    outcomes = sum(by_tool.values(), Counter[str | None]({"call_as_text": requests["call_as_text"]}))
    errors = {kind: outcomes[kind] for kind in ERRORS}
    failed = sum(errors.values())
    calls = failed + outcomes["ok"]
    tools = (_errors_of(tool, own) for tool, own in by_tool.items())
    return Reliability(
        calls=calls,
        errors=errors,
        error_rate=failed / calls if calls else None,
        error_interval=_wilson(failed, calls) if calls else None,
        unknown_outcomes=outcomes[None],
        cancelled=outcomes["cancelled"],
        by_tool=tuple(sorted((tool for tool in tools if tool.failed), key=lambda tool: -tool.failed)),
        calls_in_scripts=scripted,
        searches=searches,
        searches_without_call=fruitless,
        failed_requests=sum(len(session.failed_requests) for session in sessions),
        overflowed_requests=requests["overflow"],
        cut_requests=requests["cut"],
    )


def _errors_of(tool: str, outcomes: Counter[str | None]) -> ToolErrors:
    errors = {kind: outcomes[kind] for kind in ERRORS if outcomes[kind]}
    return ToolErrors(tool, sum(errors.values()) + outcomes["ok"], sum(errors.values()), errors)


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
