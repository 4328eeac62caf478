"""Text that the repository already tells, and tells without going stale."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby
from pathlib import Path

from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, display_path, removal_of
from tooltare.documents import read_document
from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, object_at, strings_at
from tooltare.markdown import Block, emptied_headings, line_ranges, lines_of

LEAST_ENTRIES = 6  # a few commands or folders are a guide; more are an inventory
MOST_WORDS = 8  # after an entry. More is an explanation, which the repository does not hold
ADVICE = "Remove it. Keep any remark in it that the files don't show."
_BRANCH = re.compile(r"[\s│|]*(?:[├└][─-]+|[|+`\\]--+)\s*\S+")
_FIRST = re.compile(r"[\s|*+`-]*([@\w][\w@/.-]*)")
_RUN = re.compile(r".{0,6}?\b(?:(?:npm|pnpm|yarn|bun)(?: run)?|make|just) ([\w:.-]+)")


def find(context: CheckContext) -> Iterator[Finding]:
    files = {file: blocks for file, blocks in context.instructions.items() if context.sources.in_project(file.path)}
    if not files:
        return
    root = context.sources.root
    dependencies, scripts = _declared(context, root)
    tests = {
        "directory tree": partial(_is_path, root),
        "dependency list": partial(_names, (_FIRST,), dependencies),
        "script list": partial(_names, (_RUN, _FIRST), scripts),
    }
    for file, blocks in files.items():
        for what, test in tests.items():
            runs = (list(run) for listed, run in groupby(blocks, partial(_is_list, test)) if listed)
            found = [
                b for run in runs if sum(test(line) for b in run for line in _lines(b)) >= LEAST_ENTRIES for b in run
            ]
            if found:
                removed = found + emptied_headings(blocks, found)
                evidence = f"The agent can read this {what} from the repository: {line_ranges(found)}."
                tokens, fix = context.tokens_saved(file, removed), removal_of(file, removed)
                subject = f"{display_path(file.path)}: {what}"
                yield Finding(subject, tokens, evidence, ADVICE, fix, parts=context.text_parts(file, removed))


def _lines(block: Block) -> list[str]:
    return [line for line in lines_of(block.text) if re.search(r"\w", line) and not line.lstrip().startswith("```")]


def _is_list(test: partial[bool], block: Block) -> bool:
    lines = _lines(block)
    return block.kind != "heading" and bool(lines) and sum(map(test, lines)) >= 0.7 * len(lines)


def _bare(line: str, entry: re.Match[str]) -> bool:
    return len(re.findall(r"[^\W\d]{2,}", line[entry.end() :])) <= MOST_WORDS


def _is_path(root: Path, line: str) -> bool:
    if branch := _BRANCH.match(line):
        return _bare(line, branch)
    found = _FIRST.match(line)
    if not found or re.search(r"\w", line[found.end() :]):
        return False
    with suppress(OSError):
        return found[1].endswith("/") or (line.startswith("  ") and "." in found[1]) or (root / found[1]).exists()
    return False


def _names(patterns: tuple[re.Pattern[str], ...], names: set[str], line: str) -> bool:
    entries = filter(None, (pattern.match(line) for pattern in patterns))
    return any(re.sub(r"(?<=.)@.*", "", entry[1]).lower() in names and _bare(line, entry) for entry in entries)


def _declared(context: CheckContext, root: Path) -> tuple[set[str], set[str]]:
    """The names of the project's dependencies and of its scripts."""
    node, python, rust = (_manifest(root / name) for name in ("package.json", "pyproject.toml", "Cargo.toml"))
    tables = [object_at(node, key) for key in ("dependencies", "devDependencies", "peerDependencies")]
    tables += [object_at(python, "tool", "poetry", "dependencies"), object_at(rust, "dependencies")]
    groups = object_at(python, "project", "optional-dependencies") | object_at(python, "dependency-groups")
    required = [*strings_at(python, "project", "dependencies"), *(r for key in groups for r in strings_at(groups, key))]
    required += lines_of(context.sources.text(root / "requirements.txt") + context.sources.text(root / "go.mod"))
    dependencies = [name for table in tables for name in table] + [m[1] for r in required if (m := _FIRST.match(r))]
    recipes = "\n".join(context.sources.text(root / name) for name in ("Makefile", "justfile"))
    scripts = [*object_at(node, "scripts"), *re.findall(r"(?m)^([\w.-]+):(?!=)", recipes)]
    return {name.lower() for name in dependencies}, {name.lower() for name in scripts}


def _manifest(path: Path) -> JsonObject:
    with suppress(TooltareError):  # the project's own tools report a broken one
        return read_document(path)
    return {}
