"""Step-by-step procedures in an instruction file. As a skill, one costs only its description until it is needed."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tooltare.clients.context import Instructions, SkillOrAgent
from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, Fix, display_path, rewrite
from tooltare.markdown import (
    NUMBERED_ITEM,
    Block,
    imports_in,
    line_ranges,
    lines_of,
    sections_of,
    skill_file,
    slug,
    without,
)

LEAST_STEPS = 8
LEAST_CHARS = 600
_STEP_HEADING = re.compile(r"#+\s+(?:step\s+\d+)", re.I)
# A numbered list under such a heading holds for every task.
_STANDING = re.compile(r"rule|principle|convention|guideline|standard|style|polic|constraint|always|never", re.I)
# And under such a one it describes the project, unless the heading also says that these are steps.
_DESCRIBING = re.compile(r"(?!.*(?:how to|steps)).*\b(?:order|architecture|overview|features|notes|gotchas)\W*$", re.I)


def find(context: CheckContext) -> Iterator[Finding]:
    for file, blocks in context.instructions.items():
        for section in sections_of(blocks):
            title = section[0].title
            own = next((section[:at] for at, block in enumerate(section) if at and block.kind == "heading"), section)
            headed = sum(b.level == section[0].level + 1 and bool(_STEP_HEADING.match(b.text)) for b in section)
            steps = max(headed, sum(bool(NUMBERED_ITEM.match(line)) for block in own for line in lines_of(block.text)))
            procedure = section if headed == steps else own
            long = steps >= LEAST_STEPS and sum(len(block.text) for block in procedure) >= LEAST_CHARS
            if long and not (_STANDING.search(title) or _DESCRIBING.match(title)):
                yield _finding(context, file, procedure, title, steps)


def _finding(context: CheckContext, file: Instructions, blocks: list[Block], title: str, steps: int) -> Finding:
    name = slug(title) or "procedure"
    description = f"{title}: the steps to follow. Use it before starting on that task."
    whole = Block("text", blocks[0].start, blocks[-1].end, "")
    subject, reason = f"{display_path(file.path)}: {title}", f"A procedure of {steps} steps, at {line_ranges([whole])}."
    personal = context.is_personal(file.path)
    root = Path.home() if personal else context.sources.root
    skill = root / context.sources.skills_folder / name / "SKILL.md"
    listed = SkillOrAgent("skill", name, entry=context.sources.skill_entry(name, description))
    tokens = context.tokens_saved(file, [whole]) - context.price(listed) - context.price_of_folder(skill)
    # A private file's text must not move to a folder that is checked in.
    movable = (personal or context.is_shared(file.path)) and not any(imports_in(block.text) for block in blocks)
    if not (movable and context.sources.skills_folder) or skill.exists():
        return Finding(subject, tokens, reason, "Move it into a skill.")
    text = skill_file(name, description, "".join(lines_of(file.text)[whole.start : whole.end]))
    fix = Fix(partial(rewrite, file, without(file.text, [whole]), {skill: text}), mechanical=False, rewrites=file.path)
    advice = f"Move it into {display_path(skill)}."
    return Finding(subject, tokens, reason, advice, fix, parts=context.text_parts(file, blocks))
