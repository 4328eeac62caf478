"""Where a user's message goes from one request to the next."""

import re

from tooltare.proxy.fit.user_words import is_request, is_statement, without_quotes
from tooltare.tools.search.words import terms

# Where a second request may begin: after a joining word, or at a sentence that has one.
_JOINT = re.compile(
    r"(?<!go ahead) (?=(?:and|(?<!and )then|plus) (?!(?:I|it|we|they|the|an?|so|not|just|have|haven)\b))"
    r"|(?<=[.?!;]) (?=(?:after(?:wards| that)|once|next|separately|(?:\w+ ){0,2}also)\b"
    r"|[^.?!]*\b(?:as well|too)(?:[.?!]|$))",
    re.I,
)
# Where one may also begin, as in "show the pods and the open tickets", though mostly it does not.
_LOOSE_JOINT = re.compile(r" (?=(?:and|plus) (?:the|an?|its|their|all|any|my|our)\b)|(?<=[.?!;]) (?=\w)", re.I)
# The model does these by itself, or as part of the call before.
_NEEDS_NO_TOOL = re.compile(
    r"(?:summari[sz]e|sum (?:it|them|that|up)|explain|translate|(?:leave|keep) (?:the rest|everything else)"
    r"|(?:tell|give|let) me (?:know )?(?:the gist|a summary|what (?:it|they|you)|if|whether)"
    r"|say(?!.*(?:#|\b(?:channel|chat|slack|comment)\b)))\b",
    re.I,
)
# A value that is to be read from one thing and put somewhere else.
_SOURCE = re.compile(
    r"(?<=\w )(?:the (?:\w+ ){1,3}(?:of|from|as)|(?:\w+ ){1,2}#?\d+['\u2019]s)"
    r" .{1,80}?(?= (?:in)?to |[.,;]? *$|[.,;] )"
)
_TO_BE_SAID = re.compile(r"\b(?:that|say|says|saying)\b|:")
_SENTENCE_END = re.compile(r"[.?!] +(?=\S)")
_POINTING_BACK = re.compile(r"\w+ (?:it|them)\b")
# A step that may only say more about the thing of the step before it.
DETAIL = re.compile(r"(?P<verb>\w+) (?:it|them)\b|(?:\S+ ){0,3}(?:its|their)\b", re.I)
_JOINING_START = re.compile(r"^(?:[\s,]|(?:and|then|also|plus|separately)\b)+", re.I)
_JOINING_END = re.compile(r"(?:[\s,;.?!]|\b(?:and|then)\b)+$")


def joints_in(words: str) -> list[int]:
    """The places at which a message may go on to a further request that needs a tool."""
    return _before_requests(_JOINT, words)


def loose_joints_in(words: str) -> list[int]:
    """The places that need other evidence, since the wording alone speaks for one request."""
    places = _before_requests(_LOOSE_JOINT, words)
    return [at for at in places if words.startswith(("and ", "plus "), at) or is_request(words[at:])]


def source_in(words: str) -> tuple[int, int] | None:
    """The start and end of the words that stand for a value of some thing, unless they are part of a text to write."""
    unquoted = without_quotes(words)
    found = _SOURCE.search(unquoted)
    return found.span() if found and not _TO_BE_SAID.search(unquoted, 0, found.start()) else None


def _before_requests(joint: re.Pattern[str], words: str) -> list[int]:
    rests = {found.end(): bare(words[found.end() :]) for found in joint.finditer(without_quotes(words))}
    return [
        at
        for at, rest in rests.items()
        if terms(rest) and " " in rest and not _NEEDS_NO_TOOL.match(rest) and not _only_tells(words[:at])
    ]


def last_request_start(words: str) -> int:
    """Where the last sentence begins that asks for something. Those before it give the background, and are needed
    only if it points back to them."""
    starts = [0, *(found.end() for found in _SENTENCE_END.finditer(words))]
    start = next((start for start in reversed(starts) if not is_statement(words[start:])), 0)
    return 0 if _POINTING_BACK.match(words, start) else start


def _only_tells(words: str) -> bool:
    return "," not in words and all(map(is_statement, _SENTENCE_END.split(words.strip())))


def bare(step: str) -> str:
    """A part of a message without the words and marks that join it to the others."""
    return _JOINING_END.sub("", _JOINING_START.sub("", step))
