"""Documents that the agent reads at the start of most sessions: base prompt in all but name."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, display_path

FIRST_TURNS = 5
LEAST_SESSIONS = 5
LEAST_TOKENS = 200
DOCUMENTS = (".md", ".mdx", ".mdc", ".txt", ".rst", ".adoc", ".org")


def find(context: CheckContext) -> Iterator[Finding]:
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
            if (tokens := context.count(text)) >= LEAST_TOKENS:
                yield Finding(
                    display_path(path),
                    tokens,
                    f"It was read in the first {FIRST_TURNS} turns of {len(reads)} of {len(sessions)} sessions here.",
                    "Shorten it, or have the instructions say which tasks need it.",
                )
