"""A client that sends the definition of every MCP tool with every request, and has no way to defer them."""

from collections.abc import Iterator

from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding
from tooltare.text import first_few, plural

LEAST_TOKENS = 8000


def find(context: CheckContext) -> Iterator[Finding]:
    if context.prices.defers or context.sources.search_tokens:  # `deferral-off` is the finding for those
        return
    costs = {server.name: context.prices.tools(server, server.tools) for server in context.servers}
    if (tokens := sum(costs.values())) >= LEAST_TOKENS:
        tools = plural(sum(len(server.tools) for server in context.servers), "tool")
        heaviest = first_few([f"{name} {costs[name]:,}" for name in sorted(costs, key=lambda name: -costs[name])], 3)
        command = context.sources.command
        advice = f"`tooltare fit -- {command}` sends only the tools that a task needs. " if command else ""
        evidence = f"Every request carries all {tools}: {heaviest}."
        yield Finding(
            context.config.client.title, tokens, evidence, f"{advice}Turn off the servers that you don't use."
        )
