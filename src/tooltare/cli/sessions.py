"""The options that choose past sessions, which `doctor` and `lanes suggest` share."""

from argparse import ArgumentParser

from tooltare.cli.counting import positive

DEFAULT_DAYS = 90


def add_sessions(parser: ArgumentParser) -> None:
    parser.add_argument("--client", help="only this client, such as claude or codex")
    days = f"judge use by the sessions of the last N days (default: {DEFAULT_DAYS})"
    parser.add_argument("--days", type=positive, default=DEFAULT_DAYS, metavar="N", help=days)
