"""Plugins of which no skill, agent or server is used."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tooltare.clients.context import SkillOrAgent
from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding
from tooltare.doctor.removal import Removal, judge, trivial_for_tools
from tooltare.doctor.servers import ListedServer
from tooltare.edits.steps import RemovedName
from tooltare.text import first_few


def find(context: CheckContext) -> Iterator[Finding]:
    for plugin, root in context.config.plugins.items():
        known = [item for item in context.known if item.plugin == plugin]
        listed = [item for item in context.listed if item.plugin == plugin]
        entries = [entry for entry in context.config.active if entry.file.is_relative_to(root)]
        servers = [server for server in context.servers if server.entry in entries]
        evidence = [context.evidence(item.kind, item.name, item.path) for item in listed]
        evidence += map(context.server_evidence, servers)
        used = any(map(context.is_used, known)) or any(context.server_calls(entry.name) for entry in entries)
        if not evidence or used or context.sources.works_unseen(plugin):
            continue
        tokens = sum(map(context.price, listed)) + context.prices.servers(servers, context.servers)
        removed = [RemovedName(item.kind, item.name) for item in listed]
        removed += [RemovedName("server", server.name) for server in servers]
        parts = dict(context.listed_parts(listed))
        for server in servers:
            parts |= context.prices.tool_parts(server, server.tools)
        tools = [tool for server in servers for tool in server.tools]
        yield from judge(
            context,
            Removal(
                plugin,
                tokens,
                "Nothing of it was used",
                min(evidence, key=lambda one: (one.enough, one)),
                tuple(removed),
                context.sources.plugin_off(plugin),
                "Disable it in the client.",
                names=first_few([one.name.rpartition(":")[2] for one in removed]),
                named_in=partial(_named_in, context, plugin, known, servers),
                trivial="" if listed else trivial_for_tools(context, servers[0], tools, tokens),
                parts=parts,
            ),
        )


def _named_in(context: CheckContext, plugin: str, items: list[SkillOrAgent], servers: list[ListedServer]) -> list[Path]:
    """The files outside the plugin that name it or any part of it."""
    root = context.config.plugins[plugin]
    return [
        *context.mentions().files("plugin", plugin.partition("@")[0], outside=root),
        *(file for item in items for file in context.files_naming(item, root)),
        *(file for server in servers for file in context.files_naming_server(server, root)),
    ]
