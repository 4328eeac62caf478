"""Which conversation a request continues, and whether the request keeps that conversation's cached prefix.

One proxy sees subagents, requests for titles and, with no session header, several agents at once. A request is only
ever compared with the last one of its own conversation.
"""

import hashlib
import os
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from tooltare.measure.bill import BASE_CATEGORIES, Bill, Part
from tooltare.store.turns import PrefixBreak, TurnCall
from tooltare.text import printable


def shared_length(before: Sequence[Part], after: Sequence[Part]) -> int:
    """How many parts the two have in common from the start."""
    differences = (at for at, (old, new) in enumerate(zip(before, after, strict=False)) if old.digest != new.digest)
    return next(differences, min(len(before), len(after)))


def prefix_break(before: Bill, after: Bill) -> PrefixBreak | None:
    """The item at which `after` stops repeating `before`, or None if a prompt cache still holds."""
    if before.model != after.model:
        return PrefixBreak("model", "", printable(after.model), "changed", before.total_tokens)
    at = shared_length(before.parts, after.parts)
    old, new = before.parts[at:], after.parts[at:]
    # Going back to an earlier point keeps the cache. So does a side question, which replaces only the last message.
    if not old or not new or (len(old) == 1 and old[0].category == "messages"):
        return None
    part, change = _culprit(old, new)
    lost = sum(part.tokens for part in old)
    return PrefixBreak(part.category, printable(part.source), printable(part.name), change, lost)


def _culprit(old: Sequence[Part], new: Sequence[Part]) -> tuple[Part, Literal["added", "removed", "changed", "moved"]]:
    was, now = old[0], new[0]
    kept = any(part.digest == was.digest for part in new)
    known = any(part.digest == now.digest for part in old)
    if kept and known:
        return now, "moved"
    if kept:
        return now, "added"
    same_item = (was.category, was.source, was.name) == (now.category, now.source, now.name)
    return was, "changed" if same_item else "removed"


# More conversations than one machine keeps going at once.
MAX_THREADS = 256
# A conversation that shrinks below this share of its size was compacted, and not merely edited.
COMPACTED_SHARE = 0.75


@dataclass(frozen=True)
class RequestOutline:
    """What is kept of a request, to compare it with the next one. It holds digests, and no text."""

    bill: Bill
    session: str  # empty when nothing says which session this is
    agent: str
    stored: bool  # the provider holds the earlier turns, so they are not in the bill

    @cached_property
    def conversation(self) -> list[Part]:
        """The conversation, without the provider's framing, which all conversations share."""
        return [part for part in self.bill.parts if part.category not in BASE_CATEGORIES and part.source != "provider"]

    @cached_property
    def tools(self) -> frozenset[str]:
        return frozenset(part.name for part in self.bill.parts if part.category in ("builtin_tools", "mcp_tools"))

    def compacts(self, earlier: "RequestOutline") -> bool:
        now, before = self.conversation, earlier.conversation
        size, earlier_size = (sum(part.tokens for part in parts) for parts in (now, before))
        rewritten = shared_length(before, now) < min(len(now), len(before) - 1)
        return rewritten and size < COMPACTED_SHARE * earlier_size


@dataclass(eq=False)
class Thread:
    """One conversation of a session."""

    session: str
    id: str
    first: RequestOutline
    last: RequestOutline | None = None  # the latest that the provider accepted
    last_sent: Bill | None = None  # that request as the model got it, which differs under `fit`
    waiting: list[TurnCall] = field(default_factory=list)  # calls whose results have not come yet


class Threads:
    def __init__(self) -> None:
        self._recent: deque[Thread] = deque(maxlen=MAX_THREADS)

    def find(self, request: RequestOutline) -> Thread:
        """The best match, and of equal ones the latest. A request that matches none starts a thread."""
        thread = max(self._recent, key=lambda thread: _similarity(thread.last or thread.first, request), default=None)
        if thread and _similarity(thread.last or thread.first, request):
            self._recent.remove(thread)
        else:
            thread = Thread(request.session or os.urandom(8).hex(), _name(request), request)
            if any((other.session, other.id) == (thread.session, thread.id) for other in self._recent):
                thread.id = os.urandom(6).hex()
        self._recent.appendleft(thread)
        return thread


def _similarity(earlier: RequestOutline, request: RequestOutline) -> float:
    """How well `request` continues `earlier`. It is 0 if they are different conversations."""
    if (earlier.session, earlier.agent, bool(earlier.tools)) != (request.session, request.agent, bool(request.tools)):
        return 0
    shared = shared_length(earlier.conversation, request.conversation)
    if not request.session and shared == len(request.conversation) < len(earlier.conversation):
        return 0  # another run of the same task
    if shared:
        return 1 + shared + (shared == len(earlier.conversation))
    # The opening has changed: old messages were dropped or summarised, or are held by the provider.
    kept = len({part.digest for part in earlier.conversation} & {part.digest for part in request.conversation})
    same_agent = earlier.tools == request.tools and (request.stored or bool(request.session and request.tools))
    return 1 if same_agent or 2 * kept > len(earlier.conversation) else 0


def _name(request: RequestOutline) -> str:
    """The same for a session that is resumed in a later recording."""
    own_tools = sorted({part.name for part in request.bill.parts if part.category == "builtin_tools"})
    marks = own_tools if request.tools else [part.digest for part in request.conversation[:1]]
    return hashlib.sha256(ascii([request.agent, marks]).encode()).hexdigest()[:12]
