"""What scripts save in tokens and cost in time, through a real `tooltare serve`.

    python -m benchmarks.scripts --data FOLDER --world WORLD.py [--fastmcp PYTHON] [--model NAME] [--json]

`--data` holds `catalogs/NAME.json` and `scripts/scripts.jsonl`. `--world` serves drive, crm, tracker and chat.
Tokens are those of the tool list, the calls and their answers, each counted once; a client sends them again on every
later turn. Timings take turns between the gateways, so that both meet the same load.
"""

import argparse
import hashlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.first_request import REFERENCE_SET, replayed
from benchmarks.first_request_rig import TOOLTARE
from benchmarks.scripts_rows import rows
from tooltare.measure.pricing import price_tools, tools_basis
from tooltare.tokens.models import DEFAULT_MODEL, model_named

HERE = Path(__file__).parent
WORLD = ("drive", "crm", "tracker", "chat")
RECORD = {"object_type": "SalesMeeting", "record_id": "00Q5f000001abcXYZ"}
SEARCHES = ("get a document from drive", "update a crm record")
COPY = f"""doc = await drive.get_document(document_id="transcript")
print(await crm.update_record(object_type="{RECORD["object_type"]}", record_id="{RECORD["record_id"]}", \
data={{"Notes": doc["content"]}}))"""
# What is summed: the server, its arguments, and how many timed rounds. The world builds its rows anew for each call.
SUMS = {
    "4,000 rows, world": ("crm", {"soql": "SELECT Amount FROM Opportunity"}, 30),
    "4,000 rows, replayed": ("rows", {"count": 4_000}, 30),
    "400,000 rows, replayed": ("rows", {"count": 400_000}, 3),
}
TOTAL = 'sum(row["Amount"] or 0 for row in rows)'


class Session:
    """An MCP client that does no more than it must, so that it adds little to a timing."""

    def __init__(self, stack, command, home):
        environment = os.environ | {"HOME": home, "TOOLTARE_HOME": home, "FASTMCP_CHECK_FOR_UPDATES": "off"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = stack.enter_context(subprocess.Popen(command, env=environment, cwd=home, **pipes))
        stack.callback(self.process.stdin.close)
        self.count = 0
        client = {"name": "benchmark", "version": "1"}
        self.request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
        self.send({"method": "notifications/initialized"})
        self.tools = self.request("tools/list", {})["tools"]

    def send(self, message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def request(self, method, params):
        self.count += 1
        self.send({"id": self.count, "method": method, "params": params})
        replies = map(json.loads, self.process.stdout)
        return next(reply for reply in replies if reply.get("id") == self.count and "method" not in reply)["result"]

    def call(self, name, arguments):
        result = self.request("tools/call", {"name": name, "arguments": arguments})
        return "\n".join(block["text"] for block in result["content"])


def write_config(path, servers):
    entries = {name: {"command": command[0], "args": command[1:]} for name, command in servers.items()}
    path.write_text(json.dumps({"mcpServers": entries}), encoding="utf-8")
    return str(path)


def copy_costs(gateway, direct, model):
    """The tokens of copying the transcript from drive to crm, by script and by direct calls."""

    def cost(session, name, arguments):
        answer = session.call(name, arguments)
        return model.count(name + json.dumps(arguments, ensure_ascii=False)), model.count(answer), answer

    searches = [cost(gateway, "retrieve_tools", {"query": query}) for query in SEARCHES]
    script = cost(gateway, "call_tool_write", {"code": COPY})
    read = cost(direct, "drive__get_document", {"document_id": "transcript"})
    data = {"Notes": json.loads(read[2])["content"]}
    write = cost(direct, "crm__update_record", RECORD | {"data": data})
    digest = hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
    found = "drive.get_document(" in searches[0][2] and "crm.update_record(" in searches[1][2]
    by_script = {
        "tool list": sum(price_tools(gateway.tools, model, "tooltare")),
        "searches": sum(asked + answered for asked, answered, _ in searches),
        "calls": script[0],
        "answers": script[1],
    }
    by_calls = {
        "tool list": sum(price_tools(direct.tools, model)),
        "searches": 0,
        "calls": read[0] + write[0],
        "answers": read[1] + write[1],
    }
    return {
        "model": model.name,
        "basis": tools_basis(model),
        "characters": len(data["Notes"]),
        "tools": len(direct.tools),
        "correct": found and digest in script[2] and digest in write[2],
        "script": by_script | {"total": sum(by_script.values())},
        "direct": by_calls | {"total": sum(by_calls.values())},
    }


def sample_results(gateway, path):
    samples = [json.loads(line) for line in path.read_bytes().splitlines()]
    wrong = [s["id"] for s in samples if gateway.call("call_tool_destructive", {"code": s["code"]}) != s["stdout"]]
    return {"scripts": len(samples), "wrong": wrong}


def sum_times(gateway, peer, direct, server, arguments, rounds):
    """Median milliseconds after one round of warming up, or the error of a gateway that gives no right answer."""
    source = rows(arguments["count"]) if server == "rows" else json.loads(direct.call("crm__query", arguments))
    expected = str(sum(row["Amount"] or 0 for row in source))
    del source
    ours = f"rows = await servers.{server}.query(**{arguments})\nprint({TOTAL})"
    theirs = f'import json\nrows = json.loads(await call_tool("{server}_query", {arguments}))\nreturn {TOTAL}'
    runs = {"tooltare": (gateway, "call_tool_read", ours)} | ({"fastmcp": (peer, "execute", theirs)} if peer else {})
    times, errors = {name: [] for name in runs}, {}
    for _ in range(1 + rounds):
        for name, (session, tool, code) in runs.items():
            if name not in errors:
                began = time.perf_counter()
                answer = session.call(tool, {"code": code}).strip()
                times[name].append((time.perf_counter() - began) * 1000)
                if answer != expected:
                    errors[name] = answer[:100]
    return {name: errors.get(name) or round(statistics.median(times[name][1:]), 1) for name in runs}


def measure(data, world, fastmcp=None, model=DEFAULT_MODEL):
    with ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory())
        servers = {name: replayed(data / "catalogs" / f"{name}.json") for name in REFERENCE_SET}
        servers |= {name: [sys.executable, str(world), name] for name in WORLD}
        serve = [*TOOLTARE, "serve", "--config", write_config(Path(home, "all.json"), servers)]
        gateway, direct = Session(stack, serve, home), Session(stack, [*serve, "--mode", "direct"], home)
        figures = {
            "copy": copy_costs(gateway, direct, model_named(model)),
            "samples": sample_results(gateway, data / "scripts" / "scripts.jsonl"),
        }
        two = {"crm": servers["crm"], "rows": [sys.executable, str(HERE / "scripts_rows.py")]}
        config = write_config(Path(home, "two.json"), two)
        summing = Session(stack, [*TOOLTARE, "serve", "--config", config], home)
        peer = fastmcp and Session(stack, [str(fastmcp), str(HERE / "scripts_fastmcp.py"), config], home)
        return figures | {"sums_ms": {name: sum_times(summing, peer, direct, *case) for name, case in SUMS.items()}}


def show(figures):
    copy, samples = figures["copy"], figures["samples"]
    print(f"Copying {copy['characters']:,} characters, with {copy['tools']} tools ({copy['model']}, {copy['basis']})")
    print(f"  {'tokens':<10}{'script':>10}{'direct':>10}")
    for part, tokens in copy["script"].items():
        print(f"  {part:<10}{tokens:>10,}{copy['direct'][part]:>10,}")
    print(f"  The searches found both tools and the digests match: {'yes' if copy['correct'] else 'NO'}")
    right = samples["scripts"] - len(samples["wrong"])
    print(f"Scripts that print what CPython does: {right} of {samples['scripts']}", *samples["wrong"])
    print("Summing a column, median ms")
    for name, times in figures["sums_ms"].items():
        print(f"  {name:<24}", "   ".join(f"{gateway} {value!r}" for gateway, value in times.items()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--world", type=Path, required=True)
    parser.add_argument("--fastmcp", type=Path, help="a Python that has fastmcp[code-mode]")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    figures = measure(args.data.resolve(), args.world.resolve(), args.fastmcp and args.fastmcp.absolute(), args.model)
    if args.json:
        print(json.dumps(figures, indent=2))
    else:
        show(figures)
    summed = all(isinstance(times["tooltare"], float) for times in figures["sums_ms"].values())
    return 0 if figures["copy"]["correct"] and not figures["samples"]["wrong"] and summed else 1


if __name__ == "__main__":
    sys.exit(main())
