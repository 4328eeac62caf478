"""Finding texts that say nearly the same, without comparing every pair."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

# A phrase in more texts than this is boilerplate, and following it up would make the search quadratic.
COMMON = 30


def words_of(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())


def overlap[T](one: set[T], other: set[T]) -> float:
    """The share of all their members that two sets have in common."""
    return len(one & other) / len(one | other) if one or other else 1


def alike(texts: Sequence[str], least: float) -> Iterator[tuple[int, int]]:
    """The positions of each two texts whose words overlap by at least this share, the earlier first."""
    words = [words_of(text) for text in texts]
    sets = [set(text) for text in words]
    holders: dict[tuple[str, str], list[int]] = defaultdict(list)
    for at, text in enumerate(words):
        shared: Counter[int] = Counter()
        for phrase in set(pairwise(text)):
            if len(holders[phrase]) < COMMON:
                shared.update(holders[phrase])
                holders[phrase].append(at)
        for earlier in sorted(shared):
            if shared[earlier] * 4 >= len(sets[at]) and overlap(sets[earlier], sets[at]) >= least:
                yield earlier, at
