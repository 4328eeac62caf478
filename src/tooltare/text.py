"""Wording that messages share, and making text from a server safe to show."""

import json
import re
from collections.abc import Iterable

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
CUT = "…"  # stands wherever something is left out
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)[.!?](?= |$)|[。！？]")


def printable(text: str) -> str:
    """`text` with the characters that could steer a terminal written out as escapes."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(names: list[str], limit: int = 6) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence, with its leading space, that offers the nearest choice. Empty when none is near."""
    import difflib

    nearest = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def summary(text: str, limit: int) -> str:
    """The first sentence of a description on one line, in at most `limit` characters."""
    paragraph = text.lstrip()[: limit * 4].replace("\r\n", "\n").partition("\n\n")[0]
    line = printable(" ".join(paragraph.split()))
    if end := _SENTENCE_END.search(line, limit // 6, limit + 1):
        return line[: end.start()]
    if len(line) <= limit:
        return line
    space = line.rfind(" ", limit // 2, limit)
    return line[: space if space > 0 else limit - 1].rstrip(",;:") + CUT


def indented(text: str) -> str:
    """A server's prose, with a mark before each line so that none can pass for a hit."""
    return "\n".join(f"  | {printable(line).rstrip()}" for line in text.strip().splitlines() if line.strip())


def compact_json(value: object) -> str:
    """JSON on one line, by any reader's idea of a line."""
    try:
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    except RecursionError:
        return CUT
    return _UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
