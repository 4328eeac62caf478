"""Skills that only the user ever invokes. The model need not be told of them."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, Fix, shown
from tooltare.doctor.ownership import is_personal
from tooltare.edits.change import Change
from tooltare.markdown import with_front_matter_line
from tooltare.text import plural


def find(exam: CheckContext) -> Iterator[Finding]:
    key = exam.context.user_only_key
    for skill in exam.listed if key else ():
        typed = exam.use.typings(skill.name)
        if skill.kind != "skill" or not skill.path or skill.plugin or not typed or skill.name in exam.relied_on:
            continue
        evidence = exam.evidence("skill", skill.name, skill.path)
        if exam.use.starts("skill", skill.name, skill.path) or not evidence.enough:
            continue
        said = f"You invoked it {plural(typed, 'time')} in {evidence}, and the model never did."
        fix = f"Add `{key}: true` to the front matter of {shown(skill.path)}."
        if not is_personal(exam.context, skill.path):
            yield exam.switching(skill.name, exam.price(skill), said, exam.context.listed_off([skill]), fix)
        else:
            yield Finding(skill.name, exam.price(skill), said, fix, Fix(partial(_changes, skill.path, key), True))


def _changes(path: Path, key: str) -> list[Change]:
    return [Change.of(path, lambda text: with_front_matter_line(text, key, "true"))]
