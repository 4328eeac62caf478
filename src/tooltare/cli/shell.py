"""What `search`, `call`, `script` and `stubs` share: a gateway in this process, and its result on the terminal."""

from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from tooltare.cli import options
from tooltare.errors import TooltareError

if TYPE_CHECKING:
    from tooltare.gateway.gateway import Gateway
    from tooltare.gateway.protocol.result import ToolResult

CLIENT = "shell"


def add_scope(parser: ArgumentParser) -> None:
    options.add_config(parser)
    options.add_lane(parser)


def add_ceiling(parser: ArgumentParser) -> None:
    words = "the riskiest kind of tool that may run (default: destructive)"
    parser.add_argument("--ceiling", choices=("read", "write", "destructive"), default="destructive", help=words)


def with_gateway[T](args: Namespace, work: Callable[["Gateway"], Awaitable[T]]) -> T:
    from tooltare.cli.output import progress
    from tooltare.config.load import load_settings
    from tooltare.gateway import loop
    from tooltare.gateway.gateway import Gateway
    from tooltare.gateway.scope import Scope

    scope = Scope.chosen(load_settings(args.config), args.lane)

    async def main() -> T:
        async with Gateway(scope) as gateway:
            gateway.pool.warns = False
            outcome = await work(gateway)
            if slow := [u.name for u in gateway.stock.upstreams.values() if u.starting and not (u.card or u.error)]:
                progress(f"Still starting: {', '.join(slow)}. `tooltare status --wait` waits, and keeps their lists.")
            return outcome

    if not scope.configured:
        raise TooltareError("No servers are configured. Run `tooltare import`, or pass --config FILE.")
    return loop.run(main())


def call_through(args: Namespace, sent: dict[str, object]) -> int:
    """Send this to the call tool that `--ceiling` names, and print what the model would get."""
    from tooltare.tools.tool import Risk

    ceiling = Risk[args.ceiling.upper()]
    result = with_gateway(args, lambda gateway: gateway.call_through(ceiling, sent, gateway.visit(CLIENT)))
    _print(result, as_json=args.json)
    return int(result.is_error)


def _print(result: "ToolResult", *, as_json: bool) -> None:
    from tooltare.cli.output import progress, show, show_json

    if as_json:
        show_json({key: value for key, value in result.to_dict().items() if key != "resultType"})
        return
    text = result.text or (bytes(result.structured).decode() if result.structured else "")
    if text:
        (progress if result.is_error else show)(text.removesuffix("\n"))
    for block in result.content:
        if block.get("type") != "text":
            progress(f"[{block.get('mimeType') or block.get('type')}: --json prints it]")
