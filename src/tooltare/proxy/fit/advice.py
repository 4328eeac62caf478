"""The lines that are added to a request for a small model, each in the one place where such a model heeds it."""

import re
from collections.abc import Sequence

from tooltare.jsondata import JsonObject, as_object, as_string, object_at, strings_at
from tooltare.models.prompt import Definition
from tooltare.proxy.fit.arguments import arguments_in, choices_in, destination_in
from tooltare.proxy.fit.offer import Offer
from tooltare.proxy.fit.state import ChosenStep
from tooltare.proxy.fit.steps import bare
from tooltare.proxy.fit.user_words import (
    holds_back,
    is_risky,
    orders_a_change,
    rules_out,
    surely_reads,
    without_quotes,
)
from tooltare.proxy.fit.values import ID_PARAMETER, repository_in, requires_repository
from tooltare.text import compact_json
from tooltare.tools.search.words import runs, spaced, terms

# For the system prompt. The model otherwise says that it has no access, asks for a value that it was given, or
# describes a call in place of making it.
ADVICE = (
    "You have full access to the user's files and services through your tools. Always act by calling a tool at once,"
    " with values from the user's message. Do not announce the call, and do not ask for what the message already says."
    " If the user asks for several things, call a tool for each in turn, and wait for each result."
)
# For a tool's description. It otherwise passes a repository's whole name as its owner. Where that is optional, it
# would pass this example.
REPOSITORY_ADVICE = 'For the repository octo/hello, owner is "octo" and repo is "hello".'
# The rest are for the end of the user's message. Asked to look something up and act on it, the model otherwise makes
# both calls at once and invents the value.
STEP_ADVICE = "First: {look_up}. Wait for the result."
LOOK_UP_ADVICE = "First call {tool} to find its id.{include}\nWait for the result."
# It leaves out or misspells fewer values if it reads the request a second time, just before the call.
CALL_ADVICE = "Call {tool}, with every detail of this request: {request}{include}"
FIRST_CALL_ADVICE = "First call {tool}, for this step alone: {request}{include}\nWait for the result."
ARGUMENT_ADVICE = "\nInclude {arguments}."
# The lines pass for the user's words, so nothing of a server's goes into them but short names.
PLAIN_NAME = re.compile(r"[\w.-]{1,64}")


def advice_for(chosen: Sequence[ChosenStep], words: str, offer: Offer) -> str:
    """The lines that point a model to the tool which it chose for the first step of a message, if that is safe."""
    first = chosen[0]
    template = LOOK_UP_ADVICE if first.finds_id else CALL_ADVICE if len(chosen) == 1 else FIRST_CALL_ADVICE
    return pointing_to(first, template, words, offer)


def pointing_to(step: ChosenStep, template: str, words: str, offer: Offer) -> str:
    """A template filled in with a step and its tool, or nothing if the model must not be pushed to that call."""
    key, request = step.keys[0], words[step.start : step.end]
    if not step.is_sure or key not in offer.optional or rules_out(words, key):
        return ""
    tool = offer.tools[key].definition
    reads = only_reads(key, offer)
    if not PLAIN_NAME.fullmatch(tool.name) or not (reads or _may_change(tool.name, request, words)):
        return ""
    # What a read is about, such as an account, is often named before its step.
    arguments = arguments_in(words[: step.end] if reads else request, tool.schema, reads=reads)
    arguments |= destination_in(request, words[: step.start], tool.schema)
    # In the words of a look-up that the user did not ask for, a listed value may be meant for the step after it.
    choices = {} if step.finds_id else choices_in(request, tool.schema, reads=reads)
    arguments |= {name: value for name, value in choices.items() if PLAIN_NAME.fullmatch(value)}
    if arguments and requires_repository(tool.schema):  # the model then copies the line, and so reaches the rest
        arguments |= repository_in(without_quotes(words))
    # A server that holds a call to its schema takes the required parameters first, and each kind in the schema's order.
    required = strings_at(as_object(tool.schema), "required")
    names = sorted(filter(PLAIN_NAME.fullmatch, object_at(tool.schema, "properties")), key=lambda n: n not in required)
    arguments = {name: arguments[name] for name in names if name in arguments and len(spaced(name).split()) <= 3}
    include = ARGUMENT_ADVICE.format(arguments=compact_json(arguments)[1:-1]) if arguments else ""
    return template.format(tool=tool.name, request=words if request == words else bare(request), include=include)


def with_keyword(arguments: JsonObject, tool: Definition) -> JsonObject:
    """The arguments for a second search: the ids and required ones of the first, and one word of its phrase.

    That is a name, or else the first word, since the later ones are more often in another form than the text has.
    """
    required = strings_at(as_object(tool.schema), "required")
    found: JsonObject = {}
    for name, value in arguments.items():
        words = [word for word in runs(as_string(value)) if set(terms(word)) - set(terms(tool.name))]
        if words and " " in as_string(value):
            found[name] = max(words, key=str.istitle)
        elif name in required or ID_PARAMETER.fullmatch(spaced(name)):
            found[name] = value
    return found


def only_reads(key: str, offer: Offer) -> bool:
    tool = offer.tools[key].definition
    return surely_reads(tool.name, tool.description)


def _may_change(tool_name: str, request: str, words: str) -> bool:
    """The choice may be wrong, so it takes a plain order, and a tool that neither removes nor runs anything."""
    return orders_a_change(request) and not holds_back(words) and not is_risky(tool_name)
