"""`tooltare login`: sign in to a remote server."""

from argparse import ArgumentParser, Namespace

from tooltare.cli.options import add_config
from tooltare.cli.output import progress, show


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("server", metavar="SERVER", help="the server's name in the config")
    parser.add_argument("--no-browser", action="store_true", help="only print the address to sign in at")
    add_config(parser)


def run(args: Namespace) -> int:
    import asyncio

    from tooltare.config.load import load_settings
    from tooltare.gateway.upstream.remote.signin import find_login, sign_in

    login = find_login(args.server, load_settings(args.config).servers)
    scopes = asyncio.run(sign_in(login, progress, open_browser=not args.no_browser))
    show(f"Signed in to {login.name}{f' with the scopes {" ".join(scopes)}' if scopes else ''}.")
    return 0
