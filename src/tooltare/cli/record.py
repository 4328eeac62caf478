"""`tooltare record`: itemise every turn through a proxy in front of the real model."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tooltare.cli import counting, options
from tooltare.errors import TooltareError

DEFAULT_ADDRESS = "127.0.0.1:8787"


def arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- CLIENT [ARG...]\n       %(prog)s [options] --upstream URL"
    parser.add_argument("--upstream", metavar="URL", help="the model's base URL (default: the one the client has)")
    listen = f"a loopback address (default: {DEFAULT_ADDRESS}, or any free port for a client)"
    parser.add_argument("--listen", metavar="HOST:PORT", help=listen)
    parser.add_argument("--keep-bodies", action="store_true", help="also keep the text of requests and replies")
    parser.add_argument("--ceiling", type=counting.positive, metavar="N", help="the context window, if not the model's")
    options.add_config(parser)


def run(args: Namespace) -> int:
    import asyncio

    from tooltare.adopt.launch import client_of, upstream_of
    from tooltare.adopt.load import user_settings
    from tooltare.cli.output import progress
    from tooltare.measure.known_servers import known_servers
    from tooltare.measure.record.address import Upstream, loopback_address
    from tooltare.measure.record.bodies import bodies_dir
    from tooltare.measure.record.exchange import Origin
    from tooltare.measure.record.recording import record_client, record_until_stopped

    command = args.client_command
    if not (command or args.upstream):
        raise TooltareError(
            "Name a client (`tooltare record -- claude`) or a model (`tooltare record --upstream URL`)."
        )
    upstream = Upstream.parse(args.upstream or upstream_of(command), typed=bool(args.upstream))
    listen = loopback_address(args.listen or (":0" if command else DEFAULT_ADDRESS))
    client = client_of(command) if command else None
    origin = Origin(
        client=client.name if client else None,
        lane=os.environ.get("TOOLTARE_LANE") or None,
        project=str(Path.cwd()) if command else None,
        servers=tuple(known_servers(args.config)),
        ceiling=args.ceiling,
        keep_bodies=args.keep_bodies,
        keep_days=user_settings().history.keep_days,
    )
    if args.keep_bodies:
        progress(f"Conversation text is kept in {bodies_dir()}. `tooltare forget` deletes it.")
    if command:
        return asyncio.run(record_client(command, upstream, listen, origin, progress))
    asyncio.run(record_until_stopped(upstream, listen, origin, progress))
    return 0
