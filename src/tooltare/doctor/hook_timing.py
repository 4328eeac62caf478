"""Running hooks with a sample event, since one that prints nothing leaves no trace in a transcript."""

import asyncio
import json
import os
import re
import time

from tooltare.clients.launch.draft import Launch
from tooltare.clients.setup.model import ClientConfig, Hook
from tooltare.config.trust import may_start
from tooltare.jsondata import strings_at
from tooltare.launch.process import run_headless
from tooltare.paths import find_program

# Far past the point where a hook counts as slow.
LIMIT_SECONDS = 20


def timeable(setup: ClientConfig) -> list[Hook]:
    """The trusted commands that the agent waits for, each once."""
    commands = (hook for hook in setup.hooks if hook.raw.get("type") == "command" and not hook.raw.get("async"))
    return list({hook.command: hook for hook in commands if hook.command and may_start(hook)}.values())


def time_hook(setup: ClientConfig, hook: Hook) -> float:
    folder = str(setup.folder)
    variables = {"CLAUDE_PROJECT_DIR": folder, "GEMINI_PROJECT_DIR": folder}
    for root in setup.plugins.values():
        if hook.file.is_relative_to(root):
            variables |= {"CLAUDE_PLUGIN_ROOT": str(root), "extensionPath": str(root)}
    launch = Launch(_command(hook), variables, stdin=json.dumps(_event(hook, folder)))
    started = time.monotonic()
    asyncio.run(run_headless(launch, asyncio.Event(), LIMIT_SECONDS))
    return time.monotonic() - started


def _command(hook: Hook) -> tuple[str, ...]:
    if "args" in hook.raw:
        return (*strings_at(hook.raw, "command"), *strings_at(hook.raw, "args"))
    return (find_program("bash") or "sh", "-c", hook.command)


def _event(hook: Hook, folder: str) -> dict[str, object]:
    """It names no real file, so a hook that formats or checks the file has none to change."""
    tool = re.match(r"\w+", hook.matcher)
    return {
        "hook_event_name": hook.event,
        "session_id": "tooltare-sample",
        "transcript_path": os.devnull,
        "cwd": folder,
        "source": "startup",
        "prompt": "Say done.",
        "tool_name": tool[0] if tool else "Read",
        "tool_input": {"command": "true", "file_path": "tooltare-sample.txt"},
        "tool_response": {},
    }
