"""Print docs/reference/cli.md from the commands' own help."""

import argparse
import os

from tooltare.cli.main import build_parser

INTRODUCTION = """\
# Commands

`make docs` generates this page from `--help`.

Data goes to stdout and progress to stderr. The exit code is 0 for success, 1 for a failed check or call, and 2 for bad
usage or input. `NO_COLOR` turns colour off. For completion, load the output of `tooltare completion bash` (or `zsh`,
`fish`) in your shell's start-up file.
"""


def row(action: argparse.Action) -> str:
    value = "\\|".join(map(str, action.choices)) if action.choices else action.metavar or action.dest.upper()
    words = [", ".join(action.option_strings), "" if action.nargs == 0 else str(value)]
    meaning = (action.help or "") % vars(action)
    return f"| `{' '.join(filter(None, words))}` | {meaning.replace('|', '\\|')} |"


def section(name: str, parser: argparse.ArgumentParser) -> list[str]:
    nested = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    rows = [row(action) for action in parser._actions if action.dest != "help" and action not in nested]
    lines = [f"## {name}", "", *filter(None, [parser.description]), ""] if name else []
    if name:
        lines += [f"    {' '.join(parser.format_usage().split()[1:])}", ""]
        lines += ["| Argument | Meaning |", "|---|---|", *rows, ""] if rows else []
    for action in nested:
        lines += [line for word, inner in action.choices.items() for line in section(f"{name} {word}".strip(), inner)]
    return lines


if __name__ == "__main__":
    os.environ.update(NO_COLOR="1", COLUMNS="1000")
    print("\n".join([INTRODUCTION, *section("", build_parser())]).rstrip())
