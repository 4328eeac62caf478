"""Whether Claude Code still runs hooks under some flags, found by trying them in a temporary home and project."""

import json
import re
import shlex
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tooltare.clients.config.reader import read_config
from tooltare.clients.launch.builder import DUMMY_KEY, LaunchBuilder
from tooltare.errors import TooltareError
from tooltare.files import write_atomic
from tooltare.launch.dry_run import Say, first_turn
from tooltare.launch.launcher import client_of, dry_run_launch
from tooltare.models.request import read_prompt
from tooltare.proxy.dry_endpoint import CannedReply, CapturedRequest, DryEndpoint, anthropic

EVENTS = ("SessionStart", "PreToolUse")
_SETTINGS = {"user": "home/settings.json", "project": "project/.claude/settings.json"}
_TAKES_PATH = re.compile(r"--(settings|agents|[\w-]+-(file|dir|config))")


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
    if client is None or client.name != "claude":
        raise TooltareError("--hooks works with Claude Code: `tooltare measure --hooks -- claude [flags]`.")
    switched_off = read_config(client).settings.get("disableAllHooks") is True
    with tempfile.TemporaryDirectory(prefix="tooltare-", ignore_cleanup_errors=True) as scratch:
        root = Path(scratch).resolve()
        note = root / "project" / "note.txt"
        write_atomic(note, b"A harmless file.\n", durable=False)
        plant = partial(_plant, root, switched_off)
        with (
            DryEndpoint(partial(_call_once, note)) as endpoint,
            dry_run_launch(_anchored(command), endpoint.url, folder=note.parent, extra=plant) as (launch, _),
        ):
            say("Starting Claude Code in a temporary folder, with test hooks and one harmless tool call.")
            first_turn(launch, endpoint)
        fired = {event: [scope for scope in _SETTINGS if (root / f"{scope}-{event}").exists()] for event in EVENTS}
    results = (result for request in endpoint.requests for result in read_prompt(request.body, request.path).results)
    ran = any(not result.error for result in results)
    session_start, pre_tool_use = (len(fired[event]) == len(_SETTINGS) for event in EVENTS)
    return HookCheck(session_start, pre_tool_use if ran or fired["PreToolUse"] else None, ran, fired)


def _plant(root: Path, switched_off: bool, draft: LaunchBuilder) -> None:
    """Each test hook leaves a file. The user's own hooks stay out of it, but for the setting that stops them all."""
    for scope, name in _SETTINGS.items():
        marks = {event: shlex.quote((root / f"{scope}-{event}").as_posix()) for event in EVENTS}
        hooks = {event: [{"hooks": [{"type": "command", "command": f"echo > {marks[event]}"}]}] for event in EVENTS}
        write_atomic(root / name, json.dumps({"hooks": hooks, "disableAllHooks": switched_off}).encode(), durable=False)
    draft.variables |= {"CLAUDE_CONFIG_DIR": str(root / "home"), "ANTHROPIC_API_KEY": DUMMY_KEY}


def _call_once(note: Path, request: CapturedRequest) -> CannedReply | None:
    prompt = read_prompt(request.body, request.path)
    harmless = {"Read": {"file_path": str(note)}, "Bash": {"command": "pwd"}, "Glob": {"pattern": note.name}}
    offered = [name for name in harmless if any(tool.name == name for tool in prompt.tools)]
    return anthropic(request.body, (offered[0], harmless[offered[0]])) if offered and not prompt.calls else None


def _anchored(command: Sequence[str]) -> list[str]:
    """The command with its files named in full, since it runs in another folder."""
    words, flag = [], ""
    for word in command:
        written, equals, value = word.partition("=") if word.startswith("-") else ("", "", word)
        flag = written or flag
        if value and _TAKES_PATH.fullmatch(flag) and not value.lstrip().startswith("{"):
            value = str(Path(value).absolute())
        words.append(written + equals + value)
        flag = flag if flag in ("--mcp-config", "--add-dir") or (written and not equals) else ""
    return words
