"""Paragraphs that say nearly the same in two instruction files. The difference may matter, so they are only shown."""

from collections import defaultdict
from collections.abc import Iterator

from tooltare.clients.context import Instructions
from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, display_path
from tooltare.doctor.similarity import alike
from tooltare.markdown import Block, line_ranges

LEAST_CHARS = 80
SAME_WORDS = 0.7


def find(context: CheckContext) -> Iterator[Finding]:
    blocks = [
        (file, b) for file, blocks in context.instructions.items() for b in blocks if len(b.normalized) >= LEAST_CHARS
    ]
    texts = {file: {block.normalized for block in blocks} for file, blocks in context.instructions.items()}
    pairs: dict[tuple[Instructions, Instructions], dict[Block, Block]] = defaultdict(dict)
    for first, second in alike([block.normalized for _, block in blocks], SAME_WORDS):
        (one_file, one), (other_file, other) = blocks[first], blocks[second]
        if other.normalized not in texts[one_file]:
            pairs[one_file, other_file][other] = one
    for (one_file, other_file), found in pairs.items():
        yield Finding(
            display_path(other_file.path),
            sum(context.count(block.text) for block in found),
            f"The text of {line_ranges(found)} is close to {line_ranges(set(found.values()))}"
            f" of {display_path(one_file.path)}.",
            "Compare them, and keep one wording.",
        )
