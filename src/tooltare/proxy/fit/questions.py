"""Two short questions to a small model, before its task, about which tools the task needs.

Such a model takes a near-twin as often as not if it is sent five tools, and search alone can't tell which one to send.
But it can restate a request as operations, in words that search knows, and then choose from a short menu. Its choice
decides which tools are sent. It may be wrong, so it is never the only ground for a reminder to change something.
"""

import math
import re
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase

from tooltare.proxy.fit.offer import Offer
from tooltare.proxy.fit.search import ToolSearch
from tooltare.proxy.fit.user_words import is_one_clause
from tooltare.proxy.fit.values import lacks_id
from tooltare.text import summary
from tooltare.tools.search.words import sounds_read_only, spaced, steps_of

MAX_OPERATIONS = 4
PLAN_OUTPUT = 48
CHOICE_OUTPUT = 16  # the least that Responses allows
SUMMARY_CHARS = 100
SERVICES_CHARS = 400
# A tool's score loses this much for each unit of log probability that the model gives its letter less than the best.
CHOICE_WEIGHT = 0.075
# Where a server gives no probabilities, this stands for each letter that the model did not write.
UNCHOSEN = -2.0
# Tools that are then within this of the best are sent beside it.
CHOICE_GAP = 0.04

_PLAN = (
    "Say which API calls a request needs. Write one line for each call, in order, in general words: the service as the"
    " request calls it, a verb and the kind of thing. Leave out names, ids and other values. Most requests need one"
    " call, so write a second line only if the request asks for a second thing."
)
_PLAN_EXAMPLES = (
    ("Am I free on Thursday at three?", "calendar: list events"),
    (
        "Globex has finally paid. Invoice 4471 should say so, it's in the sales ledger of our billing system.",
        "billing: update invoice",
    ),
    (
        "who wrote the mail about the offsite? forward it to accounts@example.com",
        "email: search messages\nemail: forward message",
    ),
    (
        "The web-2 machine on AWS is stuck again, so give it a kick. It's in eu-west-1. Don't resize it.",
        "AWS: reboot instance",
    ),
    ("Will I need an umbrella in Oslo tomorrow? I'm flying there at noon and want to pack.", "weather: get forecast"),
    (
        "Open the router in our office network and show me its firewall rules",
        "office network: open router\noffice network: list firewall rules",
    ),
    ("I was away for a few days, what's new on the family board?", "family board: read posts"),
    ("Skip this song, and put milk on my shopping list.", "music player: play next track\nshopping list: add item"),
    ("I need a new playlist for running, named Tempo. Make it private.", "music player: create playlist"),
)
_CHOICE = "Choose the tool that does what the request asks. Answer with its letter."
_CHOICE_EXAMPLES = (
    (
        "Globex has finally paid, so invoice 4471 should say so.",
        (
            "billing get invoice: Get one invoice by its number",
            "billing create invoice: Issue a new invoice",
            "billing update invoice: Change the status or amount of an invoice",
        ),
        "C",
    ),
    (
        "Am I free on Thursday at three?",
        (
            "calendar list events: List the events between two times",
            "calendar create event: Add an event",
            "email search: Search the mailbox",
            "calendar list calendars: List the calendars of the user",
        ),
        "A",
    ),
    (
        "what's the weather in Oslo like tomorrow",
        ("weather current: Get the weather now", "weather forecast: Get the weather of the next days"),
        "B",
    ),
)
# A model that refuses or chats writes no such line.
_OPERATION = re.compile(r"^[^\w\n]*(?:\d\W+)?(\w[^:,\n]{0,30}): *(\w[^\n]{1,80})$", re.M)
_THOUGHT = re.compile(r"<think>.*?(?:</think>|$)", re.S)
_LETTER = re.compile(r"\W*([A-Z])(?:[.):*]|\s*$)")


@dataclass(frozen=True)
class Question:
    """Texts of the user and of the model in turn. All but the last are examples, which a server can keep cached."""

    texts: tuple[str, ...]
    output_limit: int
    wants_logprobs: bool = False


@dataclass(frozen=True)
class Response:
    """What the model said. It is empty if the request failed."""

    text: str = ""
    logprobs: Mapping[str, float] = field(default_factory=dict)  # of the likeliest first tokens


type Questions = Generator[Question, Response, tuple[tuple[str, ...], ...]]


def choose_tools(offer: Offer, search: ToolSearch, words: str) -> Questions:
    """Yields each question and is sent its response. Returns each operation's tools, or none to go by search."""
    services = f"\nThe services include: {summary(offer.index, SERVICES_CHARS)}."
    examples = [(f"Request: {request}", plan) for request, plan in _PLAN_EXAMPLES]
    plan = yield _question(_PLAN + services, examples, f"Request: {words}", PLAN_OUTPUT)
    lines = _OPERATION.findall(_THOUGHT.sub("", plan.text))
    operations = list(dict.fromkeys(map(" ".join, lines)))[:MAX_OPERATIONS]
    examples = [(_menu(entries, request), letter) for request, entries, letter in _CHOICE_EXAMPLES]
    chosen: list[tuple[str, ...]] = []
    for operation, step in _with_steps(offer, search, words, operations):
        scores = search.candidates(offer, words, operation, step or words, {keys[0] for keys in chosen})
        if not chosen:
            scores = _without_blind_reads(offer, scores, words)
        if len(scores) > 1:
            menu = _menu([_entry(offer, key) for key in scores], words, step)
            choice = yield _question(_CHOICE, examples, menu, CHOICE_OUTPUT, wants_logprobs=True)
            scores = _weighed(scores, choice)
        if ranked := sorted(scores, key=lambda key: -scores[key]):
            chosen.append(tuple(key for key in ranked if scores[key] >= scores[ranked[0]] - CHOICE_GAP))
    return tuple(chosen)


def _with_steps(offer: Offer, search: ToolSearch, words: str, operations: Sequence[str]) -> list[tuple[str, str]]:
    """Each of several operations with the user's own words for it, since the model's are often too general."""
    if len(operations) < 2:
        return [(operation, "") for operation in operations]
    if is_one_clause(words):  # the model has split one thing, so its words would mislead
        return [("", "")]
    steps = [step.strip() for step in steps_of(words)]
    if len(steps) > len(operations):
        steps = [search.step_for(offer, steps, operation) for operation in operations]
    return list(zip(operations, steps if len(set(steps)) == len(operations) else operations, strict=True))


def _without_blind_reads(offer: Offer, scores: dict[str, float], words: str) -> dict[str, float]:
    """A first call can't read a thing by an id that the user has not given. The model would make one up."""
    blind = {key for key in scores if sounds_read_only(key) and lacks_id(offer.tools[key].definition.schema, words)}
    has_other_read = any(map(sounds_read_only, scores.keys() - blind))
    return {key: score for key, score in scores.items() if not (has_other_read and key in blind)}


def _question(
    instructions: str, examples: Sequence[tuple[str, str]], text: str, limit: int, *, wants_logprobs: bool = False
) -> Question:
    """The instructions open the first message, since not every template has a system prompt."""
    first, *rest = (*(text for example in examples for text in example), text)
    return Question((f"{instructions}\n\n{first}", *rest), limit, wants_logprobs)


def _entry(offer: Offer, key: str) -> str:
    return f"{spaced(key)}: {summary(offer.tools[key].definition.description, SUMMARY_CHARS)}"


def _menu(entries: Sequence[str], request: str, step: str = "") -> str:
    lines = "\n".join(f"{letter}. {entry}" for letter, entry in zip(ascii_uppercase, entries, strict=False))
    asked = f'Which tool does its step "{step}"?' if step else "Which tool does exactly this?"
    return f"{lines}\n\nRequest: {request}\n{asked}"


def _weighed(scores: dict[str, float], choice: Response) -> dict[str, float]:
    """The scores of search, less what the model's choice says against each tool."""
    letters = dict(zip(ascii_uppercase, scores, strict=False))
    if not (found := _LETTER.match(choice.text)) or found[1] not in letters:
        return scores
    known = {letter: value for letter, value in choice.logprobs.items() if math.isfinite(value)}
    if found[1] not in known or len(known) == 1:
        known = dict.fromkeys(letters, UNCHOSEN) | {found[1]: 0}
    least = min(known.values())
    return {key: scores[key] + CHOICE_WEIGHT * known.get(letter, least) for letter, key in letters.items()}
