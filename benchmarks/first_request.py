"""Each real client's first request: as it comes, with the gateway, and with a lane in either mode.

    python -m benchmarks.first_request --clients FOLDER --catalogs FOLDER [--json]

`--clients` holds `claude`, `codex`, `opencode`, `gemini` and `node`. `--catalogs` holds a saved `tools/list` reply per
server, as NAME.json. Every figure is `tooltare measure -- CLIENT`, run in a throwaway home with no network.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.first_request_rig import TOOLTARE, Rig

REFERENCE_SET = (
    *("context7", "fetch", "filesystem", "github", "google-maps", "kubernetes", "memory", "mongodb", "notion"),
    *("playwright", "postgres", "sequential-thinking", "slack", "time"),
)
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
WAYS = ("as_it_comes", "gateway", "lane_search", "lane_direct")


def replayed(catalogue: Path) -> list[str]:
    return [sys.executable, "-IS", str(Path(__file__).with_name("first_request_server.py")), str(catalogue)]


def measure_case(root: Path, binaries: Path, catalogues: list[Path], command: list[str], tools: list[str]) -> dict:
    """The bill of each way. `gateway` is a lane that keeps everything, so only the servers' place changes."""
    rig = Rig(root, binaries, command[0], {path.stem: replayed(path) for path in catalogues})
    lane = {"tools": tools, "builtins": ["files", "shell"], "skills": []}
    rig.configure({"lanes": {"gateway": {}, "lane_search": lane, "lane_direct": lane | {"mode": "direct"}}})
    bills = {}
    for way in WAYS[1:]:
        done = rig.run(*TOOLTARE, "measure", "--json", "--lane", way, "--", *command)
        if done.returncode:
            raise SystemExit(f"{' '.join(command)}, {way}: {done.stderr}")
        bills[way] = json.loads(done.stdout)
    return {"as_it_comes": bills["gateway"]["before"]} | bills


def shrink(bills: dict, way: str) -> float:
    return 1 - bills[way]["total_tokens"] / bills["as_it_comes"]["total_tokens"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clients", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--catalogs", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--servers", nargs="+", default=REFERENCE_SET, metavar="NAME")
    parser.add_argument("--tools", nargs="+", default=CODING_TOOLS, metavar="PATTERN", help="the lane's MCP tools")
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    catalogues = [args.catalogs.absolute() / f"{name}.json" for name in args.servers]
    if missing := [str(path) for path in catalogues if not path.is_file()]:
        parser.error(f"missing: {', '.join(missing)}")
    if not args.json:
        print("| Client | Model | Basis | As it comes | Gateway | Lane, search | Lane, direct |\n" + "|---" * 7 + "|")
    for case in args.cases:
        with tempfile.TemporaryDirectory() as root:
            bills = measure_case(Path(root), args.clients.absolute(), catalogues, CASES[case], args.tools)
        row = {"case": case, "model": bills[WAYS[0]]["model"], "basis": bills[WAYS[0]]["basis"]}
        tokens = {way: bills[way]["total_tokens"] for way in WAYS}
        cells = [f"{tokens[way]:,}" + (f" ({-shrink(bills, way):+.1%})" if way != WAYS[0] else "") for way in WAYS]
        print(json.dumps(row | tokens) if args.json else f"| {' | '.join([*row.values(), *cells])} |", flush=True)


if __name__ == "__main__":
    main()
