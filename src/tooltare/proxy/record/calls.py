"""The tool calls of a reply, and how each ended, which only the next request shows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import msgspec

from tooltare.clients.content import content_of, subject_of
from tooltare.clients.markers import markers_of
from tooltare.clients.outcomes import outcome_of
from tooltare.measure.bill import Bill
from tooltare.models.prompt import TOOL_NAME, Prompt, ToolCall, ToolResult
from tooltare.store.calls import Outcome
from tooltare.store.turns import TurnCall
from tooltare.text import printable


def made_calls(
    calls: Sequence[ToolCall], prompt: Prompt, bill: Bill, servers: Collection[str], session: str, time: float
) -> Iterator[TurnCall]:
    """One for each tool reached: a call that runs code may reach several."""
    offered = {tool.name for tool in prompt.tools}
    deferred = {item.name for item in bill.items if item.category == "deferred_listing"}
    own = {item.name for item in bill.items if item.category == "builtin_tools"}
    subjects = {item.name for item in bill.items if item.category in ("skills", "agents")}
    for position, written in enumerate(calls):
        call = replace(written, name=prompt.name_of(written))
        owners = markers_of(bill.client).called(call, servers)
        known = call.name in offered or call.name in deferred or (owners and deferred) or prompt.stored
        outcome: Outcome | None = None if known else "unknown_tool"
        owners += [("", name) for name in markers_of(bill.client).builtins_called(call) if name in own]
        owners = owners if owners and known else [("", call.name)]
        for nth, (server, tool) in enumerate(owners):
            name = (call.id or f"{time}.{position}") + (f"#{nth}" if nth else "")
            names = printable(call.name), printable(server), printable(tool)
            kind, program = content_of(server, tool, call.arguments.encode(errors="replace"))
            program = "" if kind == "reads" else printable(program)
            yield TurnCall(session, name, time, *names, outcome, 0, _subject(call, subjects), kind, program)


def settled_calls(waiting: Sequence[TurnCall], prompt: Prompt, bill: Bill) -> Iterator[TurnCall]:
    """Those of the waiting calls whose results are in this request."""
    results = list(_weighed(prompt, bill))
    by_id = {result.id: (result, tokens) for result, tokens in results}
    # Gemini's replies give a call no id, and their results come last, in the same order.
    by_order = dict(zip(reversed(waiting), reversed(results), strict=False))
    for call in waiting:
        original, extra, _ = call.id.partition("#")
        found = by_id.get(original) or by_order.get(call)
        if found and (found[0].id == original or found[0].name == call.name):
            result, tokens = found
            outcome = call.outcome or outcome_of(result.text, failed=markers_of(bill.client).failed(result))
            yield msgspec.structs.replace(call, outcome=outcome, result_tokens=0 if extra else tokens)


def _weighed(prompt: Prompt, bill: Bill) -> Iterator[tuple[ToolResult, int]]:
    """In a bill, a result is one part for its text and one for each attachment."""
    sizes = (part.tokens for part in bill.parts if part.category == "tool_results")
    for result in prompt.results:
        yield result, sum(next(sizes, 0) for _ in range(1 + len(result.media)))


def _subject(call: ToolCall, listed: Collection[str]) -> str:
    """A name that the prompt lists, or one that looks like a tool's. Any other argument is conversation text."""
    arguments = msgspec.Raw(call.arguments.encode(errors="replace"))
    readings = (subject_of(call.name, arguments, {call.name: kind}) for kind in ("skill", "agent"))
    kind, name = next(filter(None, readings), ("", ""))
    return name if name in listed or (kind == "tool" and TOOL_NAME.fullmatch(name)) else ""
