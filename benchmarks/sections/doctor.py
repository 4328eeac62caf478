"""What `doctor --fix` takes out of long instruction files, and that it loses nothing of them."""

import json
import re
from collections import Counter
from pathlib import Path

from benchmarks.kit.bench import Bench, Skipped
from benchmarks.kit.figures import Figures, Table
from benchmarks.kit.processes import TOOLTARE, completed
from tooltare.files import read_text


async def run(bench: Bench) -> Figures:
    folder = bench.needs("instructions")
    if not (files := sorted(folder.glob("*.md"))):
        raise Skipped(f"{folder} holds no .md file")
    splits, faults = [], []
    for file in files:
        user, project = bench.new_user(), bench.folder()
        (core := project / "CLAUDE.md").write_bytes(file.read_bytes())
        report = json.loads(
            completed([*TOOLTARE, "doctor", "--fix", "-y", "--only", "long-file", "--json"], user, project)
        )
        parts = list(project.glob(".agents/docs/*.md"))
        before, after = (bench.model.count(read_text(path)) for path in (file, core))
        if lost := _lines(file) - sum(map(_lines, parts), _lines(core)):
            faults.append(f"The split of {file.name} lost {lost.total()} lines.")
        if any(re.search(r"(?i)\b(must|never)\b", line) for line in _lines(file).keys() - _lines(core).keys()):
            faults.append(f"A rule of {file.name} left the core.")
        completed([*TOOLTARE, "undo", "--yes"], user, project)
        if not report["treatments"] or core.read_bytes() != file.read_bytes() or list(project.iterdir()) != [core]:
            faults.append(f"`undo` did not restore {file.name}.")
        splits.append((1 - after / before, file.stem, len(read_text(file).splitlines()), before, after))
    splits.sort()
    shown = {"Least": splits[0], "Median": splits[len(splits) // 2], "Most": splits[-1]}
    rows = [[rank, name, *(f"{n:,}" for n in sizes), f"{cut:.0%}"] for rank, (cut, name, *sizes) in shown.items()]
    caption = f"The cuts of {len(files)} files, in tokens for {bench.model.name}."
    return Figures([Table(caption, ["", "File", "Lines", "Tokens", "In the core", "Cut"], rows, 2)], faults=faults)


def _lines(file: Path) -> Counter[str]:
    return Counter(line for line in read_text(file).splitlines() if line.strip())
