"""`tooltare uninstall`"""

from argparse import ArgumentParser, Namespace

from tooltare.cli.options import add_yes
from tooltare.cli.output import show
from tooltare.cli.review import agreed
from tooltare.clients.registry import client_named


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("client", metavar="CLIENT", help="as for `install`")
    add_yes(parser)


def run(args: Namespace) -> int:
    from tooltare.edits.journal import apply
    from tooltare.install.uninstall import plan_uninstall

    client = client_named(args.client)
    plan = plan_uninstall(client)
    for note in plan.notes:
        show(note)
    if not plan.changes:
        show(f"The gateway is not installed in {client.title}.")
        return 0
    if not agreed(plan.changes, f"Take the gateway out of {client.title}?", args.yes):
        return 1
    apply(f"uninstall {client.name}", plan.changes, client=client.name)
    show(f"Uninstalled. Restart {client.title} to use its own entries. tooltare.toml is unchanged.")
    return 0
