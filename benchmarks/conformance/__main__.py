"""Run the official MCP conformance suite against tooltare, for both eras. Exits 0 when all that they require passes.

`client` tests the upstream side and OAuth. `server` tests the gateway, with the suite's fixture behind it.
A whole run of both sides writes its verdicts into docs/benchmarks.md.
The suite's mock servers listen on every address, so run this in a network namespace that has only loopback.
"""

import argparse
import asyncio
import json
import shlex
import subprocess
import sys
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

from benchmarks.kit.figures import Figures, Table
from benchmarks.kit.fronts import ERAS, listening
from benchmarks.kit.page import PAGE, Conditions, publish
from benchmarks.kit.processes import LOOPBACK, TOOLTARE, Failure, free_port

SIDES = ("client", "server")
FIXTURE_PORT = 3001
# The suite starts all of a revision's clients at once, and each may import the SDK.
CLIENT_MILLISECONDS = 300_000


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.conformance", description=__doc__)
    parser.add_argument("side", nargs="?", choices=SIDES, help="only this one")
    parser.add_argument("--suite", default="conformance", help="the suite's command (default: %(default)s)")
    parser.add_argument("--revision", action="append", choices=list(ERAS), help="only this one")
    parser.add_argument("--scenario", help="only this one")
    parser.add_argument("--output", type=Path, metavar="DIR", help="keep the result of each check here")
    parser.add_argument("--fixture", metavar="COMMAND", help="start the fixture with this (default: it is running)")
    parser.add_argument("--fixture-port", type=int, default=FIXTURE_PORT, help="default: %(default)s")
    return parser.parse_args()


async def start_gateway(stack: AsyncExitStack, args: argparse.Namespace) -> str:
    """The URL of a new gateway with the fixture as its one server."""
    if args.fixture:
        await stack.enter_async_context(listening(shlex.split(args.fixture), args.fixture_port))
    home, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port()
    config = home / "tooltare.toml"
    url = json.dumps(f"http://{LOOPBACK}:{args.fixture_port}/mcp")
    config.write_text(f"[servers.fixture]\nurl = {url}\n", encoding="utf-8")
    command = [*TOOLTARE, "serve", "--config", str(config), "--http", f"{LOOPBACK}:{port}", "--no-auth"]
    command += ["--mode", "direct", "--no-prefix"]
    return (await stack.enter_async_context(listening(command, port, variables={"TOOLTARE_HOME": str(home)}))).url


async def passes(args: argparse.Namespace, side: str, revision: str) -> bool:
    command = [*shlex.split(args.suite), side]
    command += ["--scenario", args.scenario, "--spec-version"] if args.scenario else ["--requirements"]
    command += [revision]
    if args.output:
        command += ["--output-dir", str(args.output / f"{side}-{revision}")]
    async with AsyncExitStack() as stack:
        if side == "server":
            command += ["--url", await start_gateway(stack, args)]
        else:
            client = shlex.join([sys.executable, str(Path(__file__).with_name("client.py"))])
            command += ["--command", client, "--timeout", str(CLIENT_MILLISECONDS)]
        suite = await asyncio.create_subprocess_exec(*command, stdin=subprocess.DEVNULL)
        return await suite.wait() == 0


def main() -> int:
    args, conditions = arguments(), Conditions("conformance")
    runs = [(side, revision) for side in ([args.side] if args.side else SIDES) for revision in args.revision or ERAS]
    try:
        verdicts = {run: "passed" if asyncio.run(passes(args, *run)) else "FAILED" for run in runs}
    except (Failure, OSError) as error:
        sys.exit(f"conformance: {error}")
    for (side, revision), verdict in verdicts.items():
        print(f"{side} {revision}: {verdict}")
    if not (args.side or args.revision or args.scenario):
        rows = [[f"As a {side}", *(verdicts[side, revision] for revision in ERAS)] for side in SIDES]
        publish(PAGE, {"conformance": conditions.added_to(Figures([Table("", ["", *ERAS], rows)]))})
    return int("FAILED" in verdicts.values())


if __name__ == "__main__":
    sys.exit(main())
