"""Finding text in a stored result, and the record or line that holds each match.

The search runs over the characters that the server sent, so whatever a preview or a page shows can be found.
"""

import bisect
import json
import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from tooltare.gateway.results.scan import REACH, scan
from tooltare.gateway.results.selection import Place

RECORD_CHARS = 2000  # a larger item is narrowed to the piece that matches, so that one hit does not fill the page
CONTEXT_CHARS = 150

type _Range = tuple[int, int]

_MATCH_ASCII_LETTERS = "\u0130\u0131\u017f\u212a"  # where case is ignored, these match i, s and k
_BETWEEN = re.compile(r"[\s,:]*")
_skip = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode
_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Found(msgspec.Struct, frozen=True):
    """A value that holds a match, or else an excerpt of the text around one."""

    place: Place
    text: str
    is_json: bool = False  # `text` is the whole value at `place`
    offset: int | None = None  # of an excerpt, in the string at `place`


def find_in_text(text: str, word: str, place: Place = ()) -> Iterator[Found]:
    """Each line that holds `word`, in any case. A long line is cut to the part around the match."""
    shown = 0
    for start, end in _ranges(text, word):
        if end > shown:
            low, high = max(0, start - CONTEXT_CHARS), end + CONTEXT_CHARS
            first = max(low, text.rfind("\n", low, start) + 1)
            shown = line_end if (line_end := text.find("\n", end, high)) >= 0 else high
            yield Found(place, text[first:shown], offset=first)


def find_in_json(text: str, word: str) -> Iterator[Found]:
    """Each list item or member that holds `word`, in a key, in a value or across several."""
    # A selection is written without spaces, so text that was copied from one may differ from the original in those.
    ranges = list(_ranges(text, word)) or list(_ranges(text, word, any_spacing=True))
    if ranges:
        yield from _within(text, len(text) - len(text.lstrip()), len(text), ranges, word, ())


def _within(text: str, start: int, stop: int, ranges: list[_Range], word: str, place: Place) -> Iterator[Found]:
    """Divide the matches among the children of the value at `start`. A match belongs to the child that it starts in."""
    if text[start] not in "[{":
        value, _ = _skip(text, start)
        lines = list(find_in_text(value, word, place)) if text[start] == '"' else []
        yield from lines or (_excerpt(text, match, place) for match in ranges)
        return
    done = 0
    for key, first, end in _children(text, start, stop):
        if ranges[done][0] >= end:
            continue
        own = ranges[done : bisect.bisect_left(ranges, (end, 0), done)]
        done += len(own)
        in_value = [match for match in own if match[0] >= first]
        is_list_of_records = text[first] == "[" and isinstance(key, str)
        if end - first <= RECORD_CHARS and not (is_list_of_records and in_value):
            yield Found((*place, key), text[first:end], is_json=True)
        else:
            yield from (_excerpt(text, match, (*place, key)) for match in own[:1] if match[0] < first)
            yield from _within(text, first, end, in_value, word, (*place, key)) if in_value else ()
        if done == len(ranges):
            return
    yield _excerpt(text, ranges[done], place)


def _children(text: str, start: int, stop: int) -> Iterator[tuple[str | int, int, int]]:
    """The key or index of each child of an object or array, and where its value starts and ends."""
    at, index = _after_gap(text, start + 1), 0
    lengths = _item_lengths(text[start:stop]) if text[start] == "[" else iter(())
    while text[at] not in "]}":
        key: str | int = index
        if text[start] == "{":
            key, at = _skip(text, at)
            at = _after_gap(text, at)
        end = at + length if (length := next(lengths, 0)) else _skip(text, at)[1]
        yield key, at, end
        at, index = _after_gap(text, end), index + 1


def _item_lengths(array: str) -> Iterator[int]:
    """Several times faster than skipping each item, which builds its value. Gives none for lax JSON, such as NaN."""
    with suppress(ValueError, RecursionError):
        yield from (len(str(item, "utf-8")) for item in _items(array))


def _after_gap(text: str, at: int) -> int:
    gap = _BETWEEN.match(text, at)
    return gap.end() if gap else at


def _excerpt(text: str, match: _Range, place: Place) -> Found:
    return Found(place, text[max(0, match[0] - CONTEXT_CHARS // 3) : match[1] + CONTEXT_CHARS])


def _ranges(text: str, word: str, *, any_spacing: bool = False) -> Iterator[_Range]:
    """Where `word` is. Each character may also be a JSON escape, as in JSON Lines or JSON inside a string."""
    if len(word) > REACH // 10:
        return (match.span() for match in re.finditer(re.escape(word), text, re.IGNORECASE))
    has_escapes, flags = "\\" in text, re.IGNORECASE
    if word.isascii() and not any(letter in text for letter in _MATCH_ASCII_LETTERS):
        # An exact search is several times faster. Lowering bytes changes only ASCII letters, so nothing moves.
        text = text.encode(errors="surrogatepass").lower().decode(errors="surrogatepass")
        word, flags = word.lower(), re.NOFLAG

    def either(letter: str) -> str:
        forms = {json.dumps(form)[1:-1] for form in (letter, letter.swapcase())} if has_escapes else set()
        if has_escapes and letter in "/<>&'":  # PHP and Go escape these
            forms |= {"\\/"} if letter == "/" else {f"\\u{ord(letter):04x}"}
        escapes = sorted(r"\\{1,4}" + re.escape(form[1:]) for form in forms if form.startswith("\\") and letter != "\\")
        escapes += [r"\\\\"] if has_escapes and letter == "\\" else []
        pattern = f"(?:{'|'.join([re.escape(letter), *escapes])})" if escapes else re.escape(letter)
        return rf"\s{{0,200}}{pattern}\s{{0,200}}" if any_spacing and letter in ",:[]{}" else pattern

    if any_spacing:
        if not re.search(r"[,:\[\]{}]", word):
            return iter(())
        word = re.sub(r"\s*([,:\[\]{}])\s*", r"\1", word)
    source = "".join(map(either, word)).replace(r"\s{0,200}\s{0,200}", r"\s{0,200}").removeprefix(r"\s{0,200}")
    return (match.span() for match in scan(re.compile(source, flags), text))
