"""`tooltare serve`: run the gateway. A client waits for this start, so every import that can wait does."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from tooltare.cli import options
from tooltare.errors import TooltareError

if TYPE_CHECKING:
    from tooltare.gateway.runtime import Runtime


def serve_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser)
    options.add_lane(parser)
    parser.add_argument("--mode", choices=("search", "direct"), help="four tools, or every tool listed as it is")
    parser.add_argument("--no-prefix", action="store_true", help="list tools under their own names, without `server__`")
    parser.add_argument("--http", metavar="HOST:PORT", help="serve many clients over HTTP, not one over stdio")
    parser.add_argument("--no-auth", action="store_true", help="with --http on loopback, need no token")
    parser.add_argument("--deny", action="append", default=[], metavar="PATTERN", help="add a deny rule (repeatable)")
    parser.add_argument("--max-chars", type=int, metavar="N", help="shorten results at N characters, if that is sooner")
    parser.add_argument("--client", metavar="NAME", help="keep away from what this client's own rules protect")
    parser.add_argument("--project", type=Path, metavar="DIR", help="serve this project, whatever the working folder")
    parser.add_argument("--unlogged", action="store_true", help="write nothing to the log (or TOOLTARE_UNLOGGED=1)")


def run_serve(args: Namespace) -> int:
    from tooltare.gateway.own_process import run_loop

    if args.no_auth and not args.http:
        raise TooltareError("--no-auth goes with --http HOST:PORT.")
    if args.max_chars is not None and args.max_chars <= 0:
        raise TooltareError("--max-chars must be above 0. To never shorten, set `max_chars = 0` under [results].")
    runtime = _runtime(args)
    if args.http:
        from tooltare.cli.output import progress
        from tooltare.gateway.http import HttpServer

        server = HttpServer(
            runtime, args.http, args.lane, args.mode, prefix=not args.no_prefix, needs_token=not args.no_auth
        )
        run_loop(server.serve(progress))
    else:
        from tooltare.gateway import service
        from tooltare.gateway.gateway import Gateway
        from tooltare.gateway.scope import Scope

        scope = Scope.chosen(runtime.settings, args.lane, args.mode, prefix=not args.no_prefix)
        run_loop(service.serve_stdio(Gateway(scope, runtime=runtime)))
    return 0


def _runtime(args: Namespace) -> "Runtime":
    from tooltare.config.load import load_settings, overridden
    from tooltare.gateway.runtime import Runtime
    from tooltare.gateway.trial import TrialGuard
    from tooltare.tools.names import RESERVED_SERVER

    project = args.project
    if trial := TrialGuard.from_environment():
        trial.announce(RESERVED_SERVER)
        project = project or Path(trial.project)
    settings = written = load_settings(args.config, folder=project)
    if args.client:
        from tooltare.clients.registry import client_named
        from tooltare.config.guard import guarded

        settings = guarded(written, client_named(args.client), (project or Path.cwd()).resolve())
    return Runtime(
        overridden(settings, args.deny, args.max_chars),
        logged=not (args.unlogged or os.environ.get("TOOLTARE_UNLOGGED") == "1"),
        shared=bool(args.http),
        derived_rules=set(settings.deny) - set(written.deny),
    )
