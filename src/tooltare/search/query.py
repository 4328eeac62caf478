"""A task as words to look for: split, put into English, and with typing slips mended."""

import re
from dataclasses import dataclass

from tooltare.search.lexical import LexicalIndex
from tooltare.search.vocabulary import in_english, kinds_of_value, products_in, synonyms
from tooltare.search.words import STOP_WORDS, slips, spaced, stem, terms

MAX_STEPS = 4
# The more words there are, the less one slip matters, and the likelier that a rare word is taken for one.
MAX_WORDS_TO_MEND = 10
_MENDABLE = re.compile(r"(?<![\w/.@])[A-Za-z]{4,20}(?![\w/@])")
_CODE_NAME = re.compile(r"(?<!\S)[A-Za-z][A-Za-z0-9]*(?:_+[A-Za-z0-9]+)+(?!\S)")
_STEP_END = re.compile(r"[.?!;,]\s+|\b(?:and then|then|and)\b")


@dataclass(frozen=True)
class Query:
    written: str
    text: str  # what is embedded
    terms: tuple[str, ...]

    @classmethod
    def read(cls, written: str, index: LexicalIndex) -> "Query":
        words = written.split()
        split = spaced(written) if len(words) == 1 and not kinds_of_value(written) else written
        english = in_english(_CODE_NAME.sub(lambda match: spaced(match[0]), split))
        text = english
        if len(words) <= MAX_WORDS_TO_MEND:
            text = _MENDABLE.sub(lambda match: _mended(match[0], index), english, MAX_WORDS_TO_MEND)
        found = terms(" ".join([text, *kinds_of_value(written)]))
        # A word that was translated or split may also be in a tool as it was written.
        kept = [term for term in terms(written) if index.count(term)]
        return cls(written, text, tuple(dict.fromkeys(found + kept)))

    @property
    def wordings(self) -> tuple[str, ...]:
        """Both, since a server or a tool may be named by a word that was rewritten."""
        return tuple(dict.fromkeys([self.written, self.text]))

    @property
    def steps(self) -> list[str]:
        """The parts of a request for several things. Empty when it asks for one."""
        parts = [part for part in _STEP_END.split(self.text) if len(terms(part)) > 1]
        return parts[:MAX_STEPS] if len(parts) > 1 else []


def _mended(written: str, index: LexicalIndex) -> str:
    word = written.lower()
    if word in STOP_WORDS or index.count(stem(word)) or synonyms(stem(word)) or products_in(word):
        return written
    return next((slip for slip in slips(word) if slip in index.spellings and _likely(word, slip)), written)


def _likely(word: str, slip: str) -> bool:
    """Short words have real neighbours, such as `redis` and `reads`, so theirs must keep every letter typed."""
    if word[0] != slip[0]:
        return False
    if len(word) == 4:
        return sorted(word) == sorted(slip)
    return len(word) > 6 or set(word) <= set(slip) or (len(word) == len(slip) == 6)
