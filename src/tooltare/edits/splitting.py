"""Splitting a long Markdown file into a short core and parts that the model loads when a task needs them.

The *core* stays in the file. It keeps the opening text, every rule, and a *pointer* under the heading of each part.
A *part* is one section, or a few short neighbours, less their rules. Lines are only moved, never reworded, and a
heading is repeated wherever some of the text under it is.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from tooltare.markdown import Block, blocks_of, imports_in, leaves_of, lines_of, newline_of, slug, without_lines

LONG_LINES = 200
LONG_CHARS = 16_000  # for a file whose paragraphs are not wrapped
LEAST_SAVING = 500  # tokens; less is not worth more files
MIN_PART_CHARS = 350  # a pointer takes 60 to 200
MAX_PART_CHARS = 8000  # a longer section is split at its subheadings, so that a task loads only what it needs
CORE_SHARE = 0.2  # of the file, which rules and then the sections that most tasks need may fill
MAX_TOPIC_CHARS = 110
SHORT_CHARS = 400  # a block up to this size is not taken apart, nor is the code that a rule introduces left out

_MUST_OR_NEVER = r"\b(?:must(?:n.t)?|never|shall)\b"
_ORDERS = (
    rf"{_MUST_OR_NEVER}|\b(?:always|do not|don.?t|forbidden|prohibited|mandatory|not allowed|under no circumstances)\b"
    # The same in German, French, Spanish, Portuguese, Russian, Chinese, Japanese and Korean.
    r"|\b(?:niemals|muss|müssen|jamais|doit|doivent|toujours|nunca|deben?|devem?|siempre|sempre)\b"
    r"|\b(?:никогда|нельзя|всегда|долж\w+|запрещ\w+)\b|必须|必須|禁止|严禁|不要|不得|务必|必ず|絶対|してはい|반드시|금지|절대"
)
AT_EVERY_START = re.compile(
    r"\b(?:(?:start|beginning) of (?:every|each|a|any|the)(?: new)? (?:session|conversation|task)"
    r"|(?:every|each)(?: new)? (?:session|conversation)|session[ -]start|on start.?up"
    r"|before (?:doing anything|anything else|any (?:work|task)"
    r"|(?:you )?(?:start|begin)\w*(?: any)?(?: work| task|\W*$|[,:])))",
    re.I | re.M,
)
READING = re.compile(r"\b(?:read|re-read|load|review|consult|check)\b", re.I)
_RULE = re.compile(rf"(?i:{_ORDERS})|\b(?:IMPORTANT|CRITICAL|WARNING)\b")
_RULE_IN_CODE = re.compile(_MUST_OR_NEVER, re.I)
_RULE_HEADING = re.compile(rf"{_ORDERS}|\b(?:don.?ts|avoid|anti.?patterns?|non.?negotiables?|guardrails)\b", re.I)
# Most tasks need these, so they stay as far as the core has room.
_STANDING_HEADING = re.compile(
    r"overview|rule|critical|important|commands|principle|convention|style|constraint|polic", re.I
)
# A tag such as `</guidelines>` that opens or closes a stretch of the file.
_LONE_TAG = re.compile(r"(?m)^</?(?!details|summary|div|p\b|br|table|t[rdh]\b)[a-z][\w-]*>\s*$")
_POINTER = re.compile(r"(?m)^Before working on this, (?:read `|load the skill `)")


@dataclass
class _Section:
    heading: Block | None  # None for the whole file
    own: list[Block] = field(default_factory=list)  # the blocks before its first subheading
    children: list["_Section"] = field(default_factory=list)

    def walk(self) -> Iterator["_Section"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def body(self) -> list[Block]:
        return [block for section in self.walk() for block in section.own]


@dataclass(frozen=True)
class Part:
    name: str  # for its file or its skill; unique among the parts
    title: str
    topics: tuple[str, ...]  # what it covers, from its headings
    text: str


@dataclass(frozen=True)
class Split:
    core: str
    parts: tuple[Part, ...]
    rules: int  # how many rules stay in the core


def is_long(text: str) -> bool:
    return len(text) > LONG_CHARS or len(lines_of(text.rstrip())) > LONG_LINES


def split_saving(text: str, count: Callable[[str], int]) -> int:
    """About how many tokens a split would take out of each request. It is 0 if the file is not worth splitting."""
    if not is_long(text):
        return 0
    saved = count(text) - count(split(text, "read `.agents/docs/{}.md`".format, lambda _: False).core)
    return saved if saved >= LEAST_SAVING else 0


def is_core(text: str) -> bool:
    """Whether a file has been split before."""
    return bool(_POINTER.search(text))


def split(text: str, where: Callable[[str], str], is_taken: Callable[[str], bool]) -> Split:
    """`where` gives the end of the pointer to a part of this name. `is_taken` says that a name is in use already."""
    lines, root = lines_of(text), _outline(blocks_of(text))
    title = root.children[0] if len(root.children) == 1 else root  # a heading over the whole file says nothing
    rules, excerpts = _rules(root, title)
    staying = rules | {block for block in root.body if _is_fixed(block)}
    # What an earlier split chose to keep, a later one keeps too.
    room = len(text) if is_core(text) else int(CORE_SHARE * len(text)) - sum(len(lines[at]) for at in excerpts)
    staying |= _standing(title, staying, room)
    quoted = {block for block in root.body if not excerpts.isdisjoint(block.lines)}
    newline = newline_of(text)
    gone: set[int] = set()
    pointers: dict[int, str] = {}
    parts: list[Part] = []
    for group in _groups(title, staying):
        first = group[0].heading
        assert first
        moved = {block for section in group for block in section.body} - staying
        headings = [one.heading for section in group for one in section.walk() if one.heading and _holds(one, moved)]
        # A subheading stays over a rule. The others leave with their text, as do those that have no text at all.
        needed = {
            one.heading
            for section in group
            for one in section.walk()
            if _holds(one, staying, quoted) or _holds_rule_heading(one)
        } | {first}
        leaving = moved | {one.heading for section in group for one in section.walk() if one.heading} - needed
        name = _unique(slug(first.title) or "part", lambda n: is_taken(n) or n in (part.name for part in parts))
        topics = _topics(group, headings)
        content = _only(lines, leaving | set(headings))
        parts.append(Part(name, _words(first), topics, content))
        gone |= {line for block in leaving for line in block.lines if lines[line].strip()} - excerpts
        more = f" It also covers: {'; '.join(topics[1:])}." if topics[1:] else ""
        pointers[first.end - 1] = f"{newline}Before working on this, {where(name)}.{more}{newline}"
    for at, pointer in pointers.items():
        follows = newline if at + 1 < len(lines) and lines[at + 1].strip() else ""
        lines[at] += pointer + follows
    return Split(without_lines(lines, gone), tuple(parts), len(rules | quoted))


def _outline(blocks: Sequence[Block]) -> _Section:
    path = [_Section(None)]
    for block in blocks:
        if block.kind != "heading":
            path[-1].own.append(block)
            continue
        while (parent := path[-1].heading) and parent.level >= block.level:
            path.pop()
        path[-1].children.append(section := _Section(block))
        path.append(section)
    return path[0]


def _is_fixed(block: Block) -> bool:
    """Whether a block works only where it stands. Clients follow an `@path` import only in a file that they load."""
    return block.kind != "code" and bool(
        imports_in(block.text) or _LONE_TAG.search(block.text) or _POINTER.match(block.text)
    )


def _rules(root: _Section, title: _Section) -> tuple[set[Block], set[int]]:
    """The blocks that stay whole as rules, and the lines that stay of longer blocks which only hold a rule.

    Such a longer block moves whole, so that a procedure keeps all its steps. Its rules are then in both places.
    """
    whole: set[Block] = set()
    excerpts: set[int] = set()
    ordered: set[Block] = set()  # under a heading or a sentence that makes rules of them
    for section in root.walk():
        if section.heading and section is not title:
            last = section.own[-1] if section.own else None
            announced = last and last.introduces and _is_rule(last) and _size(section.body, ordered) <= MAX_PART_CHARS
            if announced or _heads_rules(section.heading):
                ordered.update(section.body)
        under_label = False
        for before, block in zip([None, *section.own], section.own, strict=False):
            under_label = _heads_rules(block) if block.is_label else under_label
            shows_how = block.kind == "code" and before and before in whole and before.end == block.start
            lines = _rule_lines(block)
            if under_label or shows_how or block in ordered:
                lines |= _without_long_code(block)
            if 3 * len(lines) >= 2 * len(block.lines):
                whole.add(block)
            else:
                excerpts |= lines
    return whole, excerpts


def _holds(section: _Section, *blocks: set[Block]) -> bool:
    return any(not some.isdisjoint(section.body) for some in blocks)


def _holds_rule_heading(section: _Section) -> bool:
    return any(one.heading and _is_rule(one.heading) for one in section.walk())


def _size(blocks: Sequence[Block], staying: set[Block]) -> int:
    return sum(len(block.text) for block in blocks if block not in staying)


def _standing(title: _Section, staying: set[Block], room: int) -> set[Block]:
    """The text under headings such as "Commands" or "Code style", shortest first, while the core has room."""
    room -= sum(len(block.text) for block in staying)
    named = (
        one for one in title.walk() if one is not title and one.heading and _STANDING_HEADING.search(one.heading.title)
    )
    kept = set(staying)
    for section in sorted(named, key=lambda section: _size(section.body, staying)):
        if (size := _size(section.body, kept)) <= room:
            kept.update(section.body)
            room -= size
    return kept


def _groups(parent: _Section, staying: set[Block]) -> Iterator[list[_Section]]:
    """The sections of each part. Neighbours that are too short to be parts share one."""
    waiting: list[_Section] = []
    for section in parent.children:
        size = _size(section.body, staying)
        if size > MAX_PART_CHARS and section.children:
            waiting = []
            if _size(section.own, staying) >= MIN_PART_CHARS:
                yield [_Section(section.heading, section.own)]
            yield from _groups(section, staying)
        elif size >= MIN_PART_CHARS:
            waiting = []
            yield [section]
        elif size:
            waiting.append(section)
            if sum(_size(one.body, staying) for one in waiting) >= MIN_PART_CHARS:
                yield waiting
                waiting = []


def _words(heading: Block) -> str:
    """A heading without its number, emoji and markup."""
    return re.sub(r"^[\W\d_]+(?=\w)|[`*@]|:$", "", heading.title).strip()


def _topics(group: Sequence[_Section], headings: Sequence[Block]) -> tuple[str, ...]:
    """Every section of the part by name, then as many of the subheadings as fit."""
    topics = list(dict.fromkeys(_words(section.heading) for section in group if section.heading))
    for heading in sorted(headings, key=lambda heading: heading.level):
        if _words(heading) not in topics and len("; ".join([*topics, _words(heading)])) <= MAX_TOPIC_CHARS:
            topics.append(_words(heading))
    return tuple(topics)


def _only(lines: Sequence[str], blocks: set[Block]) -> str:
    """The lines of these blocks, with the blank lines between them."""
    wanted = {line for block in blocks for line in block.lines}
    span = lines[min(wanted) : max(wanted) + 1]
    return without_lines(span, {at for at, line in enumerate(span) if line.strip() and at + min(wanted) not in wanted})


def _unique(name: str, is_taken: Callable[[str], bool]) -> str:
    number, candidate = 1, name
    while is_taken(candidate):
        number += 1
        candidate = f"{name}-{number}"
    return candidate


def _is_rule(block: Block) -> bool:
    """Code is full of words such as "don't", so only the strongest count there."""
    if block.kind == "code":
        return bool(_RULE_IN_CODE.search(block.text))
    return bool(_RULE.search(block.text) or (AT_EVERY_START.search(block.text) and READING.search(block.text)))


def _heads_rules(block: Block) -> bool:
    """Whether a heading or a label makes rules of the text under it, as "Never" and "Avoid" do."""
    return bool(_RULE_HEADING.search(block.title))


def _rule_lines(block: Block) -> set[int]:
    """The lines of a block that state rules, with the lines that they need to make sense."""
    if not _is_rule(block):
        return set()
    leaves = leaves_of(block)
    if len(block.text) <= SHORT_CHARS or not leaves:
        return set(block.lines)
    lines: set[int] = set()
    for at, leaf in enumerate(leaves):
        if _is_rule(leaf):
            lines |= _code_excerpt(leaf) if leaf.kind == "code" else set(leaf.lines)
            lines.update(line for other in _context(leaves, at) for line in other.lines)
            if leaf.text.lstrip().startswith("|"):  # the table's header and the line under it
                header = next(other for other in leaves if other.text.lstrip().startswith("|"))
                lines |= {header.start, header.end}
    return lines


def _without_long_code(block: Block) -> set[int]:
    """A long example illustrates a rule, and is not needed to keep it."""
    long = (leaf for leaf in leaves_of(block) if leaf.kind == "code" and len(leaf.text) > SHORT_CHARS)
    return set(block.lines).difference(*(leaf.lines for leaf in long))


def _context(leaves: Sequence[Block], at: int) -> list[Block]:
    """The introduction and the list items that a rule is under, and what the rule itself introduces or holds."""
    rule = leaves[at]
    found = [leaves[0]] if at and leaves[0].introduces else []
    indent = _indent(rule)
    for earlier in reversed(leaves[:at]):
        if _indent(earlier) < indent and earlier.kind != "code":
            found.append(earlier)
            indent = _indent(earlier)
    for later in leaves[at + 1 :]:
        if _indent(later) <= _indent(rule) and not (rule.introduces and (at == 0 or later.kind == "code")):
            break
        if later.kind != "code" or len(later.text) <= SHORT_CHARS:
            found.append(later)
    return found


def _code_excerpt(code: Block) -> set[int]:
    """The fences, each line with a rule, and the line after it, which a comment is usually about."""
    if len(code.text) <= SHORT_CHARS:
        return set(code.lines)
    found = [at for at, line in enumerate(lines_of(code.text), code.start) if _RULE_IN_CODE.search(line)]
    return {code.start, code.end - 1, *found, *(at + 1 for at in found if at + 1 < code.end)}


def _indent(block: Block) -> int:
    return len(block.text) - len(block.text.lstrip(" \t"))
