"""The terminal views of a gateway: its health for `status`, and its log for `log`."""

import shlex
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tooltare.gateway.health import Health, ServerHealth
from tooltare.report.terminal import console, plain, table
from tooltare.store.calls import SAVED_RUN, Call
from tooltare.text import first_few
from tooltare.tools.names import identifier

MAX_CALLS_SHOWN = 20
MAX_CHANGES_SHOWN = 10
_STYLES = {"ok": "green", "starting": "yellow", "failed": "red"}


def print_health(health: Health) -> None:
    out = console()
    grid = table("Server", "State", ">Read", ">Write", ">Destructive", ">Start")
    for server in health.servers:
        start = "" if server.seconds is None else f"{server.seconds:.1f} s"
        state = plain(server.state, _STYLES[server.state])
        grid.add_row(plain(server.name), state, *map(plain, server.risks.values()), start)
    out.print(grid)
    lines = [f"{server.name} {server.error}" for server in health.servers if server.error]
    if any(server.state == "starting" for server in health.servers):
        lines.append("To wait for the servers that are still starting, run `tooltare status --wait`.")
    lines += (line for server in health.servers for line in _change_lines(server))
    lines += health.warnings
    lines.append(f"Mode: {health.mode}" + (f", in the lane {health.lane}." if health.lane else ", with no lane."))
    lines.append(f"Search: {health.search.mode}" + (f" ({health.search.reason})." if health.search.reason else "."))
    out.print(plain("\n" + "\n".join(lines)), soft_wrap=True)


def _change_lines(server: ServerHealth) -> Iterator[str]:
    for tool in server.changes:
        if tool.held:
            yield f"{tool.name} was a {tool.was} tool and now claims to be a {tool.now} tool. It stays {tool.was}."
    if others := [tool.name for tool in server.changes if not tool.held]:
        yield f"New definitions, in the same class: {first_few(others, MAX_CHANGES_SHOWN)}."
    if server.changes:
        read, accept = f"tooltare search {server.changes[0].name}", f"tooltare accept {shlex.quote(server.name)}"
        yield f"To read a definition: `{read}`. To accept the changes: `{accept}`."


def log_lines(calls: Sequence[Call]) -> Iterator[str]:
    """A script's own lines are not indented, so that they can be copied and run."""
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
            max_risk = call.tool.removeprefix("call_tool_")
            yield f"# To run it again: tooltare log {call.script} | tooltare script --ceiling {max_risk} -"
            yield f"{(call.code or '').rstrip()}\n"
        elif call.script is None:
            yield f"{when}  {_figures(call)}  {_name(call)}"
        elif call.script.startswith(SAVED_RUN):  # shown even without its saved script's row, which a kill loses
            yield f"{when}  {_figures(call)}    {_name(call)}"


def _figures(call: Call) -> str:
    return f"{call.outcome:13} {call.seconds * 1000:>8,.0f} ms {call.result_bytes:>11,} B"


def _name(call: Call) -> str:
    return f"{identifier(call.server)}.{identifier(call.tool)}" if call.server else call.tool or "(unknown name)"
