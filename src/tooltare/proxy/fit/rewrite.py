"""The request to send, from the client's request and the conversation's state. It decides nothing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import getitem
from typing import Any

import msgspec
from msgspec import Raw

from tooltare.clients.labels import Span
from tooltare.jsondata import JsonObject
from tooltare.proxy.fit import pieces
from tooltare.proxy.fit.advice import ADVICE, REPOSITORY_ADVICE, STEP_ADVICE, advice_for
from tooltare.proxy.fit.apis.anthropic import BINDING_BETA, DEFERRAL_BETA, dropping_stale_thinking
from tooltare.proxy.fit.apis.base import PARAGRAPH, JsonPath, OwnResult, WireTool, replaced
from tooltare.proxy.fit.offer import Offer, Subject
from tooltare.proxy.fit.request import ClientRequest, Message, Piece, RequestReader, ToolList
from tooltare.proxy.fit.state import Answer, Round, SentTool, State
from tooltare.proxy.fit.steps import bare
from tooltare.proxy.fit.user_words import split_at_action
from tooltare.proxy.fit.values import requires_repository

# APIs refuse an empty text.
_ALL_HELD_BACK = "(More comes with its tool.)"


@dataclass(frozen=True)
class Rewrite:
    """One request as it is to be sent."""

    reader: RequestReader
    request: ClientRequest
    offer: Offer
    state: State
    reminder: str = ""  # a last line, for this request alone

    def body(self, options: JsonObject) -> bytes:
        """`options` are top-level fields to change too."""
        request, changes = self.request, dict(options)
        if self.system is not request.system and self.system:
            changes[request.system_key or request.dialect.system_keys[0]] = Raw(self.system.raw)
        if self.tools is not request.offered:
            changes["tools"] = Raw(self.tools.raw)
        if self.messages != request.messages:
            changes[request.dialect.messages_key] = [Raw(message.raw) for message in self.messages]
        if self.state.drops_thinking:
            changes["thinking"] = dropping_stale_thinking(request.options | changes)
        return request.encoded(changes)

    @property
    def betas(self) -> tuple[str, ...]:
        """What Anthropic's `anthropic-beta` header must hold."""
        if self.request.dialect.api != "anthropic":
            return ()
        defers = any(tool.deferred_at for tool in self.state.tools)
        return (*[DEFERRAL_BETA] * defers, *[BINDING_BETA] * self.state.drops_thinking)

    @cached_property
    def own_names(self) -> frozenset[str]:
        """The own tools that the model may call. It may well call one that was withdrawn."""
        return self.offer.own_names & {tool.key for tool in self.state.tools}

    @cached_property
    def system(self) -> Message | None:
        system, dialect = self.request.system, self.request.dialect
        value = self._holding_back(system, -1) if system else None
        if self.state.advised and system and system.texts:
            value = _with_line(value, system.texts[-1].path, ADVICE)
        elif self.state.advised and not self._opens_with_instructions and dialect.takes_system_text:
            value = ADVICE
        if value is (system.value if system else None):
            return system
        return self.reader.system(dialect, msgspec.json.encode(value))

    @cached_property
    def tools(self) -> ToolList:
        request, offer, state = self.request, self.offer, self.state
        sent = [tool for tool in state.tools if tool.listed]
        if not state.holding:
            own = [tool for tool in sent if tool.key in offer.own_names]
            sent = [*map(SentTool, offer.tools), *own] if own else []
        elif state.search_withdrawn or not offer.tools:
            sent = [tool for tool in sent if tool.key != offer.find_tools]
        wires = [self._wire(tool) for tool in sent if self._exists(tool.key)]
        if not wires:
            return request.offered
        listed = request.dialect.tool_list(wires, [tool.wire for tool in offer.tools.values()])
        return self.reader.tools(request.dialect, msgspec.json.encode(listed))

    @cached_property
    def messages(self) -> list[Message]:
        request, state = self.request, self.state
        changed = {*state.cleared, *state.cuts, *state.searches}
        edits: dict[int, list[Piece]] = defaultdict(list)
        for piece in (request.pieces[number - 1] for number in sorted(changed) if 0 < number <= len(request.pieces)):
            edits[piece.message].append(piece)
        rounds: dict[int, list[tuple[int, Round]]] = defaultdict(list)
        for number, hidden in enumerate(state.rounds):
            rounds[hidden.at].append((number, hidden))
        messages: list[Message] = []
        echoes: list[Round] = []
        for at, message in enumerate(request.messages):
            if at in rounds:
                messages += (inserted for entry in rounds[at] for inserted in self._round(*entry))
                echoes = [hidden for _, hidden in rounds[at] if hidden.streamed]
            echoes = echoes if message.role == "assistant" else []
            messages += self._edited(message, at, edits.get(at, ()), echoes)
        messages += (inserted for entry in rounds[len(request.messages)] for inserted in self._round(*entry))
        if state.advised and self._opens_with_instructions:
            messages[0] = self._message(_with_line(messages[0].value, messages[0].texts[-1].path, ADVICE))
        elif state.advised and not request.dialect.system_keys:
            messages.insert(0, self._message({"role": "system", "content": ADVICE}))
        return self._reminding(messages) if self.reminder else messages

    def piece_value(self, piece: Piece) -> Any:
        """What is sent for a piece."""
        dialect, state = self.request.dialect, self.state
        if keys := state.searches.get(piece.number):
            found = [self._sent[key] for key in keys if key in self.offer.tools]
            wires = [self._wire(tool) for tool in found]
            deferred = any(tool.deferred_at for tool in found)
            return dialect.with_found_tools(piece.slot, wires, deferred=deferred) if found else piece.slot.value
        if piece.number not in state.cleared and piece.number not in state.cuts:
            return piece.slot.value
        kept = None if piece.number in state.cleared else state.cuts[piece.number]
        memo = self.request.messages[piece.message].memo
        if (key := ("piece", piece.number, piece.slot.path, kept, self.offer.read_cleared)) not in memo:
            offer = self.offer
            memo[key] = (
                pieces.cleared(piece, dialect, offer) if kept is None else pieces.cut(piece, kept, dialect, offer)
            )
        return memo[key]

    def answer_value(self, round_number: int, answer: Answer) -> Any:
        """What is sent as the result of a call to an own tool."""
        if not 0 < answer.piece <= len(self.request.pieces):
            return answer.text
        if -1 - round_number in self.state.cleared:
            return pieces.cleared_read_back(answer, self.offer)
        return pieces.read_back(self.request.pieces[answer.piece - 1], answer, self.request.dialect, self.offer)

    @property
    def _opens_with_instructions(self) -> bool:
        """Whether the first message is the system prompt."""
        system, first = self.request.system, self.request.messages[:1]
        return not (system and system.texts) and any(m.role in ("system", "developer") and m.texts for m in first)

    def _reminding(self, messages: list[Message]) -> list[Message]:
        """Some templates refuse two messages of the user in a row."""
        last = messages[-1]
        if last.role == "user" and last.texts and not last.pieces:
            return [*messages[:-1], self._message(_with_line(last.value, last.texts[-1].path, self.reminder))]
        return [*messages, self._message(self.request.dialect.user_message(self.reminder))]

    def _edited(self, message: Message, at: int, edits: Sequence[Piece], echoes: Sequence[Round]) -> list[Message]:
        value = self._holding_back(message, at)
        if line := self._advice(message, at):
            value = _with_line(value, message.texts[-1].path, line)
        for piece in edits:
            value = replaced(value, piece.slot.path, self.piece_value(piece))
        for hidden in echoes:
            if (value := self.request.dialect.without_echo(value, hidden.said)) is None:
                return []
        return [message if value is message.value or value == message.value else self._message(value)]

    def _advice(self, message: Message, at: int) -> str:
        """The line that ends a message of the user, if it has one."""
        if at not in self.state.stepwise:
            return ""
        words = self.request.speaker.words(message)
        is_first = not any(earlier.role == "assistant" for earlier in self.request.messages[:at])
        if is_first and self.state.chosen and (line := advice_for(self.state.chosen, words, self.offer)):
            return line
        parts = split_at_action(words)
        return STEP_ADVICE.format(look_up=bare(parts[0])) if parts else ""

    def _round(self, number: int, hidden: Round) -> Iterator[Message]:
        dialect = self.request.dialect
        loads = [tuple(key for key in answer.loads if self._exists(key)) for answer in hidden.answers]
        said = [self._message(value) for value in hidden.said]
        yield from said
        if calls := [slot for message in said for slot in message.pieces if slot.kind == "call"]:
            values = (self.answer_value(number, answer) for answer in hidden.answers)
            yield from map(self._message, dialect.result_messages(list(map(OwnResult, calls, values, loads))))
        if any(loads) and not (said and dialect.lists_loaded_tools):
            wires = [self._wire(self._sent[key]) for keys in loads for key in keys]
            search = self.offer.search or self.offer.find_tools
            yield from map(self._message, dialect.loading_messages(wires, search, f"toolu_fit_{number}"))

    def _exists(self, key: str) -> bool:
        """A client may stop offering a tool, such as when its server goes away."""
        return key in self.offer.tools or key in self.offer.own_names

    def _message(self, value: JsonObject) -> Message:
        return self.reader.message(self.request.dialect, msgspec.json.encode(value))

    def _wire(self, sent: SentTool) -> WireTool:
        dialect, offer = self.request.dialect, self.offer
        if sent.key not in offer.tools:
            return offer.own_tool(sent.key)
        wire = offer.tools[sent.key].wire
        if sent.key == offer.search and self.state.holding:
            return dialect.described(wire, f"It also loads these, which are not in that list: {offer.index}.")
        if self.state.advised and requires_repository(offer.tools[sent.key].definition.schema):
            wire = dialect.described(wire, REPOSITORY_ADVICE)
        if not sent.deferred_at:
            return wire
        if text := self._carried_text(sent):
            wire = dialect.described(wire, text)
        return WireTool(wire.definition | {"defer_loading": True}, wire.group) if sent.listed else wire

    @cached_property
    def _sent(self) -> dict[str, SentTool]:
        return {tool.key: tool for tool in self.state.tools}

    @cached_property
    def _first_tools(self) -> dict[Subject, SentTool]:
        """For each server and each tool with a listing, the sent tool with which its text comes back."""
        return {subject: tool for tool in self.state.tools[::-1] for subject in self.offer.subjects_of(tool.key)}

    def _carried_text(self, sent: SentTool) -> str:
        """Putting held-back text in its old place would break the prefix, so a deferred tool's description has it."""
        subjects = [subject for subject in self.offer.subjects_of(sent.key) if self._first_tools[subject] is sent]
        earlier = [*filter(None, [self.request.system]), *self.request.messages[: sent.deferred_at]]
        spans = (span for m in earlier if subjects for spans in self._subjects(m) for span in spans)
        return "".join(span.text for span, subject in spans if subject in subjects).strip()

    def _subjects(self, message: Message) -> list[list[tuple[Span, Subject | None]]]:
        """Each text of a message as spans with their subjects, or nothing if no span has a subject."""
        if message.role == "assistant" or not message.texts or not self.offer.is_known:
            return []
        if message.memo.get("offer") is not self.offer:
            texts = [
                [(s, self.offer.subject_of(s.label)) for s in spans] for spans in self.offer.speaker.spans(message)
            ]
            found = any(subject for spans in texts for _, subject in spans)
            message.memo.update(offer=self.offer, subjects=texts if found else [])
        subjects: list[list[tuple[Span, Subject | None]]] = message.memo["subjects"]
        return subjects

    def _holding_back(self, message: Message, at: int) -> Any:
        """A message's value without the instructions and listings of the tools that are held back."""
        value = message.value
        for slot, spans in zip(message.texts, self._subjects(message) if self.state.holding else (), strict=False):
            kept = [span for span, subject in spans if not subject or self._is_shown(subject, at)]
            if len(kept) == len(spans):
                continue
            if not any(span.label.name == "instructions" for span in kept if span.label.category == "mcp_instructions"):
                kept = [span for span in kept if span.label.category != "mcp_instructions"]  # only a heading is left
            text = "".join(span.text for span in kept)
            value = replaced(value, slot.path, text if text.strip() else _ALL_HELD_BACK)
        return value

    def _is_shown(self, subject: Subject, at: int) -> bool:
        tool = self._first_tools.get(subject)
        return tool is not None and (not tool.deferred_at or at >= tool.deferred_at)


def _with_line(value: Any, path: JsonPath, line: str) -> Any:
    """A message or system prompt with `line` after its text at `path`."""
    return replaced(value, path, f"{reduce(getitem, path, value)}{PARAGRAPH}{line}")
