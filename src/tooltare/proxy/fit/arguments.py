"""The arguments of a call that can be read from the user's words, of the kinds that a small model drops or garbles."""

import re
from pathlib import PurePosixPath

from tooltare.jsondata import JsonObject, as_object, as_text, object_at, strings_at
from tooltare.proxy.fit.user_words import asks_for_new, with_synonyms, with_tool_verbs, without_asides, without_quotes
from tooltare.proxy.fit.values import ID_PARAMETER, TIMESTAMP, without_values
from tooltare.tools.search.words import READING, spaced, terms
from tooltare.tools.shape import Choice, Either, listed_values, parameters_of

# What is to be written or said, and how a thing is now or should not be, as in "it was closed by mistake".
_NOT_WANTED = re.compile(
    r"(?<!\S)(?:say|says|saying|that)\b.*"
    r"|(?:(?<!\S)(?:is|was|were|been|got|not|cannot|never|no|non|nothing|avoid|from|instead of|rather than|except"
    r"|currently|still)|\wn['\u2019]t|\bit['\u2019]s)(?:[ -]\w+){1,3}",
    re.I | re.S,
)
# For a change, these words tell which thing is meant, and not how it should be: "reopen the closed ticket".
_DESCRIBING = re.compile(r", the\b.*|\babout\b.*?(?= to |[,.]|$)|\bthe \w+", re.I)
_FORMS = {
    "url": re.compile(r"\bhttps?://[^\s<>\"'()]*[\w/](?=[.,;:?!]?(?:\s|$))"),
    "channel": re.compile(r"\b(?:to|[Tt]ell|[Ll]et|(?:in|on)(?! \S+ to )) #([a-z][\w-]*)"),
    "thread ts": re.compile(TIMESTAMP),
}
_LABEL = re.compile(r'\b(?:label it|labell?ed|with the label) (?:as )?(?:an? )?"?([\w-]+)"?(?=\.?$|, and)')
_TITLE = re.compile(r'\b(?:titled|called|title) ["\u201c]([^"\u201d]+)["\u201d]')
_THING_WITH_UUID = re.compile(r"(\w+) ([0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12})\b")
_PATH = r"(?<!\S)~?/[\w./-]*\w"
_MOVED_INTO = re.compile(rf"{_PATH}/(?P<name>[\w.-]+\.\w+) into (?:(?P<folder>{_PATH})/?|it)(?=[.,]?(?: |$))")


def choices_in(words: str, schema: object, *, reads: bool = True) -> dict[str, str]:
    """Each parameter with the one of its listed values that the words ask for."""
    wanted, found = _wanted(with_tool_verbs(without_values(words))), {}
    for field in parameters_of(as_object(schema)).fields:
        is_named = not set(terms(wanted)).isdisjoint(terms(spaced(field.name)))  # as in "at the proposal stage"
        said = with_synonyms(wanted if reads or is_named else _DESCRIBING.sub("", wanted))
        options = field.shape.options if isinstance(field.shape, Either) else [field.shape]
        values = [value for option in options if isinstance(option, Choice) for value in listed_values(option)]
        # `get_comments` is named by "comments", and a plain `get` by nothing.
        telling = {value: set(terms(spaced(value))) - READING for value in values}
        named = [value for value, its_terms in telling.items() if its_terms and its_terms <= said]
        if len(named) == 1:
            found[field.name] = named[0]
    return found


def arguments_in(words: str, schema: object, *, reads: bool) -> JsonObject:
    """The arguments that the words leave no doubt about by their form, such as the one URL that they have.

    An optional id narrows a read. For a change it may mean anything, such as whom a ticket is assigned to.
    """
    found: JsonObject = {}
    required, wanted = strings_at(as_object(schema), "required"), _wanted(words)
    is_new = asks_for_new(with_tool_verbs(words))  # otherwise a title or a label tells which thing is meant
    for name, field in object_at(as_object(schema), "properties").items():
        kind, plain = as_object(field).get("type"), spaced(name)
        if form := _FORMS.get(plain):
            values: list[object] = form.findall(wanted)
        elif reads and name not in required and (thing := ID_PARAMETER.fullmatch(plain)) and thing[1]:
            numbers = re.findall(rf"\b{re.escape(thing[1])} #?(\d{{1,15}})\b(?![.,:-]\d)", wanted, re.I)
            values = [int(number) for number in numbers] if "integer" in as_text(field) else numbers
        elif plain == "labels" and kind == "array" and is_new:
            values = [[label] for label in _LABEL.findall(words)]
        elif plain == "parent" and len(ids := _THING_WITH_UUID.findall(wanted)) == 1:
            key = f"{ids[0][0].lower()}_id"
            values = [{key: ids[0][1]}] if key not in required and f'"{key}"' in as_text(schema) else []
        elif plain == "title" and is_new:
            values = _TITLE.findall(words)
        elif kind == "boolean":  # as in "a draft PR" or "a private repository"
            values = [True] if re.search(rf"\ban? {re.escape(plain)} \w", wanted, re.I) else []
        else:
            continue
        if len(values) == 1:
            found[name] = values[0]
    return found


def destination_in(step: str, before: str, schema: object) -> JsonObject:
    """The new path of a file that is moved into a folder. A small model gives the folder's own, and the move fails."""
    found = _MOVED_INTO.search(step)
    if not found or not {"source", "destination"} <= object_at(as_object(schema), "properties").keys():
        return {}
    folders = [found["folder"]] if found["folder"] else re.findall(_PATH, before)
    is_plain = len(folders) == 1 and not PurePosixPath(folders[0]).suffix
    return {"destination": f"{folders[0]}/{found['name']}"} if is_plain else {}


def _wanted(words: str) -> str:
    return _NOT_WANTED.sub("", without_quotes(without_asides(words)))
