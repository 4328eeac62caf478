"""Documents that the agent reads at the start of most sessions: base prompt in all but name."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tooltare.clients.context import Instructions
from tooltare.doctor.checks.long_file import split_finding
from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, display_path
from tooltare.edits.splitting import AT_EVERY_START, READING, is_core, is_long
from tooltare.markdown import documents_named

FIRST_TURNS = 5
LEAST_SESSIONS = 5
LEAST_TOKENS = 200
DOCUMENTS = (".md", ".mdx", ".mdc", ".txt", ".rst", ".adoc", ".org")


_FIRST = re.compile(
    r"\b(?:always (?:\w+ )?read|first,? read|read\b[^.\n]*\S*\s+first|required reading|start by reading)", re.I
)
_SOMETIMES = re.compile(
    r"\W*(?:if|when|for|to)\b|.*\bbefore (?:work on|working on|changing|editing|touching|modifying)\b", re.I
)


def find(context: CheckContext) -> Iterator[Finding]:
    loaded = {file.path.resolve() for file in context.instructions}
    observed = {file.path: (file, evidence) for file, evidence in _observed(context)}
    for path, evidence in (dict(_instructed(context)) | {path: seen[1] for path, seen in observed.items()}).items():
        file = Instructions(path, context.sources.text(path))
        finding = (
            split_finding(context, file, evidence) if is_long(file.text) and path.resolve() not in loaded else None
        )
        if finding and finding.fix:
            # The document is read after the first request, so a dry run can't show the saving.
            yield replace(finding, fix=replace(finding.fix, measurable=False))
        elif path in observed and not is_core(file.text):
            advice = "Shorten it, or have the instructions say which tasks need it."
            yield Finding(display_path(path), context.count(observed[path][0].text), evidence, advice)


def _instructed(context: CheckContext) -> Iterator[tuple[Path, str]]:
    """The documents that an instruction file tells the model to read whatever its task is."""
    for file, blocks in context.instructions.items():
        heading = ""
        for block in blocks:
            heading = block.text if block.kind == "heading" else heading
            words = heading + block.text
            every_time = _FIRST.search(words) or (AT_EVERY_START.search(words) and READING.search(words))
            if every_time and block.kind != "code" and not _SOMETIMES.match(block.text):
                for path in documents_named(block.text, file.path.parent, context.root):
                    yield path, f"{display_path(file.path)} has the model read it at the start of every session."


def _observed(context: CheckContext) -> Iterator[tuple[Instructions, str]]:
    sessions = [session for session in context.project_use.sessions if session.turns]
    sizes: dict[Path, list[int]] = defaultdict(list)
    for session in sessions:
        read: Counter[Path] = Counter()
        for call in session.calls:
            early = call.turn < FIRST_TURNS and not call.subagent and not call.failed
            if early and call.subject and call.subject[0] == "file" and call.subject[1].lower().endswith(DOCUMENTS):
                read[Path(os.path.normpath(Path(session.project, call.subject[1])))] += call.result_bytes
        for path, size in read.items():
            sizes[path].append(size)
    for path, reads in sizes.items():
        if len(reads) >= LEAST_SESSIONS and len(reads) * 2 > len(sessions):
            # Only as much of it as is usually read.
            text = context.sources.text(path)[: sorted(reads)[len(reads) // 2]]
            if context.count(text) >= LEAST_TOKENS:
                count = f"{len(reads)} of {len(sessions)} sessions"
                yield Instructions(path, text), f"It was read in the first {FIRST_TURNS} turns of {count} here."
