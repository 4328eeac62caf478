"""Text that is in two instruction files which load together."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import combinations, groupby

from tooltare.clients.context import Instructions
from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, display_path, removal_of
from tooltare.markdown import Block, emptied_headings, imports_in, line_ranges

LEAST_CHARS = 40  # shorter runs, such as a rule line or "Be brief.", repeat by chance
# A heading or a label that changes what the text under it asks for.
_QUALIFYING = re.compile(r"\W*(?:never|don.?t|do not|avoid|forbidden|only|when|if|unless|except|deprecated)\b", re.I)


def find(context: CheckContext) -> Iterator[Finding]:
    senses = {file: _senses(blocks) for file, blocks in context.instructions.items()}
    for first, second in combinations(senses, 2):
        if not _repeated(senses[second], senses[first]):
            continue
        kept, spare = sorted((first, second), key=partial(_dispensability, context))
        repeated, texts = _repeated(senses[spare], senses[kept]), {block.normalized for block in senses[kept]}
        headings = emptied_headings(context.instructions[spare], repeated)
        if removed := repeated + [heading for heading in headings if heading.normalized in texts]:
            yield _finding(context, kept, spare, removed)


def _dispensability(context: CheckContext, file: Instructions) -> int:
    """A local file's copy goes first, and a checked-in file's never."""
    return 2 if context.is_local(file.path) else int(context.is_personal(file.path))


def _senses(blocks: list[Block]) -> dict[Block, tuple[str, ...]]:
    """Each block's words, with the words before it that give them their sense."""
    senses: dict[Block, tuple[str, ...]] = {}
    leads: list[Block] = []
    for before, block in zip([None, *blocks], blocks, strict=False):
        if block.kind == "heading" or block.is_label:
            leads = [lead for lead in leads if lead.level < block.level] + [block]
        qualifiers = [lead.title.lower() for lead in leads if _QUALIFYING.match(lead.title)]
        # Commands don't say what they are for.
        purpose = [before.normalized] if block.kind == "code" and before and before.level > 1 else []
        senses[block] = (block.normalized, *qualifiers, *purpose)
    return senses


def _repeated(senses: dict[Block, tuple[str, ...]], others: dict[Block, tuple[str, ...]]) -> list[Block]:
    known = set(others.values())
    same = {block for block, sense in senses.items() if sense in known and not imports_in(block.text)}
    rest_goes = True  # all up to the next heading or label
    for block in reversed(senses):
        if block.is_label and not rest_goes:
            same.discard(block)
        rest_goes = block.kind == "heading" or block.is_label or (rest_goes and block in same)
    body = (block for block in senses if block.kind != "heading")
    runs = (list(run) for repeated, run in groupby(body, same.__contains__) if repeated)
    return [block for run in runs if sum(len(block.normalized) for block in run) >= LEAST_CHARS for block in run]


def _finding(context: CheckContext, kept: Instructions, spare: Instructions, removed: list[Block]) -> Finding:
    subject, other, tokens = display_path(spare.path), display_path(kept.path), context.tokens_saved(spare, removed)
    evidence = f"The text of {line_ranges(removed)} is also in {other}."
    if not _dispensability(context, spare):
        return Finding(subject, tokens, evidence, "Both files are shared. Agree on one place for the text.")
    safe = _loads_with(context, kept, spare)
    caveat = "" if safe else ", unless it is needed where that file does not load"
    advice = f"Keep it in {other} and remove it from {subject}{caveat}."
    fix = removal_of(spare, removed, mechanical=safe)
    return Finding(subject, tokens, evidence, advice, fix, parts=context.text_parts(spare, removed))


def _loads_with(context: CheckContext, kept: Instructions, spare: Instructions) -> bool:
    """Whether every session that reads `spare` reads `kept` too: in any client, and from any folder."""
    if spare.path.name not in context.sources.client.signs or not context.is_local(spare.path):
        return False
    # A folder's files load there and below it, so one that is nearer than `spare` is missing further up.
    nearer = (folder for folder in context.sources.folders if not spare.path.is_relative_to(folder))
    return not any(map(kept.path.is_relative_to, nearer))
