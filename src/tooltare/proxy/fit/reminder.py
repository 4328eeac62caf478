"""Asking a small model once more, when it ends a turn without a call that the user's words ask for.

Such a model says that it has no access, describes a call, or reports a second step that it never made. Told of the
mistake it repeats itself, so it is not shown its first reply: it gets the same request again, with one more line.

That line could also push a model into a call that it was right not to make. So the rules here are narrow, both for
when to remind and for which calls to take. They know English alone, and in another language they mostly don't apply.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from tooltare.jsondata import as_object, strings_at
from tooltare.models.failures import call_left_as_text
from tooltare.models.prompt import Prompt, Reply, Text, ToolCall, ToolResult
from tooltare.proxy.fit.apis.base import tool_key
from tooltare.proxy.fit.offer import Offer
from tooltare.proxy.fit.request import ClientRequest
from tooltare.proxy.fit.search import LONG_CHARS, ToolSearch
from tooltare.proxy.fit.user_words import holds_back, is_statement, only_reads, penalty, removes
from tooltare.tools.search.names import code_like
from tooltare.tools.search.words import folded, runs, steps_of

FIRST_CALL = "Reply with a tool call only."
NAMED_CALL = "Reply with a tool call only, to {tool}."
NEXT_STEP = "Now: {step}"
# A longer reply that has the words of an announcement is more likely an answer.
SHORT_REPLY_CHARS = 400

_NO_ACCESS = re.compile(
    r"\b(?:unable to|not able to|can(?:no|')t) (?:\w+ly )?(?:access|open|read|browse|run|execute|perform|interact"
    r"|retrieve|fetch|check|see|view)\b|\b(?:don't|do not) have (?:the |\w+ )?(?:access|ability|capabilit)",
    re.I,
)
_TALK_OF_A_CALL = re.compile(
    r"\b(?:I'll|I will|let me(?! know)|I(?:'ve| have)|ha(?:s|ve) been|provide|specify|I(?:'d|'ll| would)? need)\b", re.I
)
# The model has stopped on purpose.
_GOOD_REASON = re.compile(
    r"\b(?:confirm\w*|are you sure|proceed|shall I|should I|permission|approval|not allowed|denied|rejected|declined"
    r"|won't|will not|failed|could(?:n't| not)|not found|does(?:n't| not) exist)\b",
    re.I,
)


@dataclass(frozen=True)
class Reminder:
    """The line to add to a request, and what decides whether the reply to it is taken."""

    line: str
    request: ClientRequest
    offer: Offer
    words: str  # what the user said last
    called: frozenset[str]  # the tools that were called since

    def takes(self, reply: Reply) -> bool:
        return bool(reply.calls) and not reply.error and all(map(self._takes_call, reply.calls))

    def _takes_call(self, call: ToolCall) -> bool:
        key, offer = tool_key(call.name, call.namespace), self.offer
        if key in (offer.find_tools, offer.search):
            return True
        if key not in offer.tools or key in self.called or removes(call.name) or penalty(call.name, self.words):
            return False
        # A shell or an editor takes any text, so its arguments say nothing of whether the call was asked for.
        if key not in offer.optional and not only_reads(call.name):
            return False
        schema, [arguments, *_] = (
            as_object(offer.tools[key].definition.schema),
            offer.speaker.markers.arguments_of(call),
        )
        known, properties = " ".join(self._known_texts()), as_object(schema.get("properties"))
        named = (name for name in strings_at(schema, "required") if "enum" not in as_object(properties.get(name)))
        return all(_is_given(arguments.get(name), known) for name in named)

    def _known_texts(self) -> Iterator[str]:
        for message in filter(None, [self.request.system, *self.request.messages]):
            if message.role != "assistant":
                yield from (block.text for block in message.blocks if isinstance(block, Text | ToolResult))


def reminder_for(
    request: ClientRequest, offer: Offer, search: ToolSearch, sent: Collection[str], reply: Reply
) -> Reminder | None:
    """The reminder for a reply that made no call, if it needs one. `sent` are the tools that the model had."""
    spoken = [(at, words) for at, words in enumerate(map(request.speaker.words, request.messages)) if words]
    said = reply.text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    if not spoken or request.messages[-1].role == "assistant" or _GOOD_REASON.search(said):
        return None
    at, words = spoken[-1]
    since = request.messages[at + 1 :]
    results = (block for message in since for block in message.blocks if isinstance(block, ToolResult))
    if len(words) > LONG_CHARS or holds_back(words) or any(map(request.speaker.markers.failed, results)):
        return None
    called = frozenset(slot.tool for message in since for slot in message.pieces if slot.kind == "call")
    if called:
        steps = {step: search.best_for(offer, step) for step in steps_of(words) if not is_statement(step)}
        line = _next_step(words, steps, called, sent)
    else:
        line = _first_call(replace(reply, text=said), offer, sent)
    return Reminder(line, request, offer, words, called) if line else None


def _first_call(reply: Reply, offer: Offer, sent: Collection[str]) -> str | None:
    tools = tuple(offer.tools[key].definition for key in sent if key in offer.tools)
    words = set(re.findall(r"[\w-]+", reply.text))
    named = [tool.name for tool in tools if code_like(tool.name) and tool.name in words]
    if len(named) == 1:
        return NAMED_CALL.format(tool=named[0])
    only_talks = len(reply.text) <= SHORT_REPLY_CHARS and _TALK_OF_A_CALL.search(reply.text)
    missed = named or only_talks or _NO_ACCESS.search(reply.text) or call_left_as_text(reply, Prompt("chat", "", tools))
    return FIRST_CALL if missed else None


def _next_step(words: str, steps: dict[str, set[str]], called: frozenset[str], sent: Collection[str]) -> str | None:
    """Search may have the wrong tool for a step, so as many tools as there are steps count as all of them done."""
    asked = [step for step, keys in steps.items() if keys]
    left = [step for step in asked if called.isdisjoint(steps[step]) and not steps[step].isdisjoint(sent)]
    if not left or len(called) >= len(asked):
        return None
    # If no step has had one of its tools, the calls were for the first steps.
    step = left[len(called) if len(left) == len(asked) else 0]
    # What follows the last step is its details.
    return NEXT_STEP.format(step=(words[words.rindex(step) :] if step == asked[-1] else step).strip())


def _is_given(value: object, known: str) -> bool:
    """Whether an argument is there and was not made up. Only a number or a name can be checked, and not a sentence."""
    if isinstance(value, list):
        return all(_is_given(entry, known) for entry in value)
    if isinstance(value, bool | dict):
        return True
    if isinstance(value, int | float):
        return set(runs(str(value))) <= set(runs(known))
    # The end of a path, or of a name such as `Asia/Tokyo`, is the part that a user says.
    return isinstance(value, str) and (" " in value or folded(value.rstrip("/").rpartition("/")[2]) in folded(known))
