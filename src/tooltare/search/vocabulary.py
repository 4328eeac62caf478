"""Other ways to say a word: synonyms, abbreviations, and the everyday words of other languages."""

import re
from functools import cache
from pathlib import Path

from tooltare.search.words import UNSPACED, plain, runs, terms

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
