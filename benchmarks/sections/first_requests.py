"""Each real client's first request: as it comes, with `fit`, with the gateway, and with a lane in either mode.

Every figure is `tooltare measure -- CLIENT`, run by a throwaway user with no network.
"""

import json
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.kit.bench import Bench, Skipped
from benchmarks.kit.catalogues import REFERENCE_SET, Catalogues, count
from benchmarks.kit.figures import Figures, Table, Target
from benchmarks.kit.processes import TOOLTARE, Failure
from benchmarks.kit.rig import Rig
from tooltare.jsondata import JsonObject
from tooltare.tools.catalog import Catalog
from tooltare.tools.rules import Rules

# 24 tools of the reference set.
CODING_TOOLS = [
    *("github.*pull_request*", "github.*issue*", "github.get_file_contents", "github.push_files"),
    *("github.create_branch", "context7", "fetch"),
]
CASES = {
    "claude": ["claude"],
    "codex": ["codex"],
    "codex-unknown-model": ["codex", "-m", "qwen3-coder"],
    "opencode": ["opencode"],
    "gemini": ["gemini", "-y"],  # headless, it otherwise hides every tool that would ask
}
WAYS = {"fit": "`fit`", "gateway": "Gateway", "search": "Lane, search", "direct": "Lane, direct"}
FIT_SHRINKS = {"claude": 40, "codex -m qwen3-coder": 80, "opencode": 85, "gemini -y": 80}


async def run(bench: Bench) -> Figures:
    binaries = bench.needs("clients")
    if sys.platform != "linux":
        raise Skipped("it needs Linux, to cut the clients off from the network")
    cases = [command for command in CASES.values() if (binaries / command[0]).exists()]
    if not cases:
        raise Skipped(f"{binaries} holds none of claude, codex, opencode and gemini")
    patterns, kept = _lane_tools(bench.usual)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = dict(pool.map(lambda command: _measure(bench, binaries, command, patterns), cases))
    rows, losses, targets = [], [], []
    for command, (client, bills) in zip(cases, found.items(), strict=True):
        before, *after = (bill["total_tokens"] for bill in bills)
        cells = [f"{tokens:,} ({tokens / before - 1:+.0%})" for tokens in after]
        rows.append([client, f"{bills[0]['model']}, {bills[0]['basis']}", f"{before:,}", *cells])
        if least := FIT_SHRINKS.get(" ".join(command)):
            targets.append(Target(f"What `fit` takes off {client}", 100 - 100 * after[0] / before, least, True, "%"))
        if after[1] >= before:
            losses.append(f"The gateway alone adds {after[1] - before:,} tokens to the first request of {client}.")
    caption = (
        f"Tokens of the first request, with {len(bench.usual)} servers and {count(bench.usual):,} tools."
        f" The lane keeps {kept} of them."
    )
    return Figures(
        [Table(caption, ["Client", "Counted for", "As it comes", *WAYS.values()], rows, 2)], targets, losses=losses
    )


def _lane_tools(catalogues: Catalogues) -> tuple[list[str], int]:
    """Patterns, and how many tools they keep: a coding lane of the reference set, or else an eighth of the tools."""
    tools = Catalog.of(catalogues).tools
    if {listing.server for listing in catalogues} == set(REFERENCE_SET):
        return CODING_TOOLS, sum(Rules(CODING_TOOLS).matches(tool.server, tool.name) for tool in tools)
    patterns = [tool.id for tool in tools[: max(len(tools) // 8, 1)]]
    return patterns, len(patterns)


def _measure(bench: Bench, binaries: Path, command: list[str], tools: list[str]) -> tuple[str, list[JsonObject]]:
    """The client's label, and its bill as it comes and in each way. `gateway` is a lane that keeps everything."""
    rig = Rig(bench.folder(), binaries, command[0], bench.replays(bench.usual))
    lane = {"tools": tools, "builtins": ["files", "shell"], "skills": []}
    rig.configure({"lanes": {"gateway": {}, "search": lane, "direct": {**lane, "mode": "direct"}}})
    bills = []
    for way in WAYS:
        done = rig.run(
            *TOOLTARE, "measure", "--json", *(["--fit"] if way == "fit" else ["--lane", way]), "--", *command
        )
        if done.returncode:
            raise Failure(f"`{' '.join(command)}` could not be measured with {way}: {done.stderr}")
        bills.append(json.loads(done.stdout))
    version = re.search(r"\d+(\.\d+)+", rig.run(command[0], "--version").stdout)
    return f"`{' '.join(command)}` {version[0] if version else ''}".strip(), [bills[0]["before"], *bills]
