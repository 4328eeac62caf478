"""`tooltare login` and `logout`: sign in to a remote server, and out again."""

from argparse import ArgumentParser, Namespace

from tooltare.cli.options import add_config
from tooltare.cli.output import progress, show


def login_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("server", metavar="SERVER", help="the server's name in the config")
    parser.add_argument("--no-browser", action="store_true", help="only print the address to sign in at")
    add_config(parser)


def run_login(args: Namespace) -> int:
    import asyncio

    from tooltare.config.load import load_settings
    from tooltare.gateway.upstream.remote.oauth import find_login, sign_in

    login = find_login(args.server, load_settings(args.config).servers)
    scopes = asyncio.run(sign_in(login, progress, open_browser=not args.no_browser))
    show(f"Signed in to {login.name}{f' with the scopes {" ".join(scopes)}' if scopes else ''}.")
    return 0


def logout_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("server", metavar="SERVER", help="the server's name in the config")
    add_config(parser)


def run_logout(args: Namespace) -> int:
    import asyncio

    from tooltare.config.load import load_settings
    from tooltare.gateway.upstream.remote.oauth import LogoutResult, find_login, sign_out

    login = find_login(args.server, load_settings(args.config).servers)
    match asyncio.run(sign_out(login)):
        case LogoutResult.NO_TOKENS:
            show(f"You are not signed in to {login.name}.")
        case LogoutResult.DELETED:
            show(f"Deleted the tokens of {login.name}. Its issuer did not revoke them, so they last until they expire.")
        case LogoutResult.REVOKED:
            show(f"Signed out of {login.name}. Its tokens are deleted and revoked.")
    return 0
