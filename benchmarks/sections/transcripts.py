"""How fast a report is made from transcripts, and in how much memory. Linux and macOS.

The JSON Lines transcripts under a home folder are copied, each copy as a session of its own, until they reach a size.
"""

import itertools
import json
import re
import sys
import time
import uuid
from pathlib import Path

from benchmarks.kit.bench import Bench, Skipped
from benchmarks.kit.figures import Figures, Table, number
from benchmarks.kit.processes import completed

PATTERNS = (".claude/projects/*/*.jsonl", ".codex/sessions/**/rollout-*.jsonl", ".gemini/tmp/*/chats/session-*.jsonl")
READ = """
import os, resource, sys, time
if os.fork():  # a new program inherits the peak of the one that started it, and a fork does not
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
from tooltare.history.sessions import Selection
from tooltare.history.summary import summarise
totals = summarise(Selection()).totals
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print([totals.sessions, totals.reliability.calls, time.process_time(), peak])
"""
# The ids of sessions, replies and calls, which must differ between copies.
IDS = re.compile(rb'("(?:id|thread_id|tool_use_id|call_id|sessionId)": ?")')


async def run(bench: Bench) -> Figures:
    user, megabytes = bench.new_user(), bench.amount(500, 2)
    _multiply(bench.needs("transcripts"), Path(user["HOME"]), megabytes * 10**6)
    began = time.monotonic()
    sessions, calls, cpu, peak = json.loads(completed([sys.executable, "-c", READ], user))
    row = [f"{megabytes:,} MB", f"{sessions:,}", f"{calls:,}", *map(number, (time.monotonic() - began, cpu, peak))]
    return Figures([Table("", ["Transcripts", "Sessions", "Calls", "Seconds", "CPU seconds", "Peak MB"], [row])])


def _multiply(home: Path, target: Path, size: int) -> None:
    originals = [(path, data) for pattern in PATTERNS for path in home.glob(pattern) if (data := path.read_bytes())]
    if not originals:
        raise Skipped(f"{home} holds no transcript of Claude Code, Codex or Gemini CLI")
    written = 0
    for copy_number, (path, data) in enumerate(itertools.cycle(originals)):
        if written >= size:
            return
        copy = target / path.relative_to(home).with_stem(f"{path.stem}-{uuid.uuid4()}")
        copy.parent.mkdir(parents=True, exist_ok=True)
        written += copy.write_bytes(IDS.sub(rb"\g<1>%d-" % copy_number, data))
