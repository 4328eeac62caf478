"""How a request to a model can fail besides an outage: it is too long, or the model's tool call is not parsed."""

import re
from dataclasses import dataclass

from tooltare.models.prompt import Prompt, Reply

# No provider has a status for this alone, so its message is all there is.
_TOO_LONG = re.compile(
    r"(?:prompt|input) (?:is )?too long|context[_ ](?:length|window|size)[_ ](?:has been )?exceed"
    r"|(?:exceeds?|exceeded|longer than|greater than|too large for) .{0,60}(?:context|model token limit)"
    r"|maximum (?:context|prompt|model|allowed input) length|input token count .{0,30}exceeds"
    r"|prompt token count .{0,30}exceeds|reduce the length of the messages|context length of only",
    re.I,
)
_WINDOW = re.compile(
    r"(?:> |context size \(|length (?:is|of|of only) |context length \("
    r"|n_ctx: |allowed \(|limit(?: of|:) )(\d{4,})\b(?! \+)"
)
_TOKENS = re.compile(
    r"(?:request \(|too long: |resulted in |requested (?:about )?|token count (?:\(|of )"
    r"|request has |limit: (?=\d+ \+))(\d+)"
)
# The marks of the common templates, which a server takes out when it parses the call.
_CALL_MARK = re.compile(
    r"<tool_call>|<function[=_]|\[TOOL_CALLS\]|<\|(?:python_tag|tool_call)|<invoke name=|to=functions\."
)
_JSON_CALL = re.compile(r'"(?:name|tool)"\s*:\s*"([^"]+)"\s*,\s*"(?:arguments|parameters|args|input)"\s*:')
_CODE_SPAN = re.compile(r"(?<!`)`[^`\n]+`(?!`)")
# Our own count may be this far over, so only a lower figure from the server shows a cut.
_CUT_BELOW = 0.9
_USUAL_WINDOWS = frozenset(2**power - less for power in range(11, 19) for less in (0, 1))


@dataclass(frozen=True)
class Overflow:
    """A provider's refusal of a request that is too long. Its message may give either figure."""

    window: int | None
    tokens: int | None


def overflow_of(message: str | None) -> Overflow | None:
    """The overflow that an error's message or body tells of, if it does."""
    if not message or not _TOO_LONG.search(message):
        return None
    window, tokens = (pattern.search(message) for pattern in (_WINDOW, _TOKENS))
    return Overflow(int(window[1]) if window else None, int(tokens[1]) if tokens else None)


def was_cut(counted: int, reported: int, window: int | None) -> bool:
    """Whether the server dropped a part of a prompt to make it fit and said nothing, as Ollama and LM Studio do.

    A low figure alone shows nothing, since some servers report only what they had not cached. With no known window, it
    must be exactly one of the usual windows.
    """
    window = window or (reported if reported in _USUAL_WINDOWS else None)
    return window is not None and reported <= window < counted and reported < _CUT_BELOW * counted


def call_left_as_text(reply: Reply, prompt: Prompt) -> bool:
    """Whether the model wrote a tool call that its server passed on as text, so that no tool was run."""
    if reply.calls or not prompt.tools:
        return False
    text = _CODE_SPAN.sub("", reply.text)  # prose about tool calls quotes these marks
    offered = {tool.name for tool in prompt.tools}
    as_json = any(name in offered or text.lstrip().startswith(("{", "[")) for name in _JSON_CALL.findall(text))
    return as_json or bool(_CALL_MARK.search(text))
