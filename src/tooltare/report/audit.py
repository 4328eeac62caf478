"""The page of an audit."""

from collections.abc import Sequence

from tooltare.audit.audit import Audit, ClientBill, ServerBill
from tooltare.clients.labels import Item
from tooltare.measure.advisor import Situation, overflow_lines
from tooltare.report.bill import TITLES, tree
from tooltare.report.view import TERMINAL_ROWS, Bar, Clipped, Figure, Node, Page, Section, Stack, percent
from tooltare.text import plural, summary

TITLE = "What the MCP servers weigh"
NOTHING = "No MCP server was found. Add one to a client or to tooltare.toml, or name a file with --config."
DESCRIPTION_CHARS = 200
FEW_ROWS = 3
MANY_ROWS = 10
LINE_CHARS = 100


def audit_page(audit: Audit, situations: Sequence[Situation] = (), *, everything: bool = False) -> Page:
    """`situations` give each client's ceiling. Unless `everything` is set, servers' errors are cut short."""
    if not audit.servers:
        return Page(TITLE, (f"Lane {audit.lane} has no server." if audit.lane else NOTHING,))
    failed = [server for server in audit.servers if server.error]
    errors = _errors(failed, everything)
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
    by_tool = Section("Tools", (), ("Server", "Tool", ">Tokens", "Description"), rows, limit=FEW_ROWS)
    return Page(
        TITLE,
        _headline(audit),
        left_out,
        stacks=(
            _share("Sent in full", audit.total_tokens, audit.ceiling),
            _share("With the gateway", audit.gateway_tokens, audit.ceiling),
        ),
        tree=boxes and boxes.children[0],
        sections=tuple(section for section in (_servers(audit), by_tool, _clients(audit)) if section.rows),
        closing=(*_savings(audit), *overflow_lines(situations)),
        notes=notes,
        warnings=errors,
    )


def _errors(failed: Sequence[ServerBill], everything: bool) -> tuple[str, ...]:
    texts = [f"{server.name} {(server.error or '').rstrip('.')}." for server in failed]
    if everything:
        return tuple(texts)
    # The first line says what happened, and the last line of the server's own output usually says why.
    short = (" ".join(dict.fromkeys((text.splitlines()[0], text.splitlines()[-1].strip()))) for text in texts)
    more = [f"{len(texts) - FEW_ROWS:,} more servers gave no list. --all shows why."] if len(texts) > FEW_ROWS else []
    return (*(text[: 2 * LINE_CHARS] for text in list(short)[:FEW_ROWS]), *more)


def _headline(audit: Audit) -> tuple[str, ...]:
    """Where the clients are known, it leads with what they really send, since some send far less than the total."""
    listed = [server for server in audit.servers if not server.error]
    lane = f" in lane {audit.lane}" if audit.lane else ""
    tools = f"{plural(sum(len(server.tools) for server in listed), 'tool')} of {plural(len(listed), 'server')}{lane}"
    weight = f"{plural(audit.total_tokens, 'token')} ({audit.basis}) on {audit.model}"
    if not audit.clients:
        return (f"{tools}: {weight}",)
    paid = ", ".join(f"{client.sent_tokens:,} in {client.title}" for client in _heaviest(audit))
    return f"Tokens for MCP in each request: {paid}", f"{tools}, if all were sent in full: {weight}"


def _heaviest(audit: Audit) -> list[ClientBill]:
    return sorted(audit.clients, key=lambda client: -client.sent_tokens)[:FEW_ROWS]


def _savings(audit: Audit) -> list[str]:
    """A saving is against what would really be sent, so where the clients are known each has its own."""
    if audit.clients:
        return [_client_saving(client) for client in _heaviest(audit) if client.tools]
    total, gateway = audit.total_tokens, audit.gateway_tokens
    window = "The window is not known: give it with --ceiling."
    if audit.ceiling:
        window = f"Sent in full, they take {total / audit.ceiling:.1%} of a window of {audit.ceiling:,}."
    outcome = f"{total - gateway:,} fewer than that" if gateway < total else "so it saves nothing here"
    return [window, f"The gateway's list would take {plural(gateway, 'token')}, {outcome}."]


def _client_saving(client: ClientBill) -> str:
    saved = client.sent_tokens - client.gateway_tokens
    if client.over_cap:
        return f"{client.title} can't send all of its tools, so what the gateway saves it is not known."
    if client.defers:
        outcome = f"save it {saved:,} tokens" if saved > 0 else f"add {-saved:,} tokens"
        return f"{client.title} defers MCP tools, so the gateway would {outcome} in each request."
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
    # The screen has room for more of them while there is little else to say.
    limit = TERMINAL_ROWS if len(audit.clients) > 2 or len(servers) < len(audit.servers) else MANY_ROWS
    return Section("Servers", (), ("Server", ">Tools", ">Tokens", ">Share", ""), rows, limit=limit)


def _clients(audit: Audit) -> Section:
    rows = tuple(
        (c.title, Clipped(c.model), len(c.servers), c.tools, c.sent_tokens, c.tokens, c.gateway_tokens)
        for c in sorted(audit.clients, key=lambda client: -client.sent_tokens)
    )
    headers = ("Client", "Model", ">Servers", ">Tools", ">Sent now", ">In full", ">With the gateway")
    return Section("Clients", (), headers, rows)
