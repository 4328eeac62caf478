"""Splitting text into search terms, and expanding them with synonyms, abbreviations and translations."""

import re
import threading
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from string import ascii_lowercase

_CJK = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U0002fa1f"
_RUN = re.compile(rf"[{_CJK}]+|(?:[^\W_{_CJK}]|[\u0900-\u0dff])+")
UNSPACED = re.compile(f"[{_CJK}]")
MAX_STEPS = 4
_STEP_END = re.compile(r"[.?!;,]\s+|\b(?:and then|then|and)\b")
READING = {"get", "list", "search", "read", "find", "describe", "show", "view", "lookup", "grep", "glob", "ls"}
# With `and` or `or`, a name has a second verb.
_NOT_ONLY_READING = {"create", "update", "delete", "set", "add", "remove", "write", "mark", "replace", "run", "send"}
_NOT_ONLY_READING |= {"and", "or"}
# The `{2}` keeps plurals such as `IDs` whole.
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ACCENTS = re.compile("[\u0300-\u036f]")
_STOP_WORDS = """
a about also am an and any are as at be been being but by can could did do does for from had has have he her here him
his how i if in into is it its just may me might my need of on or our please s she should so some such t than that the
their them then there these they this those to us want was we were what when where which while who why will with would
you your
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())


def runs(text: str) -> list[str]:
    """The stretches of letters and digits, in their own case."""
    return _RUN.findall(text if text.isascii() else unicodedata.normalize("NFKC", text))


def spaced(name: str) -> str:
    """`getHTTPStatus` or `get_http_status` as `get http status`."""
    return _HUMP.sub(" ", " ".join(runs(name))).lower()


def sounds_read_only(tool_name: str) -> bool:
    """A guess, for a tool that has no annotations."""
    words = set(spaced(tool_name).split())
    return bool(words & READING) and not words & _NOT_ONLY_READING


def folded(name: str) -> str:
    """What is left of a name without its case and punctuation."""
    return "".join(runs(name)).casefold()


def terms(text: str) -> list[str]:
    return [term for run in runs(text) for term in run_terms(run)]


@lru_cache(maxsize=2**16)
def run_terms(run: str) -> tuple[str, ...]:
    if UNSPACED.match(run):
        # These scripts don't mark where a word ends, and most of their words are one or two characters long.
        return (*run, *(run[start : start + 2] for start in range(len(run) - 1)))
    words = _HUMP.split(run)
    lowered = (plain(word) for word in ([*words, run] if len(words) > 1 else words))
    return tuple(stem(word) for word in lowered if word not in STOP_WORDS)


def plain(word: str) -> str:
    return word.lower() if word.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFD", word.casefold()))


_local = threading.local()  # a stemmer must stay on one thread


def stem(word: str) -> str:
    if not hasattr(_local, "stemmer"):
        import Stemmer  # type: ignore[import-not-found]

        _local.stemmer = Stemmer.Stemmer("english", 0)
    return str(_local.stemmer.stemWord(word))


def steps_of(text: str) -> list[str]:
    """The parts of a request for several things. Empty when it asks for one."""
    parts = [part for part in _STEP_END.split(text) if len(terms(part)) > 1]
    return parts[:MAX_STEPS] if len(parts) > 1 else []


def slips(word: str) -> Iterator[str]:
    """Every spelling that is one typo away, the likeliest kinds first."""
    cuts = [(word[:at], word[at:]) for at in range(len(word) + 1)]
    yield from (head + tail[1] + tail[0] + tail[2:] for head, tail in cuts if len(tail) > 1)
    yield from (head + letter + tail for head, tail in cuts for letter in ascii_lowercase)
    yield from (head + tail[1:] for head, tail in cuts if tail)
    yield from (head + letter + tail[1:] for head, tail in cuts if tail for letter in ascii_lowercase)


_WORD = re.compile(r"(?<![\w./])[^\W_]+(?![\w/])")
# A path or an address says what kind of thing is meant. The words inside it say little.
_VALUES = (
    (re.compile(r"\b(?:https?://|www\.)\S+"), "url"),
    (re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+\.\w\S*"), "email"),
    (re.compile(r"(?<!\S)['\"`(]?(?:~|\.{0,2}|[A-Za-z]:)[/\\][\w.-]+[/\\.]\S*"), "file path"),
)


def synonyms(term: str) -> list[str]:
    return _synonyms().get(term, [])


def kinds_of_value(text: str) -> list[str]:
    """Such as `url`, for a text that holds one."""
    return [kind for pattern, kind in _VALUES if pattern.search(text)]


def products_in(text: str) -> list[str]:
    return [word for word in dict.fromkeys(runs(text.lower())) if word in _products()]


def glosses(text: str) -> list[str]:
    """The English of the Chinese, Japanese and Korean words that we know in `text`."""
    if text.isascii():
        return []
    english, _, unspaced = _translations()
    return [english[word] for word in unspaced.findall(text)]


def glossed(text: str) -> str:
    """`text` with the Chinese, Japanese and Korean words that we know in English."""
    if text.isascii():
        return text
    english, _, unspaced = _translations()
    return unspaced.sub(lambda match: f" {english[match[0]]} ", text)


def in_english(text: str) -> str:
    """`text` with the abbreviations and foreign words that we know in plain English."""
    return _WORD.sub(lambda match: _english(plain(match[0])) or match[0], glossed(text))


def _english(word: str) -> str | None:
    english, beginnings, _ = _translations()
    starts = (word[:end] for end in range(len(word), max(len(word) - 5, 2), -1))
    return english.get(word) or next((beginnings[start] for start in starts if start in beginnings), None)


@cache
def _synonyms() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for line in _lines("synonyms.txt"):
        group = terms(line)
        for term in group:
            found.setdefault(term, []).extend(other for other in group if other != term)
    return found


@cache
def _translations() -> tuple[dict[str, str], dict[str, str], re.Pattern[str]]:
    """The English of whole words, the English of words' beginnings, and a pattern for the words without spaces."""
    entries = [line.split(":") for line in _lines("translations.txt")]
    words = {word: english for english, others in entries for word in others.split()}
    unspaced = sorted(filter(UNSPACED.match, words), key=len, reverse=True)
    return (
        {word if word in unspaced else plain(word): english for word, english in words.items()},
        {plain(word[:-1]): english for word, english in words.items() if word.endswith("*")},
        re.compile("|".join(unspaced)),
    )


@cache
def _products() -> frozenset[str]:
    return frozenset(" ".join(_lines("products.txt")).split())


def _lines(name: str) -> list[str]:
    text = Path(__file__).with_name(name).read_text(encoding="utf-8")
    return [line for line in text.splitlines() if not line.startswith("#")]
