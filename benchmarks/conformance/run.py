"""Run the official MCP conformance suite against tooltare, for both eras. Exits 0 when all that they require passes.

`client` tests the upstream side and OAuth. `server` tests the gateway, with the suite's fixture behind it.
The suite's mock servers listen on every address, so run this in a network namespace that has only loopback.
"""

import argparse
import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

REVISIONS = ("2025-11-25", "2026-07-28")
START_SECONDS = 60
# The suite starts all of a revision's clients at once, and each may import the SDK.
CLIENT_MILLISECONDS = 300_000


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("side", choices=("client", "server"))
    parser.add_argument("--suite", default="conformance", help="the suite's command (default: %(default)s)")
    parser.add_argument("--revision", action="append", choices=REVISIONS, help="only this one")
    parser.add_argument("--scenario", help="only this one")
    parser.add_argument("--output", type=Path, metavar="DIR", help="keep the result of each check here")
    parser.add_argument("--fixture", metavar="COMMAND", help="start the fixture with this (default: it is running)")
    parser.add_argument("--fixture-url", default="http://127.0.0.1:3001/mcp", help="default: %(default)s")
    return parser.parse_args()


@contextmanager
def serving(command, url, **options):
    """Run a server until the block ends. The block begins once it listens."""
    address = urlsplit(url)
    with subprocess.Popen(command, **options) as process:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not listens(address.hostname, address.port):
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{shlex.join(command)} did not start listening at {url}.")
                time.sleep(0.1)
            yield
        finally:
            process.terminate()


def listens(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def start_gateway(stack, args):
    """The URL of a new gateway with the fixture as its one server."""
    if args.fixture:
        stack.enter_context(serving(shlex.split(args.fixture), args.fixture_url, stdout=subprocess.DEVNULL))
    home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    config = home / "tooltare.toml"
    config.write_text(f"[servers.fixture]\nurl = {json.dumps(args.fixture_url)}\n", encoding="utf-8")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [sys.executable, "-m", "tooltare", "serve", "--config", str(config), "--http", address, "--no-auth"]
    command += ["--mode", "direct", "--no-prefix"]
    url = f"http://{address}/mcp"
    stack.enter_context(serving(command, url, env=os.environ | {"TOOLTARE_HOME": str(home)}))
    return url


def passes(args, revision):
    command = [*shlex.split(args.suite), args.side]
    command += ["--scenario", args.scenario, "--spec-version"] if args.scenario else ["--requirements"]
    command += [revision]
    if args.output:
        command += ["--output-dir", str(args.output / f"{args.side}-{revision}")]
    with ExitStack() as stack:
        if args.side == "server":
            command += ["--url", start_gateway(stack, args)]
        else:
            client = shlex.join([sys.executable, str(Path(__file__).with_name("client.py"))])
            command += ["--command", client, "--timeout", str(CLIENT_MILLISECONDS)]
        return subprocess.run(command, stdin=subprocess.DEVNULL).returncode == 0


def main():
    args = arguments()
    verdicts = {revision: passes(args, revision) for revision in args.revision or REVISIONS}
    for revision, passed in verdicts.items():
        print(f"{args.side} {revision}: {'passed' if passed else 'FAILED'}")
    return 0 if all(verdicts.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
