"""Two short questions to a small model, before its task, about which tools the task needs.

Such a model takes a near-twin as often as not if it is sent five tools, and search alone can't tell which one to send.
But it can restate a request as operations, in words that search knows, and then choose from a short menu. Its choice
decides which tools are sent. It may be wrong, so it is never the only ground for a reminder to change something.
"""

import math
import re
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from string import ascii_uppercase

from tooltare.jsondata import strings_at
from tooltare.proxy.fit.candidates import Candidates, Operation
from tooltare.proxy.fit.offer import Offer
from tooltare.proxy.fit.search import SURE_SCORE, ToolSearch
from tooltare.proxy.fit.state import ChosenStep
from tooltare.proxy.fit.steps import bare
from tooltare.proxy.fit.values import takes_path
from tooltare.text import summary
from tooltare.tools.search.words import sounds_read_only, spaced

PLAN_OUTPUT = 48
CHOICE_OUTPUT = 16  # the least that Responses allows
SUMMARY_CHARS = 140
SERVICES_CHARS = 400
# A tool's score loses this much for each unit of log probability that the model gives its letter less than the best.
CHOICE_WEIGHT = 0.05
# For one step of several it counts less, since the model often answers for another step.
STEP_CHOICE_WEIGHT = 0.02
# Where a server gives no probabilities, this stands for each letter that the model did not write.
UNCHOSEN = -3.0
# Tools that are then within this of the best are sent beside it.
CHOICE_GAP = 0.03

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
            "billing get invoice (number): Get one invoice by its number",
            "billing create invoice (customer, amount): Issue a new invoice",
            "billing update invoice (number): Change the status or amount of an invoice",
        ),
        "C",
    ),
    (
        "Am I free on Thursday at three?",
        (
            "calendar list events (start, end): List the events between two times",
            "calendar create event (title, start): Add an event",
            "calendar list calendars (): List the calendars of the user",
        ),
        "A",
    ),
    (
        "Which songs are on playlist 7? I might delete it later.",
        (
            "music get playlist (id): Get the name and owner of a playlist",
            "music delete playlist (id): Delete a playlist",
            "music search tracks (query): Search all tracks",
            "music list tracks (playlist id): List the tracks of a playlist",
        ),
        "D",
    ),
    (
        "Order 12 was a mistake. Call it off, but don't refund it yet.",
        (
            "shop refund order (id): Refund an order",
            "shop update order (id): Change the state or address of an order",
            "shop get order (id): Get an order",
        ),
        "B",
    ),
    (
        "I lost the mail about the offsite, it could be in any folder",
        (
            "email list folder (folder): List the messages of one folder",
            "email search (query): Search the whole mailbox",
        ),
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


type Questions = Generator[Question, Response, tuple[ChosenStep, ...]]


def choose_tools(offer: Offer, search: ToolSearch, words: str) -> Questions:
    """Yields each question and is sent its response. Returns each operation's tools, or none to go by search."""
    services = f"\nThe services include: {summary(offer.index, SERVICES_CHARS)}."
    examples = [(f"Request: {request}", plan) for request, plan in _PLAN_EXAMPLES]
    plan = yield _question(_PLAN + services, examples, f"Request: {words}", PLAN_OUTPUT)
    lines = _OPERATION.findall(_THOUGHT.sub("", plan.text))
    operations = [Operation(*line) for line in dict.fromkeys(lines)]
    if not operations:
        return ()
    candidates = Candidates(offer, search, words)
    steps = candidates.steps(operations)
    examples = [(_menu(entries, request), letter) for request, entries, letter in _CHOICE_EXAMPLES]
    chosen: list[ChosenStep] = []
    for at, step in enumerate(steps, 1):
        scores = candidates.for_step(step, {earlier.keys[0] for earlier in chosen})
        later = candidates.for_later(steps[at:], scores)
        scores = {key: score for key, score in scores.items() if key not in later} or scores
        if len(scores) > 1:
            part = bare(words[step.start : step.end]) if len(steps) > 1 else ""
            menu = _menu([_entry(offer, key) for key in scores], words, part)
            choice = yield _question(_CHOICE, examples, menu, CHOICE_OUTPUT, wants_logprobs=True)
            scores = _weighed(scores, choice, STEP_CHOICE_WEIGHT if part else CHOICE_WEIGHT)
        if ranked := sorted(scores, key=lambda key: -scores[key]):
            keys = tuple(key for key in ranked if scores[key] >= scores[ranked[0]] - CHOICE_GAP)
            # A client's own shell or file tools serve most messages, and no search would show that.
            is_for_files = takes_path(offer.tools[keys[0]].definition.schema)
            is_sure = not offer.always_sent or (scores[keys[0]] >= SURE_SCORE and not is_for_files)
            if not chosen and (look_up := candidates.look_up_for(keys[0])):
                chosen.append(ChosenStep((look_up,), step.start, step.end, is_sure, finds_id=True))
                if len(steps) > 1 and sounds_read_only(keys[0]):
                    continue  # the look-up is this step
            elif len(steps) == 1 and (source := candidates.source_for(keys[0])):
                chosen.append(source)
            chosen.append(ChosenStep(keys, step.start, step.end, is_sure))
    return tuple(chosen)


def _question(
    instructions: str, examples: Sequence[tuple[str, str]], text: str, limit: int, *, wants_logprobs: bool = False
) -> Question:
    """The instructions open the first message, since not every template has a system prompt."""
    first, *rest = (*(text for example in examples for text in example), text)
    return Question((f"{instructions}\n\n{first}", *rest), limit, wants_logprobs)


def _entry(offer: Offer, key: str) -> str:
    tool = offer.tools[key].definition
    name = " ".join(word for word, _ in groupby(spaced(key).split()))  # a name often repeats its server's
    required = summary(", ".join(map(spaced, strings_at(tool.schema, "required"))), SUMMARY_CHARS)
    return f"{name} ({required}): {summary(tool.description, SUMMARY_CHARS)}"


def _menu(entries: Sequence[str], request: str, step: str = "") -> str:
    lines = "\n".join(f"{letter}. {entry}" for letter, entry in zip(ascii_uppercase, entries, strict=False))
    return f"Request: {request}\n\n{lines}\n\nWhich tool does exactly this? {step or request}"


def _weighed(scores: dict[str, float], choice: Response, weight: float) -> dict[str, float]:
    """The scores of search, less what the model's choice says against each tool."""
    letters = dict(zip(ascii_uppercase, scores, strict=False))
    if not (found := _LETTER.match(choice.text)) or found[1] not in letters:
        return scores
    known = {letter: value for letter, value in choice.logprobs.items() if math.isfinite(value)}
    if found[1] not in known or len(known) == 1:
        known = dict.fromkeys(letters, UNCHOSEN) | {found[1]: 0}
    least = min(known.values())
    return {key: scores[key] + weight * known.get(letter, least) for letter, key in letters.items()}
