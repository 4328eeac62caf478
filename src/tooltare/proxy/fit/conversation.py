"""A conversation during one turn: its state is found, changed by each decision, and filed for the next turn."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, as_object, as_string, as_text
from tooltare.models.failures import Overflow
from tooltare.models.prompt import Reasoning, Reply, ToolCall
from tooltare.proxy.fit import pieces
from tooltare.proxy.fit.apis.anthropic import BINDS_THINKING, LONG_CONTEXT_BETA
from tooltare.proxy.fit.apis.base import Slot, replaced
from tooltare.proxy.fit.picking import ToolPicker, arguments_of, query_of
from tooltare.proxy.fit.questions import Question, Questions, choose_tools
from tooltare.proxy.fit.reminder import Reminder, is_planning, reminder_for, written_call
from tooltare.proxy.fit.request import ClientRequest
from tooltare.proxy.fit.rewrite import Rewrite
from tooltare.proxy.fit.search import LONG_CHARS
from tooltare.proxy.fit.state import Answer, ChosenStep, Round, State
from tooltare.proxy.fit.user_words import split_at_action
from tooltare.proxy.fit.window import BELIEVED_SCALES, MIN_OUTPUT, believed_scale, fit_window

if TYPE_CHECKING:
    from tooltare.proxy.fit.fitter import Fitter

# In one turn. `find_tools` is withdrawn after this many rounds of search, or after two that add nothing.
MAX_SEARCHES = 4
MAX_FRUITLESS = 2
# A model may call a withdrawn tool all the same, or read the same text again. This many such rounds end the turn.
MAX_WASTED = 2
MAX_ROUNDS = 40  # reading a very long result takes one for each part
# The share of the room that one part of a text that is read back may take, at about three characters for a token.
PART_CHARS_PER_TOKEN = 1.2
DEFAULT_PART_CHARS = 100_000
# After an overflow that gives no count, ours is taken to have been this much too low.
OVERFLOW_STEP = 1.25
# The user waits for the reply to a reminder, which may be of no use. This is enough for a call and a short thought.
REMINDER_OUTPUT = 512


@dataclass(frozen=True)
class Outgoing:
    """A request for the model's server."""

    body: bytes
    betas: tuple[str, ...] = ()
    own_names: frozenset[str] = frozenset()
    is_fitted: bool = False  # tools, messages or the output limit were changed
    counted: int = 0
    tokens: int = 0
    output_limit: int = 0
    fits: bool = True
    may_remind: bool = False  # a reply with no call may be followed by a reminder


class Conversation:
    """Makes the decisions of one turn. Raises TooltareError for a request that can't be rewritten."""

    def __init__(self, fitter: "Fitter", request: ClientRequest, key: str, betas: str) -> None:
        self.request, self._fitter = request, fitter
        options = request.options
        previous = as_string(options.get("previous_response_id"))
        if request.dialect.wants_several_replies(options):
            raise TooltareError("it asks for several replies")
        if options.get("background") or (request.prompt.stored and not previous):
            raise TooltareError("the provider holds its conversation")
        self._seed = fitter.seed + request.dialect.api.encode()
        digests = request.digests(self._seed + previous.encode())
        self._key = digests[-1] if digests else self._seed
        earlier = self._earlier_state(digests, previous)
        if previous and earlier is None:
            raise TooltareError("it continues a stored response that fit has not seen")
        self.state = self._last_sent = earlier or State()
        if (repeated := fitter.states.recall([self._key])) and repeated.stopped:
            self.state = repeated
        elif repeated and earlier is None:  # a retry gets the same tools, with no more questions
            self.state = State(chosen=repeated.chosen)
        self._offer = fitter.offer(request)
        self._counter = fitter.counter(request.prompt.model + "[1m]" * (LONG_CONTEXT_BETA in betas), key)
        self.window = fitter.window(self._counter)
        self._picked = False
        self._drops_as_it_came = self.state.stopped and self.state.drops_thinking
        self._searches = self._fruitless = self._wasted = self._rounds = 0
        self._read: set[tuple[int, int]] = set()

    def outgoing(self) -> Outgoing:
        """The request for the next round."""
        if self.state.stopped:
            return self.as_it_came()
        if not self._picked:
            is_new, seen, model = not self.state.tools, self.state.seen, self._counter.model
            self.state, self._picked = self._picker().update(self.state), True
            if is_new and self.state.holding and model.is_open and (model.server or model.own_vocabulary):
                self.state = replace(self.state, advised=True)
            if self.state.advised and seen < len(self.request.messages) and self._needs_advice(is_first=not seen):
                self.state = replace(self.state, stepwise=self.state.stepwise | {len(self.request.messages) - 1})
        rewrite = Rewrite(self._fitter.reader, self.request, self._offer, self.state)
        may_clear = self._fitter.settings.clear_results and not self.request.prompt.stored
        fitted = fit_window(rewrite, self._picker(), self._counter, may_clear=may_clear)
        rewrite, self.state = fitted.rewrite, fitted.rewrite.state
        if self._makes_thinking_stale(rewrite):
            self.state = replace(self.state, drops_thinking=True)
            rewrite = Rewrite(self._fitter.reader, self.request, self._offer, self.state)
        self._last_sent = self.state
        self._fitter.states.put([self._key], self.state, durable=False)
        body = rewrite.body(fitted.options)
        return Outgoing(
            body,
            rewrite.betas,
            rewrite.own_names,
            is_fitted=body is not self.request.body,
            counted=fitted.counted,
            tokens=fitted.tokens,
            output_limit=fitted.output_limit or self.request.prompt.max_output or 0,
            fits=not self.window or fitted.tokens + MIN_OUTPUT <= self.window.ceiling,
            may_remind=self._fitter.settings.remind and self._may_advise(),
        )

    def questions(self) -> Questions | None:
        """What to ask a small model about a short first message, for which search has found held-back tools.

        Later the model would lack the context, and a server that caches one prompt would lose the conversation's.
        """
        request, messages = self.request, self.request.messages
        if self.state.chosen or not (self._fitter.settings.ask and self._counter.model.is_small and self._may_advise()):
            return None
        if any(message.role == "assistant" for message in messages) or any(
            request.dialect.chosen_tools(request.options)
        ):
            return None
        words = list(filter(None, map(request.speaker.words, messages)))
        found = any(tool.key in self._offer.optional for tool in self.state.tools)
        if len(words) != 1 or len(words[0]) > LONG_CHARS or not found:
            return None
        return choose_tools(self._offer, self._fitter.search, words[0])

    def question_body(self, question: Question) -> bytes:
        request, dialect = self.request, self.request.dialect
        options = dialect.question_options(
            request.options, self._counter.model, question.output_limit, logprobs=question.wants_logprobs
        )
        writers = cycle((dialect.user_message, dialect.model_message))
        return request.beside(options | {dialect.messages_key: [next(writers)(text) for text in question.texts]})

    def pick_again(self, chosen: tuple[ChosenStep, ...]) -> None:
        """Start over, with the tools that the model chose in place of those that search found."""
        if is_planning(self.request):
            chosen = tuple(replace(step, is_sure=False) for step in chosen)
        self.state, self._last_sent, self._picked = State(chosen=chosen), State(), False

    def reminder(self, reply: Reply, sent: Outgoing) -> tuple[Reminder, Outgoing] | None:
        """The reminder for a reply that made no call, with its request, which gets no further reminder."""
        if self.window and sent.tokens + 2 * REMINDER_OUTPUT > self.window.ceiling:
            return None
        if not (found := reminder_for(self.request, self._offer, self._fitter.search, self.state, reply)):
            return None
        rewrite = Rewrite(self._fitter.reader, self.request, self._offer, self.state, found.line)
        limit = min(sent.output_limit or REMINDER_OUTPUT, REMINDER_OUTPUT)
        body = rewrite.body(self.request.dialect.with_output_limit(self.request.options, limit))
        return found, Outgoing(body, rewrite.betas, rewrite.own_names, is_fitted=True)

    def written_call(self, reply: Reply) -> ToolCall | None:
        """The call to make for a reply that has it only as text."""
        return written_call(reply, self.request, self._offer) if self.request.dialect.adds_calls else None

    def as_it_came(self) -> Outgoing:
        """Thinking that was written behind a rewritten prefix may still have to be dropped."""
        state = State(drops_thinking=self._drops_as_it_came)
        rewrite = Rewrite(self._fitter.reader, self.request, self._offer, state)
        return Outgoing(rewrite.body({}), rewrite.betas)

    def stop(self) -> None:
        self.state = State(stopped=True, drops_thinking=self._drops_as_it_came)
        self._fitter.states.put([self._key], self.state)

    def drop_stale_thinking(self, *, as_it_came: bool) -> bool:
        """Have the provider drop thinking whose prefix has changed. False if it was asked to already."""
        if self.request.dialect.api != "anthropic":
            return False
        asked = self._drops_as_it_came if as_it_came else self.state.drops_thinking
        self._drops_as_it_came |= as_it_came
        self.state = replace(self.state, drops_thinking=True)
        return not asked

    def failed_before(self) -> bool:
        """Note that the server failed on this request, and say whether it has done so before."""
        key = self._key + b"failed"
        before = self._fitter.states.recall([key])
        self._fitter.states.put([key], State(), durable=False)
        return before is not None

    def note_overflow(self, overflow: Overflow, sent: Outgoing) -> bool:
        """Learn from a refusal of a request as too long. False if there is nothing to do about it."""
        known = self.window
        if overflow.window:
            self._fitter.note_window(self._counter, overflow.window)
            self.window = self._fitter.window(self._counter)
        if self.window is None or self.state.stopped:
            return False
        rewrite = Rewrite(self._fitter.reader, self.request, self._offer, self.state)
        counted, scale = self._counter.request(rewrite), self.state.scale or self._counter.first_scale
        # Some servers give the input alone, and others add the output limit to it.
        told = [overflow.tokens - sent.output_limit, overflow.tokens] if overflow.tokens else []
        believed = [found for tokens in told if (found := believed_scale(tokens, counted))]
        if believed:
            scale = max(scale, believed[0])
        elif self.window == known:
            scale = max(scale * OVERFLOW_STEP, (self.window.ceiling - sent.output_limit) / counted)
        self.state = replace(self.state, scale=min(scale, BELIEVED_SCALES[1]))
        return True

    def learn(self, reply: Reply, sent: Outgoing) -> None:
        self._fitter.note_answer(self._counter)
        if reply.usage and (scale := believed_scale(reply.usage.input, sent.counted)):
            self.state = replace(self.state, scale=scale)

    def finish(self, reply: Reply, events: Sequence[JsonObject]) -> None:
        """File the state. The id of the reply's first call tells apart two conversations that were alike until now."""
        keys = [self._key, *[self._key + c.id.encode() for c in reply.calls if c.name not in self._offer.own_names][:1]]
        if self.request.dialect.api == "responses" and events and self.request.options.get("store") is not False:
            response = as_object(events[-1].get("response")) or events[-1]
            keys.append(self._seed + as_string(response.get("id")).encode())
        self._fitter.states.put(keys, self.state)

    def answer_own_calls(
        self, said: list[JsonObject], own: frozenset[str], *, streamed: bool
    ) -> Literal["again", "exhausted", "client"]:
        """Answer the calls to own tools in a reply, and say how the turn goes on."""
        dialect = self.request.dialect
        calls = [(at, slot) for at, value in enumerate(said) for slot in dialect.slots(value) if slot.kind == "call"]
        if any(slot.tool not in own for _, slot in calls):
            self._answer_next_turn([slot for _, slot in calls])
            return "client"
        if self._wasted == MAX_WASTED or self._rounds == MAX_ROUNDS:
            return "exhausted"
        for at, slot in calls:
            if not arguments_of(slot):  # llama.cpp fails on a history with arguments that were cut off
                said[at] = replaced(said[at], slot.path, "{}" if isinstance(slot.value, str) else {})
        withdrawn, tools, read = self.state.search_withdrawn, len(self.state.tools), len(self._read)
        searched = any(slot.tool == self._offer.find_tools for _, slot in calls)
        answers = [self._search(s) if s.tool == self._offer.find_tools else self._read_back(s) for _, s in calls]
        self._rounds += 1
        self._wasted += len(self._read) == read and (withdrawn or not searched)
        self._searches += searched
        self._fruitless += searched and len(self.state.tools) == tools
        if self._searches >= MAX_SEARCHES or self._fruitless >= MAX_FRUITLESS:
            self.state = replace(self.state, search_withdrawn=True)
        hidden = Round(len(self.request.messages), tuple(answers), tuple(said), streamed)
        self.state = replace(self.state, rounds=(*self.state.rounds, hidden))
        return "again"

    def _answer_next_turn(self, calls: Sequence[Slot]) -> None:
        """The client must run its own calls now, so ours get no result. The next request has what they asked for."""
        queries = [query_of(call) for call in calls if call.tool == self._offer.find_tools]
        found = (self._fitter.search.find(self._offer, query).keys for query in queries if query.strip())
        wanted = {_integer(arguments_of(call).get("id")) for call in calls if call.tool == self._offer.read_cleared}
        pending = tuple(key for keys in found for key in keys)
        self.state = replace(self.state, pending=pending, cleared=self.state.cleared - wanted)

    def _search(self, call: Slot) -> Answer:
        if self.state.search_withdrawn:
            return Answer("There is no more searching now. Use the tools that you have, or tell the user.")
        self.state, answer = self._picker().answer(self.state, query_of(call))
        return answer

    def _read_back(self, call: Slot) -> Answer:
        arguments = arguments_of(call)
        number, start = (_integer(arguments.get(name)) for name in ("id", "offset"))
        if not 0 < number <= len(self.request.pieces):
            return Answer("Nothing has that id. Give the id from the line that says what was cleared.")
        length = len(pieces.text_of(self.request.pieces[number - 1], self.request.dialect))
        if start and start >= length:
            return Answer(f"That offset is past the end, at {length}.")
        self._read.add((number, start))
        part = int(self.window.room * PART_CHARS_PER_TOKEN) if self.window else DEFAULT_PART_CHARS
        return Answer(piece=number, start=start, end=min(length, start + part))

    def _needs_advice(self, *, is_first: bool) -> bool:
        """Whether the model chose tools for the last message, or that asks for a look-up and then for an action by a
        tool that is not always sent."""
        words = self.request.speaker.words(self.request.messages[-1])
        if words and is_first and self.state.chosen:
            return True
        parts = split_at_action(words) if len(words) <= LONG_CHARS else None
        return bool(parts and self._fitter.search.best_for(self._offer, parts[1]) & self._offer.optional.keys())

    def _may_advise(self) -> bool:
        """Whether the model gets a small model's help, and is free to make a call."""
        request = self.request
        return self.state.advised and not (
            request.prompt.stored or request.prompt.output_schema or request.dialect.forbids_calls(request.options)
        )

    def _picker(self) -> ToolPicker:
        model = self._counter.model
        defers = self.request.dialect.can_defer(model) and not model.server
        return ToolPicker(self.request, self._offer, self._fitter.search, self.window, defers)

    def _earlier_state(self, digests: Sequence[bytes], previous: str) -> State | None:
        """The state of the latest request that this one extends. Each ended just before a reply of the model."""
        messages, keys = self.request.messages, []
        call_id = ""
        for at in reversed(range(1, len(messages))):
            if messages[at].role != "assistant":
                call_id = ""
                continue
            call_id = next((slot.id for slot in messages[at].pieces), call_id)
            if messages[at - 1].role != "assistant":
                keys.append([digests[at - 1] + call_id.encode(), digests[at - 1]])
        if state := self._fitter.states.find(keys):
            return state
        # The provider has the earlier messages, hidden rounds included, so only the tools carry over.
        stored = self._fitter.states.find([[self._seed + previous.encode()]]) if previous else None
        if stored is None:
            return None
        return replace(stored, seen=0, rounds=(), searches={}, stepwise=frozenset(), cleared=frozenset(), cuts={})

    def _makes_thinking_stale(self, rewrite: Rewrite) -> bool:
        """Whether this request changes what came before thinking that the model binds to its prefix."""
        model, state, before = self._counter.model, self.state, self._last_sent
        if state.drops_thinking or self.request.dialect.api != "anthropic":
            return False
        if model.family != "claude" or model.version < BINDS_THINKING:
            return False
        changed = _prefix(before) != _prefix(state)
        return changed and any(isinstance(block, Reasoning) for m in rewrite.messages for block in m.blocks)


def _prefix(state: State) -> object:
    """What in a state decides the start of a request."""
    ordinary = [tool.key for tool in state.tools if state.holding and not tool.deferred_at]
    return ordinary, state.search_withdrawn, state.cleared, bool(state.cuts)


def _integer(value: object) -> int:
    """A small model may write a number as text."""
    text = as_text(value).strip().removesuffix(".0")
    return int(text) if text.isdecimal() and len(text) < 12 else 0
