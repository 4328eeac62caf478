"""Skills that only the user ever invokes. The model need not be told of them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, Fix, display_path
from tooltare.edits.change import Change
from tooltare.edits.steps import RemovedName
from tooltare.markdown import with_front_matter_line
from tooltare.text import plural


def find(context: CheckContext) -> Iterator[Finding]:
    key = context.sources.user_only_key
    for skill in context.listed if key else ():
        typed = context.use.typings(skill.name)
        if skill.kind != "skill" or not skill.path or skill.plugin or not typed:
            continue
        evidence = context.evidence("skill", skill.name, skill.path)
        if (
            context.use.starts("skill", skill.name, skill.path)
            or not evidence.enough
            or context.use.unread
            or context.files_naming(skill)
        ):
            continue
        reason = f"You invoked it {plural(typed, 'time')} in {evidence}, and the model never did."
        advice = f"Add `{key}: true` to the front matter of {display_path(skill.path)}."
        if context.is_personal(skill.path):
            finding = Finding(
                skill.name, context.price(skill), reason, advice, Fix(partial(_changes, skill.path, key), True)
            )
        else:
            setting = context.sources.listed_off([skill])
            finding = context.setting_finding(skill.name, context.price(skill), reason, setting, advice)
        yield replace(finding, fix=finding.fix and replace(finding.fix, removes=(RemovedName("skill", skill.name),)))


def _changes(path: Path, key: str) -> list[Change]:
    return [Change.of(path, lambda text: with_front_matter_line(text, key, "true"))]
