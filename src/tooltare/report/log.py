"""The terminal view of the gateway's log. A script's own lines are not indented, so they can be run as they stand."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tooltare.catalog.names import identifier
from tooltare.store.calls import Call

MAX_CALLS_SHOWN = 20


def log_lines(calls: Sequence[Call]) -> Iterator[str]:
    made: dict[str | None, list[Call]] = defaultdict(list)
    for call in calls:
        if call.kind == "call":
            made[call.script].append(call)
    for call in calls:
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(call.time))
        if call.kind == "script":
            own = made[call.script]
            yield f"{when}  {_figures(call)}  script {call.script} through {call.tool}"
            yield from (f"{'':19}  {_figures(inner)}    {_name(inner)}" for inner in own[:MAX_CALLS_SHOWN])
            if len(own) > MAX_CALLS_SHOWN:
                yield f"{'':19}  and {len(own) - MAX_CALLS_SHOWN:,} more calls"
            ceiling = call.tool.removeprefix("call_tool_")
            yield f"# To run it again: tooltare log {call.script} | tooltare script --ceiling {ceiling} -"
            yield f"{(call.code or '').rstrip()}\n"
        elif call.script is None:
            yield f"{when}  {_figures(call)}  {_name(call)}"


def _figures(call: Call) -> str:
    return f"{call.outcome:13} {call.seconds * 1000:>8,.0f} ms {call.result_bytes:>11,} B"


def _name(call: Call) -> str:
    return f"{identifier(call.server)}.{identifier(call.tool)}" if call.server else call.tool or "(unknown name)"
