"""Every command as a whole process, for a user with little, with the usual amount, and with ten times that."""

import json
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.kit.bench import Bench
from benchmarks.kit.catalogues import count, entries, payload_server
from benchmarks.kit.figures import Figures, Table, Target, number
from benchmarks.kit.history import fill_store, request_with
from benchmarks.kit.payloads import ROW_BYTES, summing
from benchmarks.kit.processes import TOOLTARE, completed
from benchmarks.kit.sizes import LARGEST, SCALES, USUAL, growth, scaled, scaled_catalogues
from benchmarks.kit.timing import seconds_of
from benchmarks.programs.server import PAYLOADS, prose

USUAL_TURNS, USUAL_CALLS, USUAL_RESULT_BYTES, USUAL_INSTRUCTION_BYTES = 1000, 10_000, 500_000, 10_000
HELP_MS, IMPORT_MS = 150, 50
LANE = '\n[lanes.work]\ntools = ["*.*get*", "*.*list*", "payloads"]\nbuiltins = ["files", "shell"]\n'
# In this order each finds what it needs. Caches are as the commands before it left them.
COMMANDS = (
    "import --yes",
    "audit",
    "audit --html page.html",
    "status --wait",
    "status",
    "search read a file",
    "call payloads.rows ARGS",
    "script sum.py",
    "stubs stubs",
    "measure request.json",
    "log",
    "report",
    "report --html page.html",
    "doctor",
    "lanes list",
    "lanes show work",
    "lanes suggest",
    "run --lane work --print -- claude",
    "trust --yes",
    "install claude --yes",
    "uninstall claude --yes",
    "undo --yes",
    "forget --yes",
)
WITHOUT_INPUT = ("--help", "completion bash", "demo")


async def run(bench: Bench) -> Figures:
    users = {size: _user(bench, scale * bench.amount(1, 0.1)) for size, scale in SCALES.items()}
    times = {f"`{line}`": {size: milliseconds(line) for size, milliseconds in users.items()} for line in COMMANDS}
    usual, largest = ({name: ms[size] for name, ms in times.items()} for size in (USUAL, LARGEST))
    rows = [[name, *map(number, ms.values())] for name, ms in times.items()]
    fixed = {
        f"`{words}`": _median_ms([*TOOLTARE, *words.split()], 1 if words == "demo" else 9) for words in WITHOUT_INPUT
    }
    timer = "import time; began = time.perf_counter(); import tooltare; print(time.perf_counter() - began)"
    imported = 1000 * statistics.median(float(completed([sys.executable, "-c", timer])) for _ in range(9))
    rows += [[name, "", number(ms), ""] for name, ms in fixed.items()]
    caption = (
        f"Milliseconds of one run. The usual user has {count(bench.usual):,} tools, {USUAL_TURNS:,} recorded turns,"
        f" {USUAL_CALLS:,} logged calls, {USUAL_INSTRUCTION_BYTES:,} bytes of instructions and a result of"
        f" {USUAL_RESULT_BYTES:,} bytes. Small is a tenth of that."
    )
    targets = [
        Target("`tooltare --help`", fixed["`--help`"], HELP_MS, unit=" ms"),
        Target("`import tooltare`", imported, IMPORT_MS, unit=" ms"),
        growth("command", usual, largest),
    ]
    return Figures([Table(caption, ["", *SCALES], rows)], targets)


def _user(bench: Bench, scale: float) -> Callable[[str], float]:
    """Set up a new user, and give a function that times one of their commands."""
    user, project = bench.new_user(), bench.folder()
    own, rows = Path(user["TOOLTARE_HOME"]), scaled(USUAL_RESULT_BYTES // ROW_BYTES, scale)
    catalogues = scaled_catalogues(bench, scale)
    servers = entries(bench.replays(catalogues) | {PAYLOADS: payload_server()})
    files = {
        Path(user["HOME"], ".claude.json"): json.dumps({"mcpServers": servers}),
        own / "tooltare.toml": LANE,
        project / "tooltare.toml": 'deny = ["*.*delete*"]\n',
        project / "CLAUDE.md": prose(scaled(USUAL_INSTRUCTION_BYTES, scale)).replace("\n", ".\n\n"),
        project / "request.json": json.dumps(request_with(catalogues, bench.model.name)),
        project / "sum.py": summing(rows)[1]["code"],
    }
    for file, text in files.items():
        file.write_text(text, encoding="utf-8")
    fill_store(own / "state" / "store.db", scaled(USUAL_TURNS, scale), scaled(USUAL_CALLS, scale))

    def milliseconds(line: str) -> float:
        words = [json.dumps({"count": rows}) if word == "ARGS" else word for word in line.split()]
        offline_is_fine = line == "status --wait"
        return 1000 * seconds_of(partial(completed, [*TOOLTARE, *words], user, project, checks=offline_is_fine))

    return milliseconds


def _median_ms(command: list[str], runs: int) -> float:
    return 1000 * statistics.median(seconds_of(partial(completed, command)) for _ in range(runs))
