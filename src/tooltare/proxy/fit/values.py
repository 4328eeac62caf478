"""The values in a user's message, such as paths, titles and ids.

Their words match tools by chance, so search must not read them. But their kinds are evidence: "account 26" is for a
tool that takes an account's id.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from tooltare.jsondata import as_object, as_string, object_at, strings_at
from tooltare.proxy.fit.user_words import with_synonyms
from tooltare.tools.search.words import STOP_WORDS, in_english, spaced, terms
from tooltare.tools.tool import Tool

# What is added to a tool's score.
HAS_ITS_ID = 0.18
HAS_ITS_REPOSITORY = 0.15

_CODE_BLOCK = re.compile(r"```.*?```", re.S)
_URL = re.compile(r"\bhttps?://(?:[\w-]+\.)*?([\w-]+)(?:\.[a-z]{2,})?(?=[:/\s]|[.,]?$)\S*")
_PATH = re.compile(
    r"(?<![\w/])(?:~?/|\.{1,2}/|[A-Z]:\\)[\w./\\-]*?(?:\.([A-Za-z]\w{0,4}))?(?=[.,;:?!]?(?:[\s'\"`)]|$))"
)
# Any tool for files takes these, so they say nothing of the tool.
_PLAIN_TEXT = frozenset({"txt", "md", "json", "yaml", "yml", "toml", "ini", "cfg", "conf", "log", "py", "js", "ts"})
# Without a folder, only such an ending tells a file from a host. A name such as `Node.js` is a product.
_FILE_NAME = re.compile(rf"(?<![\w./-])[\w./-]+\.({'|'.join(sorted(_PLAIN_TEXT - {'js'}))})\b(?![./]?\w)")
_NAMING = re.compile(
    r"\b(called|named|titled?|saying|says|message|text|as):? ['\"\u2018\u201c].{1,200}?['\"\u2019\u201d](?!\w)", re.I
)
_THING_WITH_ID = re.compile(r"\b([a-z]+) (?:(?:with |whose )?(?:the )?id\b|#?(?=[\w.-]{0,40}\d)\w)", re.I)
ID_PARAMETER = re.compile(r"(.*?) ?\b(?:id|number|ts|sha|uuid)")
_ID_OF_EITHER = re.compile(r"(?:the )?(\w+ or \w+)(?: \w+)? (?:id|number)\b", re.I)
_AMOUNT = re.compile(r"(?:\b(?:about|around|over|under|last|first|top|than|takes?) |[$\u20ac\u00a3])\d[\d,.]*", re.I)
_MAY_BE_ID = re.compile(r"(?<![\w.-])[\w.-]*\d[\w.-]*|(?<![\w:/])/\w|\bid\b", re.I)
_QUOTED_PHRASE = re.compile(r'(?<!\S)["\u201c][^\s"\u201d]+ [^"\u201d]*["\u201d]')
_TOLD_BY_FORM = re.compile(r"(?:.* )?(?:id|number|ts|sha|path|url|owner|repo|channel)")
_REPOSITORY = re.compile(r"(?<![\w./-])([\w-]+)/[\w.-]+(?![\w./-])")
# Branches and files have names of that form too.
_NO_REPOSITORY = re.compile(
    r"\bbranch,? (?:called |named )?['\"`]?[\w-]+/\S+|\S+ branch\b"
    r"|(?<![\w./-])(?:feat(?:ure)?|(?:bug|hot)?fix|chore|release|origin|src|tests?)/\S+"
)
_MAY_BE_FILE = re.compile(r"\w[./][A-Za-z]|(?i:file)\b|\b[A-Z]{5,}\b")  # in a repository, a path has no fixed start
_GITHUB_URL = re.compile(r"https?://(?:www\.)?github\.com/([\w-]+/[\w.-]*\w)(?:/(issue|pull|commit)s?/(\w+))?\S*")
TIMESTAMP = r"\b\d{10}\.\d{6}\b"  # the id of a Slack message
# The form of a value, and the names of the parameters that take it.
_KINDS = [
    (re.compile(value), re.compile(f"(?:.* )?(?:{parameter})"))
    for value, parameter in (
        (rf"(?<![\w/:])(?:~?/|\.\.?/|[A-Z]:\\)\w|{_FILE_NAME.pattern}", "paths?|file ?name|directory|dir|source"),
        (r"\bhttps?://|\bwww\.|\.(?:com|org|net|io)\b|\blocalhost\b", "url|uri"),
        (r"\d\.\d{2,}, ?-?\d+\.\d{2,}", "latitude|lat"),
        (r"\b(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,40}\b(?!-)|\bHEAD\b", "sha|revision"),
        (r"\bv?\d+\.\d+\.\d|\bv\d", "tag"),
        (r"[*\s]\.\w|\*", "pattern|glob"),
        (r"(?<!\S)#[a-z]|(?i:\bchannel\b)", "channel"),
        (TIMESTAMP, "ts|timestamp"),
        (r"(?i)\b\d\d?(?::\d\d| ?[ap]m)\b|\b(?:noon|midnight)\b", "time"),
    )
]


def without_values(words: str) -> str:
    """The words with each path and URL replaced by what kind of thing it is, and without titles in quotes."""

    def path(found: re.Match[str]) -> str:
        extension = (found[1] or "").lower()
        return "folder" if not extension else "file" if extension in _PLAIN_TEXT else f"{extension} file"

    words = _NAMING.sub(r"\1", _CODE_BLOCK.sub("code", words))
    words = _URL.sub(r"\1 URL", _GITHUB_URL.sub(_spelled_out, words))
    return _FILE_NAME.sub(path, _PATH.sub(path, words))


def takes_repository(schema: object) -> bool:
    """Whether a tool takes a repository's name in two parts."""
    return object_at(as_object(schema), "properties").keys() >= {"owner", "repo"}


def takes_path(schema: object) -> bool:
    """Whether a tool is for a local file, and not for one in a remote repository."""
    has_path = not object_at(as_object(schema), "properties").keys().isdisjoint({"path", "paths"})
    return has_path and not takes_repository(schema)


def requires_repository(schema: object) -> bool:
    return takes_repository(schema) and "owner" in strings_at(as_object(schema), "required")


def repository_in(words: str) -> dict[str, str]:
    """The `owner` and `repo` of the one repository that the words name."""
    names = {name for name in _repositories(words) if re.search(rf"\b(?:in|on|of|repo\w*) {re.escape(name)}", words)}
    names = {name for name in names if name != name.upper()}  # not a date, nor CI/CD
    return dict(zip(("owner", "repo"), names.pop().split("/"), strict=True)) if len(names) == 1 else {}


def things_identified_by(tool: Tool) -> frozenset[str]:
    """The terms for each thing whose id a tool requires. A parameter called just `id` is for the thing in its name."""
    found = filter(None, map(ID_PARAMETER.fullmatch, _required(tool)))
    return frozenset(terms(" ".join(match[1] or tool.name for match in found)))


def evidence_for(tool: Tool, words: str) -> float:
    """More than 0 if the words hold the id or the repository that a tool requires.

    A tool loses nothing for lacking one, since an earlier call may find it.
    """
    for_id = 0 if _things_with_ids(words).isdisjoint(things_identified_by(tool)) else HAS_ITS_ID
    if not takes_repository(tool.input_schema):
        return for_id
    # A number or a hash means nothing without its repository.
    return for_id + HAS_ITS_REPOSITORY if _repositories(words) else 0


class MessageValues:
    """Compares what one message gives with what a tool takes."""

    def __init__(self, words: str) -> None:
        self._words = words = _GITHUB_URL.sub(_spelled_out, words)
        self._kinds = [(parameter, bool(value.search(words))) for value, parameter in _KINDS]
        self._plain = _AMOUNT.sub("", without_values(words))
        self._possible_ids = len(set(_MAY_BE_ID.findall(_AMOUNT.sub("", _QUOTED_PHRASE.sub("", words)))))

    def required_by(self, tool: Tool) -> tuple[int, int]:
        """How many of a tool's required values the message gives, and how many it lacks, as far as their form tells."""
        required, given, lacking = _required(tool), 0, 0
        if "owner" in required:
            given, lacking = (1, 0) if _repositories(self._words) else (0, 1)
            if _MAY_BE_FILE.search(_REPOSITORY.sub("", self._words, count=1)):
                required = [name for name in required if name != "path"]
        for parameter, is_given in self._kinds:
            if any(map(parameter.fullmatch, required)):
                given, lacking = given + is_given, lacking + (not is_given)
        return given, lacking

    def identifies(self, tool: Tool, step: str) -> int:
        """1 if a step, or else the message, gives the id of a thing that a tool takes, as "account 26" does. -1 if
        the tool is about such things and takes no id, as one that lists them."""
        things = _things_with_ids(_AMOUNT.sub("", without_values(step))) or _things_with_ids(self._plain)
        if takes := things_identified_by(tool):
            return not things.isdisjoint(takes | _things_described(tool))
        has_id = any(ID_PARAMETER.fullmatch(spaced(name)) for name in object_at(tool.input_schema, "properties"))
        return -(not has_id and not things.isdisjoint(terms(tool.name)))

    def lacks_ids(self, tool: Tool) -> bool:
        """Whether a tool requires more ids than there are words that may be one."""
        return sum(bool(ID_PARAMETER.fullmatch(name)) for name in _required(tool)) > self._possible_ids

    def things_without_id(self, tool: Tool, siblings: Iterable[Tool]) -> frozenset[str]:
        """The things whose id a tool requires, if every id in the message is that of another of its server's things."""
        things = things_identified_by(tool)
        if "create" in spaced(tool.name).split():  # the id of a new thing is not to be found
            things -= set(terms(tool.name))
        others = {thing for other in siblings for thing in things_identified_by(other)} - things
        claimed = sum(not others.isdisjoint(terms(noun)) for noun in _THING_WITH_ID.findall(self._plain))
        return things if self._possible_ids <= claimed else frozenset()

    def mentions(self, tool: Tool) -> int:
        """How many of a tool's other required parameters the message names, as "the shop database" does."""
        names = [terms(name) for name in _required(tool) if not _TOLD_BY_FORM.fullmatch(name)]
        return sum(bool(name) and with_synonyms(self._plain).issuperset(name) for name in names)


def _required(tool: Tool) -> list[str]:
    return [spaced(name) for name in strings_at(tool.input_schema, "required")]


def _things_described(tool: Tool) -> set[str]:
    """What else the required ids may be of, by a description such as "Issue or pull request number"."""
    fields = object_at(tool.input_schema, "properties")
    names = (name for name in strings_at(tool.input_schema, "required") if ID_PARAMETER.fullmatch(spaced(name)))
    described = (_ID_OF_EITHER.match(as_string(as_object(fields.get(name)).get("description"))) for name in names)
    return {term for found in described if found for term in terms(found[1])}


def _repositories(words: str) -> list[str]:
    found = _REPOSITORY.finditer(_NO_REPOSITORY.sub("", words))
    return [name[0].rstrip(".") for name in found if name[1] not in STOP_WORDS]


def _spelled_out(url: re.Match[str]) -> str:
    return f"GitHub {url[1]} {url[2] or ''} {url[3] or ''}".rstrip()


@lru_cache(maxsize=64)
def _things_with_ids(words: str) -> frozenset[str]:
    """The terms for each thing whose id the words give, as in "ticket 6" or "the page with id home"."""
    english = in_english(words).replace("pull request", "pull")
    return with_synonyms(" ".join(_THING_WITH_ID.findall(english)))
