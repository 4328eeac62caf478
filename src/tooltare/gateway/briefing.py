"""What a search answer adds so that the model needs no further search, or a look at a result.

A call re-sends the model's whole window, so a few hundred tokens that save one call are well spent. Nothing here is
said twice in a session. There are three lists, each with a budget of tokens: the *familiar* tools, which several recent
sessions called; the *siblings* of the hits, on a small server; and, once a second task begins, tools for *later* ones.
"""

import re
from collections.abc import Iterable, Sequence

from tooltare.gateway.learning import FAMILIAR_SESSIONS, Knowledge, Shown
from tooltare.text import CUT
from tooltare.tools.catalog import Catalog
from tooltare.tools.returns import has_fields
from tooltare.tools.search.answer import NO_MATCH, SearchAnswer, compact_signature
from tooltare.tools.signature import MAX_RETURN_CHARS, signature, type_text
from tooltare.tools.tool import Risk, Tool

FAMILIAR_TOKENS = 350
SIBLING_TOKENS = 150  # in one answer
MAX_SIBLINGS = 6
LATER_TOKENS = 350
SMALL_SERVER_TOKENS = 90
MAX_SMALL_SERVERS = 30
MIN_TOOLS_FOR_LATER = 30  # among fewer, a search shows much of the catalog anyway

_UNTYPED = " (untyped is str):"
_SHAPES_COME_LATER = "No need to look at a result first: a script's output or error shows the shapes that it received."
_TOKEN = re.compile(r"[A-Z]?[a-z]{1,8}|\d{1,3}|[^\w\s]{1,2}|\n|[^\s_]")


class Briefing:
    """The lines that follow one search answer. Building them updates `shown`."""

    def __init__(self, answer: SearchAnswer, catalog: Catalog, knowledge: Knowledge, shown: Shown) -> None:
        self._answer, self._catalog, self._knowledge, self._shown = answer, catalog, knowledge, shown
        self._lines: list[str] = []
        self._used = knowledge.used(catalog, 1)
        self._relevant_servers = {tool.module for tool in (*answer.clear, *self._used)}

    def lines(self, *, scripts: bool) -> list[str]:
        answer, shown, knowledge = self._answer, self._shown, self._knowledge
        for tool in answer.clear:
            self._note(tool, with_shape=True)
        for tool in answer.tools:
            if knowledge.returns(tool) is None and signature(tool) in answer.text:
                self._note(tool, with_shape=False)
        if not shown.has_searched:
            familiar = knowledge.used(self._catalog, FAMILIAR_SESSIONS)
            self._add("Often used here", ([tool] for tool in familiar), FAMILIAR_TOKENS)
        if not answer.text.startswith(NO_MATCH):
            servers = dict.fromkeys(tool.module for tool in answer.clear)
            self._add("The rest of these servers", map(self._rest_of, servers), SIBLING_TOKENS)
        # A search after some work is a second task, and more will follow.
        is_second_task = shown.has_searched and shown.called and not shown.has_later_tools
        if is_second_task and len(self._catalog.tools) >= MIN_TOOLS_FOR_LATER:
            shown.has_later_tools = True
            self._add("Other tools, for later tasks", self._likely_later(), LATER_TOKENS)
        if scripts and not shown.has_searched and any(knowledge.returns(tool) is None for tool in answer.clear):
            self._lines.append(_SHAPES_COME_LATER)
        shown.has_searched = True
        return self._lines

    def _likely_later(self) -> Iterable[Sequence[Tool]]:
        """Tools that earlier sessions used, then the rest of the servers in use, then the smallest servers whole."""
        catalog, used = self._catalog, self._used
        familiar = set(self._knowledge.used(catalog, FAMILIAR_SESSIONS))
        yield from ([tool] for tool in used if tool not in familiar and tool.id not in self._shown.called)
        yield from map(self._rest_of, dict.fromkeys(tool.module for tool in used))
        smallest = sorted(catalog.servers, key=lambda name: len(catalog.servers[name]))[:MAX_SMALL_SERVERS]
        yield from (rest for rest in map(self._rest_of, smallest) if self._cost(rest) <= SMALL_SERVER_TOKENS)

    def _rest_of(self, server: str) -> list[Tool]:
        """A server's tools that have not been shown, if there are few enough to show them all."""
        rest = [tool for tool in self._catalog.servers.get(server, ()) if tool.id not in self._shown.tools]
        return rest if len(rest) <= MAX_SIBLINGS else []

    def _add(self, heading: str, groups: Iterable[Sequence[Tool]], room: int) -> None:
        """Add each group of tools that still fits, whole."""
        lines: list[str] = []
        room -= _tokens(heading + _UNTYPED)
        for group in groups:
            tools = [tool for tool in group if tool.id not in self._shown.tools]
            if (cost := self._cost(tools)) <= room:
                room -= cost
                lines += map(self._line, tools)
                for tool in tools:
                    self._note(tool, with_shape=self._shows_shape(tool))
        self._lines += [heading + _UNTYPED, *lines] if lines else []

    def _line(self, tool: Tool) -> str:
        return compact_signature(tool, self._knowledge.returns(tool) if self._shows_shape(tool) else None)

    def _shows_shape(self, tool: Tool) -> bool:
        """The result of a write, or of a server that nobody has used, is seldom needed. A script shows it anyway."""
        return tool.risk is Risk.READ and tool.module in self._relevant_servers

    def _cost(self, tools: Iterable[Tool]) -> int:
        return sum(_tokens(self._line(tool)) for tool in tools)

    def _note(self, tool: Tool, *, with_shape: bool) -> None:
        """Remember that the model has this tool's signature, and its return type if that was shown whole."""
        self._shown.tools.add(tool.id)
        shape = self._knowledge.returns(tool) if with_shape else None
        if shape and has_fields(shape) and CUT not in type_text(shape, MAX_RETURN_CHARS):
            self._shown.shapes[tool.id] = shape


def _tokens(line: str) -> int:
    """An estimate for a line of signatures. The model is unknown here, and a tokenizer would be slow to load."""
    return len(_TOKEN.findall(line)) + 2
