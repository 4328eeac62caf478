from argparse import ArgumentParser, Namespace

from tooltare.cli import options, shell
from tooltare.errors import TooltareError
from tooltare.text import printable


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the tool, as server.tool")
    parser.add_argument(
        "args", metavar="ARGS", nargs="?", default="{}", help="a JSON object, or - to read it from stdin"
    )
    shell.add_scope(parser)
    shell.add_ceiling(parser)
    options.add_json(parser)


def run(args: Namespace) -> int:
    import sys

    from tooltare.files import decode
    from tooltare.gateway.arguments import read_arguments

    try:
        sent = read_arguments(decode(sys.stdin.buffer.read(), "stdin") if args.args == "-" else args.args)
    except TooltareError as error:
        raise TooltareError(f"""{error}. Write ARGS like '{{"path": "notes.txt"}}'.""") from error
    return shell.call_through(args, {"name": printable(args.name), "args": sent})
