"""Every command as a whole process, for a user with the usual amount and with ten times that."""

import asyncio
import json
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.kit.bench import Bench
from benchmarks.kit.catalogues import count, entries, payload_server
from benchmarks.kit.figures import Figures, Table, Target, number
from benchmarks.kit.fronts import answering
from benchmarks.kit.history import REPLY, fill_store, request_with
from benchmarks.kit.payloads import ROW_BYTES, summing
from benchmarks.kit.processes import TOOLTARE, completed
from benchmarks.kit.sizes import LARGEST, SCALES, USUAL, growth, scaled, scaled_catalogues
from benchmarks.kit.timing import seconds_of
from benchmarks.programs.server import PAYLOADS, prose

USUAL_TURNS, USUAL_CALLS, USUAL_RESULT_BYTES, USUAL_INSTRUCTION_BYTES = 1000, 10_000, 500_000, 20_000
USUAL_TASKS = 3
SECTION_BYTES = 2000  # of the instruction file
QUICK_MS = 300  # a command that stays under this gets no row
HELP_MS, IMPORT_MS = 150, 50
LANE = '\n[lanes.work]\ntools = ["*.*get*", "*.*list*", "payloads"]\nbuiltins = ["files", "shell"]\n'
TASK = '[[task]]\nprompt = "Read file {}."\nanswer = "Done"\n'
AGENT = """
import os, urllib.request
url, body = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", open("request.json", "rb").read()
urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": "application/json"})).read()
"""
# In this order each finds what it needs. Caches are as the commands before it left them.
COMMANDS = (
    "import --yes",
    "",
    "audit",
    "audit --html page.html",
    "status --wait",
    "status",
    "search read a file",
    "call payloads.rows ARGS",
    "script sum.py",
    "script --save total",
    "call saved.total",
    "accept payloads",
    "stubs stubs",
    "measure request.json",
    "measure --fit request.json",
    "log",
    "report",
    "report --html page.html",
    "report --all --compare 80d..40d 40d..",
    "doctor",
    "doctor --fix --yes --only long-file",
    "undo --fix CLAUDE.md --yes",
    "lanes list",
    "lanes show work",
    "lanes suggest",
    "run --lane work --print -- claude",
    "record --upstream URL -- AGENT",
    "fit --upstream URL -- AGENT",
    "eval one-task.toml MODEL",
    "eval tasks.toml --config one-server.json MODEL",
    "trust --yes",
    "install claude --mode search --yes",
    "uninstall claude --yes",
    "undo --yes",
    "forget --yes",
)
WITHOUT_INPUT = ("--help", "completion bash", "demo")


async def run(bench: Bench) -> Figures:
    async with answering(json.dumps(REPLY).encode()) as model:
        return await asyncio.to_thread(_figures, bench, model)


def _figures(bench: Bench, model: str) -> Figures:
    users = {size: _user(bench, scale * bench.amount(1, 0.1), model) for size, scale in SCALES.items()}
    times = {
        f"`{line or 'tooltare'}`": {size: milliseconds(line) for size, milliseconds in users.items()}
        for line in COMMANDS
    }
    usual, largest = ({name: ms[size] for name, ms in times.items()} for size in (USUAL, LARGEST))
    quick = [name for name, ms in times.items() if max(ms.values()) < QUICK_MS]
    rows = [[name, *map(number, ms.values())] for name, ms in times.items() if name not in quick]
    fixed = {
        f"`{words}`": _median_ms([*TOOLTARE, *words.split()], 1 if words == "demo" else 9) for words in WITHOUT_INPUT
    }
    timer = "import time; began = time.perf_counter(); import tooltare; print(time.perf_counter() - began)"
    imported = 1000 * statistics.median(float(completed([sys.executable, "-c", timer])) for _ in range(9))
    rows += [[name, number(ms), ""] for name, ms in fixed.items()]
    caption = (
        f"Milliseconds of one run. The usual user has {count(bench.usual):,} tools, {USUAL_TURNS:,} recorded turns,"
        f" {USUAL_CALLS:,} logged calls, {USUAL_TASKS} tasks, {USUAL_INSTRUCTION_BYTES:,} bytes of instructions and a"
        f" result of {USUAL_RESULT_BYTES:,} bytes."
    )
    caption += f" These take under {QUICK_MS} ms at both sizes: {', '.join(quick)}." if quick else ""
    targets = [
        Target("`tooltare --help`", fixed["`--help`"], HELP_MS, unit=" ms"),
        Target("`import tooltare`", imported, IMPORT_MS, unit=" ms"),
        growth("command", usual, largest),
    ]
    return Figures([Table(caption, ["", *SCALES], rows)], targets)


def _user(bench: Bench, scale: float, model: str) -> Callable[[str], float]:
    """Set up a new user, and give a function that times one of their commands. `model` is a stand-in's URL."""
    user, project = bench.new_user(), bench.folder()
    own, rows = Path(user["TOOLTARE_HOME"]), scaled(USUAL_RESULT_BYTES // ROW_BYTES, scale)
    catalogues = scaled_catalogues(bench, scale)
    servers = entries(bench.replays(catalogues) | {PAYLOADS: payload_server()})
    files = {
        Path(user["HOME"], ".claude.json"): json.dumps({"mcpServers": servers}),
        own / "tooltare.toml": LANE,
        project / "tooltare.toml": 'deny = ["*.*delete*"]\n',
        project / "CLAUDE.md": _instructions(scaled(USUAL_INSTRUCTION_BYTES, max(scale, 1))),
        project / "agent.py": AGENT,
        project / "one-task.toml": TASK.format(1),
        project / "tasks.toml": "".join(map(TASK.format, range(scaled(USUAL_TASKS, scale)))),
        project / "one-server.json": json.dumps({"mcpServers": {PAYLOADS: servers[PAYLOADS]}}),
        project / "request.json": json.dumps(request_with(catalogues, bench.model.name)),
        project / "sum.py": summing(rows)[1]["code"],
    }
    for file, text in files.items():
        file.write_text(text, encoding="utf-8")
    fill_store(own / "state" / "store.db", scaled(USUAL_TURNS, scale), scaled(USUAL_CALLS, scale))
    placeholders = {
        "ARGS": [json.dumps({"count": rows})],
        "AGENT": [sys.executable, "agent.py"],
        "URL": [model],
        "MODEL": ["--model", bench.model.name, "--api", "anthropic", "--upstream", model],
    }

    def milliseconds(line: str) -> float:
        words = [part for word in line.split() for part in placeholders.get(word, [word])]
        offline_is_fine = line == "status --wait"
        return 1000 * seconds_of(partial(completed, [*TOOLTARE, *words], user, project, checks=offline_is_fine))

    return milliseconds


def _instructions(size: int) -> str:
    """Sections of prose that holds no rule, so that the doctor can move each of them."""
    sections = (f"## Part {at}\n\n{prose(SECTION_BYTES + at)}\n" for at in range(size // SECTION_BYTES))
    return "\n".join(["# The project\n", *sections]).replace("should", "then")


def _median_ms(command: list[str], runs: int) -> float:
    return 1000 * statistics.median(seconds_of(partial(completed, command)) for _ in range(runs))
