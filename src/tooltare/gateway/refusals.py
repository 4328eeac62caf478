"""What the model is told when the gate stops a call: the cause, and what to send instead."""

from collections.abc import Sequence

from tooltare.catalog.catalog import SEPARATORS, Catalog
from tooltare.catalog.tool import Risk, Tool
from tooltare.gateway.scope import Scope
from tooltare.gateway.stock import Stock
from tooltare.store.calls import Outcome

MAX_QUOTED_CHARS = 200


class Refusal(Exception):
    def __init__(self, outcome: Outcome, message: str) -> None:
        super().__init__(message)
        self.outcome: Outcome = outcome


def denied(name: str) -> Refusal:
    quoted = repr(name[:MAX_QUOTED_CHARS])
    return Refusal("refused", f"{quoted} is denied by the user's config. Don't try another way to do it.")


def no_such_tool(name: str, scope: Scope, stock: Stock) -> Refusal:
    quoted = repr(name[:MAX_QUOTED_CHARS])
    withheld = Catalog(tool for tools in stock.everything().values() for tool in tools).resolve(name)
    places = [(tool.server, tool.name, tool.id) for tool in withheld] + [
        (server, name.removeprefix(word + cut), None)
        for server, module in scope.configured.items()
        for word in (server, module)
        for cut in SEPARATORS
        if server not in scope.modules and name.startswith(word + cut)
    ]
    if any(scope.deny.matches(*place) for place in places):
        return denied(name)
    if places:
        return Refusal("refused", f"{quoted} is outside this lane, {scope.lane!r}. Only the user can change the lane.")
    nearest = ", ".join(tool.id for tool in stock.catalog.nearest(name))
    hint = f"Nearest: {nearest}." if nearest else "Find it with retrieve_tools."
    return Refusal("unknown_tool", " ".join([f"No tool is named {quoted}.", hint, *(f"{s}." for s in stock.missing())]))


def ambiguous(name: str, tools: Sequence[Tool]) -> Refusal:
    choices = ", ".join(tool.id for tool in tools[:20])
    return Refusal("unknown_tool", f"Several tools are named {name!r}. Use one of: {choices}.")


def above_ceiling(tool: Tool, ceiling: Risk, *, listed: bool) -> Refusal:
    if listed:
        return Refusal(
            "refused", f"{tool.id} was listed as {ceiling.label} and is now {tool.risk.label}. It was not run."
        )
    return Refusal("refused", f"{tool.id} is a {tool.risk.label} tool. Send this through {tool.risk.call_tool}.")


def wrong_arguments(tool: Tool, fault: str) -> Refusal:
    from tooltare.catalog.signature import signature

    return Refusal("bad_arguments", f"Wrong arguments for {tool.id}: {fault.rstrip('.')}.\n{signature(tool)}")
