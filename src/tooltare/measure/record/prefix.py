"""Whether a request still begins with the one before it, as a prompt cache needs, and which item is to blame."""

from collections.abc import Sequence
from typing import Literal

from tooltare.measure.bill import Bill, Part
from tooltare.store.turns import PrefixBreak
from tooltare.text import printable


def shared_length(before: Sequence[Part], after: Sequence[Part]) -> int:
    """How many parts the two have in common from the start."""
    differences = (at for at, (old, new) in enumerate(zip(before, after, strict=False)) if old.digest != new.digest)
    return next(differences, min(len(before), len(after)))


def prefix_break(before: Bill, after: Bill) -> PrefixBreak | None:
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
