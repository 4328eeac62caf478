"""Options that several commands share, and the types of their values."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from tooltare.errors import TooltareError

SCALES = {"": 1, "k": 1000, "m": 1_000_000}
DEFAULT_DAYS = 90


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


def add_counting(parser: ArgumentParser, model_help: str) -> None:
    parser.add_argument("--model", help=model_help)
    parser.add_argument("--tokenizer", type=Path, metavar="FILE", help="count with this local tokenizer.json")
    parser.add_argument("--ceiling", type=positive, metavar="N", help="the context window, such as 32768 or 200k")
    parser.add_argument("--max-tokens", type=count, metavar="N", help="exit 1 when the total is over N")
    parser.add_argument("--all", action="store_true", help="list every item, not only the heaviest")


def count(word: str) -> int:
    found = re.fullmatch(r"(\d{1,12}|\d{1,3}(?:[,_]\d{3})+)([km]?)", word.strip().lower())
    if not found:
        raise ArgumentTypeError(f"{word!r} is not a whole number such as 32768, 32,768 or 200k")
    return int(found[1].replace(",", "_")) * SCALES[found[2]]


def positive(word: str) -> int:
    if not (number := count(word)):
        raise ArgumentTypeError("it must be at least 1")
    return number


def check_limit(tokens: int, limit: int | None) -> int:
    """The exit code of `--max-tokens`."""
    if limit is None or tokens <= limit:
        return 0
    from tooltare.cli.output import progress

    progress(f"tooltare: {tokens:,} tokens is {tokens - limit:,} over the limit of {limit:,}.")
    return 1


def add_sessions(parser: ArgumentParser) -> None:
    parser.add_argument("--client", help="only this client, such as claude or codex")
    days = f"judge use by the sessions of the last N days (default: {DEFAULT_DAYS})"
    parser.add_argument("--days", type=positive, default=DEFAULT_DAYS, metavar="N", help=days)


def check_reserve(ceiling: int | None, reserve: int | None) -> None:
    if ceiling and reserve and reserve >= ceiling:
        raise TooltareError("--reserve leaves no room for the request. Make it smaller than --ceiling.")
