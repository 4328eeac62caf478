"""How long `tooltare report` takes on a large made-up store, as a whole process."""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tooltare.store import calls, turns
from tooltare.store.database import open_store

TURNS_PER_SESSION = 50
TOOLS = [(f"server{server}", f"tool_{tool}") for server in range(14) for tool in range(13)]


def fill(path: Path, turn_count: int, call_count: int) -> None:
    """Each turn makes one gateway call that the recording also saw. The other calls are in the log alone."""
    draw, now = random.Random(0), time.time()
    definitions = [
        {"name": "__".join(name), "description": f"Runs {name[1]}. " * 20, "inputSchema": {}} for name in TOOLS
    ]
    with open_store(path) as store:
        calls.put_tool_list(store, "listed", json.dumps(definitions[:4]).encode())
        calls.put_tool_list(store, "served", json.dumps(definitions).encode())

        def logged(session: str, when: float) -> calls.Call:
            outcome, size = draw.choices(("ok", "tool_error"), (19, 1))[0], draw.randrange(100, 8000)
            return calls.Call(session, when, "call", *draw.choice(TOOLS), outcome, 0.1, 80, size, size)

        def gateway(name: str, client: str) -> float:
            start = now - draw.uniform(1, 80) * 86_400
            calls.put_session(
                store, calls.GatewaySession(name, start, client, None, "search", "/p", "listed", "served")
            )
            return start

        for number in range(turn_count // TURNS_PER_SESSION):
            name = f"recorded{number}"
            start = gateway(name, "opencode")
            turns.put_session(store, turns.RecordedSession(name, start, "opencode", None, "/p"))
            base = turns.put_base(store, [turns.Entry("mcp_tools", *tool, 100 + number) for tool in TOOLS])
            for at in range(TURNS_PER_SESSION):
                when, total = start + 20 * at, 30_000 + 1500 * at
                call = logged(name, when + 5)
                rest = tuple(turns.Entry("tool_results", *tool, 1500) for tool in TOOLS[: min(at, 20)])
                sizes = {"total_tokens": total, "base_tokens": 30_000, "base_digest": base, "rest": rest}
                usage = turns.Reported(total, 200, total - 1600, 1500)
                known = {"model": "claude-sonnet-4-5", "status": 200, "basis": "reported", "ceiling": 200_000}
                turns.add_turn(store, turns.Turn(session=name, thread="t", time=when, reported=usage, **sizes, **known))
                names = ("tooltare_call_tool_read", "tooltare", "call_tool_read")
                subject = f"{call.server}.{call.tool}"
                turns.put_calls(store, [turns.TurnCall(name, str(at), when, *names, "ok", 900, subject)])
                calls.add_calls(store, [call])
        for number in range((call_count - turn_count) // 100):
            start = gateway(f"logged{number}", "an agent")
            calls.add_calls(store, (logged(f"logged{number}", start + at) for at in range(100)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=10_000)
    parser.add_argument("--calls", type=int, default=100_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        fill(Path(home, "state", "store.db"), args.turns, args.calls)
        variables = {"PATH": os.environ["PATH"], "TOOLTARE_HOME": home, "HOME": home}
        for options in ([], ["--json"], ["--html", "page.html"]):
            seconds = []
            for _ in range(5):
                start = os.times()
                command = [sys.executable, "-m", "tooltare", "report", *options]
                subprocess.run(command, env=variables, cwd=home, check=True, stdout=subprocess.DEVNULL)
                spent = [after - before for before, after in zip(start, os.times(), strict=True)]
                seconds.append((spent[4], spent[2] + spent[3]))
            wall, cpu = map(statistics.median, zip(*seconds, strict=True))
            print(f"{' '.join(['report', *options])}: median {wall:.2f} s, of which {cpu:.2f} s on the processor")


if __name__ == "__main__":
    main()
