"""Options that several commands share, worded once."""

from argparse import ArgumentParser
from pathlib import Path


def add_config(parser: ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="use only this tooltare.toml or client's MCP file")


def add_lane(parser: ArgumentParser) -> None:
    parser.add_argument("--lane", help="keep only this lane's tools (default: $TOOLTARE_LANE)")


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_html(parser: ArgumentParser) -> None:
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a self-contained page")


def add_yes(parser: ArgumentParser) -> None:
    parser.add_argument("--yes", "-y", action="store_true", help="don't ask")
