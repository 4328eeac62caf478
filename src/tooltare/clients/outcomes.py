"""How a tool call ended, read from the words of its result.

OpenAI's APIs have no flag for a failed call, and no API says what kind of failure it was. Clients, the MCP SDKs and
our own gateway all name it in their first words.
"""

import re

from tooltare.clients.transcripts import ToolCall
from tooltare.store.calls import Outcome

OPENING_CHARS = 400
# A client may put a line of its own, or the JSON of an MCP result, in front of what the tool said.
_START = r'(?:^ {0,4}|"text": ?"|[Ee]rror: )'
_NAME = r"[^\s\"]{1,200}"
_QUOTED = r"\\?['\"].{0,200}?['\"]"

# Each of these is a failure by its wording alone.
_CERTAIN: dict[Outcome, tuple[str, ...]] = {
    "unknown_tool": (
        rf"{_START}(?:No tool is named|Several tools are named|Unknown tool: |There is no tool {_NAME}\.)",
        rf"[Ee]rror:? -32602: (?:Tool {_NAME} not found|Unknown tool)",
    ),
    "bad_arguments": (
        rf"{_START}(?:Wrong arguments for {_NAME}: |Give (?:either )?`(?:name|query)`|Input validation error: )",
        rf"{_START}Error executing tool {_NAME}: \d+ validation error",
        rf"{_START}(?:(?:MCP|Mcp) error|McpError|Error):? -32602\b",
        r'\A\s*\{(?:"jsonrpc": ?"2.0", ?"id": ?\w+, ?)?(?:"error": ?\{)?"code": ?-32602\b',
    ),
    "refused": (
        rf"{_START}{_QUOTED} is (?:denied by the user's config|outside this lane)",
        rf"{_START}{_NAME} (?:is a \w+ tool\. Send this through|was listed as \w+ and is now|needs the user's)",
        rf"{_START}(?:The script was not run\.|Scripts are turned off)",
    ),
    "server_error": (
        rf"{_START}(?:(?:MCP|Mcp) error|McpError|Error):? -32\d{{3}}\b",
        rf"{_START}Server \w+ (?:exited|did not|could not|can't|has|needs|keeps|refused|sent a|was stopped)",
    ),
    "tool_error": (rf"{_START}The script (?:failed|was stopped)\b",),
}
# These only tell the kind of a result that is known to have failed.
_KINDS: dict[Outcome, tuple[str, ...]] = {
    "unknown_tool": (
        r"no such tool|unknown tool|unavailable tool|unsupported (?:custom tool )?call|tool \S+ not found",
    ),
    "bad_arguments": (r"validation ?error|invalid (?:arg|param)|parse function arg|-32602|^params\b.* must ",),
    "refused": (r"requested permission|permission to use|been denied|denied by|user (?:doesn't want|rejected)|\bhook",),
    "cancelled": (r"interrupted by user|aborted by user|user cancelled",),
    "server_error": (r"not connected|connection closed|transport closed",),
}
_CERTAIN_PATTERNS = {outcome: re.compile("|".join(wordings), re.M) for outcome, wordings in _CERTAIN.items()}
_KIND_PATTERNS = {outcome: re.compile("|".join(wordings), re.I) for outcome, wordings in _KINDS.items()}


def outcome_of(text: str, *, failed: bool) -> Outcome:
    """The outcome of a call with this result. `failed` says whether the API or the client marked it as an error."""
    opening = text[:OPENING_CHARS]
    patterns = [*_CERTAIN_PATTERNS.items(), *(_KIND_PATTERNS.items() if failed else ())]
    return next((kind for kind, pattern in patterns if pattern.search(opening)), "tool_error" if failed else "ok")


def outcome_of_call(call: ToolCall, text: str, *, failed: bool) -> Outcome:
    """The same for a call in a transcript. A file or a command's output may quote any of these wordings."""
    if not call.server and (not failed or text.startswith("Exit code")):
        return "tool_error" if failed else "ok"
    return outcome_of(text, failed=failed)
