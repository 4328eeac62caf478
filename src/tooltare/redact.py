"""What is a secret. This module holds every list of secret names and formats.

There are two standards of proof, built on the same words:

- In a config or a command line, anything that may be a credential is hidden: `names_secret`, `hidden`, `scrub`,
  `ServerSecrets`. A mistake there only makes a message less helpful.
- In a tool's result, a secret needs a known format or a telling name: `find_known_formats`, `find_named_secrets`,
  `is_secret_field`. A mistake there would damage data, so randomness alone is no sign.

Patterns are kept as text and compiled on first use, because the gateway imports this module as it starts.
"""

import json
import os
import re
from base64 import b64encode
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, cast
from urllib.parse import quote, unquote

from tooltare.settings import Server

type Span = tuple[int, int]
type Scan = Callable[[re.Pattern[str], str], Iterator[re.Match[str]]]

HIDDEN = "<hidden>"
# Hiding a shorter value, such as `true` or `EMPTY`, wherever it appears would damage ordinary text.
SHORTEST_SECRET = 8
SHORTEST_NAMED_SECRET = 4  # where its name says that it is one
# Where routers, and the providers' own MCP connectors, take credentials in the body of a request to a model.
REQUEST_KEY_FIELDS = ("api_key", "authorization", "authorization_token", "headers", "extra_headers")

# Names. One that ends in a certain word holds a secret, and one that contains a possible word may.
_PASSWORD_WORD = r"pass(?:word|wd|phrase)|[_-]pass|[_-]pwd"
_CERTAIN_WORD = (
    rf"(?:{_PASSWORD_WORD}|secret|token|[_-]pat|(?:api|access|secret|private|account|signing|encryption)[_ -]?key)"
)
_POSSIBLE_WORD = (
    rf"(?:{_CERTAIN_WORD}(?![a-z])|key|token|secret|passw|pwd|credential|auth|bearer|cookie|header|dsn|\bpat\b)"
)
_CREDENTIAL_NAME = (
    rf"(?i)(?:{_CERTAIN_WORD}|key|credentials?|auth|authorization|cookie|dsn)(?:[_-]?(?:\d+|value|base64))?$"
)
_CURSOR_NAME = r"(?i)(?:next|page|continuation|cursor|sync|progress|pagination)[_ -]?token$"
_PUBLIC_NAME = r"TOOLTARE_HOME|XDG_\w+|(?:CODEX|GEMINI_CLI)_HOME|CLAUDE_CONFIG_DIR|\w+_env_var|env_vars"
_HARMLESS_VARIABLE = (
    r"(?i)\w*PATH|HOME|(?:OLD)?PWD|USER(?:NAME)?|LOGNAME|HOSTNAME|SHELL|\w*TERM|LANG|LC_\w+|TZ|XDG_\w+"
    r"|(?:\w+_)?(?:REGION|LOG_?LEVEL|PORT|VERSION)|(?:NODE|APP)_ENV"
)
_SECRET_TABLES = {"env", "environment", "headers", "http_headers"}

# Formats.
_KNOWN_TOKENS = r"""(?ax)(?<![A-Za-z0-9])(?:
        (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{35} | ya29\.[\w.-]{20,} | GOCSPX-[\w-]{20,}
      | gh[pousr]_[A-Za-z0-9]{20,} | github_pat_\w{20,} | glpat-[\w-]{20,}
      | sk-(?=[\w-]{0,60}[\dA-Z])[\w-]{20,} | [sr]k_(?:live|test)_[A-Za-z0-9]{10,} | whsec_[A-Za-z0-9]{20,}
      | xox[abeprs]-[\w-]{10,} | xapp-\d-[\w-]{10,} | https://hooks\.slack\.com/services/[\w/]{20,}
      | (?:npm|hf|gsk|ntn|secret|shpat|lin_api|dop_v1)_[A-Za-z0-9]{30,} | pypi-AgE[\w-]{30,}
      | SG\.[\w-]{16,}\.[\w-]{16,} | eyJ[\w-]{8,2000}\.eyJ[\w-]{4,8000}\.[\w-]*
    )"""
# A key that the server cut short has no last line, and is still a secret.
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----"
    r"(?:(?:[^-]|-(?!----)){0,16000}+-----END [A-Z ]{0,40}-----|(?:\s+[A-Za-z0-9+/=]{16,})+)"
)
_IN_CONTEXT = (
    r"(?:PASSWORD|PASSWD|_PASS|SECRET)=(?P<value>[^\s\"'$]\S{3,200})(?=[\r\n]|$)",
    r"://[^\s:/@\"']{0,100}:(?P<value>[^\s/\"']{1,200})@",
    r"(?:Bearer|bearer|Basic) (?P<value>(?=[\w.~+/-]{0,40}\d|[A-Za-z+/]{0,40}=|[\w.~+/-]{32})[\w.~+/-]{12,}=*)",
)
_ASSIGNMENT = rf"""(?ix)(?=[pstae_-])(?P<name>{_CERTAIN_WORD})\\*["']?[ \t]{{0,8}}(?:=>|:=|[:=])[ \t]{{0,8}}(?:
        (?P<quote>\\*["'])(?P<quoted>(?:(?!(?<!\\)(?P=quote)).){{1,500}})(?P=quote)
      | (?P<bare>[^\s"'`,;&()\[\]{{}}<>]{{1,2000}}+)(?![(\[])(?P<last>(?=[ \t]*(?:$|[\r\n;&])))?
    )"""
_NOT_A_VALUE = (
    r"[*xX•.]+|\$\{?\w+\}?|\{.*\}|<.*>|\[.*\]|%s|(?i:none|null|true|false|undefined|string|required|optional|redacted)"
)
_EXPRESSION = r"[A-Za-z_]\w*(?:\.[A-Za-z_]+)+|[A-Za-z]*(?:_[A-Za-z]+)+"
_ENDS_IN_CERTAIN_WORD = rf"(?i){_CERTAIN_WORD}$"

# Configs and command lines.
_RANDOM_WORD = r"(?<![\w+~-])(?=[\w+~-]*\d)(?=[\w+~-]*[A-Za-z])[\w+~-]{16,}"
_NAME_AND_VALUE = r"(?m)(?:^-*|[?&;])([\w.-]+)(?:=|: ?(?!//))([^&;\n]+)"
# A name and its value inside a JSON object, a connection string or `user:password`.
_INNER_VALUE = r"""(\w{0,40})["']?[=:] ?["']?((?<=["'])[^"'\n]+|(?!/)[^\s;,&@:"'}]+)"""
_URL_LOGIN = r"://([^\s:/@]*):([^\s/]+)@"
_PACKAGE = r"(?=.*(?:mcp|server|@latest))@?[a-z][a-z./_-]*\d?[a-z./_-]*(?:(?:@|==|:)(?:latest|v?[\d.]+))?"
_VARIABLE_REFERENCE = r"(?:Bearer )?(?:\$\{(?:env:|input:)?\w+(?::-)?\}|\$[A-Z_]+|\{env:\w+\})?"
_POSSIBLE_SECRET = (
    r"(?i)(?<=://)[^/\s]{1,999}(?=@)"  # a URL's user and password
    r"|(?<=[?&;])(?P<query>[\w.-]{1,99}=)[^&;\s]+"
    rf"|(?P<label>{_POSSIBLE_WORD}[\w-]{{0,99}}[\"']?(?:\s*[=:]\s*|\s+)|\b(?-i:[A-Z][A-Z0-9_]{{1,99}})=).+"
    r"|(?<![\w+=-])(?=[\w+=-]*\d)(?=[\w+=-]*[a-z])(?![\w+=-]{0,19}(?![\w+=-]))[\w+=-]+"  # a long word with digits
)


def names_secret(name: str) -> bool:
    """Whether a variable, key or flag of this name may hold a credential."""
    return bool(re.search(_POSSIBLE_WORD, name, re.IGNORECASE))


def hidden(value: Any, name: str = "", *, secret: bool = False) -> Any:
    """A config's `value`, found under the key `name`, as it may be printed. References to variables stay readable."""
    public = re.fullmatch(_PUBLIC_NAME, name)
    secret = (secret or name in _SECRET_TABLES or names_secret(name)) and not public
    if isinstance(value, dict):
        # A server may be called `auth0`: a table's name alone says nothing of what is in it.
        return {key: hidden(item, key, secret=name in _SECRET_TABLES) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [hidden(item, secret=secret or flagged) for item, flagged in _after_secret_flag(value)]
    if isinstance(value, bool) or value is None or re.fullmatch(_VARIABLE_REFERENCE, str(value)) or public:
        return value
    if secret:
        return HIDDEN
    return re.sub(_POSSIBLE_SECRET, _hide, value) if isinstance(value, str) else value


def _after_secret_flag(words: Sequence[Any]) -> Iterator[tuple[Any, bool]]:
    """Each word of a command line, and whether it follows a flag that may take a credential."""
    for before, word in zip(["", *words], words, strict=False):
        is_flag = isinstance(before, str) and re.fullmatch(r"-[\w-]+", before)
        yield word, bool(is_flag) and (before in ("-H", "-p", "-k", "-t") or names_secret(before))


def _hide(match: re.Match[str]) -> str:
    value = _without_label(match)
    return match[0] if re.fullmatch(_VARIABLE_REFERENCE, value) else match[0].removesuffix(value) + HIDDEN


def _without_label(match: re.Match[str]) -> str:
    return match[0].removeprefix(match["query"] or match["label"] or "")


class ServerSecrets:
    """Hides, by value, what a server was given: its arguments, environment, URL, headers and tokens.

    `server` has its variables expanded. Nothing is computed until there is text to check.
    """

    def __init__(self, server: Server, inherited: Mapping[str, str]) -> None:
        self._server, self._inherited = server, inherited
        self._tokens: set[str] = set()

    def add(self, token: str) -> None:
        """A credential that the server is given later, such as an access token."""
        self._tokens.add(token)

    def hide[T](self, value: T) -> T:
        """A JSON value without the likely credentials. Other settings stay, since a model has to act on an error."""
        secrets = self._likely | self._tokens

        def walk(item: Any) -> Any:
            if isinstance(item, dict):
                return {key: walk(inner) for key, inner in item.items()}
            if isinstance(item, list):
                return list(map(walk, item))
            return _replace_secrets(item, secrets) if isinstance(item, str) else item

        try:
            return cast("T", walk(value)) if secrets else value
        except RecursionError:
            return cast("T", {})

    def hide_in_stderr(self, text: str) -> str:
        """Without any value that we gave, unless it is known to be harmless: a crash may print them all."""
        variables = (value for name, value in self._variables if not re.fullmatch(_HARMLESS_VARIABLE, name))
        arguments = (re.sub(r"^--?[\w-]+(=|$)", "", word) for word in self._server.args)
        values = [*variables, *(word for word in arguments if not re.fullmatch(_PACKAGE, word))]
        values += [word[2:] for word in self._server.args if word.startswith("-p")]  # a password, as MySQL takes it
        pairs = [pair for value in values if not _is_path(value) for pair in re.findall(_INNER_VALUE, value)]
        values += [inner for name, inner in pairs if " " not in inner or names_secret(name)]
        given = {part for value in values if not _is_path(value) for part in _parts(value)}
        possible = {part for part in given if len(part) >= (6 if re.search(r"\d", part) else SHORTEST_SECRET)}
        return scrub(_replace_secrets(text, self._likely | _spellings(possible)), ())

    @property
    def _variables(self) -> list[tuple[str, str]]:
        """A remote server inherits nothing, but its `headers` and `url` may hold a variable's value."""
        server = self._server
        sent = "\n".join([server.url or "", *server.headers.values()])
        return [*(pair for pair in self._inherited.items() if server.command or pair[1] in sent), *server.env.items()]

    @cached_property
    def _likely(self) -> set[str]:
        """The values that have a credential's name or its look, or a password's place in a URL."""
        server, words = self._server, [*self._server.args, self._server.url or ""]
        named = [*self._variables, *server.headers.items(), ("secret", server.oauth and server.oauth.client_secret)]
        named += [(flag, word) for flag, word in pairwise(server.args) if flag.startswith("-")]
        named += re.findall(_NAME_AND_VALUE, "\n".join(words))
        found = set()
        for name, value in named:
            if value and re.search(_CREDENTIAL_NAME, name) and not re.fullmatch(_NOT_A_VALUE, value):
                shortest = SHORTEST_NAMED_SECRET if re.search(_ENDS_IN_CERTAIN_WORD, name) else SHORTEST_SECRET
                found |= {part for part in _parts(value) if len(part) >= shortest and not _is_path(value)}
        settings = [value for name, value in server.env.items() if not re.fullmatch(_HARMLESS_VARIABLE, name)]
        for value in (*settings, *server.headers.values(), *words):
            if not (_is_path(value) or re.fullmatch(_PACKAGE, value)):
                found.update(re.findall(_RANDOM_WORD, value))
        for user, password in re.findall(_URL_LOGIN, "\n".join([*words, *(value for _, value in self._variables)])):
            login = b64encode(os.fsencode(unquote(f"{user}:{password}"))).decode()
            found |= {form for form in (password, unquote(password), login) if len(form) >= SHORTEST_NAMED_SECRET}
        return _spellings(found)


def _is_path(value: str) -> bool:
    """A file or folder, even one that is still to be made. A secret in base64 may start with a slash too."""
    folder = os.path.dirname(value.rstrip("/"))  # noqa: PTH120
    return os.path.exists(value) or (len(folder) > 1 and os.path.isdir(folder))  # noqa: PTH110, PTH112


def _parts(value: str) -> set[str]:
    """A value, and the pieces of it that a server may print by themselves."""
    without_scheme = re.sub(r"(?i)^(?:bearer|basic|token) +", "", value.strip())
    lines = (line.strip() for line in value.splitlines() if len(line.strip()) >= SHORTEST_SECRET)
    return {value.strip(), without_scheme, *lines, *re.findall(_RANDOM_WORD, value)}


def _spellings(values: Iterable[str]) -> set[str]:
    """Each value as it is, and as it would be written in a URL, in JSON and by Python."""
    forms = (
        (value, quote(os.fsencode(value), safe=""), json.dumps(value)[1:-1], repr(value)[1:-1]) for value in values
    )
    return set(chain.from_iterable(forms))


def _replace_secrets(text: str, secrets: Collection[str]) -> str:
    """A short secret is replaced only where it is a whole word."""
    text = replace_values(text, secrets, HIDDEN)
    for secret in secrets:
        if 0 < len(secret) < SHORTEST_SECRET and secret in text:
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", HIDDEN, text)
    return text


def replace_values[Text: (str, bytes)](text: Text, values: Iterable[Text], replacement: Text) -> Text:
    """Replace each of `values` that is long enough to be told from ordinary text."""
    for value in sorted(values, key=len, reverse=True):
        if len(value) >= SHORTEST_SECRET:
            text = text.replace(value, replacement)
    return text


def scrub(text: str, values: Iterable[str]) -> str:
    """A program's own words, without the secret `values` and without any other secret that can be recognised."""
    text = replace_values(text, values, HIDDEN)
    for find in (find_known_formats, find_named_secrets):
        pieces, position = [], 0
        for start, end in sorted(find(text)):
            if start >= position:
                pieces += [text[position:start], HIDDEN]
            position = max(position, end)
        text = "".join([*pieces, text[position:]])
    return text


def scrub_json(value: Any, name: str = "") -> Any:
    """A JSON value, found under the key `name`, with each string scrubbed and each secret field hidden."""
    if isinstance(value, dict):
        # In `{"name": "DB_PASSWORD", "value": ...}` the name comes as a value.
        names = {"value": str(value.get("name") or value.get("key"))}
        return {scrub(key, ()): scrub_json(item, names.get(key.lower(), str(key))) for key, item in value.items()}
    if isinstance(value, list):
        return [scrub_json(item, name) for item in value]
    if is_secret_field(name, str(value)):
        return HIDDEN
    return scrub(value, ()) if isinstance(value, str) else value


def find_known_formats(text: str, scan: Scan = re.finditer) -> Iterator[Span]:
    """Where `text` holds a private key, or a token of a well-known service."""
    for pattern in (_PRIVATE_KEY, _KNOWN_TOKENS):
        yield from (match.span() for match in scan(re.compile(pattern), text))


def find_named_secrets(text: str, scan: Scan = re.finditer) -> Iterator[Span]:
    """Where `text` holds a value that the words before it show to be a secret."""
    for pattern in _IN_CONTEXT:
        matches = scan(re.compile(pattern), text)
        yield from (match.span("value") for match in matches if not re.fullmatch(_NOT_A_VALUE, match["value"]))
    for match in scan(re.compile(_ASSIGNMENT), text):
        group = "quoted" if match["quote"] else "bare"
        key = text[max(0, match.start() - 16) : match.end("name")]
        if is_secret_field(key, match[group]) and (match["quote"] or not _is_code_or_prose(match)):
            yield match.span(group)


def is_secret_field(key: str, value: str) -> bool:
    """Whether a field of a tool's result holds a secret."""
    if not re.search(_ENDS_IN_CERTAIN_WORD, key) or re.search(_CURSOR_NAME, key) or re.fullmatch(_NOT_A_VALUE, value):
        return False
    return len(value) >= 4 if re.search(rf"(?i)(?:{_PASSWORD_WORD})$", key) else len(value) >= 8 and " " not in value


def _is_code_or_prose(match: re.Match[str]) -> bool:
    """`token = self.token`, `password=password` and `Password: choose a long one` give nothing away."""
    word = match["bare"]
    if re.fullmatch(_EXPRESSION, word):
        return not match["name"].isupper()
    return word.isalpha() and (match["last"] is None or bool(re.search(_ENDS_IN_CERTAIN_WORD, word)))
