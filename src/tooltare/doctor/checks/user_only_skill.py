"""Skills that only the user ever invokes. The model need not be told of them."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tooltare.adopt.edits.change import Change
from tooltare.doctor.exam import Exam
from tooltare.doctor.finding import Finding, Remedy, shown
from tooltare.text import plural


def find(exam: Exam) -> Iterator[Finding]:
    key = exam.context.user_only_key
    for skill in exam.listed if key else ():
        typed = exam.use.typings(skill.name)
        if skill.kind != "skill" or not skill.path or skill.plugin or not typed or skill.name in exam.relied_on:
            continue
        evidence = exam.evidence("skill", skill.name, skill.path)
        if exam.use.starts("skill", skill.name) or not evidence.enough:
            continue
        said = f"You invoked it {plural(typed, 'time')} in {evidence}, and the model never did."
        fix = f"Add `{key}: true` to the front matter of {shown(skill.path)}."
        # A file that is checked in, or linked from elsewhere, has other users.
        if exam.context.in_project(skill.path) or skill.path.is_symlink() or skill.path.parent.is_symlink():
            yield exam.switching(skill.name, exam.price(skill), said, exam.context.listed_off([skill]), fix)
        else:
            yield Finding(skill.name, exam.price(skill), said, fix, Remedy(partial(_changes, skill.path, key), True))


def _changes(path: Path, key: str) -> list[Change]:
    def edit(text: str) -> str:
        newline = "\r\n" if "\r\n" in text else "\n"
        line = f"{key}: true{newline}"
        header = re.match(r"(?ms)(---[ \t]*\r?\n)(.*?)^(?=---)", text)
        if not header:
            return f"---{newline}{line}---{newline}{text}"
        return header[1] + re.sub(rf"(?m)^{key}:.*\n", "", header[2]) + line + text[header.end() :]

    return [Change.of(path, edit)]
