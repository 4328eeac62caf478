"""A fixed set of tools, and the ways to name one of them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

from tooltare.settings import Settings
from tooltare.tools.names import RESERVED_SERVER, SEPARATORS, identifier, identifiers
from tooltare.tools.rules import Rules
from tooltare.tools.tool import Listing, Risk, Tool

_CLIENT_PREFIX = re.compile(rf"\A(?:functions\.)?(?:mcp_{{1,2}})?(?:{RESERVED_SERVER}[_-]{{1,2}})?")


class Catalog:
    """An immutable set of tools. A server whose list is unchanged keeps its `Tool` objects in the next catalog."""

    def __init__(self, tools: Iterable[Tool], instructions: Mapping[str, str] | None = None) -> None:
        self.tools = tuple(tools)
        self.by_id = {tool.id: tool for tool in self.tools}
        self.instructions = dict(instructions or {})  # by the server's name as the model writes it

    @classmethod
    def of(cls, listings: Iterable[Listing], settings: Settings | None = None) -> "Catalog":
        """Every tool of these servers, denied or not."""
        by_server = {listing.server: listing for listing in listings}
        modules = identifiers(by_server)
        tools = [t for name, listing in by_server.items() for t in tools_of(listing, modules[name], settings)]
        return cls(tools, {modules[name]: listing.instructions for name, listing in by_server.items()})

    @cached_property
    def servers(self) -> dict[str, tuple[Tool, ...]]:
        """The tools of each server, by its name as the model writes it."""
        groups: dict[str, list[Tool]] = defaultdict(list)
        for tool in self.tools:
            groups[tool.module].append(tool)
        return {module: tuple(tools) for module, tools in groups.items()}

    def resolve(self, name: str) -> tuple[Tool, ...]:
        """The tools that `name` spells exactly: one, none, or several when it is ambiguous."""
        if tool := self.by_id.get(name):
            return (tool,)
        name = name.strip()
        return tuple(self._spellings.get(name) or self._clients_spellings.get(_as_clients_spell(name), ()))

    def nearest(self, name: str, limit: int = 5, cutoff: float = 0.6) -> tuple[Tool, ...]:
        """The tools whose names look most like a wrong one."""
        import difflib

        wanted = identifier(name[:200]).lower()
        close = difflib.get_close_matches(wanted, self._loose, n=limit, cutoff=cutoff)
        return tuple(dict.fromkeys(tool for word in close for tool in self._loose[word]))[:limit]

    @cached_property
    def _spellings(self) -> dict[str, list[Tool]]:
        found: dict[str, list[Tool]] = defaultdict(list)
        for tool in self.tools:
            servers, names = {tool.server, tool.module}, {tool.name, tool.function}
            for spelling in names | {s + cut + n for s in servers for cut in SEPARATORS for n in names}:
                found[spelling].append(tool)
        return found

    @cached_property
    def _clients_spellings(self) -> dict[str, list[Tool]]:
        found: dict[str, list[Tool]] = defaultdict(list)
        for tool in self.tools:
            for spelling in {_as_clients_spell(f"{tool.server}_{tool.name}"), _as_clients_spell(tool.id)}:
                found[spelling].append(tool)
        return found

    @cached_property
    def _loose(self) -> dict[str, list[Tool]]:
        found: dict[str, list[Tool]] = defaultdict(list)
        for tool in self.tools:
            for word in (tool.id.replace(".", "_"), tool.function):
                found[word.lower()].append(tool)
        return found


def _as_clients_spell(name: str) -> str:
    """What `github_list_issues`, `github-list_issues` and `mcp__github__list_issues` have in common."""
    return re.sub(r"[\W_]+", "_", _CLIENT_PREFIX.sub("", name))


def tools_of(listing: Listing, module: str, settings: Settings | None = None) -> list[Tool]:
    """A server's tools, with `[risk]` and `[descriptions]` applied. Entries without a name are left out."""
    settings = settings or Settings()
    risks = [(risk, Rules(getattr(settings.risk, risk.label))) for risk in sorted(Risk, reverse=True)]
    descriptions = [(Rules([pattern]), text) for pattern, text in settings.descriptions.items()]
    entries: dict[str, list[dict[str, object]]] = defaultdict(list)
    for entry in listing.tools:
        if isinstance(entry.get("name"), str) and entry["name"]:
            entries[entry["name"]].append(entry)
    accepted = {change.tool: change.was for change in listing.changes}
    tools = []
    for name, function in identifiers(entries).items():
        names = (listing.server, name, f"{module}.{function}")
        # A name that is listed twice is one tool, as dangerous as its worst claim.
        definition = max(entries[name], key=Risk.claimed)
        claimed = max(Risk.claimed(definition), accepted.get(name, Risk.READ))
        risk = next((risk for risk, rules in risks if rules.matches(*names)), claimed)
        text = next((text for rules, text in descriptions if rules.matches(*names)), None)
        tools.append(Tool(*names, risk, definition if text is None else definition | {"description": text}))
    return tools
