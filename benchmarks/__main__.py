"""Measure tooltare beside its peers, print the tables, and write them into docs/benchmarks.md.

Exits with 1 if a section failed or found a fault, and with 2 on bad input. A missed target is only reported.
"""

import argparse
import importlib
import signal
import sys
import traceback
from pathlib import Path

import msgspec
from filelock import FileLock

from benchmarks.kit.bench import Bench, Skipped, throwaway_user
from benchmarks.kit.catalogues import demo_catalogues, read_catalogues
from benchmarks.kit.figures import Figures, body, bullets, markdown, targets_table
from benchmarks.kit.page import PAGE, Conditions, publish
from benchmarks.kit.peers import Peers
from benchmarks.kit.processes import Failure
from tooltare.errors import TooltareError
from tooltare.gateway.own_process import run_loop
from tooltare.models.model import DEFAULT_MODEL, model_named
from tooltare.tools.search.model import find_model

HERE = Path(__file__).parent
SECTIONS = {
    "task-success": "tasks that a real model gets right under each cut (needs --upstream)",
    "standing": "tokens of the tool list, at three sizes",
    "sessions": "where the gateway stops paying, at best",
    "bulk": "copying a transcript and summing rows",
    "first-requests": "what real clients send (needs --clients)",
    "fit-picks": "how often `fit` offers the right tool unasked (needs --search-sets)",
    "fit-replay": "real sessions' sizes through `fit`, under a hard ceiling (needs --sessions)",
    "fit-opencode": "real OpenCode and a real model in 16,384 tokens (needs --clients and --model-server)",
    "fit-proxy": "time, tokens and prefix breaks of `fit` and of headroom",
    "doctor": "what a split takes out of long instruction files (needs --instructions)",
    "latency": "time added to a call over stdio, and calls per second",
    "http": "time added to a call over HTTP",
    "start": "time to the first tool list, and memory",
    "commands": "every command, at two sizes",
    "transcripts": "the commands that read transcripts, on up to 500 MB (needs --transcripts)",
    "tools": "the gateway's tools and `fit`, over stdio, HTTP and the Python API",
    "stalls": "how long small calls wait behind heavy work",
    "crowd": "200 HTTP clients of each era for a minute",
    "soak": "100,000 calls and scripts while servers fail, and ten gateways on one store",
    "replicas": "three replicas while one dies and Redis restarts (needs redis-server and nginx)",
    "retrieval": "how often search finds the right tool (needs --search-sets)",
    "retrieval-speed": "search among thousands of tools (needs --search-sets)",
    "token-error": "counts against providers' own (needs --requests)",
    "record": "time that `tooltare record` adds to a reply",
}
MATERIAL = {
    "tasks": "a task file for task-success, in place of the held-out ones",
    "trials": "keeps the trials of task-success, so that it can be run in slices",
    "clients": "holds the programs claude, codex, opencode, gemini and node",
    "search-sets": "holds a folder for each labelled set, with tools.jsonl and queries.jsonl",
    "sessions": "holds shapes.jsonl, with the sizes of every step of real sessions",
    "instructions": "holds long instruction files, as .md",
    "requests": "holds .jsonl files of recorded requests and their usage",
    "transcripts": "a home folder with transcripts, which are only read",
}
FILES = ("tasks",)  # the rest of the material is folders


def _path(word: str) -> Path:
    return Path(word).expanduser().resolve()


def arguments() -> argparse.Namespace:
    listed = "\n".join(f"  {name:<17}{words}" for name, words in SECTIONS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=f"sections:\n{listed}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help="only these")
    add(
        "--catalogs",
        type=_path,
        metavar="FOLDER",
        help="what `tooltare audit --save` wrote (default: the demo's four servers)",
    )
    for option, words in MATERIAL.items():
        add(f"--{option}", type=_path, metavar="FILE" if option in FILES else "FOLDER", help=words)
    add("--model", default=DEFAULT_MODEL, help="count tokens for this model (default: %(default)s)")
    add("--upstream", metavar="URL", help="a real model's Chat Completions API, for task-success")
    add("--model-server", metavar="COMMAND", help="serves that model on {port} with {ceiling}, for fit-opencode")
    add("--upstream-model", default="SmolLM3-3B", metavar="NAME", help="its name (default: %(default)s)")
    slices = "run only this part of task-success, such as fit or gateway=1-11 (repeatable)"
    add("--run", action="append", default=[], metavar="VARIANT[=TASKS]", help=slices)
    add("--no-peers", action="store_true", help="measure tooltare alone")
    add("--quick", action="store_true", help="few rounds and small inputs: a check of the harness, not a measurement")
    add(
        "--print", action="store_true", help="write no page (implied by --quick and --no-peers, unless --page is given)"
    )
    add("--page", type=_path, metavar="FILE", help="write into this copy of docs/benchmarks.md")
    add(
        "--cache",
        type=_path,
        metavar="FOLDER",
        default=HERE / ".cache",
        help="keeps the peers and the search model between runs",
    )
    args = parser.parse_args()
    if unknown := [name for name in args.sections if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]!r}. Choose from: {', '.join(SECTIONS)}")
    for option in ("catalogs", *MATERIAL):
        kind, is_that = ("file", Path.is_file) if option in FILES else ("folder", Path.is_dir)
        if (path := vars(args)[option.replace("-", "_")]) and not is_that(path):
            parser.error(f"--{option}: {path} is not a {kind}")
    if args.page and not args.page.is_file():
        parser.error(f"--page: {args.page} is not a file. Copy docs/benchmarks.md there")
    return args


def measure(name: str, bench: Bench) -> Figures:
    section = importlib.import_module(f"benchmarks.sections.{name.replace('-', '_')}")
    conditions = Conditions(name)
    figures = conditions.added_to(run_loop(section.run(bench)))
    search = "" if find_model(None) else " The search model was not there, so any search was lexical."
    return msgspec.structs.replace(figures, conditions=figures.conditions + search)


def show(figures: Figures) -> None:
    targets = markdown(targets_table(figures.targets)) if figures.targets else ""
    lost = f"Where tooltare loses:\n{bullets(figures.losses)}" if figures.losses else ""
    print("\n\n".join(filter(None, [body(figures), targets, lost])), flush=True)


def run(args: argparse.Namespace) -> int:
    catalogues = read_catalogues(args.catalogs) if args.catalogs else None
    model, peers = model_named(args.model), None if args.no_peers else Peers(args.cache / "peers")
    args.cache.mkdir(parents=True, exist_ok=True)
    if peers:
        peers.install()
    material = {option: vars(args)[option.replace("-", "_")] for option in MATERIAL}
    page = args.page or (None if args.quick or args.no_peers else PAGE)
    failed = False
    with throwaway_user(args.cache / "model") as scratch:
        bench = Bench(
            scratch,
            catalogues or demo_catalogues(scratch),
            model,
            peers,
            args.quick,
            material,
            args.upstream,
            args.upstream_model,
            args.run,
            args.model_server,
        )
        for name in args.sections or SECTIONS:
            print(f"\n## {name}\n", flush=True)
            try:
                figures = measure(name, bench)
            except Skipped as reason:
                print(f"Skipped: {reason}.")
                continue
            except Exception as error:  # the other sections are still worth their minutes
                print(f"Failed: {error if isinstance(error, Failure | TooltareError) else traceback.format_exc()}")
                failed = True
                continue
            show(figures)
            failed |= bool(figures.faults)
            if page and not args.print:
                with FileLock(args.cache / "page.lock"):  # sections that only count tokens may run side by side
                    publish(page, {name: figures})
    return int(failed)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the scratch folder goes too
    try:
        sys.exit(run(arguments()))
    except (Failure, TooltareError) as error:
        print(f"benchmarks: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
