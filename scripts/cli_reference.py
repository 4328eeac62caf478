"""Print docs/reference/cli.md from the commands' own help. An option that many commands share is described once."""

import argparse
import os
from collections import Counter
from collections.abc import Iterator

from tooltare.cli.main import build_parser

SHARED_BY = 4  # commands
INTRODUCTION = """\
# Commands

This page lists every command with its arguments. `make docs` generates it from `--help`.

Data goes to stdout and progress to stderr. The exit code is 0 for success, 1 for a failed check or call, and 2 for bad
usage or input. `NO_COLOR` turns colour off. For completion, load the output of `tooltare completion bash` (or `zsh`,
`fish`) in your shell's start-up file.

These options mean the same in every command that lists them as shared:
"""


def commands(parser: argparse.ArgumentParser, name: str = "") -> Iterator[tuple[str, argparse.ArgumentParser]]:
    """Every command below `parser`, nested ones included, by its full name."""
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, inner in action.choices.items():
                full_name = f"{name} {word}".strip()
                yield full_name, inner
                yield from commands(inner, full_name)


def arguments(parser: argparse.ArgumentParser) -> list[argparse.Action]:
    skipped = (argparse._HelpAction, argparse._SubParsersAction)
    return [action for action in parser._actions if not isinstance(action, skipped)]


def list_item(action: argparse.Action) -> str:
    placeholder = " ".join(action.metavar) if isinstance(action.metavar, tuple) else action.metavar
    value = "|".join(map(str, action.choices)) if action.choices else placeholder or action.dest.upper()
    words = [", ".join(action.option_strings), "" if action.nargs == 0 else value]
    meaning = f": {action.help % vars(action)}" if action.help else ""
    return f"- `{' '.join(filter(None, words))}`{meaning}"


def section(name: str, parser: argparse.ArgumentParser, shared: list[str]) -> str:
    """A usage block is shown only where the command wrote its own, since argparse's would repeat the list."""
    forms = parser.format_usage().removeprefix("usage:").splitlines() if parser.usage else []
    items = [list_item(action) for action in arguments(parser) if list_item(action) not in shared]
    flags = [f"`{action.option_strings[0]}`" for action in arguments(parser) if list_item(action) in shared]
    parts = [
        f"## {name}",
        parser.description,
        "\n".join(f"    {form.strip()}" for form in forms),
        "\n".join(items),
        f"Shared: {', '.join(flags)}." if flags else "",
    ]
    return "\n\n".join(filter(None, parts))


def reference() -> str:
    parsers = dict(commands(build_parser()))
    options = [action for parser in parsers.values() for action in arguments(parser) if action.option_strings]
    shared = [item for item, count in Counter(map(list_item, options)).items() if count >= SHARED_BY]
    sections = [section(name, parser, shared) for name, parser in parsers.items()]
    return "\n\n".join([INTRODUCTION.rstrip(), "\n".join(shared), *sections])


if __name__ == "__main__":
    os.environ.update(NO_COLOR="1", COLUMNS="1000")
    print(reference())
