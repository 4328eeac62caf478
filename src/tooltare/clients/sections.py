"""Cutting a text into labelled spans by a table of markers. The spans always join up to the whole text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tooltare.clients.labels import LISTING, Category, Label, Span

PARAGRAPH = r"\n\n"
LINE = r"\n"
# The entry of a Markdown list: `- name: what it is`, or the name alone.
BULLET = r"^- (?P<name>[^\n]{1,80}?(?=: )|\S+?(?=:?$))"


@dataclass(frozen=True)
class Section:
    """A stretch that begins at `start`, whose groups `source` and `name` beat the fields. Patterns are multi-line.

    It runs to the next section of its table, or to `stop` when that comes first. One with an `end` runs to there
    whatever it holds, so that a user's own words can't pass for a marker.
    """

    start: str
    category: Category
    name: str = LISTING
    source: str = ""
    stop: str = ""
    end: str = ""
    inner: tuple["Section", ...] = ()


def tagged(tag: str, category: Category, *inner: Section) -> Section:
    """From `<tag>` to `</tag>`."""
    return Section(f"^<{tag}>", category, end=f"^</{tag}>", inner=inner)


def named_entries(tag: str, category: Category) -> Section:
    """Each `<tag><name>…</name>…</tag>` of a list."""
    return Section(rf"^ *<{tag}>\s{{0,20}}<name>(?P<name>[^<\n]*)</name>", category, end=f"</{tag}>")


def cut(text: str, sections: Sequence[Section], rest: Label) -> list[Span]:
    """`rest` labels what no section claims, and gives its source to the sections that name none."""
    spans: list[Span] = []
    at = 0
    for section, found, end in _claims(text, sections):
        gap = text[at : found.start()]
        if gap.strip():
            spans.append(Span(rest, gap))
            at = found.start()
        groups = found.groupdict()
        source = groups.get("source") or section.source or rest.source
        spans += cut(text[at:end], section.inner, Label(section.category, source, groups.get("name") or section.name))
        at = end
    return [*spans, Span(rest, text[at:])] if text[at:] else spans


def _claims(text: str, sections: Sequence[Section]) -> Iterator[tuple[Section, re.Match[str], int]]:
    patterns = [re.compile(section.start, re.M) for section in sections]
    ahead = [pattern.search(text) for pattern in patterns]

    def following(at: int) -> tuple[int, int] | None:
        # A marker is sought again only once it has been passed, so the text is scanned once for each.
        for index, found in enumerate(ahead):
            if found and found.start() < at:
                ahead[index] = patterns[index].search(text, at)
        return min(((found.start(), index) for index, found in enumerate(ahead) if found), default=None)

    end = 0
    while first := following(end):
        section, found = sections[first[1]], ahead[first[1]]
        assert found
        sibling = None if section.end else following(found.end())
        end = sibling[0] if sibling else len(text)
        closing = section.end or section.stop
        if closing and (closed := re.compile(rf"(?:{closing})\n*", re.M).search(text, found.end(), end)):
            end = closed.end()
        yield section, found, end
