"""Real OpenCode with the usual servers and a real model in a small window, as it comes and with `fit`.

The client has no network, so the model's server is started beside it, by the command that `--model-server` gives.
"""

import os
import time
from pathlib import Path

from benchmarks.kit.bench import Bench, Skipped
from benchmarks.kit.catalogues import count
from benchmarks.kit.figures import Figures, Table, Target
from benchmarks.kit.processes import TOOLTARE, Failure
from benchmarks.kit.rig import PORT, PROVIDER, Rig
from tooltare.store.database import open_store
from tooltare.store.turns import RecordedTurn, read_turns

CEILING = 16_384
CODE_WORD = "marmalade"
# Two cores take up to ten minutes to read OpenCode's prompt. Without `fit` it is refused unread.
SECONDS = {"record": 60, "fit": 900}
# llama.cpp answers 503 while it loads its model.
_BESIDE_MODEL = f"""
sh -c "$1" >/dev/null 2>&1 &
until curl -sf {PROVIDER}/health >/dev/null; do kill -0 $! || exit; sleep 0.5; done
shift; "$@"
"""


async def run(bench: Bench) -> Figures:
    if not bench.model_server:
        raise Skipped("it needs --model-server COMMAND")
    rows, passed = [], {}
    for command, seconds in SECONDS.items():
        began = time.monotonic()
        answer, turns = _attempt(bench, bench.model_server, command, seconds)
        passed[command] = CODE_WORD in answer.lower()
        overflows = sum(turn.failure == "overflow" for turn in turns)
        figures = (len(turns), overflows, turns[0].total_tokens, round(time.monotonic() - began))
        outcome = "finished" if passed[command] else "failed"
        rows.append([f"`tooltare {command}`", outcome, *(f"{figure:,}" for figure in figures)])
    caption = f"{bench.upstream_model} in {CEILING:,} tokens, with {count(bench.usual)} MCP tools."
    columns = ["Through", "The task", "Requests", "Refused as too long", "Tokens of the first", "Seconds"]
    only_with_fit = passed["fit"] and not passed["record"]
    target = Target("Tasks that OpenCode finishes in 16,384 tokens only with `fit`", int(only_with_fit), 1, True, "")
    return Figures([Table(caption, columns, rows, labels=2)], [target])


def _attempt(bench: Bench, model_server: str, command: str, seconds: int) -> tuple[str, list[RecordedTurn]]:
    """OpenCode's answer to a question about a file, and the recorded turns."""
    rig = Rig(bench.folder(), bench.needs("clients"), "opencode", bench.replays(bench.usual))
    # A title or a summary would take the slow model's time, and its cache.
    rig.write(rig.config, {"agent": {"title": {"disable": True}}, "compaction": {"auto": False}})
    (rig.root / "tooltare" / "cache").symlink_to(Path(os.environ["TOOLTARE_HOME"], "cache"))
    note = rig.project / "note.txt"
    note.write_text(f"The code word is {CODE_WORD}.\n", "utf-8")
    client = ["opencode", "run", f"Read {note} and tell me the code word."]
    beside = ["sh", "-c", _BESIDE_MODEL, "sh", model_server.format(port=PORT, ceiling=CEILING)]
    done = rig.run(*beside, "timeout", str(seconds), *TOOLTARE, command, "--", *client, timeout=seconds + 120)
    with open_store(rig.root / "tooltare" / "state" / "store.db") as store:
        turns = list(read_turns(store))
    if not turns:
        raise Failure(f"OpenCode sent no request under `{command}`: {done.stderr[-1000:]}")
    print(f"Under `{command}`, OpenCode said:\n{done.stderr[-1000:]}{done.stdout}", flush=True)
    return done.stdout, turns
