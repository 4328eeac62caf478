"""Counting a rewritten request, and applying the clearing policy to it until it fits."""

from dataclasses import dataclass
from dataclasses import replace as changed
from functools import cached_property

import msgspec
from cachetools import LRUCache
from msgspec.structs import replace

from tooltare.jsondata import JsonObject, as_text
from tooltare.measure.itemise import itemise
from tooltare.models.model import NEW_CLAUDE_VOCABULARY, STAND_IN, Model
from tooltare.models.prompt import Block, Definition, Prompt
from tooltare.models.vocabulary import bundled_vocabulary
from tooltare.proxy.fit import pieces
from tooltare.proxy.fit.apis.base import replaced
from tooltare.proxy.fit.clearing import LINE_TOKENS, PieceSize, Window, plan_clearing
from tooltare.proxy.fit.picking import ToolPicker
from tooltare.proxy.fit.request import Message, Piece, ToolList
from tooltare.proxy.fit.rewrite import Rewrite
from tooltare.proxy.fit.state import State

# Until a provider has reported a count, ours is multiplied by one of these.
OWN_VOCABULARY_SCALE = 1.03
STAND_IN_SCALE = 1.15
# Claude's own tokenizer takes a second for a long request, so a quick one stands in for its two vocabularies.
CLAUDE_SCALES = (1.25, 1.65)
# A reported count outside these multiples of ours is not of the whole prompt, or is of several passes over it.
BELIEVED_SCALES = (0.7, 2.5)
MARGIN = 1.02
# A cut is worked out in characters, so its tokens are known only afterwards.
MAX_PASSES = 4
MIN_OUTPUT = 256


class TokenCounter:
    """Counts for one model. Each message is counted once."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.first_scale = OWN_VOCABULARY_SCALE if model.own_vocabulary else STAND_IN_SCALE
        if model.family == "claude":
            self.first_scale = CLAUDE_SCALES[model.version >= NEW_CLAUDE_VOCABULARY]
            model = changed(model, vocabulary=bundled_vocabulary(STAND_IN))
        self._quick_model = model
        self._tool_lists: LRUCache[ToolList, int] = LRUCache(64)

    def request(self, rewrite: Rewrite) -> int:
        if (tokens := self._tool_lists.get(rewrite.tools)) is None:
            # Only a provider's own search leaves a deferred tool unread. Any other has been loaded.
            unread = rewrite.offer.hosted_search
            tools = [tool.definition for tool in rewrite.tools.tools.values()]
            definitions: list[Definition] = [tool if unread else changed(tool, deferred=False) for tool in tools]
            tokens = self._tool_lists[rewrite.tools] = self._count(tuple(definitions))
        schema = self.text(as_text(rewrite.request.prompt.output_schema))
        return tokens + schema + sum(map(self.message, filter(None, [rewrite.system, *rewrite.messages])))

    def message(self, message: Message) -> int:
        if (tokens := message.memo.get(self)) is None:
            tokens = message.memo[self] = self._count(message.blocks) - self._frame
        return int(tokens)

    def text(self, text: str) -> int:
        return self._quick_model.count(text)

    @cached_property
    def _frame(self) -> int:
        return self._count(())

    def _count(self, blocks: tuple[Block, ...]) -> int:
        return itemise(Prompt("chat", self.model.name, blocks), model=self._quick_model, ceiling=1).total_tokens


def believed_scale(reported: int, counted: int) -> float | None:
    """The scale that a provider's count of a request shows, unless it can't be a count of that request."""
    lowest, highest = BELIEVED_SCALES
    if not (counted and lowest <= reported / counted <= highest):
        return None
    return max(1, reported / counted) * MARGIN


@dataclass(frozen=True)
class Fitted:
    rewrite: Rewrite
    counted: int = 0  # our own count, unscaled. It is 0 if the request is too far from the ceiling to need one
    tokens: int = 0  # scaled
    output_limit: int | None = None  # if it had to be lowered

    @property
    def options(self) -> JsonObject:
        request = self.rewrite.request
        return request.dialect.with_output_limit(request.options, self.output_limit) if self.output_limit else {}


def fit_window(rewrite: Rewrite, picker: ToolPicker, counter: TokenCounter, *, may_clear: bool) -> Fitted:
    """The rewrite with as much cleared and cut as its window needs, which may still not be enough."""
    request, state, window = rewrite.request, rewrite.state, picker.window
    limit = request.prompt.max_output or 0
    # No text has more tokens than bytes, and a hidden round is at most the request over again.
    bound = len(request.body) * (1 + len(state.rounds))
    if window is None or not (window.is_near(bound) or bound + limit > window.ceiling):
        return Fitted(rewrite)
    scale = state.scale or counter.first_scale
    counted = counter.request(rewrite)
    for _ in range(MAX_PASSES if may_clear else 0):
        if not window.is_near(counted * scale):
            break
        state = _Clearing(rewrite, counter, scale).state_for(round(counted * scale), window)
        if state == rewrite.state:
            break
        rewrite = changed(rewrite, state=picker.with_read_cleared(state))
        counted = counter.request(rewrite)
    tokens = round(counted * scale)
    left = window.ceiling - tokens
    return Fitted(rewrite, counted, tokens, left if MIN_OUTPUT <= left < limit else None)


@dataclass(frozen=True)
class _Clearing:
    """Gives the policy the sizes of a rewrite's pieces, and turns its plan into a state."""

    rewrite: Rewrite
    counter: TokenCounter
    scale: float

    def state_for(self, tokens: int, window: Window) -> State:
        state, request = self.rewrite.state, self.rewrite.request
        found = sorted([*self._pieces(), *self._read_backs()], key=lambda entry: -entry[1].age)
        plan = plan_clearing(tokens, [size for _, size in found], window)
        cuts = dict(state.cuts)
        rounds = list(state.rounds)
        for at, kept in plan.cut.items():
            number, size = found[at]
            share = kept / (size.saving + LINE_TOKENS)
            if number > 0:
                text = pieces.text_of(request.pieces[number - 1], request.dialect)
                cuts[number] = int(cuts.get(number, len(text)) * share)
            else:
                hidden = rounds[-1 - number]
                answers = (replace(a, end=a.start + max(1, int((a.end - a.start) * share))) for a in hidden.answers)
                rounds[-1 - number] = replace(hidden, answers=tuple(answers))
        cleared = state.cleared | {found[at][0] for at in plan.clear}
        return replace(state, cleared=cleared, cuts=cuts, rounds=tuple(rounds))

    def _pieces(self) -> list[tuple[int, PieceSize]]:
        """The latest call stays whole: its result is unread, and a provider may have signed its message."""
        rewrite, found = self.rewrite, []
        for piece in rewrite.request.pieces:
            if piece.number in rewrite.state.cleared or not pieces.is_clearable(piece, rewrite.offer):
                continue
            age = self._age(piece.message + 1)
            if age or piece.slot.kind == "result":
                found.append((piece.number, PieceSize(round(self._saving(piece) * self.scale), age)))
        return found

    def _read_backs(self) -> list[tuple[int, PieceSize]]:
        state, found = self.rewrite.state, []
        for number, hidden in enumerate(state.rounds):
            if -1 - number not in state.cleared and any(answer.piece for answer in hidden.answers):
                values = [self.rewrite.answer_value(number, answer) for answer in hidden.answers]
                tokens = sum(self.counter.text(value) for value in values if isinstance(value, str))
                age = self._replies[hidden.at] + sum(bool(later.said) for later in state.rounds[number + 1 :])
                found.append((-1 - number, PieceSize(round(tokens * self.scale) - LINE_TOKENS * len(values), age)))
        return found

    def _saving(self, piece: Piece) -> int:
        request = self.rewrite.request
        message = request.messages[piece.message]
        key = ("saving", self.counter, piece.number, self.rewrite.state.cuts.get(piece.number))
        if key not in message.memo:
            values = (self.rewrite.piece_value(piece), pieces.cleared(piece, request.dialect, self.rewrite.offer))
            raws = (msgspec.json.encode(replaced(message.value, piece.slot.path, value)) for value in values)
            now, after = (self.counter.message(self.rewrite.reader.message(request.dialect, raw)) for raw in raws)
            message.memo[key] = now - after
        return int(message.memo[key])

    def _age(self, position: int) -> int:
        """How many times the model has replied since the message before `position`, in hidden rounds too."""
        return self._replies[position] + sum(bool(h.said) and h.at >= position for h in self.rewrite.state.rounds)

    @cached_property
    def _replies(self) -> list[int]:
        """For each position, how many of the model's replies start there or later."""
        messages = self.rewrite.request.messages
        counts = [0]
        for at in reversed(range(len(messages))):
            counts.append(counts[-1] + (messages[at].role == "assistant" and messages[at - 1].role != "assistant"))
        return counts[::-1]
