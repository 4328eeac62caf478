from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from tooltare.cli import options, shell

if TYPE_CHECKING:
    from tooltare.gateway.gateway import Gateway


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("query", metavar="QUERY", nargs="+", help="a task, a server's name, or exact tool names")
    parser.add_argument("--explain", action="store_true", help="show why each hit ranked where it did")
    shell.add_scope(parser)
    options.add_json(parser)


def run(args: Namespace) -> int:
    from tooltare.cli.output import show, show_json

    async def search(gateway: "Gateway") -> None:
        visit = gateway.visit(shell.CLIENT)
        text, tools = await gateway.retrieval.answer(" ".join(args.query), visit, explain=args.explain)
        if args.json:
            show_json({"text": text, "tools": [{"name": tool.id, "risk": tool.risk.label} for tool in tools]})
        else:
            show(text)

    shell.with_gateway(args, search)
    return 0
