from argparse import ArgumentParser, Namespace
from pathlib import Path

from tooltare.cli import options, shell
from tooltare.errors import TooltareError


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a Python script, or - to read it from stdin")
    shell.add_scope(parser)
    shell.add_ceiling(parser)
    options.add_json(parser)


def run(args: Namespace) -> int:
    import sys

    from tooltare.files import decode, read_text

    code = decode(sys.stdin.buffer.read(), "stdin") if args.file == "-" else read_text(Path(args.file))
    if not code.strip():
        raise TooltareError(f"{args.file} is empty. Write a script such as `print(await server.tool(x=1))`.")
    return shell.call_through(args, {"code": code})
