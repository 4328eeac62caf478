"""What a user's words ask for: a look-up, a change, several steps, or nothing yet.

A message seldom has the tool's verb, so a question about an issue matches `delete_issue` as well as `get_issue`.
"""

import re
from functools import lru_cache

from tooltare.tools.search.words import in_english, sounds_read_only, spaced, stem, synonyms, terms

# What is taken from a tool's score if the words don't ask for what it does.
UNASKED_REMOVAL = 0.25
UNASKED_CHANGE = 0.15

# Everyday ways to ask for what tools call by another verb.
_IDIOMS = (
    (re.compile(r"\b(?:pull|bring) up\b", re.I), "show"),
    (re.compile(r"\bget rid of\b", re.I), "delete"),
    (re.compile(r"\b(?:report|file|log|raise|open) (?=an? (?:\w+ )?(?:bug|issue|ticket)\b)", re.I), "create "),
    (re.compile(r"\btell (?!(?:me|us|if|whether|what|which|who|how|why|when|where)\b)", re.I), "post a message to "),
    (re.compile(r"\blet (?!me\b|us\b)(.{1,60}?) know\b", re.I), r"post a message to \1"),
    (re.compile(r"\b(?:mention(?:s|ed)?|brought up|anything|(?:is|are) there (?:an?|any))\b", re.I), r"\g<0> search"),
)
_REMOVING = "delete remove drop erase destroy clear purge uninstall"
_ASKING_REMOVAL = f"{_REMOVING} rid wipe forget clean cancel discard trash kill tear prune unassign revoke rm"
_CHANGING = (
    "create add insert update edit modify patch set write post send reply publish push merge move rename share apply"
    " install upload assign fork scale close reset"
)
_QUESTION = re.compile(
    r"\W*(?:(?:and|also|please) )?(?:what|which|who|when|where|why|how (?:many|much|long|far|big|old)|is|are|was|were"
    r"|do|does|did|has|have|any|show|get(?! rid)|list|tell me|give me|look|find|check|read|search|count)\b",
    re.I,
)
# These words are nouns or adjectives elsewhere.
_FURTHER_ORDER = re.compile(
    r"\b(?:and|then) (?:file|open|log|put|note|start|save|book|mark|leave|commit) (?:an?|it|that|this)\b", re.I
)
_OPEN_ENDED = "run exec execute evaluate shell bash terminal command process script agent write edit"
_HOLDING_BACK = re.compile(
    r"^\W*no\b|\b(?:do(?:n['\u2019]?t| not)(?! know| remember| recall)|never|not (?:yet|now)|without|unless|until"
    r"|before|if|whether|wait|ask me|explain|suggest|propose|draft|plan|would happen|what would"
    r"|how (?:do|would|can|should|to)|should (?:I|we))\b",
    re.I,
)
_CLAUSE_END = re.compile(r"[.?!;,:](?:\s+|$)|\n|\b(?:and then|then|and|but)\b", re.I)
_FORBIDDING = r"\W*(?:please |just )?(?:do(?:n['\u2019]?t| not)|never|no need to) (?!forget|hesitate|worry|ask|wait)"
# With a named object, as in "don't change its title", any tool but a removal may be needed for something else.
_FORBIDDEN_VERB = re.compile(
    rf"{_FORBIDDING}(?:actually )?(delete|remove|drop|\w+(?= (?:it|them|this|that|anything)(?: yet| now)?\W*$))\b", re.I
)
_LEFT_OUT_VERB = re.compile(r"\b(?:without|instead of) (\w+ing)(?: it| them| anything)?\W*$", re.I)
_ONLY_TALKING = re.compile(
    rf"{_FORBIDDING}|\W*(?:please |just |can you |could you )?(?:should (?:I|we)|what (?:if|happens|w(?:ould|ill))"
    r"|how (?:to|(?:do|would|can|could|should) (?:I|we|you|one))|(?:is it|would it be) (?:safe|ok|okay|wise)"
    r"|explain|suggest|propose|plan (?:how|out)|(?:tell|show) me how to|walk me through"
    r"|(?:ask|check with) me (?:before|first)"
    r"|(?:I|we)(?:\Wm|\Wre| am| are| was| were) (?:thinking|considering|wondering))\b",
    re.I,
)
_AGREEING = re.compile(
    r"\W*(?:yes|yeah|yep|sure|ok|okay|go ahead|go on|go for it|(?:please )?do (?:it|so|that))\b", re.I
)
_JOINING_END = re.compile(r"(?:[\s,;.?!]|\b(?:and|then)\b)+$")
_STATEMENT = re.compile(
    r"\W*(?:it|its|they|we|he|she|this|that|there|the|an?|my|our|so|because|since|I(?! (?:need|want)))\b", re.I
)


def with_tool_verbs(words: str) -> str:
    """The words as search should read them, such as "delete it" for "get rid of it"."""
    for idiom, verb in _IDIOMS:
        words = idiom.sub(verb, words)
    return words


def penalty(tool_name: str, words: str) -> float:
    """More than 0 for a tool that removes or changes something when the words don't ask for that."""
    if _stems(tool_name) & _stems(_REMOVING) and not _stems(in_english(words)) & _stems(_ASKING_REMOVAL):
        return UNASKED_REMOVAL
    only_asks = _QUESTION.match(words) and not _has_order(words)
    return UNASKED_CHANGE if only_asks and _changes_in(tool_name) else 0


def rules_out(words: str, tool_name: str) -> bool:
    """Whether the words forbid the change that a tool makes, or only talk about a change and ask for none."""
    changes, clauses = _changes_in(tool_name), _CLAUSE_END.split(words)
    if any(changes & _stems(found[1]) for found in map(_LEFT_OUT_VERB.search, clauses) if found):
        return True
    others = [clause for clause in clauses if not _ONLY_TALKING.match(clause)]
    if not changes or len(others) == len(clauses):
        return False
    if not (requests := list(filter(_asks_to_act, others))):
        return True
    forbidden = " ".join(found[1] for found in map(_FORBIDDEN_VERB.match, clauses) if found)
    return bool(changes & (_with_synonyms(forbidden) - _with_synonyms(" ".join(requests))))


def agrees_to(words: str, tool_name: str) -> bool:
    """Whether the words give the go-ahead for a change that the message before them ruled out."""
    clauses = _CLAUSE_END.split(words)
    asked = _with_synonyms(" ".join(filter(_asks_to_act, clauses)))
    return not rules_out(words, tool_name) and bool(
        any(map(_AGREEING.match, clauses)) or _changes_in(tool_name) & asked
    )


def is_risky(tool_name: str) -> bool:
    """Whether a tool's name says that it removes something, or that it runs or writes whatever text it is given."""
    return not sounds_read_only(tool_name) and bool(_stems(tool_name) & _stems(f"{_ASKING_REMOVAL} {_OPEN_ENDED}"))


def holds_back(words: str) -> bool:
    """Whether the words forbid something, set a condition, or ask for advice, so that no call may be right."""
    return bool(_HOLDING_BACK.search(words)) or any(map(_ONLY_TALKING.match, _CLAUSE_END.split(words)))


def is_statement(step: str) -> bool:
    """Whether a part of a message gives a reason or a detail, and asks for nothing."""
    return bool(_STATEMENT.match(step))


def is_one_clause(words: str) -> bool:
    return sum(bool(clause.strip()) for clause in _CLAUSE_END.split(words)) == 1


def split_at_action(words: str) -> tuple[str, str] | None:
    """A message that asks for a look-up and then for an action, as those two parts."""
    clauses = _CLAUSE_END.split(words)
    look_up = next((at for at, clause in enumerate(clauses) if _QUESTION.match(clause)), len(clauses))
    later = filter(_asks_to_act, clauses[look_up + 1 :])
    action = next((clause for clause in later if _has_order(f"and {with_tool_verbs(clause.strip())}")), None)
    if action is None or holds_back(words):
        return None
    before, _, after = words.rpartition(action)
    return _JOINING_END.sub("", before), action + after


def _changes_in(tool_name: str) -> frozenset[str]:
    """The verbs in a tool's name that change something. In a name such as `post_search`, "post" is no such verb."""
    return frozenset() if sounds_read_only(tool_name) else _stems(tool_name) & _stems(f"{_CHANGING} {_REMOVING}")


def _has_order(words: str) -> bool:
    """Whether the words have a verb that asks for a change."""
    said = _stems(in_english(words))
    return bool(said & _stems(f"{_CHANGING} {_ASKING_REMOVAL} make") or _FURTHER_ORDER.search(words))


def _asks_to_act(clause: str) -> bool:
    if _AGREEING.match(clause):
        return True
    if _QUESTION.match(clause) or is_statement(clause):
        return False
    return len(terms(clause)) > 1 or bool(_stems(clause) & _stems(f"{_CHANGING} {_ASKING_REMOVAL}"))


def _with_synonyms(text: str) -> set[str]:
    said = _stems(text)
    removals = _stems(_REMOVING) if said & _stems(_ASKING_REMOVAL) else ()
    return {*said, *removals, *(other for word in said for other in synonyms(word))}


@lru_cache(maxsize=4096)
def _stems(text: str) -> frozenset[str]:
    return frozenset(map(stem, spaced(text).split()))
