from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from tooltare.cli import options, shell

if TYPE_CHECKING:
    from tooltare.gateway.gateway import Gateway
    from tooltare.gateway.health import Health


def arguments(parser: ArgumentParser) -> None:
    words = "wait for every server, then fetch the search model and index all tools; exit 1 if that fails"
    parser.add_argument("--wait", action="store_true", help=words)
    shell.add_scope(parser)
    options.add_json(parser)


def run(args: Namespace) -> int:
    from tooltare.cli.output import progress, show_json
    from tooltare.gateway.health import check_health
    from tooltare.report.gateway import print_health

    async def check(gateway: "Gateway") -> "Health":
        return await check_health(gateway, wait=args.wait, say=progress)

    health = shell.with_gateway(args, check)
    (show_json if args.json else print_health)(health)
    return int(health.search.failed or any(server.state == "failed" for server in health.servers))
