"""The one rule for turning off a server, tool, skill, agent or plugin that no session used.

- It is a finding only if enough sessions had it on offer, they were understood, and no kept text names it.
  Text is kept unless it belongs to a skill or an agent that is itself unused and goes in the same run.
- Otherwise it is only *optional*: the checklist of `--fix` lists it unticked, for a user who knows better.
- A capability is not taken away for a trivial gain. Such a fix is never ticked, and is not listed without evidence.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tooltare.clients.context import SettingEdit
from tooltare.doctor.context import ServerCheckContext
from tooltare.doctor.finding import Finding, PartSavings, display_path
from tooltare.doctor.servers import ListedServer
from tooltare.edits.steps import RemovedName
from tooltare.history.tally import Evidence
from tooltare.text import plural
from tooltare.tools.tool import Tool

# With more of the history unread than this, the rest is no fair sample of it.
MAX_UNREAD_SHARE = 0.05
LEAST_TOKENS_PER_TOOL = 40  # a deferred tool's name takes 10 to 25, and a schema over 50
SMALL_GAIN = "The gain is small."


@dataclass(frozen=True)
class Removal:
    """Something that no session used, and that could be turned off."""

    subject: str
    tokens: int
    unused: str  # the start of a sentence that ends "in 12 sessions over 23 days"
    evidence: Evidence
    removed: tuple[RemovedName, ...]
    setting: SettingEdit | None
    advice: str = ""  # for a client that has no such setting
    names: str = ""  # of its parts
    about: str = ""  # what it is, for the checklist
    named_in: Callable[[], list[Path]] = list  # finds the files that name it
    trivial: str = ""  # says why the gain is not worth the loss, if it is not
    parts: PartSavings = field(default_factory=dict)


def trivial_for_tools(context: ServerCheckContext, server: ListedServer, tools: Sequence[Tool], tokens: int) -> str:
    if tokens < LEAST_TOKENS_PER_TOOL * len(tools):
        return SMALL_GAIN
    return "Tool search would save nearly as much." if context.deferral_would_do(server, tools) else ""


def judge(context: ServerCheckContext, removal: Removal) -> Iterator[Finding]:
    unread = len({one.path for one in context.use.unread})
    enough = removal.evidence.enough and unread <= MAX_UNREAD_SHARE * removal.evidence.sessions
    optional = context.with_optional and bool(removal.setting) and not removal.trivial
    if not enough and not optional:
        return
    leaving = {file: context.leaving_with(file) for file in removal.named_in()}
    named_in = [file for file, owner in leaving.items() if not owner]
    proven, caution = enough and not named_in, ""
    if proven:
        reason = f"{removal.unused} in {removal.evidence}{f': {removal.names}' if removal.names else ''}."
        if unread or removal.trivial:
            reason += (
                f" But {plural(unread, 'transcript')} could not be fully read." if unread else f" {removal.trivial}"
            )
    elif optional:
        reason, caution = removal.names or removal.about, _caution(context, removal, named_in)
        if enough and not caution:
            reason = f"Unused, but a word in {_place(named_in[0])} may mean it. {reason}".strip()
    else:
        return
    mechanical = proven and not unread and not removal.trivial
    finding = context.setting_finding(
        removal.subject, removal.tokens, reason, removal.setting, removal.advice, mechanical=mechanical
    )
    needed_by = tuple(dict.fromkeys(leaving.values())) if proven else ()
    fix = finding.fix and replace(finding.fix, removes=removal.removed, needed_by=needed_by)
    yield replace(finding, optional=not proven, caution=caution, fix=fix, parts=removal.parts)


def _caution(context: ServerCheckContext, removal: Removal, named_in: Sequence[Path]) -> str:
    """A warning about the first of these files that clearly refers to something that would go."""
    names = [(one.kind, one.name.partition(".")[2] if one.kind == "tool" else one.name) for one in removal.removed]
    for file in dict.fromkeys(named_in):
        if _skill_of(file) and file.name != "SKILL.md":  # a skill's reference pages name many things as examples
            continue
        for kind, name in names:
            if context.mentions().clearly_names(file, kind, name):
                return f"Turning it off may break {_place(file)}, which refers to `{name}`."
    return ""


def _skill_of(file: Path) -> str:
    return next((folder.name for folder in file.parents if folder.parent.name == "skills"), "")


def _place(file: Path) -> str:
    return f"the skill {skill}" if (skill := _skill_of(file)) else display_path(file)
