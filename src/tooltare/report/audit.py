"""An audit in the terminal."""

from rich.table import Table

from tooltare.audit.audit import Audit, ClientBill
from tooltare.clients.registry import TERMINAL_NAMES
from tooltare.report.bill import BAR_WIDTH, HEAVIEST
from tooltare.report.terminal import bar, console, plain, table
from tooltare.text import plural

NOTHING = "No MCP server was found. Add one to a client or to tooltare.toml, or name a file with --config."


def print_audit(audit: Audit, *, everything: bool = False) -> None:
    out = console()
    if not audit.servers:
        out.print(plain(f"Lane {audit.lane} has no server." if audit.lane else NOTHING))
        return
    if audit.total_tokens:
        out.print(plain(headline(audit), "bold"), soft_wrap=True)
        for grid in (_servers(audit), _tools(audit, everything), _clients(audit)):
            if grid.row_count:
                out.print(grid, "")
        out.print(plain(saving(audit), "bold"), soft_wrap=True)
    elif not all(server.error for server in audit.servers):
        out.print(plain("The servers that answered have no tool to list."))
    for warning in warnings(audit):
        out.print(plain(warning, "yellow"), soft_wrap=True)


def headline(audit: Audit) -> str:
    listed = [server for server in audit.servers if not server.error]
    tools = plural(sum(len(server.tools) for server in listed), "tool")
    lane = f" in lane {audit.lane}" if audit.lane else ""
    weight = f"{plural(audit.total_tokens, 'token')} ({audit.basis}) on {audit.model}"
    return f"{tools} of {plural(len(listed), 'server')}{lane}: {weight}"


def saving(audit: Audit) -> str:
    """A saving is against what would really be sent, so where the clients are known each has its own."""
    total, gateway = audit.total_tokens, audit.gateway_tokens
    window = "The window is not known: give it with --ceiling."
    if audit.ceiling:
        window = f"Sent in full, they take {total / audit.ceiling:.1%} of a window of {audit.ceiling:,}."
    if audit.clients:
        return "\n".join([window, *(_client_saving(client) for client in audit.clients if client.tools)])
    outcome = f"{total - gateway:,} fewer than that" if gateway < total else "so it saves nothing here"
    return f"{window}\nThe gateway's list would take {plural(gateway, 'token')}, {outcome}."


def _client_saving(client: ClientBill) -> str:
    if client.defers:
        measured = f" See `tooltare measure -- {client.name}`." if client.name in TERMINAL_NAMES else ""
        return f"{client.title} defers MCP tools by default, so the gateway saves it little or nothing.{measured}"
    if client.over_cap:
        return f"{client.title} can't send all of its tools, so what the gateway saves it is not known."
    saved = client.tokens - client.gateway_tokens
    return f"The gateway would save {client.title} {f'{saved:,} tokens in each request' if saved > 0 else 'nothing'}."


def warnings(audit: Audit) -> list[str]:
    lines = [f"{server.name} {server.error.rstrip('.')}." for server in audit.servers if server.error]
    lines += [
        f"{client.title} takes at most {client.tool_cap} tools, and has {client.tools}. Use the gateway or a lane."
        for client in audit.clients
        if client.over_cap
    ]
    return lines


def _servers(audit: Audit) -> Table:
    grid = table("Server", ">Tools", ">Tokens", ">Share", "")
    servers = sorted(audit.servers, key=lambda server: -server.tokens)
    for server in servers:
        if server.error:
            grid.add_row(plain(server.name), "", "", "", plain("not listed", "yellow"))
            continue
        share = f"{server.tokens / audit.total_tokens:.0%}"
        cells = map(plain, (server.name, len(server.tools), server.tokens, share))
        grid.add_row(*cells, bar(server.tokens / servers[0].tokens, BAR_WIDTH))
    return grid


def _tools(audit: Audit, everything: bool) -> Table:
    grid = table("Tool" if everything else "Heaviest tools", "Server", ">Tokens")
    tools = sorted(
        ((tool, server) for server in audit.servers for tool in server.tools), key=lambda pair: -pair[0].tokens
    )
    for tool, server in tools if everything else tools[:HEAVIEST]:
        grid.add_row(plain(tool.name), plain(server.name), plain(tool.tokens))
    return grid


def _clients(audit: Audit) -> Table:
    grid = table("Client", ">Servers", ">Tools", ">Sent in full", ">With the gateway")
    for client in audit.clients:
        cells = (client.title, len(client.servers), client.tools, client.tokens, client.gateway_tokens)
        grid.add_row(*map(plain, cells))
    return grid
