"""Instruction files that are long enough to split into a short core and parts that load on demand.

In a project, a part is a file with a pointer to it: several clients often read one instruction file, and each can
follow a pointer. A file in the user's home is read in every project, where clients ask before they read outside it, so
its parts become skills.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tooltare.clients.context import Instructions, SkillOrAgent
from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, Fix, display_path, rewrite
from tooltare.edits.splitting import LEAST_SAVING, LONG_LINES, Split, is_core, is_long, split
from tooltare.git import is_ignored
from tooltare.markdown import blocks_of, lines_of, skill_file
from tooltare.text import plural

PART_FOLDERS = (".agents/docs", "docs/agents", "agent-docs")  # the first that Git treats as it does the file itself


@dataclass(frozen=True)
class _Plan:
    split: Split
    folder: Path
    files: dict[Path, str]
    listing: int = 0  # the tokens that the parts add to each request


def find(context: CheckContext) -> Iterator[Finding]:
    for file in (file for file in context.instructions if is_long(file.text)):
        lines, tokens = lines_of(file.text.rstrip()), context.count(file.text)
        size = f"It has {len(lines):,} lines and {tokens:,} tokens."
        if finding := split_finding(context, file, size):
            yield finding
        elif len(lines) > LONG_LINES and not is_core(file.text):
            yield Finding(
                display_path(file.path),
                tokens - context.count("".join(lines[:LONG_LINES])),
                f"{size} The figure is for the lines past {LONG_LINES}.",
                "Move what only some tasks need into skills, or into files beside the code that they concern.",
            )


def split_finding(context: CheckContext, file: Instructions, evidence: str) -> Finding | None:
    """None if too little would be saved, or if the parts could not go wherever the file goes."""
    personal = context.is_personal(file.path)
    # Two clients may read one file under two names, and it is split once.
    file = file if personal else replace(file, path=file.path.resolve())
    if not (plan := _as_skills(context, file) if personal else _as_files(context, file)):
        return None
    parts, core = plan.split.parts, context.count(plan.split.core)
    if (saved := context.count(file.text) - core - plan.listing) < LEAST_SAVING:
        return None
    width = max(len(part.name) for part in parts)
    lengths = [len(lines_of(text)) for path, text in plan.files.items() if path.suffix == ".md"]
    preview = (
        f"{display_path(file.path)} keeps {len(lines_of(plan.split.core)):,} lines ({core:,} tokens): its opening, "
        f"{plural(plan.split.rules, 'rule')}, and a line that says when to load each part.",
        f"These parts move, word for word, to {display_path(plan.folder)}/:",
        *(
            f"  {part.name:<{width}}  {plural(length, 'line'):>9}  {'; '.join(part.topics)}"
            for part, length in zip(parts, lengths, strict=True)
        ),
    )
    fix = Fix(partial(rewrite, file, plan.split.core, plan.files), False, preview, rewrites=file.path)
    advice = f"Split it into a core with its rules, and parts in {display_path(plan.folder)}/ that load on demand."
    kept = {block.normalized for block in blocks_of(plan.split.core)}
    moved = (block for block in blocks_of(file.text) if block.normalized not in kept)
    return Finding(display_path(file.path), saved, evidence, advice, fix, parts=context.text_parts(file, moved))


def _as_files(context: CheckContext, file: Instructions) -> _Plan | None:
    root = context.root
    if not context.sources.in_project(file.path):
        return None
    private = context.is_local(file.path)
    if private and not context.sources.reads_ignored_files:
        return None
    folders = [root / PART_FOLDERS[0] / "local"] if private else [root / name for name in PART_FOLDERS]
    usable = (one for one in folders if one.resolve() == one and (private or not is_ignored(one / "part.md")))
    if not (folder := next(usable, None)):
        return None
    where = f"read `{folder.relative_to(root).as_posix()}/{{}}.md`".format
    made = split(file.text, where, lambda name: os.path.lexists(folder / f"{name}.md"))
    files = {folder / f"{part.name}.md": part.text for part in made.parts}
    if private and not is_ignored(folder / "part.md"):
        files = {folder / ".gitignore": "*\n", **files}
    return _Plan(made, folder, files)


def _as_skills(context: CheckContext, file: Instructions) -> _Plan | None:
    if not (home := context.config.client.home()) or not context.sources.skills_folder:
        return None
    folder, taken = home / "skills", {item.name for item in context.known}
    name_of = "notes-{}".format  # so that none takes the place of a skill or a command of the client's
    made = split(
        file.text,
        lambda name: f"load the skill `{name_of(name)}`",
        lambda name: name_of(name) in taken or os.path.lexists(folder / name_of(name)),
    )
    files, listing = {}, 0
    for part in made.parts:
        name, description = name_of(part.name), f"The user's instructions on {part.title}."
        files[folder / name / "SKILL.md"] = skill_file(name, description, part.text)
        listing += context.price(SkillOrAgent("skill", name, entry=context.sources.skill_entry(name, description)))
    return _Plan(made, folder, files, listing)
