"""What a search answer adds so that the model needs no further search, or a look at a result. Each is said once."""

import re
from collections.abc import Iterable

from tooltare.gateway.learning import Knowledge, Shown
from tooltare.text import CUT
from tooltare.tools.catalog import Catalog
from tooltare.tools.returns import has_fields
from tooltare.tools.search.answer import NO_MATCH, SearchAnswer, compact_signature
from tooltare.tools.signature import MAX_RETURN_CHARS, type_text
from tooltare.tools.tool import Risk, Tool

FAMILIAR_TOKENS = 350
SIBLING_TOKENS = 200  # a server is completed only if all its other tools fit in this
MAX_SIBLINGS = 8

_FAMILIAR = "Often used here (untyped is str):"
_SIBLINGS = "The other tools of {} (untyped is str):"
_JUST_TRY = "Don't call a tool just to see its result's shape: a script's output or error shows the shapes it received."
_TOKEN = re.compile(r"[A-Z]?[a-z]{1,8}|\d{1,3}|[^\w\s]{1,2}|\n|[^\s_]")


def briefing(answer: SearchAnswer, catalog: Catalog, knowledge: Knowledge, shown: Shown, *, scripts: bool) -> list[str]:
    """The lines that follow this answer. `shown` is updated with all that the model will have seen."""
    given = dict.fromkeys(answer.clear)
    lines = []

    def line(tool: Tool) -> str:
        # What a write returns is seldom needed to plan a task, and a script's output shows it anyway.
        return compact_signature(tool, knowledge.returns(tool) if tool.risk is Risk.READ else None)

    def add(heading: str, tools: list[Tool]) -> None:
        if tools:
            lines.extend([heading, *map(line, tools)])
            given.update(dict.fromkeys(tools))

    if not shown.has_searched:
        familiar = [tool for tool in knowledge.familiar(catalog) if tool not in given]
        add(_FAMILIAR, _fitting(((tool, line(tool)) for tool in familiar), FAMILIAR_TOKENS - _tokens(_FAMILIAR)))
    room = SIBLING_TOKENS
    leaders = () if answer.text.startswith(NO_MATCH) else dict.fromkeys(tool.module for tool in answer.clear)
    for server in (name for name in leaders if name not in shown.servers and name in catalog.servers):
        rest = [tool for tool in catalog.servers[server] if tool not in given and tool.id not in shown.tools]
        if len(rest) <= MAX_SIBLINGS and (cost := sum(_tokens(line(tool)) for tool in rest)) <= room:
            add(_SIBLINGS.format(server), rest)
            shown.servers.add(server)
            room -= cost
    if scripts and not shown.has_searched and any(knowledge.returns(tool) is None for tool in answer.clear):
        lines.append(_JUST_TRY)
    shown.has_searched = True
    for tool in given:
        shown.tools.add(tool.id)
        shape = knowledge.returns(tool) if tool in answer.clear or tool.risk is Risk.READ else None
        if shape and has_fields(shape) and CUT not in type_text(shape, MAX_RETURN_CHARS):
            shown.shapes[tool.id] = shape
    return lines


def _fitting(lines: Iterable[tuple[Tool, str]], room: int) -> list[Tool]:
    kept = []
    for tool, line in lines:
        if (cost := _tokens(line)) <= room:
            kept.append(tool)
            room -= cost
    return kept


def _tokens(line: str) -> int:
    """An estimate for a line of signatures. The model is unknown here, and a tokenizer would be slow to load."""
    return len(_TOKEN.findall(line)) + 2
