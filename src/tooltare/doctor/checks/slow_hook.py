"""Hooks that keep the agent waiting.

A hook that prints nothing leaves no trace in a transcript, so `--time-hooks` runs each one with a sample event.
"""

import asyncio
import json
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from statistics import median

from tooltare.clients.config.model import ClientConfig, Hook
from tooltare.clients.launch.builder import Launch
from tooltare.config.trust import may_start
from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, display_path
from tooltare.errors import TooltareError
from tooltare.jsondata import strings_at
from tooltare.launch.process import run_headless
from tooltare.paths import find_program
from tooltare.text import plural

SLOW_SECONDS = 1
LIMIT_SECONDS = 20  # far past the point where a hook counts as slow


def find(context: CheckContext) -> Iterator[Finding]:
    runs: dict[str, list[float]] = defaultdict(list)
    for session in context.use.sessions:
        for run in session.hooks:
            runs[run.command].append(run.seconds)
    for command, hook in {hook.command: hook for hook in context.config.hooks if not hook.raw.get("async")}.items():
        if command in context.timed_hooks:
            seconds, source = context.timed_hooks[command], "with a sample event"
        elif earlier := runs[command]:
            seconds, source = median(earlier), f"as the median of {plural(len(earlier), 'run')}"
        else:
            continue
        if seconds >= SLOW_SECONDS:
            place = display_path(hook.file)
            advice = f"Make it faster, narrow its matcher or run it in the background. It is in {place}."
            yield Finding(command, 0, f"This {hook.event} hook took {seconds:.1f} s {source}.", advice)


def time_hooks(
    configs: Iterable[ClientConfig], confirm: Callable[[str], bool], say: Callable[[str], None]
) -> dict[str, float]:
    """Run each trusted command that the agent waits for, once the user agrees. Gives the seconds of each command."""
    hooks = {hook.command: (config, hook) for config in configs for hook in config.hooks if _can_time(hook)}
    if not hooks:
        say("There is no trusted command hook to time.")
        return {}
    for _, hook in hooks.values():
        say(f"{hook.event}: {hook.command}")
    seconds = {}
    if confirm(f"Run {plural(len(hooks), 'hook')} once with a sample event? Each does what it always does."):
        for command, (config, hook) in hooks.items():
            try:
                seconds[command] = _time_hook(config, hook)
                say(f"{seconds[command]:.2f} s  {command}")
            except TooltareError as error:
                say(str(error))
    return seconds


def _can_time(hook: Hook) -> bool:
    return hook.raw.get("type") == "command" and not hook.raw.get("async") and bool(hook.command) and may_start(hook)


def _time_hook(config: ClientConfig, hook: Hook) -> float:
    folder = str(config.folder)
    plugin = next((root for root in config.plugins.values() if hook.file.is_relative_to(root)), None)
    variables = config.client.hook_variables(config.folder, plugin)
    launch = Launch(_command(hook), variables, stdin=json.dumps(_event(hook, folder)))
    started = time.monotonic()
    asyncio.run(run_headless(launch, asyncio.Event(), LIMIT_SECONDS))
    return time.monotonic() - started


def _command(hook: Hook) -> tuple[str, ...]:
    if "args" in hook.raw:
        return (*strings_at(hook.raw, "command"), *strings_at(hook.raw, "args"))
    return (find_program("bash") or "sh", "-c", hook.command)


def _event(hook: Hook, folder: str) -> dict[str, object]:
    """The event names no real file, so a hook that formats or checks the file has none to change."""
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
