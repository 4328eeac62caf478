"""The options that `measure` and `audit` share."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

SCALES = {"": 1, "k": 1000, "m": 1_000_000}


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
