"""`tooltare search`, `call`, `script`, `stubs`, `status` and `accept`: use a gateway from the terminal."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING

from tooltare.cli import options
from tooltare.cli.output import progress, show, show_json
from tooltare.errors import TooltareError
from tooltare.files import decode, read_text
from tooltare.text import plural, printable

if TYPE_CHECKING:
    from tooltare.gateway.gateway import Gateway
    from tooltare.gateway.health import Health
    from tooltare.gateway.protocol.result import ToolResult

CLIENT = "shell"


def search_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("query", metavar="QUERY", nargs="+", help="a task, a server's name, or exact tool names")
    parser.add_argument("--explain", action="store_true", help="show why each hit ranked where it did")
    _add_scope(parser)
    options.add_json(parser)


def run_search(args: Namespace) -> int:
    async def search(gateway: "Gateway") -> None:
        session_log = gateway.session_log(CLIENT)
        answer = await gateway.retrieval.answer(" ".join(args.query), session_log, explain=args.explain)
        if args.json:
            show_json({"text": answer.text, "tools": [{"name": t.id, "risk": t.risk.label} for t in answer.tools]})
        else:
            show(answer.text)

    _with_gateway(args, search)
    return 0


def call_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the tool, as server.tool")
    parser.add_argument(
        "args", metavar="ARGS", nargs="?", default="{}", help="a JSON object, or - to read it from stdin"
    )
    _add_scope(parser)
    _add_max_risk(parser)
    options.add_json(parser)


def run_call(args: Namespace) -> int:
    from tooltare.gateway.arguments import read_arguments

    try:
        sent = read_arguments(decode(sys.stdin.buffer.read(), "stdin") if args.args == "-" else args.args)
    except TooltareError as error:
        raise TooltareError(f"""{error}. Write ARGS like '{{"path": "notes.txt"}}'.""") from error
    return _call_through(args, {"name": printable(args.name), "args": sent})


def script_arguments(parser: ArgumentParser) -> None:
    words = "a Python script, or - to read it from stdin; with --save, a script's id in the log (default: the last)"
    parser.add_argument("file", metavar="FILE", nargs="?", help=words)
    parser.add_argument("--save", metavar="NAME", help="run nothing, and keep a logged script as the tool saved.NAME")
    parser.add_argument(
        "--description", metavar="TEXT", help="with --save, what the tool does, for search to find it by"
    )
    _add_scope(parser)
    _add_max_risk(parser)
    options.add_json(parser)


def run_script(args: Namespace) -> int:
    if args.save is not None:
        from tooltare.gateway.saved_tools import save_from_log

        path = save_from_log(args.save, None if args.file in (None, "last") else printable(args.file), args.description)
        show(f"Saved {path}. Edit it to add typed parameters, then try: tooltare call saved.{args.save}")
        return 0
    if args.file is None:
        raise TooltareError("Give a FILE to run, or --save NAME to keep a script from the log.")
    code = decode(sys.stdin.buffer.read(), "stdin") if args.file == "-" else read_text(Path(args.file))
    if not code.strip():
        raise TooltareError(f"{args.file} is empty. Write a script such as `print(await server.tool(x=1))`.")
    return _call_through(args, {"code": code})


def stubs_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="where to write the `servers` package")
    _add_scope(parser)


def run_stubs(args: Namespace) -> int:
    from tooltare.gateway.sandbox.stubs import write_stubs

    async def write(gateway: "Gateway") -> None:
        tools = (await gateway.catalog()).tools
        write_stubs(gateway.scripts.catalog, args.folder, gateway.learning.read().returns)
        for line in gateway.registry.missing():
            progress(f"Left out: {line}")
        progress(f"Wrote stubs for {plural(len(tools), 'tool')} to {args.folder}.")

    _with_gateway(args, write)
    return 0


def status_arguments(parser: ArgumentParser) -> None:
    words = "wait for every server, then fetch the search model and index all tools; exit 1 if that fails"
    parser.add_argument("--wait", action="store_true", help=words)
    _add_scope(parser)
    options.add_json(parser)


def run_status(args: Namespace) -> int:
    from tooltare.gateway.health import check_health
    from tooltare.report.gateway import print_health

    async def check(gateway: "Gateway") -> "Health":
        return await check_health(gateway, wait=args.wait, say=progress)

    health = _with_gateway(args, check)
    (show_json if args.json else print_health)(health)
    return int(health.search.failed or any(server.state == "failed" for server in health.servers))


def accept_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("tools", metavar="PATTERN", nargs="+", help="a server, or server.tool; `*` matches any text")
    _add_scope(parser)


def run_accept(args: Namespace) -> int:
    from tooltare.gateway.health import accept_changes

    accepted = _with_gateway(args, lambda gateway: accept_changes(gateway, args.tools))
    for tool in accepted:
        show(f"{tool.name} is now a {tool.now} tool." if tool.held else f"{tool.name} has its new definition accepted.")
    if not accepted:
        show("No such tool has changed. `tooltare status` shows those that have.")
    return 0


def _add_scope(parser: ArgumentParser) -> None:
    options.add_config(parser)
    options.add_lane(parser)


def _add_max_risk(parser: ArgumentParser) -> None:
    words = "the riskiest kind of tool that may run (default: destructive)"
    parser.add_argument("--ceiling", choices=("read", "write", "destructive"), default="destructive", help=words)


def _with_gateway[T](args: Namespace, work: Callable[["Gateway"], Awaitable[T]]) -> T:
    from tooltare.config.load import load_settings
    from tooltare.gateway.gateway import Gateway
    from tooltare.gateway.own_process import run_loop
    from tooltare.gateway.scope import Scope

    scope = Scope.chosen(load_settings(args.config), args.lane)

    async def main() -> T:
        async with Gateway(scope) as gateway:
            gateway.pool.warns = False
            outcome = await work(gateway)
            upstreams = gateway.registry.upstreams.values()
            if slow := [u.name for u in upstreams if u.starting and not (u.manifest or u.error)]:
                progress(f"Still starting: {', '.join(slow)}. `tooltare status --wait` waits, and keeps their lists.")
            return outcome

    if not scope.all_aliases:
        raise TooltareError("No servers are configured. Run `tooltare import`, or pass --config FILE.")
    return run_loop(main())


def _call_through(args: Namespace, sent: dict[str, object]) -> int:
    """Send this to the call tool that `--ceiling` names, and print what the model would get."""
    from tooltare.tools.tool import Risk

    ceiling = Risk[args.ceiling.upper()]
    result = _with_gateway(
        args, lambda gateway: gateway.call_through(ceiling, sent, gateway.session_log(CLIENT), for_model=False)
    )
    _print(result, as_json=args.json)
    return int(result.is_error)


def _print(result: "ToolResult", *, as_json: bool) -> None:
    if as_json:
        show_json({key: value for key, value in result.to_dict().items() if key != "resultType"})
        return
    text = result.text or (bytes(result.structured).decode() if result.structured else "")
    if text:
        (progress if result.is_error else show)(text.removesuffix("\n"))
    for block in result.content:
        if block.get("type") != "text":
            progress(f"[{block.get('mimeType') or block.get('type')}: --json prints it]")
