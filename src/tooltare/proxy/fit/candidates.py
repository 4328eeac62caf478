"""The tools that may do each step of a message, given the operations that a small model has restated it as.

An operation has the tool's verb, the step's own words have the details, and the whole message has the context. Search
knows only what words mean, so a tool also gains or loses by whether the message has the values that it requires.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from heapq import nlargest
from itertools import combinations, pairwise
from operator import itemgetter

from tooltare.jsondata import object_at
from tooltare.proxy.fit.arguments import choices_in
from tooltare.proxy.fit.offer import Offer
from tooltare.proxy.fit.search import ToolSearch, as_query
from tooltare.proxy.fit.state import ChosenStep
from tooltare.proxy.fit.steps import DETAIL, bare, joints_in, last_request_start, loose_joints_in, source_in
from tooltare.proxy.fit.user_words import (
    asks_for_new,
    asks_to_alter,
    effect_of,
    effect_of_tool,
    is_request,
    only_alters,
    only_asks,
    only_creates,
    ordering_verbs,
    penalty,
    with_synonyms,
    without_asides,
)
from tooltare.proxy.fit.values import MessageValues, things_identified_by
from tooltare.tools.search.words import MAX_STEPS, spaced, terms
from tooltare.tools.tool import Tool

# The shares of a tool's score from search.
CONTEXT_SHARE = 0.2
STEP_SHARE = 0.45
OPERATION_SHARE = 0.35
# What is added to it or taken from it, in units of cosine similarity. They are rounded from a logistic fit to tasks.
REQUIRED_VALUE = 0.15  # for each that the message has, and against each that it lacks
ID_TO_LOOK_UP = 0.05
BLIND_READ = 0.3  # it needs an id that neither the user nor a look-up gives
MENTIONED_PARAMETER = 0.085
OTHER_EFFECT = 0.1  # for each sign that a read is wanted where the tool makes a change, or the other way round
LIKELY_SERVER = 0.1  # if the step names it, or else if an earlier step uses it. Twice if the step ends in "it"
DEPRECATED = 0.1

# At a loose joint, each part and its operation must agree on a tool this well.
LOOSE_AGREEMENT = 0.4
# Scores nearer than this don't tell which step a tool is for.
TELLING_GAP = 0.05
MAX_JOINTS = 6
MAX_WEIGHED = 40
MAX_CANDIDATES = 5
CANDIDATE_GAP = 0.22
_ABOUT_IT = re.compile(r"\bit\W*$")
# People use these verbs for most changes, so they say little of the tool.
_ANY_CHANGE = frozenset(terms("add create update set"))


@dataclass(frozen=True)
class Operation:
    """A line of the model's plan, such as `tracker: update issue`."""

    service: str
    action: str


@dataclass(frozen=True)
class PlannedStep:
    """A stretch of the message that asks for one call, and what the model wrote for it."""

    start: int
    end: int
    operations: tuple[Operation, ...]


class Candidates:
    """For one message."""

    def __init__(self, offer: Offer, search: ToolSearch, words: str) -> None:
        self._offer, self._words, self._keys = offer, words, search.keys(offer)
        self._scores = cache(lambda text: search.scores(offer, without_asides(text)))
        self._values = MessageValues(without_asides(words))

    def steps(self, operations: Sequence[Operation]) -> list[PlannedStep]:
        """The message, cut where its parts fit the operations best.

        A model often writes several operations for one call, or one for two. So the message is cut only where it may
        join two requests, and always where it plainly does.
        """
        words, joints = self._words, joints_in(self._words)[:MAX_JOINTS]
        plain = [at for at in joints if is_request(words[at:])]
        count = min(max(len(operations), len(plain) + 1), len(joints) + 1, MAX_STEPS)
        if count > 1:
            return self._joined(self._cut(operations, plain if len(plain) + 1 >= count else joints, count))
        if len(operations) > 1 and (loose := loose_joints_in(words)[:MAX_JOINTS]):
            steps = self._cut(operations, loose, 2)
            (first, first_agreement), (second, second_agreement) = map(self._agreed_tool, steps)
            if first != second and min(first_agreement, second_agreement) >= LOOSE_AGREEMENT:
                return steps
        return [PlannedStep(0, len(words), tuple(operations))]

    def for_step(self, step: PlannedStep, taken: Collection[str]) -> dict[str, float]:
        """The likeliest tools with their scores, best first.

        Left out are the tools that are `taken` by earlier steps, and changes that the words don't ask for.
        """
        part = self._words[step.start : step.end]
        whole, plain = (as_query(without_asides(text)) for text in (self._words, part))
        context, own, restated = self._scores(self._words), self._scores(part), self._restated(step)
        servers = self._likely_servers(plain, taken)
        found = {
            tool: CONTEXT_SHARE * context[tool] + STEP_SHARE * own[tool] + OPERATION_SHARE * restated[tool]
            for tool in self._keys
        }
        scores: dict[str, float] = {}
        for tool in nlargest(MAX_WEIGHED, found, key=lambda tool: found[tool] + servers[tool.server]):
            key, is_unasked = self._keys[tool], penalty(tool.name, whole) and penalty(tool.name, plain)
            if found[tool] > 0 and not (key in taken or is_unasked or self._offer.is_costly(key)):
                gain = servers[tool.server] + self._for_values(tool, part, taken) - _for_other_effect(tool, step, plain)
                scores.setdefault(key, found[tool] + gain - DEPRECATED * ("DEPRECATED" in tool.description))
        best = nlargest(MAX_CANDIDATES, scores, key=scores.__getitem__)
        return {key: scores[key] for key in best if scores[key] >= scores[best[0]] - CANDIDATE_GAP}

    def for_later(self, steps: Sequence[PlannedStep], scores: dict[str, float]) -> set[str]:
        """Those of a step's tools that one of these later steps needs more. A model would often choose them now."""
        rankings = (self.for_step(step, ()) for step in steps)
        return {
            key
            for later in rankings
            for key in later.keys() & scores.keys()
            if _lead(key, later) >= max(_lead(key, scores), 0) + TELLING_GAP
        }

    def source_for(self, key: str) -> ChosenStep | None:
        """The read that a change needs first, if the user gives a value by its source: "the title of ticket 4"."""
        tool = self._tool(key)
        if not (span := source_in(self._words)) or _reads(tool):
            return None
        part = self._words[slice(*span)]
        if self._values.identifies(tool, part) > 0:  # the change is to that very thing
            return None
        for source in self.for_step(PlannedStep(*span, ()), ()):
            found = self._tool(source)
            if _reads(found) and self._values.identifies(found, part) > 0:
                return ChosenStep((source,), *span, is_sure=True)
        return None

    def look_up_for(self, key: str) -> str | None:
        """The tool that finds an id which this one requires and the user has not given. A model would make one up."""
        finders = self._finders(self._tool(key))
        return self._keys[max(finders, key=self._scores(self._words).__getitem__)] if finders else None

    def _tool(self, key: str) -> Tool:
        return next(tool for tool, its_key in self._keys.items() if its_key == key)

    def _restated(self, step: PlannedStep) -> dict[Tool, float]:
        """Each tool's best score for one of a step's operations, or else for its words."""
        texts = [f"{operation.service} {operation.action}" for operation in step.operations]
        rankings = [self._scores(text) for text in texts or [self._words[step.start : step.end]]]
        return {tool: max(scores[tool] for scores in rankings) for tool in self._keys}

    def _cut(self, operations: Sequence[Operation], joints: Sequence[int], count: int) -> list[PlannedStep]:
        words = self._words
        ways = (
            [PlannedStep(start, end, share) for (start, end), share in zip(spans, shares, strict=True)]
            for cuts in combinations(joints, count - 1)
            for spans in [list(pairwise((last_request_start(words[: cuts[0]]), *cuts, len(words))))]
            for shares in _shared_out(operations[:MAX_STEPS], count)
        )
        return max(ways, key=lambda steps: sum(self._agreed_tool(step)[1] for step in steps))

    def _joined(self, steps: Sequence[PlannedStep]) -> list[PlannedStep]:
        joined = [steps[0]]
        for step in steps[1:]:
            if self._only_adds_to(joined[-1], step):
                joined[-1] = PlannedStep(joined[-1].start, step.end, joined[-1].operations + step.operations)
            else:
                joined.append(step)
        return joined

    def _only_adds_to(self, before: PlannedStep, step: PlannedStep) -> bool:
        """Whether a step is a further detail of the same call, as "and label it urgent" or "and set its amount" is."""
        found = DETAIL.match(bare(self._words[step.start : step.end]))
        if not found or not (key := next(iter(self.for_step(before, ())), None)):
            return False
        tool, scores = self._tool(key), self.for_step(step, ())
        if found["verb"]:
            return any(
                terms(spaced(name)) == terms(found["verb"]) for name in object_at(tool.input_schema, "properties")
            )
        best = next(iter(scores), key)
        return key in scores and scores[key] >= scores[best] - TELLING_GAP and _reads(tool) == _reads(self._tool(best))

    def _agreed_tool(self, step: PlannedStep) -> tuple[Tool, float]:
        """The tool that best fits both a step's words and its operation, with the product of those two scores."""
        own, restated = self._scores(self._words[step.start : step.end]), self._restated(step)
        return max(((tool, own[tool] * restated[tool]) for tool in self._keys), key=itemgetter(1))

    def _likely_servers(self, step: str, taken: Collection[str]) -> dict[str, float]:
        said = with_synonyms(step)
        used = {tool.server for tool, key in self._keys.items() if key in taken}
        servers = {tool.server for tool in self._keys}
        named = {server for server in servers if not said.isdisjoint(terms(spaced(server))[-1:])}
        gain = LIKELY_SERVER * (1 + bool(used and not named and _ABOUT_IT.search(step)))
        return {server: gain * (server in (named or used)) for server in servers}

    def _for_values(self, tool: Tool, part: str, taken: Collection[str]) -> float:
        values = self._values
        given, lacking = values.required_by(tool)
        mentions = values.mentions(tool) + bool(choices_in(part, tool.input_schema))
        mentions += not _reads(tool) and not (ordering_verbs(part) - _ANY_CHANGE).isdisjoint(terms(tool.name))
        identified = values.identifies(tool, part)
        if asks_for_new(part):  # an id of the same kind is then that of its parent
            identified = -1 if only_alters(tool.name) else max(identified, 0)
        score = REQUIRED_VALUE * (given + identified - lacking) + MENTIONED_PARAMETER * mentions
        finders = self._finders(tool) if things_identified_by(tool) else []
        if any(self._keys[finder] in taken for finder in finders):
            return score + REQUIRED_VALUE
        if not values.lacks_ids(tool):
            return score
        if not _reads(tool):
            return score - (ID_TO_LOOK_UP if finders else REQUIRED_VALUE)
        # In place of a read by id, the look-up itself may well do.
        return score - (REQUIRED_VALUE if finders or taken else BLIND_READ)

    def _finders(self, tool: Tool) -> list[Tool]:
        """The reads of a tool's server that need no id, and are about a thing whose id the message lacks."""
        siblings = [other for other in self._keys if other.server == tool.server]
        missing = self._values.things_without_id(tool, siblings)
        return [
            other
            for other in siblings
            if not missing.isdisjoint(terms(other.name)) and _reads(other) and not things_identified_by(other)
        ]


def _lead(key: str, scores: dict[str, float]) -> float:
    others = (score for other, score in scores.items() if other != key)
    return scores[key] - max(others, default=scores[key] - CANDIDATE_GAP)


def _reads(tool: Tool) -> bool:
    return effect_of_tool(tool.name, tool.description) == "read"


def _shared_out(operations: Sequence[Operation], count: int) -> Iterator[list[tuple[Operation, ...]]]:
    """Each way to give `count` steps at most one operation each, in order, and to use as many as there are."""
    used = min(count, len(operations))
    for kept in combinations(operations, used):
        for places in combinations(range(count), used):
            yield [(kept[places.index(at)],) if at in places else () for at in range(count)]


def _for_other_effect(tool: Tool, step: PlannedStep, words: str) -> float:
    """The signs are the verbs of the operations, the user's own verb, and a question."""
    effect = effect_of_tool(tool.name, tool.description)
    planned = {effect_of(operation.action.rpartition(":")[2]) for operation in step.operations} - {None}
    asked = {effect_of(bare(words))} - {None}
    signs = sum(bool(effect and wanted and effect not in wanted) for wanted in (planned, asked))
    if only_creates(tool.name) and not asks_for_new(words):
        actions = [operation.action for operation in step.operations]
        signs += (bool(actions) and all(map(asks_to_alter, actions))) + asks_to_alter(words)
    return OTHER_EFFECT * (signs + (effect != "read" and only_asks(words)))
