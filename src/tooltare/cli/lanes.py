"""`tooltare lanes list|show|suggest`, and `tooltare run`, which starts a client with only one lane's tools."""

import os
import sys
import time
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from tooltare.cli.options import add_config, add_json, add_lane, add_sessions, add_yes
from tooltare.cli.output import agreed, progress, show, show_json
from tooltare.errors import TooltareError

if TYPE_CHECKING:
    from tooltare.clients.transcripts import Session

RUN_EXAMPLE = "`tooltare run --lane coding -- claude`"


def lanes_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)

    def add_action(name: str, summary: str) -> ArgumentParser:
        return actions.add_parser(name, help=summary, description=f"{summary}.")

    listing = add_action("list", "List the lanes in the config")
    showing = add_action("show", "Start a lane's servers, and list and price its tools")
    showing.add_argument("name", metavar="LANE")
    suggesting = add_action("suggest", "Derive a lane from past sessions")
    suggesting.add_argument(
        "name", nargs="?", default="suggested", metavar="LANE", help="its name (default: suggested)"
    )
    suggesting.add_argument("--here", action="store_true", help="only the sessions in this folder and below")
    suggesting.add_argument("--lane", help="only the sessions that ran with this lane; `none` for those without one")
    add_sessions(suggesting)
    suggesting.add_argument("--write", action="store_true", help="add it to tooltare.toml, after asking")
    add_yes(suggesting)
    for action in (showing, suggesting):
        action.add_argument("--model", help="price the tools for this model")
    for action in (listing, showing, suggesting):
        add_config(action)
        add_json(action)


def run_lanes(args: Namespace) -> int:
    return {"list": _list, "show": _show, "suggest": _suggest}[args.action](args)


def _list(args: Namespace) -> int:
    import msgspec

    from tooltare.config.load import load_settings
    from tooltare.report.lanes import print_lanes

    settings = load_settings(args.config)
    if args.json:
        lanes = settings.lanes.items()
        show_json({"lanes": [{"name": name, **msgspec.structs.asdict(lane)} for name, lane in lanes]})
    else:
        print_lanes(settings)
    return 0


def _show(args: Namespace) -> int:
    import asyncio

    from tooltare.audit.lanes import bill_of_lane
    from tooltare.models.model import DEFAULT_MODEL, model_named
    from tooltare.report.lanes import print_lane

    bill = asyncio.run(bill_of_lane(args.name, args.config, model_named(args.model or DEFAULT_MODEL)))
    (show_json if args.json else print_lane)(bill)
    return 0


def _suggest(args: Namespace) -> int:
    import asyncio

    import msgspec
    import tomlkit

    from tooltare.audit.lanes import lane_change, suggest_lane
    from tooltare.edits.journal import apply
    from tooltare.report.lanes import suggestion_lines

    sessions = _sessions(args)
    if not any(session.calls for session in sessions):
        where = f" with the lane {args.lane!r}" if args.lane else ""
        reason = f"There is too little evidence for a lane: no tool was called{where} in the last {args.days} days."
        (progress if args.json else show)(reason)
        if args.json:
            show_json({"name": args.name, "lane": None, "sessions": len(sessions), "enough": False, "written": False})
        return int(args.write)
    found = asyncio.run(suggest_lane(args.name, sessions, args.config, args.model))
    with redirect_stdout(sys.stderr) if args.json else nullcontext():
        show(tomlkit.dumps({"lanes": {args.name: msgspec.to_builtins(found.lane)}}))
        show("\n".join(suggestion_lines(found)))
        change = args.write and lane_change(args.name, found.lane, args.config)
        if written := change and agreed([change], f"Write the lane {args.name!r}?", args.yes):
            apply(f"lanes suggest {args.name}", [change])
            show(
                f"Use it with `tooltare run --lane {args.name} -- {found.client}`. `tooltare undo` takes it out again."
            )
    if args.json:
        show_json(found.to_json() | {"written": written})
    return int(args.write and not written)


def _sessions(args: Namespace) -> list["Session"]:
    from tooltare.clients.registry import client_named
    from tooltare.history.selection import NO_LANE
    from tooltare.history.sessions import read_sessions
    from tooltare.history.tally import DAY, Tally

    client = args.client and client_named(args.client).name
    sessions = [s for s in read_sessions(since=time.time() - args.days * DAY) if client in (None, s.client)]
    sessions = [session for session in sessions if args.lane in (None, session.lane or NO_LANE)]
    return list(Tally(sessions).within(Path.cwd().resolve()).sessions) if args.here else sessions


def run_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- CLIENT [ARG...]"
    add_lane(parser)
    parser.add_argument("--print", action="store_true", help="show the launch, and don't start the client")
    parser.add_argument("--strict", action="store_true", help="fail if the lane is unknown or can't be applied")
    add_config(parser)


def run_run(args: Namespace) -> int:
    import asyncio

    from tooltare.launch.launcher import described, log_launch, with_lane
    from tooltare.launch.process import attached

    if not args.client_command:
        raise TooltareError(f"Name the client after `--`, as in {RUN_EXAMPLE}.")
    if not (lane := args.lane or os.environ.get("TOOLTARE_LANE")):
        raise TooltareError(f"Name a lane, as in {RUN_EXAMPLE}. `tooltare lanes list` shows yours.")
    with with_lane(args.client_command, lane, args.config, strict=args.strict) as launch:
        for note in launch.notes:
            progress(f"tooltare: {note}")
        if args.print:
            show(described(launch))
            return 0
        log_launch(launch)
        return asyncio.run(attached(launch))
