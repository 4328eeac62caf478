"""Paragraphs that say nearly the same in two instruction files. The difference may matter, so they are only shown."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from tooltare.clients.context import Instructions
from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, display_path
from tooltare.markdown import Block, line_ranges
from tooltare.tools.search.words import runs, spaced

LEAST_CHARS = 80
SAME_WORDS = 0.7
# A phrase in more texts than this is boilerplate, and following it up would make the search quadratic.
COMMON = 30


def find(context: CheckContext) -> Iterator[Finding]:
    files = context.instructions
    blocks = [(file, block) for file in files for block in files[file] if len(block.normalized) >= LEAST_CHARS]
    texts = {file: {block.normalized for block in files[file]} for file in files}
    pairs: dict[tuple[Instructions, Instructions], dict[Block, Block]] = defaultdict(dict)
    for first, second in alike([block.normalized for _, block in blocks]):
        (one_file, one), (other_file, other) = blocks[first], blocks[second]
        if other.normalized not in texts[one_file]:
            pairs[one_file, other_file][other] = one
    for (one_file, other_file), found in pairs.items():
        tokens, original = sum(context.count(block.text) for block in found), line_ranges(set(found.values()))
        evidence = f"The text of {line_ranges(found)} is close to {original} of {display_path(one_file.path)}."
        yield Finding(display_path(other_file.path), tokens, evidence, "Compare them, and keep one wording.")


def words_of(text: str) -> list[str]:
    return runs(spaced(text).lower())


def overlap[T](one: set[T], other: set[T]) -> float:
    """The share of all their members that two sets have in common."""
    return len(one & other) / len(one | other) if one or other else 1


def alike(texts: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The positions of each two texts that share most words, the earlier first, without comparing every pair."""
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
            if shared[earlier] * 4 >= len(sets[at]) and overlap(sets[earlier], sets[at]) >= SAME_WORDS:
                yield earlier, at
