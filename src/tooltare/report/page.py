"""The pages of `measure` and `audit`."""

from dataclasses import replace
from pathlib import Path

from tooltare.audit.audit import Audit
from tooltare.clients.registry import title_of
from tooltare.measure.bill import Bill, Item
from tooltare.report.audit import headline, saving, warnings
from tooltare.report.bill import verdict
from tooltare.report.breakdown import TITLES, change_table, item_table, stack, tree
from tooltare.report.html import write_page
from tooltare.report.view import Figure, Node, Page, Section, Stack, known, percent, signed, words
from tooltare.text import summary

DESCRIPTION_CHARS = 200


def write_bill(path: Path, bill: Bill, *, before: Bill | None = None) -> None:
    """The page of one request, or of the change from another."""
    ceiling = f"of a window of {bill.ceiling:,}" if bill.ceiling else "the ceiling is unknown"
    page = Page(
        "What the request carries",
        (" · ".join(filter(None, (title_of(bill.client), bill.model))), *bill.notes),
        (
            Figure("Request", words(bill.total_tokens), f"tokens, {bill.basis}"),
            Figure("Base", words(bill.base_tokens), f"{bill.item_basis}, carried before the task is read"),
            Figure("Left for work", words(known(bill.budget.left)), ceiling),
        ),
        (stack(bill.model, bill),),
        tree(bill.items, {}, bill.client),
        sections=(item_table("Items", bill),),
    )
    if before:
        change = signed(bill.total_tokens - before.total_tokens)
        page = replace(
            page,
            lines=(f"{verdict(before, bill)}.", *bill.notes),
            figures=(*page.figures, Figure("Change", change.text, f"from {before.total_tokens:,}")),
            stacks=(stack("Before", before, in_window=False), stack("After", bill, in_window=False)),
            sections=(change_table(before, bill), *page.sections),
        )
    write_page(path, page)


def write_audit(path: Path, audit: Audit) -> None:
    tools = [(server.name, tool) for server in audit.servers for tool in server.tools]
    items = [Item("mcp_tools", server, tool.name, tool.tokens) for server, tool in tools]
    descriptions = {(server, tool.name): summary(tool.description, DESCRIPTION_CHARS) for server, tool in tools}
    boxes = tree(items, descriptions)
    heaviest = sorted(tools, key=lambda pair: -pair[1].tokens)
    rows = tuple((server, t.name, t.tokens, descriptions[server, t.name]) for server, t in heaviest)
    # A server's error may quote its command line or its output, which a page that is passed on must not hold.
    answered = replace(audit, servers=tuple(server for server in audit.servers if not server.error))
    silent = [f"{server.name} is left out: it gave no list." for server in audit.servers if server.error]
    page = Page(
        "What the MCP servers weigh",
        (f"{headline(audit)}.", *saving(audit).splitlines(), *warnings(answered), *silent),
        stacks=(
            _share("Sent in full", audit.total_tokens, audit.ceiling),
            _share("With the gateway", audit.gateway_tokens, audit.ceiling),
        ),
        tree=boxes and boxes.children[0],
        sections=(_servers(answered), Section("Tools", (), ("Server", "Tool", ">Tokens", "Description"), rows)),
    )
    write_page(path, page)


def _share(label: str, tokens: int, ceiling: int | None) -> Stack:
    remark = f"{tokens / ceiling:.2%} of a window of {ceiling:,}" if ceiling else ""
    return Stack(label, remark, (Node(TITLES["mcp_tools"], tokens, "mcp_tools"),) if tokens else ())


def _servers(audit: Audit) -> Section:
    rows = tuple(
        (server.name, len(server.tools), server.tokens, percent(server.tokens / (audit.total_tokens or 1)))
        for server in sorted(audit.servers, key=lambda server: -server.tokens)
    )
    return Section("Servers", (), ("Server", ">Tools", ">Tokens", ">Share"), rows)
