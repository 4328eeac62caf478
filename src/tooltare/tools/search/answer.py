"""The text of a search answer. Each hit starts a line with its name, and no other line does."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from tooltare.text import CUT, compact_json, indented, plural, summary
from tooltare.tools.catalog import Catalog
from tooltare.tools.returns import Returns
from tooltare.tools.shape import Shape
from tooltare.tools.signature import definition, signature, typed_signature
from tooltare.tools.tool import Risk, Tool

if TYPE_CHECKING:
    from tooltare.tools.search.ranking import Hit, Ranking

SIGNATURE_SHARE = 0.65  # of the best score
MAX_SIGNATURES = 5
SIGNATURES_CHARS = 1100
ANSWER_CHARS = 1900
NEAREST = 5
SHORT_PARAMETERS_CHARS = 80  # a runner-up shows parameters this short, which cost far less than a second search
DEFINITIONS_CHARS = 40_000
SERVER_CHARS = 8000
INSTRUCTIONS_CHARS = 10_000

NO_MATCH = "No good match."
HOW_TO_CALL = "Run with call_tool_<risk>."
HOW_TO_READ = "Search exact names for full definitions."


@dataclass(frozen=True)
class SearchAnswer:
    text: str
    tools: tuple[Tool, ...] = ()  # the hits, best first
    clear: tuple[Tool, ...] = ()  # those that stand out, and are shown with their parameters and return types


def matches(ranking: "Ranking", unknown: Sequence[str], returns: Returns, *, explain: bool) -> SearchAnswer:
    """Signatures for the clear winners and for each step's best tool, and a short line for the plausible rest."""
    if not ranking.hits:
        return SearchAnswer(_no_match(ranking))
    fits = ranking.hits[0].named or ranking.confidence.fit >= 0
    hits = ranking.hits if fits else ranking.hits[:NEAREST]
    signed = _signatures(hits, MAX_SIGNATURES if fits else 1)
    room = len(_within(signed + [_brief(hit.tool) for hit in hits[len(signed) :]], ANSWER_CHARS))
    hits = hits[: max(room, len(signed), NEAREST)]
    clear = dict.fromkeys([*(hit.tool for hit in hits[: len(signed)]), *(ranking.step_winners if fits else ())])
    tools = list(dict.fromkeys([*(hit.tool for hit in hits), *clear]))
    lines = [
        _with_signature(tool, returns) if tool in clear else _brief(tool, parameters=fits and place < NEAREST)
        for place, tool in enumerate(tools)
    ]
    if explain:
        lines[: len(hits)] = [f"{line}\n{_why(hit)}" for line, hit in zip(lines, hits, strict=False)]
    heading = [] if fits else [f"{_no_match(ranking)} The nearest:"]
    return _answer(heading, lines, tools, list(clear), *_unnamed(unknown), HOW_TO_READ)


def guesses(tools: Sequence[Tool], returns: Returns) -> str:
    """The lines for the tools that an unknown name may have meant."""
    return "\n".join(_with_signature(tool, returns) for tool in tools)


def compact_signature(tool: Tool, returns: Shape | None) -> str:
    """An indented line that is no hit, and that leaves out each `: str`. The heading above it must say so."""
    risk = "" if tool.risk is Risk.READ else f" [{tool.risk.label}]"
    return "  " + re.sub(r": str(?=[,)}])", "", typed_signature(tool, returns)) + risk


def definitions(tools: Sequence[Tool], unknown: Sequence[str], returns: Returns) -> SearchAnswer:
    whole = _within((definition(tool, returns(tool)) for tool in tools), DEFINITIONS_CHARS)
    rest = _within(map(_brief, tools[len(whole) :]), SERVER_CHARS)
    shown = len(whole) + len(rest)
    notes = _unnamed(unknown)
    if shown < len(tools):
        notes.append(f"{len(tools) - shown:,} more are not shown: ask for fewer, as server.tool.")
    return _answer([], whole + rest, tools[:shown], tools[: len(whole)], *notes, *([HOW_TO_READ] if rest else []))


def server(catalog: Catalog, name: str, returns: Returns, *, namesakes: Sequence[Tool]) -> SearchAnswer:
    """A server's instructions, and its tools in as much detail as fits. A tool of the same name comes first, whole."""
    own = catalog.servers[name]
    namesakes = namesakes[:NEAREST]
    others = [tool for tool in own if tool not in namesakes]
    typed = partial(_with_signature, returns=returns)
    forms: list[Callable[[Tool], str]] = [typed, _with_signature, _brief, _bare]
    for form in forms:
        lines = _within(map(form, others), SERVER_CHARS)
        if len(lines) == len(others):
            break
    heading = [f"Server {name} has {plural(len(own), 'tool')}."]
    if instructions := catalog.instructions.get(name, "").strip():
        cut = CUT if len(instructions) > INSTRUCTIONS_CHARS else ""
        heading += ["Its instructions:", indented(instructions[:INSTRUCTIONS_CHARS] + cut)]
    left = len(others) - len(lines)
    notes = [f'{left:,} are not shown: search "{name}" with a task.'] if left else []
    shown = [*namesakes, *others[: len(lines)]]
    whole = [definition(tool, returns(tool)) for tool in namesakes]
    return _answer(heading, whole + lines, shown, shown if form is typed else namesakes, *notes, HOW_TO_READ)


def overview(catalog: Catalog) -> SearchAnswer:
    """For a query with nothing in it."""
    if not catalog.tools:
        return SearchAnswer(f"{NO_MATCH} No tools are available.")
    names = _within([f"{name} ({len(tools):,})" for name, tools in catalog.servers.items()], SERVER_CHARS)
    more = [CUT] if len(names) < len(catalog.servers) else []
    return SearchAnswer(f"Search for a task, a server's name or exact tool names. Servers: {', '.join(names + more)}")


def _signatures(hits: list["Hit"], most: int) -> list[str]:
    """Of every named hit, and of the first others while they score near the best and there is room."""
    floor = SIGNATURE_SHARE * max(hit.score for hit in hits)
    named = sum(hit.named for hit in hits)
    clear = max(named, sum(hit.named or hit.score >= floor for hit in hits[:most]))
    lines = [_with_signature(hit.tool) for hit in hits[:clear]]
    return lines[: max(named, len(_within(lines, SIGNATURES_CHARS)))]


def _unnamed(names: Sequence[str]) -> list[str]:
    return [f"No tool is named {compact_json(name)}." for name in names]


def _no_match(ranking: "Ranking") -> str:
    if ranking.confidence.absent_products:
        return f"{NO_MATCH} No tool mentions {' or '.join(ranking.confidence.absent_products[:3])}."
    return f"{NO_MATCH} There may be no tool for this; if a server should have one, search its name."


def _answer(
    heading: list[str], lines: list[str], tools: Sequence[Tool], clear: Sequence[Tool], *notes: str
) -> SearchAnswer:
    return SearchAnswer("\n".join([*heading, *lines, " ".join([HOW_TO_CALL, *notes])]), tuple(tools), tuple(clear))


def _with_signature(tool: Tool, returns: Returns = lambda _: None) -> str:
    shape = returns(tool)
    head = typed_signature(tool, shape) if shape else _signature(tool)
    return f"{head} [{tool.risk.label}] {summary(tool.description, 160)}".rstrip()


_signature = lru_cache(maxsize=2048)(signature)


@lru_cache(maxsize=8192)
def _brief(tool: Tool, *, parameters: bool = False) -> str:
    is_short = parameters and len(_signature(tool)) - len(tool.id) <= SHORT_PARAMETERS_CHARS
    return f"{_signature(tool) if is_short else tool.id} [{tool.risk.label}] {summary(tool.description, 60)}".rstrip()


def _bare(tool: Tool) -> str:
    return f"{tool.id} [{tool.risk.label}]"


def _why(hit: "Hit") -> str:
    parts = ", ".join(f"{name} {value:+.3f}" for name, value in hit.parts.items())
    matched = f"; matched {' '.join(hit.matched)}" if hit.matched else ""
    return f"  {'named in the query; ' if hit.named else ''}score {hit.score:.3f}: {parts}{matched}"


def _within(lines: Iterable[str], chars: int) -> list[str]:
    """The first lines that fit, and always the very first."""
    kept: list[str] = []
    for line in lines:
        chars -= len(line) + 1
        if kept and chars < 0:
            break
        kept.append(line)
    return kept
