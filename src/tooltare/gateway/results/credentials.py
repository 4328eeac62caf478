"""Where the secrets are in a text: known formats, and values with a telling name. Randomness alone is no sign."""

import re
from collections.abc import Iterator

from tooltare.gateway.results.personal import Span
from tooltare.gateway.results.scan import scan
from tooltare.gateway.results.vault import PLACEHOLDER

_FORMATS = re.compile(
    r"""(?<![A-Za-z0-9])(?:
        (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{35} | ya29\.[\w.-]{20,} | GOCSPX-[\w-]{20,}
      | gh[pousr]_[A-Za-z0-9]{20,} | github_pat_\w{20,} | glpat-[\w-]{20,}
      | sk-(?=[\w-]{0,60}[\dA-Z])[\w-]{20,} | [sr]k_(?:live|test)_[A-Za-z0-9]{10,} | whsec_[A-Za-z0-9]{20,}
      | xox[abeprs]-[\w-]{10,} | xapp-\d-[\w-]{10,} | https://hooks\.slack\.com/services/[\w/]{20,}
      | (?:npm|hf|gsk|ntn|secret|shpat|lin_api|dop_v1)_[A-Za-z0-9]{30,} | pypi-AgE[\w-]{30,}
      | SG\.[\w-]{16,}\.[\w-]{16,} | eyJ[\w-]{8,2000}\.eyJ[\w-]{4,8000}\.[\w-]*
    )""",
    re.VERBOSE | re.ASCII,
)
# A key that the server cut short has no last line, and is still a secret.
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----"
    r"(?:(?:[^-]|-(?!----)){0,16000}+-----END [A-Z ]{0,40}-----|(?:\s+[A-Za-z0-9+/=]{16,})+)"
)
_IN_CONTEXT = (
    re.compile(r"(?:PASSWORD|PASSWD|_PASS|SECRET)=(?P<value>[^\s\"'$]\S{3,200})(?=[\r\n]|$)"),
    re.compile(r"://[^\s:/@\"']{0,100}:(?P<value>[^\s/\"']{1,200})@"),
    re.compile(
        r"(?:Bearer|bearer|Basic) (?P<value>(?=[\w.~+/-]{0,40}\d|[A-Za-z+/]{0,40}=|[\w.~+/-]{32})[\w.~+/-]{12,}=*)"
    ),
)

_PASSWORD = r"pass(?:word|wd|phrase)|[_-]pass|[_-]pwd"
_NAME = rf"(?:{_PASSWORD}|secret|token|(?:api|access|secret|private|account|signing|encryption)[_ -]?key)"
_KEY = re.compile(rf"{_NAME}$", re.IGNORECASE)
_PASSWORD_KEY = re.compile(rf"(?:{_PASSWORD})$", re.IGNORECASE)
_CURSOR_KEY = re.compile(r"(?:next|page|continuation|cursor|sync|progress|pagination)[_ -]?token$", re.IGNORECASE)
_ASSIGNMENT = re.compile(
    rf"""(?=[pstae_-])(?P<name>{_NAME})\\*["']?[ \t]{{0,8}}(?:=>|:=|[:=])[ \t]{{0,8}}(?:
        (?P<quote>\\*["'])(?P<quoted>(?:(?!(?<!\\)(?P=quote)).){{1,500}})(?P=quote)
      | (?P<bare>[^\s"'`,;&()\[\]{{}}<>]{{1,2000}}+)(?![(\[])(?P<last>(?=[ \t]*(?:$|[\r\n;&])))?
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_NOT_A_VALUE = re.compile(
    r"[*xX•.]+|\$\{?\w+\}?|\{.*\}|<.*>|\[.*\]|%s|(?i:none|null|true|false|undefined|string|required|optional|redacted)"
)
_EXPRESSION = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]+)+|[A-Za-z]*(?:_[A-Za-z]+)+")


def secrets(text: str) -> Iterator[Span]:
    for pattern in (_PRIVATE_KEY, _FORMATS):
        yield from (match.span() for match in scan(pattern, text))
    for pattern in _IN_CONTEXT:
        yield from (match.span("value") for match in scan(pattern, text) if _is_value(match["value"]))
    for match in scan(_ASSIGNMENT, text):
        group = "quoted" if match["quote"] else "bare"
        key = text[max(0, match.start() - 16) : match.end("name")]
        if is_secret_field(key, match[group]) and (match["quote"] or not _is_code_or_prose(match)):
            yield match.span(group)


def is_secret_field(key: str, value: str) -> bool:
    if not _KEY.search(key) or _CURSOR_KEY.search(key) or not _is_value(value):
        return False
    return len(value) >= 4 if _PASSWORD_KEY.search(key) else len(value) >= 8 and " " not in value


def _is_value(value: str) -> bool:
    return not (_NOT_A_VALUE.fullmatch(value) or PLACEHOLDER.search(value))


def _is_code_or_prose(match: re.Match[str]) -> bool:
    """`token = self.token`, `password=password` and `Password: choose a long one` give nothing away."""
    word = match["bare"]
    if _EXPRESSION.fullmatch(word):
        return not match["name"].isupper()
    return word.isalpha() and (match["last"] is None or bool(_KEY.search(word)))
