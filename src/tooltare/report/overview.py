"""The overview that a bare `tooltare` prints."""

from collections.abc import Sequence

from tooltare.clients.registry import TERMINAL_NAMES
from tooltare.measure.advisor import Situation, overflow_lines
from tooltare.report.view import Clipped, Page, Section
from tooltare.text import plural
from tooltare.version import VERSION

TITLE = "What your agents carry"


def overview_page(situations: Sequence[Situation]) -> Page:
    """What each client carries, as far as its files show."""
    title = (f"tooltare {VERSION}: weigh what your agent carries, cut it, and weigh again.",)
    commands = "`tooltare --help` lists the commands."
    if not situations:
        found = (
            "No client was found here. `tooltare measure FILE` weighs a saved request; `tooltare demo` shows the rest."
        )
        return Page(TITLE, title, notes=(found, commands))

    def tokens(situation: Situation, *categories: str) -> int:
        return sum(item.tokens for item in situation.items if item.category in categories)

    rows = tuple(
        (
            s.client.title if s.client else "",
            Clipped(s.model),
            tokens(s, "instructions"),
            tokens(s, "skills", "agents"),
            f"{plural(s.unlisted, 'server')} not weighed"
            if s.unlisted
            else tokens(s, "mcp_tools", "deferred_listing", "mcp_instructions"),
        )
        for s in situations
    )
    headers = ("Client", "Model", ">Instructions", ">Skills, agents", ">MCP")
    name = next((s.client.name for s in situations if s.client and s.client.name in TERMINAL_NAMES), None)
    exact = f"`tooltare measure -- {name}` weighs a real request" if name else "`tooltare audit` weighs the servers"
    return Page(
        TITLE,
        title,
        sections=(Section("Clients", (), headers, rows, limit=None),),
        closing=tuple(overflow_lines(situations)),
        notes=(
            "These are tokens in each request, estimated from your files. Nothing was started.",
            f"{exact}. {commands}",
        ),
    )
