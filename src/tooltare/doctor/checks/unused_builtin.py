"""The client's own optional tools and bundled skills that are never used."""

from collections.abc import Iterator
from dataclasses import replace

from tooltare.clients.context import Builtin, Listed
from tooltare.clients.labels import LISTING
from tooltare.doctor.exam import Exam
from tooltare.doctor.finding import Finding, some
from tooltare.usage.tally import Evidence

LEAST_TOKENS = 100


def find(exam: Exam) -> Iterator[Finding]:
    if Evidence.of(exam.use.sessions).enough:
        yield from _tools(exam)
        yield from _skills(exam)


def _tools(exam: Exam) -> Iterator[Finding]:
    for builtin in exam.context.builtins:
        if any(exam.use.builtins[tool] for tool in builtin.tools) or not exam.context.has(builtin):
            continue
        evidence = max((exam.evidence("builtin", name, None) for name in {builtin.name, *builtin.tools[:1]}), key=_size)
        if evidence.enough and not _needed(exam, builtin) and (tokens := exam.prices.builtin(builtin)) >= LEAST_TOKENS:
            switch = exam.context.builtin_off(builtin)
            finding = exam.switching(builtin.name, tokens, f"No call in {evidence}.", switch, "Turn it off.")
            yield replace(finding, estimated=not exam.prices.request)


def _size(evidence: Evidence) -> int:
    return evidence.sessions


def _needed(exam: Exam, builtin: Builtin) -> bool:
    """The tool that starts agents stays while there is one that is in use, or too new to judge."""
    agents = [item for item in exam.listed if item.kind == "agent"]
    return ("agents", "*") in builtin.also and not all(map(exam.is_unused, agents))


def _skills(exam: Exam) -> Iterator[Finding]:
    """A skill that the request lists and that has no file came with the client."""
    own = {item.name for item in exam.known} | {LISTING, *exam.context.kept_skills}
    names = [item.name for item in exam.prices.items if item.category == "skills" and ":" not in item.name]
    bundled = [Listed("skill", name) for name in names if name not in own]
    unused = [skill for skill in bundled if not exam.context.hides(skill) and exam.is_unused(skill)]
    if (tokens := exam.prices.together(unused, sum(map(exam.price, unused)))) >= LEAST_TOKENS:
        evidence = min((exam.evidence("skill", skill.name, None) for skill in unused), key=_size)
        said = f"No use in {evidence}: {some([skill.name for skill in unused])}."
        yield exam.switching("bundled skills", tokens, said, exam.context.listed_off(unused), "Turn them off.")
