"""How fast transcripts are read, and in how much memory. Linux and macOS.

The JSON Lines transcripts under a home folder are copied, each copy as a session of its own, until they reach a size.
"""

import argparse
import itertools
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

PATTERNS = (".claude/projects/*/*.jsonl", ".codex/sessions/**/rollout-*.jsonl", ".gemini/tmp/*/chats/session-*.jsonl")
READ = """
from tooltare.usage.sessions import read_sessions
sizes = [len(session.calls) for session in read_sessions()]
print(f"{len(sizes):,} sessions, {sum(sizes):,} calls")
"""
# The ids of sessions, replies and calls, which must differ between copies.
IDS = re.compile(rb'("(?:id|thread_id|tool_use_id|call_id|sessionId)": ?")')


def multiply(home: Path, target: Path, size: int) -> None:
    originals = [(path, path.read_bytes()) for pattern in PATTERNS for path in home.glob(pattern)]
    written = 0
    for number, (path, data) in enumerate(itertools.cycle(originals)):
        if written >= size:
            return
        copy = target / path.relative_to(home).with_stem(f"{path.stem}-{uuid.uuid4()}")
        copy.parent.mkdir(parents=True, exist_ok=True)
        written += copy.write_bytes(IDS.sub(rb"\g<1>%d-" % number, data))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a home folder with transcripts in it")
    parser.add_argument("--megabytes", type=int, default=1000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        multiply(args.data, Path(scratch), args.megabytes * 10**6)
        started = time.monotonic()
        variables = {"HOME": scratch, "TOOLTARE_HOME": scratch, "PATH": os.defpath}
        subprocess.run([sys.executable, "-c", READ], env=variables, check=True)
        used, wall = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic() - started
    megabytes = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{wall:.1f} s, {used.ru_utime + used.ru_stime:.1f} s of CPU, {megabytes:.0f} MB at the peak")


if __name__ == "__main__":
    main()
