"""Markdown files such as instructions and skills: their front matter, their blocks and the files that they import.

Blocks are found by markdown-it-py. An edit removes whole lines, so the rest of a file stays exactly as it was typed.
"""

import json
import os
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tooltare.jsondata import JsonObject

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

type BlockKind = Literal["heading", "code", "item", "text", "comment"]

BODY_LEVEL = 7  # deeper than every heading
MAX_SLUG_CHARS = 48  # a skill's name may have 64
NUMBERED_ITEM = re.compile(r" ?\d{1,3}[.)]\s")
# As lenient as the clients' parsers, since front matter can hold a permission rule.
_FRONT_MATTER = re.compile(r"\A\s*---\w*[ \t]*\n(.*?)^---[^\n]*", re.S | re.M)
_IMPORT = re.compile(r"(?<!\S)@((?:[^\s\\#]|\\ )+)")
_DOCUMENT = re.compile(r"(?<![\w./~-])[\w./~-]{1,200}\.(?:mdx?|mdc|txt|rst|adoc)\b")
_CODE_SPAN_OR_COMMENT = re.compile(r"`[^`\n]*`|<!--.*?-->", re.S)
_KINDS: dict[str, BlockKind] = {"heading_open": "heading", "fence": "code", "list_item_open": "item"}
_LEAVES: dict[str, BlockKind] = {
    "fence": "code",
    "code_block": "code",
    "paragraph_open": "text",
    "html_block": "text",
    "tr_open": "text",
}


def unix_lines(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text)


def lines_of(text: str) -> list[str]:
    """The lines with their endings. Unlike `splitlines`, this agrees with an editor's line numbers."""
    return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)


def newline_of(text: str) -> str:
    """The line ending that a file uses."""
    return found[0] if (found := re.search(r"\r\n?|\n", text)) else "\n"


def split_front_matter(text: str) -> tuple[str, str]:
    """The text between the opening `---` lines, which is empty if there are none, and the body after them."""
    text = unix_lines(text)
    found = _FRONT_MATTER.match(text)
    return (found[1], text[found.end() :]) if found else ("", text)


def front_matter(text: str) -> JsonObject:
    """Every value is text. Clients accept much that is not YAML, such as a colon inside a description."""
    import yaml

    header, _ = split_front_matter(text)
    try:
        fields = yaml.load(header, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        fields = None
    return fields if isinstance(fields, dict) else dict(re.findall(r"(?m)^([\w-]+):[ \t]*(.*?)\s*$", header))


def with_front_matter_line(text: str, key: str, value: str) -> str:
    """`text` with one key of its front matter set. The other lines, and their endings, stay as they are."""
    newline = newline_of(text)
    line, lines = f"{key}: {value}{newline}", lines_of(text)
    if not (end := _front_matter_lines(text)):
        return f"---{newline}{line}---{newline}{text}"
    others = (one for one in lines[: end - 1] if not one.startswith(f"{key}:"))
    return "".join((*others, line, *lines[end - 1 :]))


def imports_in(text: str) -> list[str]:
    """The paths that the text names as `@path`, outside code and comments."""
    if "@" not in text:
        return []
    prose = (token.content for token in _tokens(text) if token.type in ("inline", "html_block"))
    return [name.replace("\\ ", " ") for part in prose for name in _IMPORT.findall(_CODE_SPAN_OR_COMMENT.sub("", part))]


def documents_named(text: str, *folders: Path) -> list[Path]:
    """The documents that exist among those that the text names or links to, by a path from one of `folders`."""
    names = dict.fromkeys(_DOCUMENT.findall(text))
    paths = (Path(os.path.normpath(folder / os.path.expanduser(name))) for name in names for folder in folders)  # noqa: PTH111
    return list(dict.fromkeys(filter(os.path.isfile, paths)))


def slug(title: str) -> str:
    """A heading as the name of a file or a skill. It is empty if the heading has no Latin letters."""
    return "-".join(re.findall(r"[a-z][a-z0-9]*|(?<=[a-z] )\d+", title.lower()))[:MAX_SLUG_CHARS].strip("-")


def skill_file(name: str, description: str, body: str) -> str:
    """A `SKILL.md` in the form of the Agent Skills standard."""
    return f"---\nname: {name}\ndescription: {json.dumps(description, ensure_ascii=False)}\n---\n\n{unix_lines(body)}"


@dataclass(frozen=True)
class Block:
    """Lines that can be removed without changing the sense of the rest of the file.

    A block is a heading, a paragraph, a bullet, a whole numbered list or fenced code. A paragraph that ends in a colon
    is one block with what it introduces.
    """

    kind: BlockKind
    start: int  # lines, counted from 0
    end: int
    text: str
    level: int = BODY_LEVEL  # of a heading

    @property
    def title(self) -> str:
        lines = lines_of(self.text)
        underlined = self.kind == "heading" and len(lines) > 1
        return " ".join(line.strip("# \t\r\n") for line in (lines[:-1] if underlined else lines[:1]))

    @property
    def lines(self) -> range:
        return range(self.start, self.end)

    @property
    def introduces(self) -> bool:
        """Whether it ends in a colon."""
        return self.kind != "code" and _ends_in_colon(self.text)

    @property
    def is_label(self) -> bool:
        """Whether it is a paragraph in bold that serves as a heading."""
        return self.kind == "text" and bool(re.fullmatch(r"(\*\*|__)[^*_]+\1", self.normalized))

    @cached_property
    def normalized(self) -> str:
        """Equal for blocks that differ only in wrapping or in the kind of bullet."""
        text = unix_lines(self.text)
        if self.kind == "code":
            return "\n".join(line.rstrip() for line in text.strip().split("\n"))
        return " ".join(re.sub(r"(?m)^( *)[-*+]\s", r"\1", text).split())


def blocks_of(text: str) -> list[Block]:
    """Front matter and comments are left out, since a client may not show them to the model."""
    lines = lines_of(text)
    joined: list[Block] = []
    last_joined: BlockKind | None = None
    for block in _top_level_blocks(text, lines):
        if joined and _continues(joined[-1], block, lines, last_joined):
            joined[-1], last_joined = replace(joined[-1], kind="text", end=block.end), block.kind
        else:
            joined.append(block)
            last_joined = None
    return [replace(one, text="".join(lines[one.start : one.end])) for one in joined if one.kind != "comment"]


def leaves_of(block: Block) -> list[Block]:
    """The paragraphs, table rows and code inside a block, at any depth. Each has its lines whole, bullets too."""
    lines = lines_of(block.text)
    spans = ((one.type, one.map) for one in _parser().parse(block.text) if one.map and one.type in _LEAVES)
    return [Block(_LEAVES[kind], block.start + a, block.start + b, "".join(lines[a:b])) for kind, (a, b) in spans]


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
    return without_lines(lines_of(text), {line for block in removed for line in block.lines})


def without_lines(lines: Sequence[str], gone: Container[int]) -> str:
    kept: list[str] = []
    after_cut = False
    for number, line in enumerate(lines):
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


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"inline_definitions": True}).enable("table").disable("inline")


def _front_matter_lines(text: str) -> int:
    found = _FRONT_MATTER.match(unix_lines(text))
    return found[0].count("\n") + 1 if found else 0


def _tokens(text: str) -> list["Token"]:
    """Blank lines stand in for the front matter, so that line numbers stay those of the file."""
    skipped = _front_matter_lines(text)
    return _parser().parse("\n" * skipped + "".join(lines_of(text)[skipped:]))


def _top_level_blocks(text: str, lines: list[str]) -> Iterator[Block]:
    """CommonMark's outermost blocks, with a bullet list as its items. Their text is not filled in."""
    for token in _tokens(text):
        bullet = token.type == "list_item_open" and token.level == 1 and token.markup in "-*+"
        if not token.map or not (bullet or (token.level == 0 and token.type != "bullet_list_open")):
            continue
        start, end = token.map
        while end > start + 1 and not lines[end - 1].strip():
            end -= 1
        comment = token.type == "html_block" and token.content.lstrip().startswith("<!--")
        kind = "comment" if comment else _KINDS.get(token.type, "text")
        yield Block(kind, start, end, "", int(token.tag[1]) if kind == "heading" else BODY_LEVEL)


def _ends_in_colon(text: str) -> bool:
    return text.rstrip().rstrip("*_").endswith((":", "\uff1a"))


def _continues(before: Block, block: Block, lines: list[str], last_joined: BlockKind | None) -> bool:
    """Whether `block` makes sense only with the one before it. `last_joined` is what that one last absorbed."""
    if {before.kind, block.kind} & {"heading", "comment"}:
        return False
    introduced = before.kind == "text" and _ends_in_colon(lines[before.end - 1])
    in_steps = any(NUMBERED_ITEM.match(line) for line in lines[max(before.start, before.end - 50) : before.end])
    return (
        introduced
        or lines[block.start].startswith(("  ", "\t"))
        or block.kind == last_joined == "item"
        or (in_steps and (block.kind == "code" or bool(NUMBERED_ITEM.match(lines[block.start]))))
    )
