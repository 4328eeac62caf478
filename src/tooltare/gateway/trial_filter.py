"""A client's own stdio server behind a trial's guard: `python -m tooltare.gateway.trial_filter FOLDER NAME COMMAND...`

Every message passes byte for byte, except a call that is held back. The entry keeps its name, so the model sees the
same tools, and the user's rules and hooks apply before a call arrives here.
"""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO

from tooltare.gateway import arguments as checks
from tooltare.gateway.protocol.result import ToolResult
from tooltare.gateway.trial import TrialCall, TrialGuard
from tooltare.gateway.upstream.process import batch_line
from tooltare.jsondata import JsonObject, as_object, as_objects, as_string, mend, object_at
from tooltare.paths import find_program
from tooltare.settings import Settings
from tooltare.tools.catalog import tools_of
from tooltare.tools.names import identifier
from tooltare.tools.tool import Listing, Tool


class TrialFilter:
    """Reads both directions of one connection. A tool's risk comes from the list that the server sent the client."""

    def __init__(self, guard: TrialGuard, server: str, to_client: IO[bytes]) -> None:
        self._guard, self._server, self._to_client = guard, server, to_client
        self._writing = threading.Lock()
        self._tools: dict[str, Tool] = {}
        self._pending: dict[str, JsonObject] = {}  # the lists and calls that the server has yet to answer, by id

    def pass_requests(self, from_client: IO[bytes], to_server: IO[bytes]) -> None:
        with suppress(OSError), to_server:
            for line in from_client:
                if self._may_pass(_parsed(line)):
                    to_server.write(line)
                    to_server.flush()

    def pass_replies(self, from_server: IO[bytes]) -> None:
        for line in from_server:
            reply = _parsed(line) if self._pending else {}
            if "method" not in reply and (request := self._pending.pop(repr(reply.get("id")), None)):
                self._note_reply(request, reply)
            self._send(line)

    def _may_pass(self, message: JsonObject) -> bool:
        """What can't be read might be a write, so it does not pass."""
        if message.get("method") == "tools/call" and (result := self._held(object_at(message, "params"))):
            answer = result.to_dict() | {"resultType": "complete"}
            self._send(json.dumps({"jsonrpc": "2.0", "id": message.get("id"), "result": answer}).encode() + b"\n")
            return False
        if message.get("method") in ("tools/call", "tools/list"):
            self._pending[repr(message.get("id"))] = message
        return bool(message)

    def _held(self, params: JsonObject) -> ToolResult | None:
        """The answer to a call that is not to be made. A call that the server would refuse is refused here too."""
        name, arguments = as_string(params.get("name")), object_at(params, "arguments")
        tool = self._tools.get(name)
        if tool and not self._guard.holds(tool):
            return None
        if tool is None:
            return None if self._guard.live else self._refused(name, arguments, f"Unknown tool: {name}")
        if faults := checks.faults(tool, arguments):
            return self._refused(name, arguments, f"Invalid arguments: {'; '.join(map(checks.describe, faults))}")
        return self._guard.hold(tool, arguments)

    def _refused(self, name: str, arguments: JsonObject, reason: str) -> ToolResult:
        self._guard.log(TrialCall(self._server, name, arguments, "failed"))
        return ToolResult.saying(reason, is_error=True)

    def _note_reply(self, request: JsonObject, reply: JsonObject) -> None:
        result, params = object_at(reply, "result"), object_at(request, "params")
        if request["method"] == "tools/list":
            listing = Listing(self._server, tuple(as_objects(result.get("tools"))))
            tools = tools_of(listing, identifier(self._server), Settings(risk=self._guard.risk))
            self._tools |= {tool.name: tool for tool in tools}
        else:
            answer = ToolResult.of({"isError": True} if "error" in reply else result)
            name, arguments = as_string(params.get("name")), object_at(params, "arguments")
            self._guard.log_result(self._server, name, arguments, answer)

    def _send(self, line: bytes) -> None:
        with self._writing:
            self._to_client.write(line)
            self._to_client.flush()


def _parsed(line: bytes) -> JsonObject:
    try:
        return as_object(json.loads(mend(line)))
    except (ValueError, RecursionError):
        return {}


def main(folder: str, name: str, program: str, *arguments: str) -> int:
    guard = TrialGuard.read(folder)
    words = [find_program(program) or program, *arguments]
    is_batch = words[0].lower().endswith((".cmd", ".bat"))
    command = batch_line(words) if is_batch else words
    server = subprocess.Popen(command, shell=is_batch, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert server.stdin and server.stdout
    guard.announce(name)
    relay = TrialFilter(guard, name, sys.stdout.buffer)
    # A thread that is reading `sys.stdin` would make the interpreter abort as it exits.
    from_client = os.fdopen(os.dup(0), "rb")
    threading.Thread(target=relay.pass_requests, args=(from_client, server.stdin), daemon=True).start()
    with suppress(BrokenPipeError):
        relay.pass_replies(server.stdout)
    return server.wait()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
