"""An instruction file as blocks that can each be taken out without changing the sense of the rest."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from tooltare.clients.context import IMPORT, unix_lines

type Kind = Literal["heading", "code", "item", "text", "hidden"]

_HEADING = re.compile(r" {0,3}(#{1,6})\s")
_UNDERLINE = re.compile(r" {0,3}(?:=+|-{2,})\s*$")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})")
_BULLET = re.compile(r" ?[-*+]\s")
STEP = re.compile(r" ?\d{1,3}[.)]\s")


@dataclass(frozen=True)
class Block:
    """A heading, a paragraph, a bullet, a whole numbered list or a fenced block. An introduction keeps its list."""

    kind: Kind
    start: int  # lines, counted from 0
    end: int
    text: str

    @property
    def level(self) -> int:
        """Of a heading. Anything else is deeper than every heading."""
        if self.kind != "heading":
            return 7
        if found := _HEADING.match(self.text):
            return len(found[1])
        return 1 if self.text.rstrip().endswith("=") else 2

    @property
    def title(self) -> str:
        return lines_of(self.text)[0].strip("# \t\r\n")

    @property
    def imports(self) -> bool:
        """Whether it may name a file to load, which the same words in another place would not."""
        return self.kind != "code" and bool(IMPORT.search(self.text))

    @cached_property
    def gist(self) -> str:
        """Equal for blocks that differ only in wrapping or in the kind of bullet."""
        text = unix_lines(self.text)
        if self.kind == "code":
            return "\n".join(line.rstrip() for line in text.strip().split("\n"))
        return " ".join(re.sub(r"(?m)^( *)[-*+]\s", r"\1", text).split())


def lines_of(text: str) -> list[str]:
    """With their endings. Unlike `splitlines`, this agrees with an editor's line numbers."""
    return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)


def blocks_of(text: str) -> list[Block]:
    """Front matter and comments are left out, since a client may not show them to the model."""
    lines = lines_of(text)
    joined: list[tuple[Kind, int, int]] = []
    follows: Kind | None = None
    for kind, start, end in _spans(lines):
        if joined and _continues(joined[-1], kind, lines, start, follows):
            joined[-1] = ("text", joined[-1][1], end)
            follows = kind
        else:
            joined.append((kind, start, end))
            follows = None
    return [Block(kind, start, end, "".join(lines[start:end])) for kind, start, end in joined if kind != "hidden"]


def sections_of(blocks: list[Block]) -> Iterator[list[Block]]:
    """Each heading with all that is under it, outermost first."""
    for at, heading in enumerate(blocks):
        if heading.kind == "heading":
            end = next((i for i in range(at + 1, len(blocks)) if blocks[i].level <= heading.level), len(blocks))
            yield blocks[at:end]


def emptied_headings(blocks: list[Block], removed: Iterable[Block]) -> list[Block]:
    """The headings that would have nothing left under them."""
    gone = set(removed)
    bodies = ((section[0], [block for block in section if block.kind != "heading"]) for section in sections_of(blocks))
    return [heading for heading, body in bodies if body and gone.issuperset(body)]


def without(text: str, removed: Iterable[Block]) -> str:
    """`text` less these blocks and the blank lines that they leave doubled."""
    gone = {line for block in removed for line in range(block.start, block.end)}
    kept: list[str] = []
    after_cut = False
    for number, line in enumerate(lines_of(text)):
        if number in gone:
            after_cut = True
        elif line.strip() or not after_cut or (kept and kept[-1].strip()):
            kept.append(line)
            after_cut = after_cut and not line.strip()
    while after_cut and kept and not kept[-1].strip():
        kept.pop()
    return "".join(kept)


def line_ranges(blocks: Iterable[Block]) -> str:
    """Such as "lines 3-9, 14", for a person to look up."""
    ranges: list[list[int]] = []
    for block in sorted(blocks, key=lambda block: block.start):
        if ranges and block.start <= ranges[-1][1] + 1:
            ranges[-1][1] = block.end
        else:
            ranges.append([block.start + 1, block.end])
    words = [str(first) if first == last else f"{first}-{last}" for first, last in ranges]
    noun = "line" if len(words) == 1 and words[0].isdigit() else "lines"
    return f"{noun} {', '.join(words[:5])}{' and more' if len(words) > 5 else ''}"


def _spans(lines: list[str]) -> Iterator[tuple[Kind, int, int]]:
    at = 0
    while at < len(lines):
        if lines[at].strip():
            kind, end = _span(lines, at)
            yield kind, at, end
            at = end
        else:
            at += 1


def _span(lines: list[str], start: int) -> tuple[Kind, int]:
    def through(ending: str, first: int) -> int:
        return next((at + 1 for at in range(first, len(lines)) if re.search(ending, lines[at])), len(lines))

    line = lines[start]
    if fence := _FENCE.match(line):
        return "code", through(rf"^\s*{fence[1]}{fence[1][0]}*\s*$", start + 1)
    if line.lstrip().startswith("<!--"):
        return "hidden", through("-->", start)
    if start == 0 and line.strip() == "---":
        return "hidden", through(r"^---\s*$", 1)
    if _HEADING.match(line):
        return "heading", start + 1
    if start + 1 < len(lines) and _UNDERLINE.match(lines[start + 1]) and not _BULLET.match(line):
        return "heading", start + 2
    end = start + 1
    while end < len(lines) and lines[end].strip() and not _starts_block(lines[end]):
        end += 1
    return "item" if _BULLET.match(line) else "text", end


def _starts_block(line: str) -> bool:
    return bool(_HEADING.match(line) or _FENCE.match(line) or _BULLET.match(line)) or line.lstrip().startswith("<!--")


def _continues(before: tuple[Kind, int, int], kind: Kind, lines: list[str], start: int, follows: Kind | None) -> bool:
    """Whether a span belongs to the block before it. `follows` is the kind of the last span joined to that block."""
    if before[0] in ("heading", "hidden") or kind in ("heading", "hidden"):
        return False
    introduced = before[0] == "text" and lines[before[2] - 1].rstrip().rstrip("*_").endswith(":")
    in_steps = any(STEP.match(line) for line in lines[max(before[1], before[2] - 50) : before[2]])
    return (
        introduced
        or lines[start].startswith(("  ", "\t"))
        or kind == follows == "item"
        or (in_steps and (kind == "code" or bool(STEP.match(lines[start]))))
    )
