"""How long the commands that read transcripts take, and in how much memory. Linux and macOS.

The JSON Lines transcripts under a home folder are copied, each copy as a session of its own, until they reach a size.
"""

import itertools
import re
import sys
import time
import uuid
from pathlib import Path

from benchmarks.kit.bench import Bench, Skipped
from benchmarks.kit.figures import Figures, Table, number
from benchmarks.kit.processes import completed
from benchmarks.kit.sizes import GROWTH

PATTERNS = (".claude/projects/*/*.jsonl", ".codex/sessions/**/rollout-*.jsonl", ".gemini/tmp/*/chats/session-*.jsonl")
COMMANDS = ("report", "lanes suggest", "eval --suggest")
# Runs `tooltare`, and prints its peak megabytes as the last line.
WITH_PEAK = """
import atexit, os, resource, runpy, sys
if os.fork():  # a new program inherits the peak of the one that started it, and a fork does not
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
unit = 2**20 if sys.platform == "darwin" else 2**10
atexit.register(lambda: print(f"\\n{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit}"))
runpy.run_module("tooltare", run_name="__main__")
"""
# The ids of sessions, replies and calls, which must differ between copies.
IDS = re.compile(rb'("(?:id|thread_id|tool_use_id|call_id|sessionId)": ?")')


async def run(bench: Bench) -> Figures:
    usual = bench.amount(50, 5)
    columns, rows = [""], [[f"`{line}`"] for line in COMMANDS]
    for megabytes in (usual, usual * GROWTH):
        user, folder = bench.new_user(), bench.folder()
        _multiply(bench.needs("transcripts"), Path(user["HOME"]), megabytes * 10**6)
        columns += [f"Seconds, {megabytes:,} MB", "Peak MB"]
        for line, row in zip(COMMANDS, rows, strict=True):
            began = time.monotonic()
            peak = completed([sys.executable, "-c", WITH_PEAK, *line.split()], user, folder).split()[-1]
            row += [number(time.monotonic() - began), number(float(peak))]
    return Figures([Table("", columns, rows)])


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
