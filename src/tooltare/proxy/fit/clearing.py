"""When to clear, and what. This policy works on sizes alone, so that past sessions can be replayed through it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

# Every clearing costs the prompt cache, so one starts late and frees much. Shares are of the room for input.
CLEAR_FROM = 0.9
CLEAR_TO = 0.45
MIN_FREED = 0.1  # a clearing that frees less waits until the request would not fit without it
# The pieces of this many requests are what the model is working on. They stay while the request fits.
RECENT_REQUESTS = 3
RECENT_TO = 0.75
# About the line that stands for a cleared piece. A piece must be twice as long to be worth clearing.
LINE_TOKENS = 40
MIN_CUT_TOKENS = 150
RESERVED_SHARE = 1 / 8
MAX_RESERVE = 32_000


@dataclass(frozen=True)
class Window:
    """A model's context window. `reserve` is kept free for the reply, and is an eighth unless it is given."""

    ceiling: int
    reserve: int | None = None

    @property
    def room(self) -> int:
        """The tokens that a request's input may take."""
        reserve = min(int(self.ceiling * RESERVED_SHARE), MAX_RESERVE) if self.reserve is None else self.reserve
        return self.ceiling - min(reserve, self.ceiling * 3 // 4)

    def is_near(self, tokens: float) -> bool:
        return tokens > CLEAR_FROM * self.room


@dataclass(frozen=True, slots=True)
class PieceSize:
    saving: int  # the tokens that clearing the piece would free
    age: int  # how many times the model has replied since. A piece of age 0 has not been read yet


@dataclass(frozen=True)
class ClearingPlan:
    """Pieces are given by their positions."""

    clear: list[int] = field(default_factory=list)
    cut: dict[int, int] = field(default_factory=dict)  # and the tokens that each may keep


def plan_clearing(total: int, pieces: Sequence[PieceSize], window: Window) -> ClearingPlan:
    """What to do with a request of `total` tokens, whose clearable `pieces` are given oldest first."""
    room, plan = window.room, ClearingPlan()
    if not window.is_near(total):
        return plan
    read = [at for at, piece in enumerate(pieces) if piece.age and piece.saving >= LINE_TOKENS]
    least = total - sum(pieces[at].saving for at in read)
    left = total
    if least > room:
        unread = {at: piece.saving for at, piece in enumerate(pieces) if not piece.age}
        plan.cut.update(_shares(unread, (room - least + sum(unread.values())) * 3 // 5))
        left -= sum(pieces[at].saving - kept for at, kept in plan.cut.items())
    if not window.is_near(left):
        return plan
    before = left
    pressed = None  # whether the request is too long even without its old pieces
    for at in read:
        recent = pieces[at].age < RECENT_REQUESTS
        if recent and pressed is None:
            pressed = window.is_near(left)
        if left <= (RECENT_TO if recent else CLEAR_TO) * room or (recent and not pressed):
            break
        plan.clear.append(at)
        left -= pieces[at].saving
    if before <= room and before - left < MIN_FREED * room:
        plan.clear.clear()
    return plan


def _shares(sizes: dict[int, int], allowed: int) -> dict[int, int]:
    """Share the tokens equally. A piece that needs less than its share stays whole, and leaves the rest to others."""
    cuts = {}
    for done, (at, size) in enumerate(sorted(sizes.items(), key=lambda entry: entry[1])):
        kept = min(size, max(allowed // (len(sizes) - done), MIN_CUT_TOKENS))
        allowed -= kept
        if kept < size:
            cuts[at] = kept
    return cuts


@dataclass(frozen=True)
class Replay:
    """How a session would have gone. It stops at the first request that does not fit."""

    fits: bool
    requests: int
    breaks: int  # how often clearing changed the prefix
    peak: int
    tokens: int  # the input of all its requests
    cleared: int  # how many pieces were cleared or cut


def replay(steps: Iterable[tuple[str, int]], base: int, window: Window) -> Replay:
    """Run the policy over a session's steps, each a kind and its tokens, behind a base prompt of `base` tokens.

    A `request` is a request to the model, whatever its size. `user` and `say` are text, which stays. `call` is a
    call's arguments, and any other kind is a tool's result.
    """
    total, requests, breaks, peak, spent, cleared = base, 0, 0, 0, 0, 0
    pieces: list[tuple[int, int]] = []  # each one's saving, and the request from which its age counts
    for kind, tokens in steps:
        if kind != "request":
            total += tokens
            if kind not in ("user", "say"):
                pieces.append((tokens - LINE_TOKENS, requests - (kind == "call")))
            continue
        if window.is_near(total):
            plan = plan_clearing(total, [PieceSize(saving, requests - since) for saving, since in pieces], window)
            for at, kept in (dict.fromkeys(plan.clear, 0) | plan.cut).items():
                total -= pieces[at][0] - kept
                pieces[at] = (kept, pieces[at][1])
            breaks, cleared = breaks + bool(plan.clear), cleared + len(plan.clear) + len(plan.cut)
        requests, peak, spent = requests + 1, max(peak, total), spent + total
        if total > window.room:
            return Replay(False, requests, breaks, peak, spent, cleared)
    return Replay(True, requests, breaks, peak, spent, cleared)
