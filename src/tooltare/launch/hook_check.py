"""Whether Claude Code still runs hooks under some flags, found by trying them in a temporary home and project."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tooltare.errors import TooltareError
from tooltare.files import write_atomic
from tooltare.jsondata import JsonObject
from tooltare.launch.dry_run import Say, first_turn
from tooltare.launch.launcher import client_of, dry_run_launch
from tooltare.models.request import read_prompt
from tooltare.proxy.dry_endpoint import CannedReply, CapturedRequest, DryEndpoint, anthropic

EVENTS = ("SessionStart", "PreToolUse")
_SCOPES = ("user", "project")


@dataclass(frozen=True)
class HookCheck:
    """A hook counts as firing only if it does so from both the user's settings and the project's."""

    session_start: bool
    pre_tool_use: bool | None  # None when no tool ran, so that the hook had no occasion
    tool_ran: bool
    fired_from: dict[str, list[str]]  # for each event

    def lines(self) -> list[str]:
        def verdict(event: str, fires: bool | None) -> str:
            if fires is None:
                return "not tested: these flags let no harmless tool run"
            if scopes := self.fired_from[event]:
                return "fires" if fires else f"fires only from {scopes[0]} settings"
            return "does not fire" + (", and the tool ran anyway" if event == "PreToolUse" else "")

        results = zip(EVENTS, (self.session_start, self.pre_tool_use), strict=True)
        return [f"{event:<14}{verdict(event, fires)}" for event, fires in results]


def check_hooks(command: Sequence[str], *, say: Say = lambda _: None) -> HookCheck:
    client = client_of(command)
    test = client.hook_test() if client else None
    if test is None:
        raise TooltareError("--hooks works with Claude Code: `tooltare measure --hooks -- claude [flags]`.")
    with tempfile.TemporaryDirectory(prefix="tooltare-", ignore_cleanup_errors=True) as scratch:
        root = Path(scratch).resolve()
        note = root / "project" / "note.txt"
        write_atomic(note, b"A harmless file.\n", durable=False)
        marks = {(scope, event): root / f"{scope}-{event}" for scope in _SCOPES for event in EVENTS}
        plant = partial(test.plant, root / "home", marks)
        endpoint = DryEndpoint(partial(_call_once, test.harmless_calls(note)))
        command = test.with_absolute_paths(command)
        with endpoint, dry_run_launch(command, endpoint.url, folder=note.parent, extra=plant) as (launch, _):
            say("Starting Claude Code in a temporary folder, with test hooks and one harmless tool call.")
            first_turn(launch, endpoint)
        fired = {event: [scope for scope in _SCOPES if marks[scope, event].exists()] for event in EVENTS}
    results = (result for request in endpoint.requests for result in read_prompt(request.body, request.path).results)
    ran = any(not result.error for result in results)
    session_start, pre_tool_use = (len(fired[event]) == len(_SCOPES) for event in EVENTS)
    return HookCheck(session_start, pre_tool_use if ran or fired["PreToolUse"] else None, ran, fired)


def _call_once(harmless: Mapping[str, JsonObject], request: CapturedRequest) -> CannedReply | None:
    prompt = read_prompt(request.body, request.path)
    offered = [name for name in harmless if any(tool.name == name for tool in prompt.tools)]
    return anthropic(request.body, (offered[0], harmless[offered[0]])) if offered and not prompt.calls else None
