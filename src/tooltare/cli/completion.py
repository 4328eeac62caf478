from argparse import ArgumentParser, Namespace


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="the shell to complete for")


def run(args: Namespace) -> int:
    import shtab

    from tooltare.cli.main import build_parser

    print(shtab.complete(build_parser(), args.shell))
    return 0
