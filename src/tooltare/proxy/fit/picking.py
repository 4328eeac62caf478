"""Which tools a conversation is sent. The set only grows, and new tools go at its end."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from tooltare.jsondata import as_object, as_string, as_text
from tooltare.proxy.fit.apis.base import Slot
from tooltare.proxy.fit.clearing import Window
from tooltare.proxy.fit.offer import Offer
from tooltare.proxy.fit.request import ClientRequest
from tooltare.proxy.fit.search import MAX_READ_CHARS, ToolSearch
from tooltare.proxy.fit.state import Answer, Round, SentTool, State
from tooltare.proxy.fit.user_words import agrees_to, rules_out

# Holding back less than this saves too little to be worth a hidden round, or a break of the prefix.
LIGHT_BYTES = 8000
LIGHT_TOOLS = 30
# Beyond the best, the tools of one search take no more than this share of the room.
ADDED_SHARE = 0.15
BYTES_PER_TOKEN = 4

NOT_ASKED = "The user has not asked you to make that change. Answer in words, and ask whether to go ahead."


def arguments_of(call: Slot) -> dict[str, object]:
    """A call's arguments, which are empty if the model wrote them wrongly."""
    try:
        return as_object(msgspec.json.decode(call.value) if isinstance(call.value, str) else call.value)
    except msgspec.DecodeError:
        return {}


def query_of(call: Slot) -> str:
    """A small model may misname the one parameter."""
    arguments = arguments_of(call)
    return as_string(arguments.get("query")) or " ".join(map(as_text, arguments.values()))


@dataclass(frozen=True)
class ToolPicker:
    """Decides about the tools of one request."""

    request: ClientRequest
    offer: Offer
    search: ToolSearch
    window: Window | None
    defers: bool  # the provider can load a tool in the middle of the conversation

    def update(self, state: State) -> State:
        """Add the tools that the request's new messages call for."""
        offer, count = self.offer, len(self.request.messages)
        sent = {tool.key for tool in state.tools}
        if not state.holding and self._is_light([key for key in offer.optional if key not in sent]):
            return replace(_adding(state, map(SentTool, offer.tools)), seen=count)
        opening = not state.holding
        own = [] if offer.search or offer.hosted_search else [offer.find_tools]
        chosen = self.request.dialect.chosen_tools(self.request.options)
        forced = [key for key, tool in offer.optional.items() if tool.definition.name in chosen] if any(chosen) else []
        state = _adding(replace(state, holding=True), map(SentTool, [*offer.always_sent, *own, *forced]))
        if not opening:
            state = self._extend_searches(state)
        words = list(filter(None, map(self.request.speaker.words, self.request.messages[state.seen :])))
        if words:
            state = replace(state, search_withdrawn=False)
        state, wanted = self._wanted(state, words, opening=opening)
        if opening or not self._can_load():
            state = _adding(state, map(SentTool, wanted))
        else:
            state = self._load_unasked(state, wanted)
        rest = [key for key, tool in offer.tools.items() if tool.definition.deferred or offer.hosted_search]
        return replace(_adding(state, (SentTool(key, count) for key in rest)), seen=count, pending=())

    def answer(self, state: State, query: str) -> tuple[State, Answer]:
        """Load what a call to `find_tools` asks for."""
        if not any(map(str.isalnum, query)):
            return state, Answer(f"Give a query that says what the tool should do. There are: {self.offer.index}.")
        found = self.search.find(self.offer, query)
        keys = self._within_budget(self._not_ruled_out(state, found.keys))
        if found.keys and found.keys[0] not in keys:
            return replace(state, ruled_out=(*state.ruled_out, found.keys[0])), Answer(NOT_ASKED)
        if self.defers:
            state, loads = self._load(state, keys)
        else:
            state, loads = _adding(state, map(SentTool, keys)), ()
        others = ", ".join([key for key in found.keys if key not in keys] + found.others)
        if not keys:
            nearest = f" The nearest are {others}: search for one by name to load it." if others else ""
            return state, Answer(f"No tool fits that.{nearest} If none will do, tell the user.")
        more = f" If none fits, search for one of these by name: {others}." if others else ""
        return state, Answer(f"You now have these tools: {', '.join(keys)}. Call the one that fits.{more}", loads)

    def with_read_cleared(self, state: State) -> State:
        """Where a message can define a tool, the tools and the system prompt before the cleared text stay cached."""
        if not self.defers or self.request.dialect.lists_loaded_tools:
            return _adding(state, [SentTool(self.offer.read_cleared)])
        return self._load_unasked(state, [self.offer.read_cleared])

    def _load_unasked(self, state: State, keys: Iterable[str]) -> State:
        state, loads = self._load(state, keys)
        loading = Round(len(self.request.messages), (Answer(loads=loads),))
        return replace(state, rounds=(*state.rounds, loading)) if loads else state

    def _wanted(self, state: State, words: list[str], *, opening: bool) -> tuple[State, list[str]]:
        """The held-back tools that the new messages called, and the winners for the user's new words.

        A small model calls a tool that matches the words even if they say not to. So a winner whose change they rule
        out waits for the user's go-ahead.
        """
        new = [piece.slot for piece in self.request.pieces if piece.message >= state.seen]
        wanted = [slot.tool for slot in new if slot.kind == "call" and slot.tool in self.offer.optional]
        wanted += self._within_budget(
            [key for key in self._not_ruled_out(state, state.pending) if key in self.offer.optional]
        )
        sent = {tool.key for tool in state.tools} - self.offer.own_names
        # A conversation that is met in the middle is searched for its task, and for what was asked last.
        for text in dict.fromkeys([*words[:1], *words[-2:]]):
            winners = self.search.winners(self.offer, text, {*sent, *wanted}, opening=opening and not state.seen)
            found = winners
            if state.chosen and not state.seen:
                costly = filter(self.offer.is_costly, found)
                chosen = (key for step in state.chosen for key in step.keys)
                winners = [*self.search.named(self.offer, text), *chosen, *costly]
            start = text[:MAX_READ_CHARS]
            agreed = [key for key in state.ruled_out if agrees_to(start, key)]
            ruled_out = tuple(key for key in dict.fromkeys(found + winners) if rules_out(start, key))
            state = replace(state, ruled_out=ruled_out)
            new_keys = [key for key in dict.fromkeys([*agreed, *winners]) if key not in {*sent, *state.ruled_out}]
            # The best goes last: of two tools that are alike, a small model tends to take the one that it read last.
            wanted += reversed(self._within_budget([key for key in new_keys if key in self.offer.tools]))
        return state, [key for key in dict.fromkeys(wanted) if key not in sent and key in self.offer.optional]

    def _not_ruled_out(self, state: State, keys: Sequence[str]) -> list[str]:
        """What the model's own search may load. Only a small model is kept from a change that the user ruled out."""
        messages = reversed(self.request.messages if keys and state.advised else ())
        words = next(filter(None, map(self.request.speaker.words, messages)), "")[:MAX_READ_CHARS]
        return [key for key in keys if not rules_out(words, key)]

    def _extend_searches(self, state: State) -> State:
        """Let each new result of the client's own tool search reach the tools that are held back."""
        for piece in self.request.pieces if self.offer.search else ():
            call = piece.call
            if piece.message < state.seen or piece.slot.kind != "result" or not call or call.tool != self.offer.search:
                continue
            sent = {tool.key for tool in state.tools}
            found = self.search.find(self.offer, query_of(call)).keys if query_of(call).strip() else []
            found = self._not_ruled_out(state, found)
            keys = self._within_budget([key for key in found if key in self.offer.optional and key not in sent])
            if keys:
                state = self._load(state, keys)[0] if self.defers else _adding(state, map(SentTool, keys))
                state = replace(state, searches=state.searches | {piece.number: tuple(keys)})
        return state

    def _can_load(self) -> bool:
        """Whether tools can be loaded unasked. With a thinking budget, Anthropic wants each call to follow thinking."""
        last = self.request.messages[-1].role if self.request.messages else "assistant"
        takes_call = self.request.prompt.thinking != "enabled" and last != "assistant"
        return self.defers and takes_call and not self.offer.hosted_search

    def _load(self, state: State, keys: Iterable[str]) -> tuple[State, tuple[str, ...]]:
        """Add tools through the provider's deferral, and say which of them are new."""
        sent = {tool.key for tool in state.tools}
        loads = tuple(key for key in keys if key not in sent)
        at, listed = len(self.request.messages), self.request.dialect.lists_loaded_tools
        return _adding(state, (SentTool(key, at, listed) for key in loads)), loads

    def _is_light(self, keys: list[str]) -> bool:
        limit = min(LIGHT_BYTES, self._budget())
        return len(keys) <= LIGHT_TOOLS and sum(self.offer.tools[key].size for key in keys) <= limit

    def _within_budget(self, keys: list[str]) -> list[str]:
        kept: list[str] = []
        left = self._budget()
        for key in keys:
            if not kept or self.offer.tools[key].size <= left:
                kept.append(key)
                left -= self.offer.tools[key].size
        return kept

    def _budget(self) -> float:
        return ADDED_SHARE * self.window.room * BYTES_PER_TOKEN if self.window else float("inf")


def _adding(state: State, tools: Iterable[SentTool]) -> State:
    sent = {tool.key for tool in state.tools}
    new = tuple({tool.key: tool for tool in tools if tool.key not in sent}.values())
    return replace(state, tools=state.tools + new) if new else state
