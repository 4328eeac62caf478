"""What each cut would have saved on past sessions, net of the turns that it adds and the cache that it loses.

Every figure is an estimate in input tokens. No model is run: a session is taken to have made the same calls, plus
those that a cut would have forced.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from tooltare.clients.base import TerminalClient
from tooltare.clients.config.reader import read_config
from tooltare.clients.context import MAX_TEXT_BYTES, OutputLimit
from tooltare.clients.labels import LISTING, Item
from tooltare.clients.registry import find_client
from tooltare.clients.transcripts import Session, Turn
from tooltare.edits.splitting import MAX_PART_CHARS, split_saving
from tooltare.errors import TooltareError
from tooltare.files import read_text
from tooltare.history.base import CarriedBase, Use
from tooltare.history.composition import stretches_of
from tooltare.history.tally import Evidence, Tally
from tooltare.history.windows import ceiling_of
from tooltare.measure.advisor import estimated_fit_saving
from tooltare.proxy.fit import clearing

type CutKind = Literal["fit", "lane", "doctor", "output_limit"]

# In public sessions the model went on to use the cut part of 21% of long shell results, of 39% of long reads, and of
# 10% of the old results that clearing would have removed.
NEEDED_SHARE = 0.21
NEEDED_SHARE_OF_READS = 0.39
NEEDED_SHARE_OF_CLEARED = 0.1
# A compaction of a request that filled this much of the window was forced by the window, not chosen by the user.
FORCED_COMPACTION = 0.7
# An output limit is worth a setting only if this many sessions gain, and all of them gain this share of their input.
LEAST_SESSIONS = 3
LEAST_SHARE = 0.05
_TOOLS = ("builtin_tools", "mcp_tools")
_CORE_KINDS = ("reads", "search", "shell")


@dataclass(frozen=True)
class Effect:
    """What a cut takes out of some requests, and what it adds."""

    gross: float = 0
    extra_turns: float = 0  # the tokens of the requests that it adds, and of what they fetch again
    lost_cache: float = 0

    def __add__(self, other: "Effect") -> "Effect":
        return Effect(
            self.gross + other.gross, self.extra_turns + other.extra_turns, self.lost_cache + other.lost_cache
        )

    @property
    def net(self) -> int:
        return round(self.gross - self.extra_turns - self.lost_cache)


@dataclass(frozen=True)
class CutSaving:
    """One cut on all the sessions of one client."""

    kind: CutKind
    client: str
    tokens: int  # net; negative where the cut would have cost tokens
    share: float  # of that client's input
    pays: bool  # it saves enough to be proposed
    gross_tokens: int
    extra_turn_tokens: int
    lost_cache_tokens: int
    sessions: int  # in which it changes anything
    itemised_sessions: int  # whose base is known item by item. In the others, no saving on the base is counted
    all_sessions: int


def cuts_of(sessions: Sequence[Session], carried: Sequence[CarriedBase], ceiling: int | None) -> list[CutSaving]:
    """Every cut that each client can make, the largest saving first. `ceiling` is the user's own figure."""
    by_client: dict[str, list[Session]] = defaultdict(list)
    for session in sessions:
        if session.main_requests:
            by_client[session.client].append(session)
    bases: dict[int, list[CarriedBase]] = defaultdict(list)
    for base in carried:
        bases[id(base.session)].append(base)
    cuts = []
    for name, own in by_client.items():
        replay = _ClientReplay(name, own, ceiling)
        total = sum(_input_of(session, bases[id(session)]) for session in own)
        itemised = sum(bool(bases[id(session)] or session.refused_requests) for session in own)
        for kind, effects in replay.effects([bases[id(session)] for session in own]):
            whole = sum(effects, Effect())
            parts = (round(whole.gross), round(whole.extra_turns), round(whole.lost_cache))
            changed = sum(effect != Effect() for effect in effects)
            pays = is_worth_a_setting(effects, total) if kind == "output_limit" else whole.net > 0
            cuts.append(CutSaving(kind, name, whole.net, whole.net / total, pays, *parts, changed, itemised, len(own)))
    return sorted(cuts, key=lambda cut: -cut.tokens)


def _input_of(session: Session, bases: Sequence[CarriedBase]) -> int:
    """Never less than its bases, since a server that reports too little would make a share exceed the whole."""
    reported = sum(turn.input_tokens for turn in (*session.turns, *session.refused_requests))
    return max(reported, sum(base.turns * sum(item.tokens for item in base.items) for base in bases))


class _ClientReplay:
    """The cuts on one client's sessions. What counts as unused is judged by all of them together."""

    def __init__(self, name: str, sessions: Sequence[Session], ceiling: int | None) -> None:
        client = find_client(name)
        self._client = client if isinstance(client, TerminalClient) else None
        self._sessions, self._ceiling = sessions, ceiling
        self._use, self._tally = Use(sessions), Tally(sessions)
        self._split_share = cache(_split_share)

    def effects(self, bases: Sequence[Sequence[CarriedBase]]) -> Iterator[tuple[CutKind, list[Effect]]]:
        """For each cut, its effect on each session. `bases` are those of each session."""
        pairs = list(zip(self._sessions, bases, strict=True))
        yield "fit", [self._fit(session, own) for session, own in pairs]
        if not self._client:
            return
        yield "lane", [Effect(sum(base.turns * self._idle(base, "lane") for base in own)) for own in bases]
        enough = Evidence.of(self._sessions).enough and not self._tally.unread
        yield "doctor", [self._doctor(session, own, removes=enough) for session, own in pairs]
        if limit := self._client.prompt_sources(read_config(self._client)).output_limit():
            yield "output_limit", [output_limit_effect(session, limit) for session in self._sessions]

    def _idle(self, base: CarriedBase, cut: CutKind) -> int:
        """The tokens of a base's unused tools and skills. The client's file and shell tools always stay."""
        kept = {*self._client.core_tools, self._client.skill_tool, self._client.search_tool} if self._client else ()
        tools = self._use.idle_tools(base)
        skills = (item for item in base.items if item.category == "skills" and not self._is_used_skill(item))
        idle = (item for item in tools if item.category != "builtin_tools" or (cut == "lane" and item.name not in kept))
        # A recording does not show a skill that the user typed, so the doctor takes it as no evidence about skills.
        judges_skills = cut == "lane" or base.session.origin == "transcript"
        return sum(item.tokens for item in (*idle, *(skills if judges_skills else ())))

    def _is_used_skill(self, item: Item) -> bool:
        name, tally = item.name, self._tally
        uses = tally.starts("skill", name, None) + tally.typings(name) + tally.subjects["skill folder", name]
        return name == LISTING or uses > 0

    def _doctor(self, session: Session, bases: Sequence[CarriedBase], *, removes: bool) -> Effect:
        """A session is taken to load one part of each file that was split, which costs a request."""
        effect = Effect(sum(base.turns * self._idle(base, "doctor") for base in bases) if removes else 0)
        for base in bases:
            for item in base.items:
                if item.category == "instructions" and (moved := item.tokens * self._split_share(item.source)):
                    part = min(moved, session.tokens_in(MAX_PART_CHARS // 2))
                    request = session.main_requests[0].input_tokens - moved
                    effect += Effect(base.turns * moved, max(request, 0) + base.turns * part)
        return effect

    def _fit(self, session: Session, bases: Sequence[CarriedBase]) -> Effect:
        """`fit` holds back the tools that the session did not call, and each other one may cost a round to find."""
        turns = session.main_requests
        bases = [*bases, *(CarriedBase(session, turn.base, 1) for turn in session.refused_requests)]
        if any(turn.recorded and turn.recorded.fit for turn in turns):
            return Effect()
        use, effect, lighter = Use([session]), Effect(), 0
        for base in bases:
            idle = set(use.idle_tools(base))
            items = [item for item in base.items if item in idle or item.category not in _TOOLS]
            saved = estimated_fit_saving(self._client, items)
            effect, lighter = effect + Effect(base.turns * saved), max(lighter, saved)
        if lighter:
            known = set(self._client.core_tools) if self._client else set()
            for turn in turns:
                if new := {call.name for call in turn.calls if call.kind not in _CORE_KINDS} - known:
                    known |= new
                    request = max(turn.input_tokens - lighter, 0)
                    effect += Effect(0, request, request if turn.cache_read else 0)
        ceiling = self._ceiling or ceiling_of(turns)
        return effect + _clearing(session, lighter, clearing.Window(ceiling)) if ceiling else effect


def _split_share(path: str) -> float:
    """The share of an instruction file, as it is today, that the doctor's split would move out of each request."""
    with suppress(TooltareError):
        if Path(path).is_absolute() and (text := read_text(Path(path), MAX_TEXT_BYTES)):
            return split_saving(text, lambda words: len(words) // 4) / max(len(text) // 4, 1)
    return 0


def _clearing(session: Session, lighter: int, window: clearing.Window) -> Effect:
    """Run `fit`'s own policy over the main conversation, behind a base that is `lighter` by so many tokens.

    With results cleared, the compactions that the window forced would not have come, so the replay goes on through
    them. Its later requests can then be larger than the real ones.
    """
    runs: list[list[Turn]] = []
    for stretch in stretches_of(session.main_turns):
        if runs and runs[-1][-1].input_tokens >= FORCED_COMPACTION * window.ceiling:
            runs[-1] += stretch
        else:
            runs.append(stretch)
    effect = Effect()
    for turns in runs:
        if window.is_near(max(turn.input_tokens for turn in turns) - lighter):
            base = max(turns[0].input_tokens - lighter, 0)
            replay = clearing.replay(_steps(session, turns), base, window)
            real = sum(max(turn.input_tokens - lighter, 0) for turn in turns[: replay.requests])
            after = clearing.CLEAR_TO * window.room  # about the size of a request that follows a clearing
            lost = replay.breaks * max(after - base, 0) if any(turn.cache_read for turn in turns) else 0
            effect += Effect(real - replay.tokens, NEEDED_SHARE_OF_CLEARED * replay.cleared * after, lost)
    return effect


def _steps(session: Session, turns: Sequence[Turn]) -> Iterator[tuple[str, int]]:
    """The steps of a conversation, sized so that each request grows by as much as the real one did."""
    for turn, following in zip(turns, [*turns[1:], None], strict=True):
        yield "request", 0
        pieces = [("call", session.tokens_in(call.argument_bytes)) for call in turn.calls]
        pieces += [(call.kind, session.result_tokens(call)) for call in turn.calls]
        whole = sum(tokens for _, tokens in pieces)
        growth = following.input_tokens - turn.input_tokens if following and not following.compacted else whole
        scale = min(max(growth, 0) / whole, 1) if whole else 0
        yield from ((kind, int(tokens * scale)) for kind, tokens in pieces)
        yield "say", growth - sum(int(tokens * scale) for _, tokens in pieces)


def output_limit_effect(session: Session, limit: OutputLimit) -> Effect:
    """A long result is sent with every later request until a compaction, so cutting it saves that many times over.

    Against that, the model sometimes needs the part that was cut, which costs a request and brings the text back.
    """
    effect = Effect()
    for turns in stretches_of(session.turns):
        spared = 0.0  # by which the requests so far would have been smaller
        for at, turn in enumerate(turns[:-1]):
            for call in turn.calls:
                if call.result_bytes > limit.chars and call.tool not in limit.whole:
                    cut, later = session.tokens_in(call.result_bytes - limit.chars), len(turns) - at - 1
                    needed = NEEDED_SHARE_OF_READS if call.kind == "reads" else NEEDED_SHARE
                    spared += cut * (1 - needed)
                    request = max(turns[at + 1].input_tokens - spared, 0)
                    effect += Effect(cut * later, needed * (request + cut * later))
    return effect


def is_worth_a_setting(effects: Sequence[Effect], total: int) -> bool:
    """Of a cut with these effects on sessions whose input was `total`."""
    gaining = sum(effect.net > 0 for effect in effects)
    return gaining >= LEAST_SESSIONS and sum(effects, Effect()).net >= LEAST_SHARE * total
