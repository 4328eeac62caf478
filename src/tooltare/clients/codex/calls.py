"""The tool calls in one Codex transcript.

The model's calls and their outputs are `response_item` rows. Codex also writes an **event** when some kinds of call
end. An event is the only trace of a call that was made by the JavaScript of the `exec` tool, a **script** here.
"""

import re
import sys
from dataclasses import dataclass, field

from tooltare.clients.content import describe, kind_of, read_command
from tooltare.clients.outcomes import outcome_of_call
from tooltare.clients.rows import size_of
from tooltare.clients.transcripts import About, ToolCall
from tooltare.store.calls import Outcome

_SUBJECTS: dict[str, About] = {"tool_search": "query", "read_mcp_resource": "server"}
_COMMAND_TOOLS = ("exec_command", "write_stdin")
# In older versions, the header of an output starts with the whole command, which may be a long here-document.
_HEADER_END = "\nOutput:"
_EXIT = re.compile(r"(?m)^(?:Process exited with code|Exit code:) (-?\d+)$")
_EXIT_IN_JSON = re.compile(r'"exit_code": ?(-?\d+)')
_RUNNING = re.compile(r"(?m)^(?:Process running with session|Script running with cell) ID (\w+)")
_CONTINUES = re.compile(r"""(?:session|cell)_id["']?: ?["']?(\w+)""")
_FAILED = re.compile(
    r"Script failed|unsupported (?:custom tool )?call|failed to |execution error|tool call error|err(?:or)?: "
    r"|(?:[\w/]+ ){1,2}(?:failed|rejected)\b|Wall time.*\nOutput:\s*Error\b",
    re.I,
)
_CALLED_IN_SCRIPT = re.compile(r"\btools\.(\w+)")
_COMMAND_IN_SCRIPT = re.compile(r"""\bcmd["']?\s*:\s*(["'`])((?:\\.|(?!\1)[^\\]){1,600})""", re.S)
_ESCAPE = re.compile(r"\\(.)")


def _unescaped(escape: re.Match[str]) -> str:
    return "\n" if escape[1] == "n" else escape[1]


def split_name(name: str) -> tuple[str, str]:
    """The server and the tool of a name on the wire."""
    found = re.fullmatch(r"mcp__(.+?)(?:__|\.)(.+)", name)
    return (sys.intern(found[1]), sys.intern(found[2])) if found else ("", sys.intern(name.rpartition(".")[2]))


@dataclass
class _Script:
    """A call of `exec`, or of `wait`, which goes on with the script of an earlier `exec`."""

    call: ToolCall
    names: list[str]  # of the tools that its code calls
    inner: list[ToolCall] = field(default_factory=list)  # the calls whose events came while it ran
    answered: bool = False


class CallReader:
    """Pairs calls with their outputs and events, so that each call counts once."""

    def __init__(self) -> None:
        self._calls: dict[str, ToolCall] = {}
        self._scripts: dict[str, _Script] = {}
        self._script: _Script | None = None  # the latest
        self._events: dict[str, Outcome | None] = {}  # by the id of the model's call
        self._running: dict[tuple[bool, str], str] = {}  # the call that started each script or process
        self._started_by: dict[str, str] = {}  # for each call that polls, the call that it continues

    def has(self, name: str) -> bool:
        """Whether the model made a call under this id."""
        return name in self._calls

    def asked(self, name: str, call: ToolCall, arguments: str) -> None:
        """Take a call that the model made under the id `name`."""
        self._calls[name] = call
        describe(call, arguments.encode(errors="replace"), _SUBJECTS)
        is_wait = call.name == "wait" and "cell_id" in arguments
        if call.name == "exec":
            self._script = self._scripts[name] = _Script(call, _CALLED_IN_SCRIPT.findall(arguments))
            if command := _COMMAND_IN_SCRIPT.search(arguments):
                call.kind, call.detail = read_command(_ESCAPE.sub(_unescaped, command[2]))
            elif self._script.names:
                call.kind = kind_of(*split_name(self._script.names[0].replace("web__run", "web_search")))
        polls = is_wait or call.name == "write_stdin" or (call.name == "exec" and "write_stdin" in arguments)
        if polls and (found := _CONTINUES.search(arguments)) and (first := self._running.get((is_wait, found[1]))):
            self._started_by[name] = first
            call.kind, call.detail = self._calls[first].kind, self._calls[first].detail
        if is_wait:
            earlier = self._scripts.get(self._started_by.get(name, ""))
            self._script = self._scripts[name] = _Script(call, earlier.names if earlier else [])

    def answered(self, name: str, output: str, time: float) -> None:
        """Take the output that the model was shown."""
        if not (call := self._calls.get(name)):
            return
        call.result_bytes, call.seconds = size_of(output), max(time - call.time, 0)
        header, script = output.partition(_HEADER_END)[0], self._scripts.get(name)
        if script:
            script.answered = True
        if running := _RUNNING.search(header):
            self._running.setdefault((bool(script), running[1]), name)
        elif output.startswith(("aborted", "Script terminated")):
            call.outcome = "cancelled"
        elif _FAILED.match(output):
            call.outcome = outcome_of_call(call, output, failed=True)
        elif script:
            call.outcome = _script_outcome(script, output)
            for process in _CONTINUES.findall(output):
                self._running.setdefault((False, process), name)
        elif call.server:  # only the event has its `isError`
            call.outcome = found if (found := outcome_of_call(call, output, failed=False)) != "ok" else None
        elif codes := _EXIT.findall(header) or _EXIT_IN_JSON.findall(output[-100:]):
            call.outcome = "tool_error" if int(codes[-1]) else "ok"
        elif kind_of("", call.tool) != "shell":
            call.outcome = "ok"

    def ended(self, name: str, event: ToolCall) -> None:
        """Take an event. It belongs to the model's call of that id, or else to the script that is running."""
        if call := self._calls.get(name):
            self._events[name] = event.outcome
            if event.server:
                call.server, call.tool = event.server, event.tool
            call.subject = event.subject or call.subject
        elif self._script and (name.startswith("exec-") or not self._script.answered):
            self._script.inner.append(event)
        else:
            self._calls[name] = event

    def calls(self) -> list[ToolCall]:
        """All of them, once the file has been read. An exit code counts once: for the poll that showed it, if any."""
        collected = {first for name, first in self._started_by.items() if self._calls[name].outcome}
        for name, outcome in self._events.items():
            call = self._calls[name]
            if call.server or not (call.outcome or name in collected):
                call.outcome = outcome or call.outcome
        seen = {call.server.replace("-", "_") for script in self._scripts.values() for call in script.inner}
        return [
            call
            for name, own in self._calls.items()
            for call in (_calls_of(self._scripts[name], seen) if name in self._scripts else [own])
        ]


def _script_outcome(script: _Script, output: str) -> Outcome | None:
    """A script that ran a command shows how the command ended only if it printed the exit code."""
    if not any(name in _COMMAND_TOOLS for name in script.names):
        return "ok" if output.startswith("Script completed") else None
    codes = [int(code) for code in _EXIT_IN_JSON.findall(output)]
    return "tool_error" if any(codes) else "ok" if codes else None


def _calls_of(script: _Script, servers_seen: set[str]) -> list[ToolCall]:
    """The calls that a script made stand in for it, and share what it printed, unless they leave a part of it out."""
    own, inner = script.call, script.inner
    if own.tool == "exec":  # a version that writes no event for an MCP call still shows it in the code
        for server, tool in map(split_name, dict.fromkeys(script.names)):
            if server and server not in servers_seen:
                inner.append(ToolCall(f"{server}.{tool}:{own.id}", own.time, server, tool, kind="mcp"))
    hides_commands = any(name in _COMMAND_TOOLS for name in script.names) and not any(
        call.tool == "exec_command" for call in inner
    )
    stays = not inner or hides_commands or (own.failed and not any(call.failed for call in inner))
    whole = sum(call.result_bytes for call in inner)
    for call in inner:
        call.turn = own.turn
        if script.answered:
            shown = min(own.result_bytes, whole) if stays else own.result_bytes
            call.result_bytes = shown * call.result_bytes // whole if whole else shown // len(inner)
    if stays:
        own.result_bytes = max(own.result_bytes - whole, 0)
        return [own, *inner]
    inner[0].argument_bytes = own.argument_bytes
    return inner
