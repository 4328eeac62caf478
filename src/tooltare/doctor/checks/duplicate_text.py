"""Text that is in two instruction files which load together."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations, groupby

from tooltare.clients.context import IMPORT, Instructions
from tooltare.doctor.cuts import cutting, saving
from tooltare.doctor.exam import Exam
from tooltare.doctor.finding import Finding, Remedy, shown
from tooltare.doctor.markdown import Block, emptied_headings, line_ranges

LEAST_CHARS = 40  # shorter runs, such as a rule line or "Be brief.", repeat by chance


def find(exam: Exam) -> Iterator[Finding]:
    gists = {file: {block.gist for block in blocks} for file, blocks in exam.instructions.items()}
    for first, second in combinations(gists, 2):
        if not _repeated(exam.instructions[second], gists[first]):
            continue
        kept, spare = sorted((first, second), key=partial(_dispensability, exam))
        blocks = exam.instructions[spare]
        repeated = _repeated(blocks, gists[kept])
        removed = repeated + [block for block in emptied_headings(blocks, repeated) if block.gist in gists[kept]]
        if removed:
            said = f"The text of {line_ranges(removed)} is also in {shown(kept.path)}."
            yield Finding(shown(spare.path), saving(exam, spare, removed), said, *_fix(exam, spare, removed))


def _dispensability(exam: Exam, file: Instructions) -> int:
    """A local file's copy goes first, and a checked-in file's never."""
    return 2 if exam.is_local(file.path) else int(exam.is_personal(file.path))


def _repeated(blocks: list[Block], gists: set[str]) -> list[Block]:
    """An import is left alone, since the same words name another file in another folder."""
    body = [block for block in blocks if block.kind != "heading"]
    runs = (list(run) for same, run in groupby(body, lambda b: b.gist in gists and not _imports(b)) if same)
    return [block for run in runs if sum(len(block.gist) for block in run) >= LEAST_CHARS for block in run]


def _imports(block: Block) -> bool:
    return block.kind != "code" and bool(IMPORT.search(block.text))


def _fix(exam: Exam, file: Instructions, removed: list[Block]) -> tuple[str, Remedy | None]:
    remove = partial(cutting, file, removed)
    if exam.is_local(file.path):
        # Any other ignored file may be read by a second client, which does not load the copy that stays.
        return f"Remove the copy from {shown(file.path)}.", Remedy(remove, mechanical=".local." in file.path.name)
    if exam.is_personal(file.path):
        return f"Remove the copy from {shown(file.path)}, unless other projects need it.", Remedy(remove, False)
    return "Both files are shared. Agree on one place for the text.", None
