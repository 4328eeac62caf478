"""What a user's words ask for: a look-up, a change, several steps, or nothing yet.

A message seldom has the tool's verb, so a question about an issue matches `delete_issue` as well as `get_issue`.
"""

import re
from functools import lru_cache
from typing import Literal

from tooltare.tools.search.words import READING, in_english, sounds_read_only, spaced, stem, synonyms, terms

type Effect = Literal["read", "change"]

# What is taken from a tool's score if the words don't ask for what it does.
UNASKED_REMOVAL = 0.25
UNASKED_CHANGE = 0.15

# Everyday words for what tools call by another verb, or by a more general noun.
_IDIOMS = (
    (re.compile(r"\b(?:pull|bring) up\b", re.I), "show"),
    (re.compile(r"\b(?:catch me up|fill me in) on\b", re.I), "read the recent messages of"),
    (re.compile(r"\b(?:get rid of|take down)\b", re.I), "delete"),
    (re.compile(r"\b(?:enter|key in) (?=['\"\u2018\u201c])", re.I), "type text "),
    (
        re.compile(r"\b(?:report|file|log|raise|open) (?=an? (?:\w+ )?(?:bug|issue|ticket|PR|pull request)\b)", re.I),
        "create ",
    ),
    (re.compile(r"\btell (?!(?:me|us|if|whether|what|which|who|how|why|when|where)\b)", re.I), "post a message to "),
    (re.compile(r"\blet (?!me\b|us\b)(.{1,60}?) know\b", re.I), r"post a message to \1"),
    (re.compile(r"\b(?:mention(?:s|ed)?|brought up|anything|(?:is|are) there (?:an?|any))\b", re.I), r"\g<0> search"),
    (re.compile(r"\b(?:uncommitted|untracked)\b", re.I), r"\g<0> git status"),
    (re.compile(r"\bunstage\b|\b(?:un)?staged?\b(?= (?:in|changes|files)\b)", re.I), r"git \g<0>"),
    (re.compile(r"(?:^|(?<=, )|(?<=and )|(?<=please ))stage\b", re.I), "git add to the staging area"),
    (re.compile(r"\b(?:pods|deployments|cronjobs?|ingresses|configmaps?)\b", re.I), r"\g<0> Kubernetes resources"),
    (re.compile(r"\b(?:near|nearby|nearest)\b", re.I), r"places \g<0>"),
)
_REMOVING = "delete remove drop erase destroy clear purge uninstall"
_ASKING_REMOVAL = f"{_REMOVING} rid wipe forget clean cancel discard trash kill tear prune unassign revoke rm"
_CHANGING = (
    "create add insert update edit modify patch set write post send reply publish push merge move rename share apply"
    " install upload assign fork scale close reset"
)
# As the first word of an operation or of a description, these also say what a tool does.
_READING = " ".join(READING) + " check fetch retrieve query count return filter diff compare convert calculate download"
_CHANGING_VERBS = "stage unstage commit checkout switch approve comment mark record restart"
_DOUBTFUL_READ = re.compile(r"\W*(?:return|check(?:s? ?out| in))\b", re.I)
_ALTERING = "update patch edit modify upgrade move rename"
_NEW_THING = re.compile(r"\ban? new\b|\b(?:create|make|start|set up) an?\b", re.I)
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
_NO_FILE_WRITE = re.compile(r"(?:issue|review)_write$")  # such a name is for any change to an issue or a review
_HOLDING_BACK = re.compile(
    r"^\W*no\b|\b(?:do(?:n['\u2019]?t| not)(?! know| remember| recall)|never|not (?:yet|now)|without|unless|until"
    r"|before|(?<!see )(?<!check )if|whether|wait|ask me|explain|suggest|propose|would happen|what would"
    r"|draft(?! PR| pull)|plan(?! in\b| is\b| costs?\b)"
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
# A verb with its object, as in "close it" or "switch to the branch".
_ORDER = re.compile(
    r"(?!(?:wh\w+|how|is|are|was|were|in|on|to|for|of|with|did|does|do|has|have)\b)"
    r"[a-z]+ (?:(?:to|on|up|in) )?(?:it|its|them|their|that|this|the|an?|me|my|our|your|every\w*)\b",
    re.I,
)
_POLITENESS = re.compile(
    r"(?:\W|(?:and|then|also|plus|separately|afterwards|so|just|now|please|after that|you can|c(?:an|ould) you)\b)*",
    re.I,
)
# A request that opens with one of these is an order, whatever its object.
_ORDERING = (
    f"{_CHANGING} {_CHANGING_VERBS} go open load visit take make put save log start leave jot roll squash bump press"
    " click drain cordon uncordon accept answer archive attach book change copy decline deploy disable drop enable"
    " forward give hand invite label lower note pin raise react reopen remember schedule tag turn type"
)
_ONLY_LOOKING = re.compile(
    r"(?:review|summari[sz]e|describe|inspect|examine|compare|view|see|hold|keep|take a look|\w+ (?:me|us) on)\b", re.I
)
_WAITING = re.compile(r"\b(?:once|when|as soon as|after(?! that))\b", re.I)
_QUOTED = re.compile(r"(?<!\w)(['\"`]).*?\1(?!\w)|[\u2018\u201c].*?[\u2019\u201d](?!\w)", re.S)
_ASIDE = re.compile(
    r"(?:\(|, )(?:not|no) \w+(?: \w+)?(?=[.,;)]|$)"
    r"|\b(?:no need (?:for|to)|(?:do|ca)n['\u2019]?t (?:need|remember)|without"
    r"|(?-i:Don['\u2019]?t)(?! forget)) [^.,;?!]*",
    re.I,
)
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
    is_question = _QUESTION.match(words) and not _has_order(words)
    return UNASKED_CHANGE if is_question and _changes_in(tool_name) else 0


def only_asks(words: str) -> bool:
    """Whether the words have a question or a look-up, and no verb that asks for a change."""
    return ("?" in words or any(map(_QUESTION.match, _CLAUSE_END.split(words)))) and not _has_order(words)


def effect_of(phrase: str) -> Effect | None:
    """What an operation, an order or a description says is done, if one of its first two words is a known verb."""
    for word in map(stem, spaced(phrase[:40]).split()[:2]):
        if word in _stems(_READING):
            return "read"
        if word in _stems(f"{_CHANGING} {_REMOVING} {_CHANGING_VERBS}"):
            return "change"
    return None


def effect_of_tool(name: str, description: str) -> Effect | None:
    """A guess, since a model's request has no annotations."""
    return "read" if sounds_read_only(name) else "change" if _changes_in(name) else effect_of(description)


def surely_reads(name: str, description: str) -> bool:
    """A stricter guess, for what may be called without an order. "Return the money" and "Check out" are no reads."""
    if sounds_read_only(name):
        return _stems(name).isdisjoint(_stems(_ASKING_REMOVAL))
    is_doubtful = is_risky(name) or _DOUBTFUL_READ.match(description)
    return not is_doubtful and effect_of_tool(name, description) == "read"


def asks_for_new(words: str) -> bool:
    return bool(_NEW_THING.search(without_quotes(words)))


def asks_to_alter(words: str) -> bool:
    return not ordering_verbs(words).isdisjoint(_stems(f"{_ALTERING} mark change bump"))


@lru_cache(maxsize=64)
def ordering_verbs(words: str) -> frozenset[str]:
    """The stems of the verbs with which the clauses give an order."""
    return _stems(" ".join(order.partition(" ")[0] for order in _orders_in(without_quotes(words))))


def only_creates(tool_name: str) -> bool:
    return stem("create") in _stems(tool_name) and not _stems(tool_name) & _stems(_ALTERING)


def only_alters(tool_name: str) -> bool:
    """Whether a tool's name says that it changes a thing which exists already."""
    return bool(_stems(tool_name) & _stems(_ALTERING)) and stem("create") not in _stems(tool_name)


@lru_cache(maxsize=64)
def with_synonyms(words: str) -> frozenset[str]:
    """The search terms of the words, and those that mean the same."""
    said = terms(in_english(words))
    return frozenset({*said, *(other for term in said for other in synonyms(term))})


def without_asides(words: str) -> str:
    """The words without what they say is not wanted, such as "(not Slack)". Search would find just that."""
    return _ASIDE.sub(" ", words).strip() or words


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
    return bool(changes & (_verbs_like(forbidden) - _verbs_like(" ".join(requests))))


def agrees_to(words: str, tool_name: str) -> bool:
    """Whether the words give the go-ahead for a change that the message before them ruled out."""
    clauses = _CLAUSE_END.split(words)
    asked = _verbs_like(" ".join(filter(_asks_to_act, clauses)))
    return not rules_out(words, tool_name) and bool(
        any(map(_AGREEING.match, clauses)) or _changes_in(tool_name) & asked
    )


def is_order(step: str) -> bool:
    """Whether a part of a message plainly opens with a verb, and so is a request of its own."""
    plain = _POLITENESS.sub("", step, count=1)
    verbs = {text.partition(" ")[0].lower() for text in (plain, with_tool_verbs(plain))}
    return bool(_ORDER.match(plain)) or not verbs.isdisjoint(_ORDERING.split())


def is_request(step: str) -> bool:
    """Whether a part of a message opens as an order or a question does, and not as a further item of a list."""
    return is_order(step) or bool(_QUESTION.match(_POLITENESS.sub("", step, count=1)))


def orders_a_change(step: str) -> bool:
    """Whether a clause is an English order to act now, and no question or report that only has such a verb."""
    plain = without_quotes(step)
    orders = (order for order in _orders_in(plain) if not is_statement(order))
    is_ordered = any(not (_QUESTION.match(order) or _ONLY_LOOKING.match(order)) for order in orders)
    return is_ordered and not _WAITING.search(plain)


def without_quotes(words: str) -> str:
    """The words with each quotation blotted out, at the same length."""
    return _QUOTED.sub(lambda found: "x" * len(found[0]), words)


def is_risky(tool_name: str) -> bool:
    """Whether a tool's name says that it removes something, or that it runs or writes whatever text it is given."""
    verbs = _stems(_NO_FILE_WRITE.sub("", tool_name))
    return not sounds_read_only(tool_name) and bool(verbs & _stems(f"{_ASKING_REMOVAL} {_OPEN_ENDED}"))


def holds_back(words: str) -> bool:
    """Whether the words forbid something, set a condition, or ask for advice, so that no call may be right."""
    return bool(_HOLDING_BACK.search(words)) or any(map(_ONLY_TALKING.match, _CLAUSE_END.split(words)))


def is_statement(step: str) -> bool:
    """Whether a part of a message gives a reason or a detail, and asks for nothing."""
    return bool(_STATEMENT.match(step))


def split_at_action(words: str) -> tuple[str, str] | None:
    """A message that asks for a look-up and then for an action, as those two parts."""
    clauses = _CLAUSE_END.split(words)
    look_up = next((at for at, clause in enumerate(clauses) if _QUESTION.match(clause)), len(clauses))
    later = filter(_asks_to_act, clauses[look_up + 1 :])
    action = next((clause for clause in later if _has_order(f"and {with_tool_verbs(clause.strip())}")), None)
    if action is None or holds_back(words):
        return None
    before, _, after = words.rpartition(action)
    return before, action + after


def _changes_in(tool_name: str) -> frozenset[str]:
    """The verbs in a tool's name that change something. In a name such as `post_search`, "post" is no such verb."""
    return frozenset() if sounds_read_only(tool_name) else _stems(tool_name) & _stems(f"{_CHANGING} {_REMOVING}")


def _orders_in(words: str) -> list[str]:
    """The clauses that give an order, each from its verb on."""
    clauses = (_POLITENESS.sub("", clause, count=1) for clause in _CLAUSE_END.split(words))
    return list(filter(is_order, clauses))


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


def _verbs_like(text: str) -> set[str]:
    said = _stems(text)
    removals = _stems(_REMOVING) if said & _stems(_ASKING_REMOVAL) else ()
    return {*said, *removals, *(other for word in said for other in synonyms(word))}


@lru_cache(maxsize=4096)
def _stems(text: str) -> frozenset[str]:
    return frozenset(map(stem, spaced(text).split()))
