"""Asking a small model once more, when it ends a turn without a call that the user's words ask for.

Such a model says that it has no access, describes a call, or reports a second step that it never made. Told of the
mistake it repeats itself, so it is not shown its first reply: it gets the same request again, with one more line.

That line could also push a model into a call that it was right not to make. So the rules here are narrow, both for
when to remind and for which calls to take. They know English alone, and in another language they mostly don't apply.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from tooltare.clients.outcomes import outcome_of
from tooltare.jsondata import JsonObject, as_object, as_string, strings_at
from tooltare.models.failures import call_left_as_text
from tooltare.models.prompt import Prompt, Reply, Text, ToolCall, ToolResult
from tooltare.proxy.fit.advice import PLAIN_NAME, only_reads, pointing_to, with_keyword
from tooltare.proxy.fit.apis.base import tool_key
from tooltare.proxy.fit.offer import Offer
from tooltare.proxy.fit.picking import arguments_of
from tooltare.proxy.fit.request import ClientRequest, Message
from tooltare.proxy.fit.search import CLEAR_GAP, LONG_CHARS, ToolSearch
from tooltare.proxy.fit.state import ChosenStep, State
from tooltare.proxy.fit.stream import parsed
from tooltare.proxy.fit.user_words import holds_back, is_risky, is_statement, orders_a_change, penalty
from tooltare.text import compact_json
from tooltare.tools.search.names import identifiers_in
from tooltare.tools.search.words import runs, sounds_read_only, stem, steps_of

FIRST_CALL = "Reply with a tool call only."
NAMED_CALL = "Reply with a tool call only, to {tool}."
NEXT_STEP = f"Now: {{step}}\n\n{FIRST_CALL}"
NEXT_CHOSEN_STEP = f"Now: {{request}}{{include}}\n\n{NAMED_CALL}"
LOOK_AGAIN = f"Look again, with exactly these arguments and no others: {{arguments}}\n\n{NAMED_CALL}"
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
    r"\b(?:confirm\w*|are you sure|(?:I|we|to) proceed|proceed(?=[^.!]{0,80}\?)|shall I|should I|permission"
    r"|(?:your|for|needs?|requires?) approval|not allowed|denied|rejected|declined|won't"
    r"|will not|failed|could(?:n't| not)|not found|does(?:n't| not) exist)\b",
    re.I,
)
# It asks for leave, unless it has just said that it has no access.
_OFFER = re.compile(r"\b(?:would you like|want me to|go ahead\?|is (?:that|this) (?:ok|okay|right|correct))", re.I)
# One JSON object, with only tags around it. In a code fence it may be an example.
_WRITTEN_CALL = re.compile(r"(?:\s*<[\w|]+>){0,2}\s*(\{.*\})(?:\s*</?[\w|]+>){1,2}\s*", re.S)
_NOTHING_FOUND = re.compile(r'\s*(?:\[\s*\]|\{\s*"\w+":\s*\[\s*\]\s*\})\s*')
_PLAN_MODE = re.compile(r"plan mode", re.I)


@dataclass(frozen=True)
class Reminder:
    """The line to add to a request, and what decides whether the reply to it is taken."""

    line: str
    request: ClientRequest
    allowed: frozenset[str]  # the tools that the reply may call

    def takes(self, reply: Reply) -> bool:
        blocks = (block for m in self.request.messages if m.role in ("user", "tool") for block in m.blocks)
        known = {run for block in blocks if isinstance(block, Text | ToolResult) for run in runs(block.text.casefold())}
        return bool(reply.calls) and not reply.error and all(self._takes_call(call, known) for call in reply.calls)

    def _takes_call(self, call: ToolCall, known: Collection[str]) -> bool:
        key, arguments = tool_key(call.name, call.namespace), parsed(call.arguments.encode(errors="replace") or b"{}")
        if key not in self.allowed or not isinstance(arguments, dict):  # the output limit may have cut them off
            return False
        schema = as_object(self.request.offered.tools[key].definition.schema)
        return all(_is_given(arguments.get(name), known) for name in _free_parameters(schema))


def reminder_for(
    request: ClientRequest, offer: Offer, search: ToolSearch, state: State, reply: Reply
) -> Reminder | None:
    """The reminder for a reply that made no call, if it needs one."""
    sent = [tool.key for tool in state.tools]
    spoken = [(at, words) for at, words in enumerate(map(request.speaker.words, request.messages)) if words]
    reply = replace(reply, text=reply.text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
    if not spoken or request.messages[-1].role == "assistant":
        return None
    chosen = state.chosen if len(spoken) == 1 else ()
    if again := _look_again(request, offer, chosen):
        return again
    if _stopped_on_purpose(reply.text):
        return None
    at, words = spoken[-1]
    since = request.messages[at + 1 :]
    if len(words) > LONG_CHARS or holds_back(words) or is_planning(request) or _was_held_up(since, offer):
        return None
    steps = [step for step in steps_of(words) if not is_statement(step)]
    as_text = call_left_as_text(reply, Prompt("chat", "", tuple(tool.definition for tool in offer.tools.values())))
    named = _named_tools(reply.text, offer, sent)
    called = _called(since)
    if not (called or named or as_text or _talks_of_a_call(reply.text)):
        return None
    if any(_is_off_limits(key, offer) and not _is_chosen_step(key, chosen, offer) for key in called):
        return None  # one such call may have done every step
    backed = _backed(chosen, words, offer, search, named)
    line: str | None
    if not called:
        found = set(chosen[0].keys) if chosen else search.best_for(offer, words)
        line = _first_call(offer, named, found.intersection(sent))
    else:
        line = _next_chosen_step(chosen, words, offer, backed, called) or _next_step(
            words, {step: search.best_for(offer, step) for step in steps}, called, sent, named
        )
    if line is None:
        return None
    earlier = _called(request.messages)
    texts = {words, *steps, *(words[step.start : step.end] for step in chosen)}
    fitting = backed.union(*(search.best_for(offer, text, CLEAR_GAP) for text in texts))
    ordered = {step.keys[0] for step in chosen if orders_a_change(words[step.start : step.end])}
    allowed = frozenset(
        key
        for key in fitting - called
        if not (_is_off_limits(key, offer) or (penalty(key, words) and key not in ordered))
        # A change that was asked for before may have been made already, or denied.
        if key not in earlier or sounds_read_only(key)
    )
    if as_text:
        allowed |= {key for key in offer.always_sent if sounds_read_only(key)} - called
    return None if allowed.isdisjoint(sent) else Reminder(line, request, allowed)


def written_call(reply: Reply, request: ClientRequest, offer: Offer) -> ToolCall | None:
    """The call that a reply holds as its whole text, because the model got a tag wrong and the server did not parse it.

    Only a new call to one of the client's own tools for reading is made out of text, since that can do no harm.
    """
    found = _WRITTEN_CALL.fullmatch(reply.text)
    written = as_object(parsed(found[1].encode(errors="replace"))) if found else {}
    name, arguments = as_string(written.get("name")), written.get("arguments")
    if name not in offer.always_sent or name in offer.owners or not sounds_read_only(name):
        return None
    earlier = (piece.slot for piece in request.pieces if piece.slot.kind == "call" and piece.slot.tool == name)
    if not isinstance(arguments, dict) or arguments in map(arguments_of, earlier):  # a model may echo its last call
        return None
    return ToolCall(f"call{len(request.pieces):05}", name, arguments=compact_json(arguments))


def _stopped_on_purpose(said: str) -> bool:
    return bool(_GOOD_REASON.search(said) or (_OFFER.search(said) and not _NO_ACCESS.search(said)))


def is_planning(request: ClientRequest) -> bool:
    """Clients say so in the system prompt, or in a notice beside the user's words."""
    messages = filter(None, [request.system, *request.messages])
    return any(_PLAN_MODE.search(slot.value) for message in messages for slot in message.texts)


def _was_held_up(since: Sequence[Message], offer: Offer) -> bool:
    """Whether a call failed or was denied, or the user may have said something that is not among their words."""
    results = [block for message in since for block in message.blocks if isinstance(block, ToolResult)]
    # Not every client marks a denial as a failure.
    if any(outcome_of(result.text, failed=True) in ("refused", "cancelled") for result in results):
        return True
    if any(map(offer.speaker.markers.failed, results)) or any(m.texts and m.role != "assistant" for m in since):
        return True
    return any(key.lower() in offer.never_cleared for key in _called(since))


def _called(messages: Sequence[Message]) -> frozenset[str]:
    return frozenset(slot.tool for message in messages for slot in message.pieces if slot.kind == "call")


def _is_off_limits(key: str, offer: Offer) -> bool:
    """A removal is final, and a shell, an editor or a subagent takes any text."""
    if key not in offer.optional:
        return not sounds_read_only(key)
    return is_risky(key) or offer.is_delegating(key)


def _named_tools(said: str, offer: Offer, sent: Collection[str]) -> set[str]:
    words = identifiers_in(said)
    return {key for key in sent if key in offer.tools and offer.tools[key].definition.name in words}


def _talks_of_a_call(said: str) -> bool:
    return bool(_NO_ACCESS.search(said) or (len(said) <= SHORT_REPLY_CHARS and _TALK_OF_A_CALL.search(said)))


def _first_call(offer: Offer, named: set[str], found: set[str]) -> str:
    """A model that is not told which tool often writes its call as text.

    So the line names the one tool that the model spoke of, or else the one that search found, if that only reads.
    """
    names = [offer.tools[key].definition.name for key in named or found]
    if len(names) == 1 and (named or sounds_read_only(names[0])):
        return NAMED_CALL.format(tool=names[0])
    return FIRST_CALL


def _next_step(
    words: str, steps: dict[str, set[str]], called: frozenset[str], sent: Collection[str], named: set[str]
) -> str | None:
    """The line for a step that had no call. `named` are the tools that the model's reply speaks of.

    Search may have the wrong tool for a step, so as many tools as there are steps count as all of them done, unless
    the model itself names the tool of a step that is left.
    """
    asked = [step for step, keys in steps.items() if keys]
    left = [step for step in asked if called.isdisjoint(steps[step]) and not steps[step].isdisjoint(sent)]
    if meant := [step for step in left if steps[step] & named]:
        step = meant[0]
    elif left and len(called) < len(asked):
        # If no step has had one of its tools, the calls were for the first steps.
        step = left[len(called) if len(left) == len(asked) else 0]
    else:
        return None
    # What follows the last step is its details.
    return NEXT_STEP.format(step=(words[words.rindex(step) :] if step == asked[-1] else step).strip())


def _next_chosen_step(
    chosen: Sequence[ChosenStep], words: str, offer: Offer, backed: Collection[str], called: frozenset[str]
) -> str:
    """The line for the first of a small model's steps that had no call, unless there were calls enough for them all."""
    step = next((step for step in chosen if called.isdisjoint(step.keys) and not step.finds_id), None)
    if step is None or len(called) >= len(chosen) or step.keys[0] not in backed:
        return ""
    return pointing_to(step, NEXT_CHOSEN_STEP, words, offer)


def _backed(chosen: Sequence[ChosenStep], words: str, offer: Offer, search: ToolSearch, named: set[str]) -> set[str]:
    """A model may choose a tool for a step that needs none. So a change counts only if search finds it too, or if the
    user ordered one and the model's reply names that tool again."""
    return {
        key
        for step in chosen
        for request in [words[step.start : step.end]]
        for key in offer.tools.keys() & step.keys
        if only_reads(key, offer)
        or (key in named and orders_a_change(request))
        or key in search.best_for(offer, request, CLEAR_GAP)
    }


def _look_again(request: ClientRequest, offer: Offer, chosen: Sequence[ChosenStep]) -> Reminder | None:
    """A small model searches for a whole phrase, and gives up when that finds nothing. Reading is harmless."""
    results = [block for message in request.messages for block in message.blocks if isinstance(block, ToolResult)]
    if len(chosen) < 2 or len(results) != 1 or not _NOTHING_FOUND.fullmatch(results[0].text):
        return None
    key = chosen[0].keys[0]
    if _called(request.messages) != {key} or key not in offer.optional or not sounds_read_only(key):
        return None
    tool, call = offer.tools[key].definition, next(piece.slot for piece in request.pieces if piece.slot.kind == "call")
    # With a wider search, a removal might meet the wrong thing.
    if not PLAIN_NAME.fullmatch(tool.name) or any(is_risky(later) for step in chosen for later in step.keys):
        return None
    line = LOOK_AGAIN.format(tool=tool.name, arguments=compact_json(with_keyword(arguments_of(call), tool)))
    return Reminder(line, request, frozenset({key}))


def _is_chosen_step(key: str, chosen: Sequence[ChosenStep], offer: Offer) -> bool:
    return len(chosen) > 1 and key in offer.optional and any(key in step.keys for step in chosen)


def _free_parameters(schema: JsonObject) -> list[str]:
    """The required parameters whose values the schema does not list."""
    properties = as_object(schema.get("properties"))
    return [name for name in strings_at(schema, "required") if "enum" not in as_object(properties.get(name))]


def _is_given(value: object, known: Collection[str]) -> bool:
    """Whether an argument comes from the conversation, whose words are `known`. A sentence may be half new."""
    if isinstance(value, list):
        return all(_is_given(entry, known) for entry in value)
    if value is None or isinstance(value, bool | dict):
        return value is not None
    text = str(value).casefold()
    if " " in text:
        stems = set(map(stem, known))  # a model may write "code generator" for "generating codes"
        found = [stem(run) in stems for run in runs(text)]
        return 2 * sum(found) >= len(found) > 0
    # The end of a path, or of a name such as `Asia/Tokyo`, is the part that a user says.
    name = runs(text.rstrip("/").rpartition("/")[2])
    return bool(name) and all(run in known for run in name)
