"""What filled the window, by kind and down to the program or the file.

A result, a call's arguments or a message enters the window once, and is sent again with every later request until a
compaction. So each has a size, and a much larger weight in the input of all requests. The provider's totals are the
frame: estimates are scaled down where they would exceed a request, and what they leave unexplained is `other`.
"""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import get_args

from tooltare.clients.content import kind_of
from tooltare.clients.transcripts import ContentKind, Session, ToolCall, Turn
from tooltare.store.turns import RecordedTurn

KINDS: tuple[ContentKind, ...] = get_args(ContentKind.__value__)


@dataclass(frozen=True)
class Share:
    """One kind's part of the input of all requests."""

    kind: ContentKind
    tokens: int
    share: float


@dataclass
class Content:
    """The results of one file, program or tool."""

    kind: ContentKind
    name: str
    results: int = 0
    tokens: int = 0  # their size
    input_tokens: int = 0  # their weight in all the requests that carried them
    rereads: int = 0  # reads of a file that was in the window already, whole or in part
    reread_input_tokens: int = 0


@dataclass
class Composition:
    """What filled the requests of one session or of several."""

    input: Counter[ContentKind] = field(default_factory=Counter)  # over all requests
    last: Counter[ContentKind] = field(default_factory=Counter)  # in the main conversation's last request
    contents: dict[tuple[ContentKind, str], Content] = field(default_factory=dict)

    def heaviest(self, most: int | None = None) -> tuple[Content, ...]:
        return tuple(sorted(self.contents.values(), key=lambda content: -content.input_tokens)[:most])

    def add(self, content: Content) -> None:
        if (own := self.contents.get(key := (content.kind, content.name))) is None:
            own = self.contents[key] = Content(*key)
        own.results += content.results
        own.tokens += content.tokens
        own.input_tokens += content.input_tokens
        own.rereads += content.rereads
        own.reread_input_tokens += content.reread_input_tokens


def shares_of(tokens: Counter[ContentKind]) -> tuple[Share, ...]:
    """Every kind in its fixed order, or none where there is no input."""
    total = tokens.total()
    return tuple(Share(kind, tokens[kind], tokens[kind] / total) for kind in KINDS) if total else ()


def combined(parts: Iterable[Composition]) -> Composition:
    whole = Composition()
    for part in parts:
        whole.input.update(part.input)
        whole.last.update(part.last)
        for content in part.contents.values():
            whole.add(content)
    return whole


def composition_of(session: Session) -> Composition:
    """Its subagents' requests count too, so the kinds add up to all of the session's input."""
    composition = Composition()
    for turns in stretches_of(session.turns):
        stretch = _Stretch(session)
        for turn in turns:
            kinds = stretch.request(turn)
            for kind, tokens in kinds.items():
                composition.input[kind] += tokens
            for other in turn.usage.others if turn.usage else ():
                composition.input["other"] += other.usage.input
            stretch.reply(turn)
        if not turns[-1].subagent:
            composition.last = Counter(kinds)
        for content in stretch.contents():
            composition.add(content)
    return composition


def stretches_of(turns: Iterable[Turn]) -> Iterator[list[Turn]]:
    """Each conversation, split at its compactions. Within a stretch, a request holds all that the one before it did."""
    current: dict[str, list[Turn]] = defaultdict(list)
    for turn in turns:
        thread = turn.thread if turn.subagent else ""
        if turn.compacted and current[thread]:
            yield current.pop(thread)
        current[thread].append(turn)
    yield from current.values()


class _Stretch:
    """What one stretch of a conversation holds so far."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._results: Counter[ContentKind] = Counter()
        self._inputs = self._messages = 0
        # How many requests have carried the results. One that had room for only half of them counts as a half.
        self._sent = 0.0
        self._calls: list[tuple[ToolCall, float]] = []  # each with `_sent` as it was when the result came

    def request(self, turn: Turn) -> dict[ContentKind, int]:
        """The tokens of this request, by kind."""
        self._messages += self._session.tokens_in(turn.prompt_bytes)
        total, held = turn.input_tokens, sum(self._results.values())
        sizes: Mapping[ContentKind, float] = self._results
        inputs, messages, whole, known = self._inputs, self._messages, held, 1.0
        if turn.recorded:
            inputs, messages, results = _itemised(turn.recorded, self._session.client)
            whole = results.total()
            known = min(1, whole / held) if held else 0
            earlier = max(whole - held, 0) / (whole or 1)  # the share that came before the recording began
            sizes = {kind: sizes.get(kind, 0) * known + results[kind] * earlier for kind in {*sizes, *results}}
        base = min(turn.base_tokens, total)
        scale = min(1, (total - base) / (inputs + messages + whole or 1))
        self._sent += scale * known
        kinds = {kind: int(tokens * scale) for kind, tokens in sizes.items()}
        kinds.update({"base": base, "tool_inputs": int(inputs * scale), "messages": int(messages * scale)})
        kinds["other"] = kinds.get("other", 0) + total - sum(kinds.values())
        return kinds

    def reply(self, turn: Turn) -> None:
        self._messages += self._session.tokens_in(turn.reply_bytes)
        for call in turn.calls:
            self._inputs += self._session.tokens_in(call.argument_bytes)
            self._results[call.kind] += self._session.result_tokens(call)
            self._calls.append((call, self._sent))

    def contents(self) -> Iterator[Content]:
        read: set[str] = set()
        for call, sent_before in self._calls:
            if tokens := self._session.result_tokens(call):
                name, weight = self._name(call), round(tokens * (self._sent - sent_before))
                again = call.kind == "reads" and name in read
                if call.kind == "reads" and call.detail and not call.failed:
                    read.add(name)
                yield Content(call.kind, name, 1, tokens, weight, again, weight * again)

    def _name(self, call: ToolCall) -> str:
        if call.kind != "reads" or not call.detail:
            return call.detail or call.name
        file, project = call.detail.replace("\\", "/"), self._session.project.replace("\\", "/").rstrip("/")
        return posixpath.normpath(file.removeprefix(f"{project}/") if project else file)


def _itemised(turn: RecordedTurn, client: str) -> tuple[int, int, Counter[ContentKind]]:
    """A recorded request's own counts of tool inputs, of messages, and of results by the kind of their tool."""
    inputs = messages = 0
    results: Counter[ContentKind] = Counter()
    for category, source, name, tokens in turn.rest:
        if category == "tool_results":
            results[kind_of("" if source in (client, "agent") else source, name)] += tokens
        elif category == "messages":
            inputs += tokens * (name == "tool calls")
            messages += tokens * (name == "text")
    return inputs, messages, results
