"""The page of an audit."""

from tooltare.audit.audit import Audit, ClientBill
from tooltare.clients.labels import Item
from tooltare.clients.registry import TERMINAL_NAMES
from tooltare.report.bill import TITLES, tree
from tooltare.report.view import Bar, Clipped, Figure, Node, Page, Section, Stack, percent
from tooltare.text import plural, summary

TITLE = "What the MCP servers weigh"
NOTHING = "No MCP server was found. Add one to a client or to tooltare.toml, or name a file with --config."
DESCRIPTION_CHARS = 200


def audit_page(audit: Audit) -> Page:
    if not audit.servers:
        return Page(TITLE, (f"Lane {audit.lane} has no server." if audit.lane else NOTHING,))
    failed = [server for server in audit.servers if server.error]
    errors = tuple(f"{server.name} {server.error.rstrip('.')}." for server in audit.servers if server.error)
    left_out = tuple(Figure("Not listed", s.name, f"{s.name} is left out: it gave no list.") for s in failed)
    notes = tuple(
        f"{client.title} takes at most {client.tool_cap} tools, and has {client.tools}. Use the gateway or a lane."
        for client in audit.clients
        if client.over_cap
    )
    if not audit.total_tokens:
        lines = ("The servers that answered have no tool to list.",) if len(failed) < len(audit.servers) else ()
        return Page(TITLE, lines, left_out, notes=notes, warnings=errors)
    tools = sorted(((s.name, tool) for s in audit.servers for tool in s.tools), key=lambda pair: -pair[1].tokens)
    descriptions = {(server, tool.name): summary(tool.description, DESCRIPTION_CHARS) for server, tool in tools}
    boxes = tree((Item("mcp_tools", server, tool.name, tool.tokens) for server, tool in tools), descriptions)
    rows = tuple((server, t.name, t.tokens, Clipped(descriptions[server, t.name])) for server, t in tools)
    by_tool = Section("Tools", (), ("Server", "Tool", ">Tokens", "Description"), rows)
    return Page(
        TITLE,
        (_headline(audit),),
        left_out,
        stacks=(
            _share("Sent in full", audit.total_tokens, audit.ceiling),
            _share("With the gateway", audit.gateway_tokens, audit.ceiling),
        ),
        tree=boxes and boxes.children[0],
        sections=tuple(section for section in (_servers(audit), by_tool, _clients(audit)) if section.rows),
        closing=tuple(_saving(audit).splitlines()),
        notes=notes,
        warnings=errors,
    )


def _headline(audit: Audit) -> str:
    listed = [server for server in audit.servers if not server.error]
    tools = plural(sum(len(server.tools) for server in listed), "tool")
    lane = f" in lane {audit.lane}" if audit.lane else ""
    weight = f"{plural(audit.total_tokens, 'token')} ({audit.basis}) on {audit.model}"
    return f"{tools} of {plural(len(listed), 'server')}{lane}: {weight}"


def _saving(audit: Audit) -> str:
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


def _share(label: str, tokens: int, ceiling: int | None) -> Stack:
    remark = f"{tokens / ceiling:.2%} of a window of {ceiling:,}" if ceiling else "the window is not known"
    segments = (Node(TITLES["mcp_tools"], tokens, "mcp_tools"), Node("Free", (ceiling or 0) - tokens, "left"))
    return Stack(label, remark, tuple(segment for segment in segments if segment.tokens > 0))


def _servers(audit: Audit) -> Section:
    servers = sorted((server for server in audit.servers if not server.error), key=lambda server: -server.tokens)
    rows = tuple(
        (s.name, len(s.tools), s.tokens, percent(s.tokens / audit.total_tokens), Bar(s.tokens / servers[0].tokens))
        for s in servers
    )
    return Section("Servers", (), ("Server", ">Tools", ">Tokens", ">Share", ""), rows, limit=None)


def _clients(audit: Audit) -> Section:
    rows = tuple((c.title, len(c.servers), c.tools, c.tokens, c.gateway_tokens) for c in audit.clients)
    headers = ("Client", ">Servers", ">Tools", ">Sent in full", ">With the gateway")
    return Section("Clients", (), headers, rows, limit=None)
