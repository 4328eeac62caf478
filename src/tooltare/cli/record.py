"""`tooltare record` and `tooltare fit`: a proxy in front of the real model, which itemises turns or also fits them."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from tooltare.cli import options
from tooltare.errors import TooltareError

if TYPE_CHECKING:
    from tooltare.proxy.address import ModelServer
    from tooltare.proxy.record.exchange import Origin
    from tooltare.settings import Settings

DEFAULT_ADDRESS = "127.0.0.1:8787"


def record_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- CLIENT [ARG...]\n       %(prog)s [options] --upstream URL"
    parser.add_argument("--upstream", metavar="URL", help="the model's base URL (default: the one the client has)")
    listen = f"a loopback address (default: {DEFAULT_ADDRESS}, or any free port for a client)"
    parser.add_argument("--listen", metavar="HOST:PORT", help=listen)
    parser.add_argument("--lane", help="start the client with this lane, or with no client, file the turns under it")
    parser.add_argument("--keep-bodies", action="store_true", help="also keep the text of requests and replies")
    parser.add_argument("--ceiling", type=options.positive, metavar="N", help="the context window, if not the model's")
    options.add_config(parser)


def fit_arguments(parser: ArgumentParser) -> None:
    record_arguments(parser)
    reserve = "tokens of the window to keep free for the reply (default: an eighth, up to 32,000)"
    parser.add_argument("--reserve", type=options.count, metavar="N", help=reserve)


def run_record(args: Namespace) -> int:
    return _run_proxy(args, "record")


def run_fit(args: Namespace) -> int:
    from tooltare.cli.output import progress
    from tooltare.config.load import load_settings, switched_off

    options.check_reserve(args.ceiling, args.reserve)
    settings = load_settings(args.config)
    if switched_off(settings):
        progress("tooltare is switched off, so requests are only recorded.")
        return _run_proxy(args, "fit")
    return _run_proxy(args, "fit", settings, args.reserve)


def _run_proxy(args: Namespace, name: str, fit: "Settings | None" = None, reserve: int | None = None) -> int:
    import asyncio

    from msgspec.structs import replace

    from tooltare.cli.output import progress
    from tooltare.launch.launcher import redirected, upstream_of
    from tooltare.launch.recording import Recording
    from tooltare.proxy.address import ModelServer, listener_for, url_at
    from tooltare.proxy.record.retention import bodies_dir

    command = args.client_command
    if not (command or args.upstream):
        raise TooltareError(f"Name a client (`tooltare {name} -- claude`) or a model (`--upstream URL`).")
    upstream = ModelServer.parse(args.upstream or upstream_of(command), typed=bool(args.upstream))
    origin = _origin(args, upstream)
    with listener_for(upstream, args.listen or (":0" if command else DEFAULT_ADDRESS)) as listener:
        if args.keep_bodies:
            progress(f"Conversation text is kept in {bodies_dir()}. `tooltare forget` deletes it.")
        if not command:
            asyncio.run(Recording(upstream, listener, origin, progress, fit, reserve).until_stopped())
            return 0
        with redirected(command, url_at(listener), lane=args.lane, config=args.config) as launch:
            recording = Recording(upstream, listener, replace(origin, lane=launch.lane), progress, fit, reserve)
            return asyncio.run(recording.of_client(launch))


def _origin(args: Namespace, upstream: "ModelServer") -> "Origin":
    from tooltare.config.convert import known_servers
    from tooltare.config.load import user_settings
    from tooltare.launch.launcher import client_of, model_of
    from tooltare.proxy.record.exchange import Origin
    from tooltare.tools.names import RESERVED_SERVER

    client = client_of(args.client_command) if args.client_command else None
    return Origin(
        client=client.name if client else None,
        lane=args.lane,
        project=str(Path.cwd()) if args.client_command else None,
        servers=(RESERVED_SERVER, *known_servers(args.config)),
        upstream=str(upstream.url),
        ceiling=args.ceiling,
        client_ceiling=model_of(args.client_command).ceiling if client else None,
        keep_bodies=args.keep_bodies,
        keep_days=user_settings().history.keep_days,
    )
