"""The terminal view of `status`."""

from tooltare.gateway.health import Health
from tooltare.report.terminal import console, plain, table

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
    lines += health.warnings
    lines.append(f"Mode: {health.mode}" + (f", in the lane {health.lane}." if health.lane else ", with no lane."))
    lines.append(f"Search: {health.search.mode}" + (f" ({health.search.reason})." if health.search.reason else "."))
    out.print(plain("\n" + "\n".join(lines)), soft_wrap=True)
