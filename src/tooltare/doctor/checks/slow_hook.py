"""Hooks that keep the agent waiting."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, shown
from tooltare.text import plural

SLOW_SECONDS = 1


def find(exam: CheckContext) -> Iterator[Finding]:
    runs: dict[str, list[float]] = defaultdict(list)
    for session in exam.use.sessions:
        for run in session.hooks:
            runs[run.command].append(run.seconds)
    for command, hook in {hook.command: hook for hook in exam.setup.hooks if not hook.raw.get("async")}.items():
        if command in exam.timed_hooks:
            seconds, source = exam.timed_hooks[command], "with a sample event"
        elif past := runs[command]:
            seconds, source = median(past), f"as the median of {plural(len(past), 'run')}"
        else:
            continue
        if seconds >= SLOW_SECONDS:
            yield Finding(
                command,
                0,
                f"This {hook.event} hook took {seconds:.1f} s {source}.",
                f"Make it faster, narrow its matcher or run it in the background. It is in {shown(hook.file)}.",
            )
