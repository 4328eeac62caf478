"""Data goes to stdout, and progress and questions to stderr. Nothing printed here can steer a terminal."""

import json
import sys

import msgspec

from tooltare.errors import TooltareError
from tooltare.text import printable


def show(text: str) -> None:
    print(printable(text))


def show_json(value: object) -> None:
    """Print dicts, dataclasses and structs."""
    print(json.dumps(msgspec.to_builtins(value, enc_hook=str), indent=2))


def progress(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def confirm(question: str) -> bool:
    print(printable(f"{question} [y/N] "), end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not answer:
        progress("")
        raise TooltareError("There is nobody to ask. Run this in a terminal, or pass --yes.")
    return answer.strip().lower() in ("y", "yes")
