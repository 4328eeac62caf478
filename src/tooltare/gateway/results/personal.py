"""Where the emails, phone numbers, cards and IBANs are in a text.

Each pattern starts at a literal or a narrow class and repeats within bounds, so the cost is linear in the text.
"""

import re
from collections.abc import Callable, Iterator

from tooltare.gateway.results.scan import scan

type TextRange = tuple[int, int]

# Chinese, Japanese and Thai are written without spaces, so an address in other letters ends where they begin.
_LETTER = r"[^\W\u0e00-\u0eff\u2e80-\U0010ffff]"
_DOMAIN = re.compile(
    r"(?:@|%40)(?:[^\W_][\w-]{0,62}\.){1,8}(?P<ending>xn--[a-z0-9-]{2,59}|[A-Za-z]{2,24}|[^\W\d_]{2,24})(?![A-Za-z0-9])"
)
_LOCAL_PART_BACKWARDS = re.compile(rf"(?:[0-9a-fA-F]{{4}}u\\|{_LETTER}|[.+%-]|(?<=\w)'(?=\w\w?\b)){{1,64}}|\w{{1,64}}")
_LOCAL_PART_MAX = 200
_FILE_ENDINGS = frozenset({"png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "json", "tgz", "service"})

_GAP = "[ \u00a0.-]"
_PHONE = re.compile(
    rf"""(?=[+(\d])(?<![\w+])(?<!\d[.:/-])(?:
        (?:\+1{_GAP}?|1{_GAP})?(?:\(\d{{3}}\){_GAP}?\d{{3}}{_GAP}?|[2-9]\d\d(?P<gap>[.-])\d{{3}}(?P=gap))\d{{4}}
      | \+1(?:{_GAP}?\d){{10}}
      | (?!\+\d+\.\d+(?![\d.]))\(?\+[2-9](?:[ \u00a0.()-]{{0,2}}\d){{8,14}}
      | (?:\(0[1-9]\d{{0,3}}\)[ ]?|0[1-9]\d{{0,3}}[ -])(?!\d\d-\d{{4}}\b)\d(?:[ -]?\d){{6,8}}
    )(?!\w|[.:/-]\d)""",
    re.VERBOSE | re.ASCII,
)
_DIGITS = re.compile(r"\+?\(?\d(?:[ \u00a0.()/-]{0,2}\d){6,14}(?!\d)")
_PHONE_WORD = r"(?=[pmtcfw])(?:phone|mobile|(?<![a-z])(?:tel|cell|fax)|msisdn|whatsapp)(?:[ _-]?(?:number|no|num))?s?"
_PHONE_LABEL = re.compile(rf"{_PHONE_WORD}\\*[\"']?[.:= ]{{1,4}}\\*[\"']?(?!\d{{4}}-\d\d-\d\d)", re.IGNORECASE)
_PHONE_KEY = re.compile(rf"{_PHONE_WORD}$", re.IGNORECASE)

_CARD = re.compile(
    r"[2-6](?<![\w-].)(?<!\d\..)\d{3}(?:\d{9,15}|([ -])\d{4}\1\d{4}\1\d{4}|([ -])\d{6}\2\d{4,5})(?!\w|[.-]\d)", re.ASCII
)
_ISSUED = re.compile(r"4\d{12}(?:\d{3})?|(?:5[1-5]|2[2-7]|35|6[0245])\d{14}|3[47]\d{13}|3[0689]\d{12}|62\d{17}")

_IBAN = re.compile(
    r"[A-Z](?<!\w.)[A-Z]\d\d(?:[A-Z0-9]{11,30}|(?: [A-Z0-9]{4}){2,7}(?: [A-Z0-9]{1,3})?)(?!\w)", re.ASCII
)
_IBAN_MIN = 15


def emails(text: str) -> Iterator[TextRange]:
    for domain in scan(_DOMAIN, text):
        at = domain.start()
        local = _LOCAL_PART_BACKWARDS.match(text[max(0, at - _LOCAL_PART_MAX) : at][::-1])
        name = local[0].rstrip(".+-%")[::-1] if local else ""
        if name not in ("", "git") and domain["ending"].lower() not in _FILE_ENDINGS:
            yield at - len(name), domain.end()


def phones(text: str, known: Callable[[str], bool]) -> Iterator[TextRange]:
    """Bare digits are a phone number only after a label, or when they are `known` to be one."""
    for run in scan(_DIGITS, text):
        ends = (group.end() for group in re.finditer(r"\d+", run[0]))
        if length := max((end for end in ends if known(run[0][:end])), default=0):
            yield run.start(), run.start() + length
    yield from (match.span() for match in scan(_PHONE, text))
    for label in scan(_PHONE_LABEL, text):
        if number := _DIGITS.match(text, label.end()):
            yield number.span()


def is_phone_field(key: str, value: str) -> bool:
    return bool(_DIGITS.fullmatch(value) and _PHONE_KEY.search(key))


def cards(text: str) -> Iterator[TextRange]:
    for match in scan(_CARD, text):
        digits = re.sub(r"\D", "", match[0])
        luhn = sum(sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(reversed(digits)))
        if luhn % 10 == 0 and _ISSUED.fullmatch(digits):
            yield match.span()


def ibans(text: str) -> Iterator[TextRange]:
    for match in scan(_IBAN, text):
        groups = match[0].split(" ")
        # The last groups may be the words or numbers that follow it.
        while len(compact := "".join(groups)) >= _IBAN_MIN:
            if int("".join(str(int(c, 36)) for c in compact[4:] + compact[:4])) % 97 == 1:
                yield match.start(), match.start() + len(" ".join(groups))
                break
            groups.pop()
