"""Asking a real client which tools it offers its model.

A client can be told to hide a tool in more places than tooltare reads: by a wrapper script, a plugin, or a setting that
is newer than this code. Its first request shows the outcome of them all. A dry run shows denied tools only, since a
tool that an ask rule or a hook guards is still offered.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

from tooltare.clients.base import TerminalClient
from tooltare.clients.config.model import ClientConfig, ServerEntry
from tooltare.clients.config.protection import denied, protecting_rule
from tooltare.clients.labels import LISTING
from tooltare.launch.dry_run import first_turn
from tooltare.launch.launcher import dry_run_launch
from tooltare.models.prompt import Prompt, Text
from tooltare.models.request import read_prompt
from tooltare.proxy.dry_endpoint import DryEndpoint
from tooltare.tools.rules import Rules, union


def offered_tools(client: TerminalClient) -> frozenset[str]:
    """The names under which the client offers its tools in this folder. Raises if the dry run fails."""
    with (
        DryEndpoint() as endpoint,
        dry_run_launch([client.name], endpoint.url, extra=lambda builder: builder.show_every_tool()) as (launch, names),
    ):
        request = first_turn(launch, endpoint)
    return _names_in(read_prompt(request.body, request.path), client, names)


def restricted(config: ClientConfig, tools: Mapping[str, Collection[str]], offered: Collection[str]) -> ClientConfig:
    """The config with each entry's `hidden` filled in. `tools` has those that each of the client's servers lists.

    A server that offered nothing stays where it is. It may be barred, or may just have failed to start this once.
    """

    def amended(entry: ServerEntry) -> ServerEntry:
        listed = tools.get(entry.name, ())
        if entry not in config.active or protecting_rule(config, entry.name, listed):  # it stays, under its rules
            return entry
        missing = [tool for tool in listed if config.client.sent_name(entry.name, tool) not in offered]
        known = Rules(union(*denied(config, entry)))
        hidden = tuple(tool for tool in missing if not known.matches(entry.name, tool))
        if hidden and len(missing) == len(listed):
            return replace(entry, obstacle=f"{config.client.title} offered none of its tools in a dry run")
        return replace(entry, hidden=hidden)

    return replace(config, entries=tuple(map(amended, config.entries)))


def _names_in(prompt: Prompt, client: TerminalClient, servers: Collection[str]) -> frozenset[str]:
    """A tool counts whether it is sent in full or only named in a list of deferred tools."""
    labels = [client.markers.tool(tool.name, tool.namespace, servers) for tool in prompt.tools]
    texts = (block for block in prompt.blocks if isinstance(block, Text))
    spans = (span for text in texts for span in client.markers.split(text, servers))
    labels += [span.label for span in spans if span.label.category == "deferred_listing"]
    spelled = (client.format.spell(label.source, label.name) for label in labels if label.name != LISTING)
    return frozenset((*spelled, *(tool.name for tool in prompt.tools)))
