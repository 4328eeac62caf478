"""The next steps that a screen ends with. `measure`, `audit`, `doctor`, `report` and a bare `tooltare` all ask here.

A command describes each client's *situation*, with the savings that it has worked out. The advisor estimates the rest,
drops the cuts that don't suit this user, and words the best three:

- `fit` suits any client that can be given a base URL, and comes first for a small model, an overflowing window, or an
  agent that is not known.
- A lane suits work whose tools are known, so it is offered only when one exists or past sessions suggest one.
- The doctor's fixes suit everyone.
- The gateway suits a large model that moves bulk data, and a client that `fit` can't stand in front of.
"""

import ipaddress
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from tooltare.clients.base import Client, TerminalClient
from tooltare.clients.labels import Item
from tooltare.jsondata import JsonObject
from tooltare.measure.bill import BASE_CATEGORIES, Budget
from tooltare.models.model import model_named
from tooltare.redact import hidden
from tooltare.text import plural

# `gateway` keeps tool definitions out of the request; `bulk` is the gateway's scripts keeping results out of it.
type Cut = Literal["fit", "lane", "doctor", "gateway", "bulk"]

MAX_STEPS = 3
MAX_OVERFLOWS = 3
LEAST_TOKENS = 500  # a smaller saving is not worth a change of habit
FIT_KEEPS = 1000  # the tools that `fit` picks for a usual task, and its own `find_tools`
FIT_LEAVES_ALONE = 1800  # it holds nothing back from tools that weigh less
GATEWAY_KEEPS = 400  # its four tools
SMALL_CEILING = 65_536
SMALL_BILLIONS = 35  # of parameters: about the most that one machine runs
_PARAMETERS = re.compile(r"(?<![a-z\d.])(?:\d+x|e)?(\d+(?:\.\d+)?)b(?![a-z\d])")
_LOCAL_RUNNER = re.compile(r"^(?:ollama|lm-?studio|llama\.?-?cpp|vllm|mlx|local)\w*[/:]|\.gguf$")
_REASONS: dict[Cut, str] = {
    "fit": "sends only the tools that each task needs",
    "lane": "keeps only the tools and skills that you use",
    "doctor": "fixes the waste in instructions, skills and tools",
    "gateway": "puts a search in place of the MCP tools",
    "bulk": "lets scripts keep bulk MCP results out of the window",
}


@dataclass(frozen=True)
class Saving:
    """What one cut would take out of each request. An empty `reason` or `command` gets the advisor's own wording."""

    cut: Cut
    tokens: int
    reason: str = ""
    command: str = ""


@dataclass(frozen=True)
class Situation:
    """What is known of one client, or of an agent that tooltare doesn't know."""

    client: Client | None
    model: str
    items: Sequence[Item] = ()  # of a request, as far as they are known
    ceiling: int | None = None
    reserved: int = 0
    local: bool = False  # the model runs on the user's own machine or network
    savings: Sequence[Saving] = ()
    command: Sequence[str] = ()  # how the user starts it, if not by its name alone
    options: Sequence[str] = ()  # what `fit` must be told, such as a ceiling that it can't find by itself
    partial: bool = False  # `items` leaves out some tools, so a figure for `fit` is a lower bound
    unlisted: int = 0  # the MCP servers that `items` leaves out, because they have never been started

    @property
    def excess(self) -> int:
        """The tokens by which the request is over its ceiling."""
        return Budget(self.ceiling, self.reserved, 0).excess(sum(item.tokens for item in self.items))


@dataclass(frozen=True)
class NextStep:
    """A command to type, the tokens that it would save in each request, and what it does. 0 is for not known yet."""

    command: str
    tokens: int
    reason: str
    at_least: bool = False

    def to_json(self) -> JsonObject:
        return {"command": self.command, "tokens": self.tokens, "reason": self.reason}


class _Ranked(NamedTuple):
    urgent: bool
    step: NextStep


def next_steps(*situations: Situation) -> tuple[NextStep, ...]:
    """At most three, the most useful first. There is none if no cut is worth its trouble."""
    ranked = sorted(
        (step for situation in situations for step in _steps(situation)), key=lambda r: (not r.urgent, -r.step.tokens)
    )
    best: dict[str, NextStep] = {}
    for _, step in ranked:
        best.setdefault(step.command, step)
    return tuple(best.values())[:MAX_STEPS]


def estimated_fit_saving(client: Client | None, items: Sequence[Item]) -> int:
    """About what `fit` takes out of a base. Where the request is at hand, run `fit`'s own logic on it instead."""
    known = client if isinstance(client, TerminalClient) else None
    kept = {*known.core_tools, known.search_tool} if known else set()
    builtins = (item for item in items if item.category == "builtin_tools" and item.name not in kept)
    tools = sum(item.tokens for item in (*builtins, *(item for item in items if item.category == "mcp_tools")))
    listings = sum(item.tokens for item in items if item.category in ("mcp_instructions", "skills", "agents"))
    return tools + listings - FIT_KEEPS if tools >= FIT_LEAVES_ALONE else 0


def is_small_or_local(model: str, ceiling: int | None = None, url: str = "") -> str:
    """A clause that says how the model is known to be small or local. It is empty if that is not known."""
    name = model.lower()
    if not model_named(model).is_open:  # a closed model behind a local address is only passing through a proxy
        return ""
    model = model or "the model"
    if (size := _PARAMETERS.search(name)) and float(size[1]) <= SMALL_BILLIONS:
        return f"{model} is a small model"
    if _LOCAL_RUNNER.search(name) or is_local_address(url):
        return f"{model} runs locally"
    return f"{model} has a window of only {ceiling:,}" if ceiling and ceiling <= SMALL_CEILING else ""


def is_local_address(url: str) -> bool:
    with suppress(ValueError):
        host = urlsplit(url).hostname or ""
        return host == "localhost" or host.endswith((".local", ".internal")) or ipaddress.ip_address(host).is_private
    return False


def small_model_advice(evidence: str, client: Client) -> str:
    """For a user who is about to put the gateway's search in front of a model that `is_small_or_local`."""
    better = "a lane in direct mode (`--lane L --mode direct`)"
    if isinstance(client, TerminalClient):
        better = f'`tooltare fit -- {client.name}`, which picks the tools for it, or a lane with `mode = "direct"`'
    return f"{evidence}, and such models seldom search for a tool first, so they fail in search mode. Use {better}."


def over_ceiling(budget: Budget, total: int) -> str:
    """That a request of `total` tokens is over its ceiling, and what would make it fit. Empty if it fits."""
    if budget.ceiling is None or not (excess := budget.excess(total)):
        return ""
    ways = [f"a window of {total + budget.reserved:,}"]
    if total < budget.ceiling:
        ways.insert(0, f"a reply limit of {budget.ceiling - total:,}")
    subject = "The base alone is" if budget.excess(budget.base) else "This request is"
    cause = f"{subject} {budget.excess(budget.base) or excess:,} tokens over the ceiling"
    return f"{cause}. To fit, it needs {excess:,} fewer, or {' or '.join(ways)}."


def overflow_lines(situations: Sequence[Situation]) -> list[str]:
    """A sentence for each client whose files and tool lists alone are over its ceiling."""
    return [
        f"{s.client.title if s.client else 'That'} is at least {s.excess:,} tokens over its ceiling of {s.ceiling:,}"
        " before it reads a task."
        for s in situations
        if s.excess
    ][:MAX_OVERFLOWS]


def _steps(situation: Situation) -> Iterator[_Ranked]:
    client, excess = situation.client, situation.excess
    small = situation.local or bool(is_small_or_local(situation.model, situation.ceiling))
    has_base_url = small or client is None or isinstance(client, TerminalClient)
    definitions = sum(item.tokens for item in situation.items if item.category == "mcp_tools")
    estimates = [
        Saving("fit", estimated_fit_saving(client, situation.items)),
        Saving("gateway", definitions - GATEWAY_KEEPS),
    ]
    given = {saving.cut for saving in situation.savings}
    suits: dict[Cut, bool] = {
        "fit": has_base_url,
        "lane": True,
        "doctor": True,
        # It saves no more than `fit` does, and has to carry the user's rules over.
        "gateway": not small and not isinstance(client, TerminalClient),
        "bulk": not small,
    }
    base = sum(item.tokens for item in situation.items if item.category in BASE_CATEGORIES)
    if situation.unlisted and client:
        command = f"tooltare measure -- {client.name}" if isinstance(client, TerminalClient) else "tooltare audit"
        yield _Ranked(False, NextStep(command, 0, f"starts and weighs {plural(situation.unlisted, 'server')}"))
    for saving in (*situation.savings, *(saving for saving in estimates if saving.cut not in given)):
        is_fit = saving.cut == "fit"
        urgent = is_fit and (small or excess > 0 or client is None)
        if not suits[saving.cut] or saving.tokens < (1 if excess else max(LEAST_TOKENS, base // 50)):
            continue
        reason = saving.reason or _REASONS[saving.cut]
        if is_fit and situation.unlisted:
            reason = f"sends only the tools needed; {plural(situation.unlisted, 'server')} not counted yet"
        if 0 < excess <= saving.tokens and not situation.partial:
            reason += "; then it fits"
        command = saving.command or command_for(saving.cut, situation)
        yield _Ranked(urgent, NextStep(command, saving.tokens, reason, is_fit and situation.partial))


def command_for(cut: Cut, situation: Situation) -> str:
    """What the user types to make a cut."""
    name = situation.client.name if situation.client else ""
    if cut == "fit":
        command = situation.command or ([name] if isinstance(situation.client, TerminalClient) else [])
        target = ["--", *hidden(command)] if command else ["--upstream", "URL"]
        return shlex.join(["tooltare", "fit", *situation.options, *target])
    if cut == "lane":
        return "tooltare lanes suggest --write"
    if cut == "doctor":
        return "tooltare doctor --fix"
    return f"tooltare install {name} --mode search" if name else "tooltare serve"
