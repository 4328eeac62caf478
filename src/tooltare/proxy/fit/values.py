"""The values in a user's message, such as paths, titles and ids.

Their words match tools by chance, so search must not read them. But their kinds are evidence: "account 26" is for a
tool that takes an account's id.
"""

import re
from functools import lru_cache

from tooltare.jsondata import as_object, object_at, strings_at
from tooltare.tools.search.words import STOP_WORDS, in_english, spaced, synonyms, terms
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
_ID_PARAMETER = re.compile(r"(.*?) ?\b(?:id|number|ts|sha|uuid)")
_MAY_BE_ID = re.compile(r"[\d/]|\bid\b", re.I)
_REPOSITORY = re.compile(r"(?<![\w./-])([\w-]+)/[\w.-]+(?![\w./-])")


def without_values(words: str) -> str:
    """The words with each path and URL replaced by what kind of thing it is, and without titles in quotes."""

    def path(found: re.Match[str]) -> str:
        extension = (found[1] or "").lower()
        return "folder" if not extension else "file" if extension in _PLAIN_TEXT else f"{extension} file"

    words = _URL.sub(r"\1 URL", _NAMING.sub(r"\1", _CODE_BLOCK.sub("code", words)))
    return _FILE_NAME.sub(path, _PATH.sub(path, words))


def takes_repository(schema: object) -> bool:
    """Whether a tool takes a repository's name in two parts."""
    return object_at(as_object(schema), "properties").keys() >= {"owner", "repo"}


def lacks_id(schema: object, words: str) -> bool:
    """Whether a tool requires an id, and the words have nothing that may be one."""
    required = map(spaced, strings_at(as_object(schema), "required"))
    return any(map(_ID_PARAMETER.fullmatch, required)) and not _MAY_BE_ID.search(words)


def evidence_for(tool: Tool, words: str) -> float:
    """More than 0 if the words hold the id or the repository that a tool requires.

    A tool loses nothing for lacking one, since an earlier call may find it.
    """
    required = map(spaced, strings_at(tool.input_schema, "required"))
    # A parameter that is called just `id` is that of the thing in the tool's name.
    things = " ".join(found[1] or tool.name for name in required if (found := _ID_PARAMETER.fullmatch(name)))
    for_id = 0 if _things_with_ids(words).isdisjoint(terms(things)) else HAS_ITS_ID
    if not takes_repository(tool.input_schema):
        return for_id
    # A number or a hash means nothing without its repository.
    return 0 if STOP_WORDS.issuperset(_REPOSITORY.findall(words)) else for_id + HAS_ITS_REPOSITORY


@lru_cache(maxsize=64)
def _things_with_ids(words: str) -> frozenset[str]:
    """The terms for each thing whose id the words give, as in "ticket 6" or "the page with id home"."""
    english = in_english(words).replace("pull request", "pull")
    things = terms(" ".join(_THING_WITH_ID.findall(english)))
    return frozenset({*things, *(other for thing in things for other in synonyms(thing))})
