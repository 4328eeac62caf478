from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from tooltare.cli import shell
from tooltare.text import plural

if TYPE_CHECKING:
    from tooltare.gateway.gateway import Gateway


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="where to write the `servers` package")
    shell.add_scope(parser)


def run(args: Namespace) -> int:
    from tooltare.cli.output import progress
    from tooltare.gateway.sandbox.stubs import write_stubs

    async def write(gateway: "Gateway") -> None:
        tools = (await gateway.catalog()).tools
        write_stubs(gateway.scripts.catalog, args.folder)
        for line in gateway.stock.missing():
            progress(f"Left out: {line}")
        progress(f"Wrote stubs for {plural(len(tools), 'tool')} to {args.folder}.")

    shell.with_gateway(args, write)
    return 0
