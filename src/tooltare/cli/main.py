"""The table of commands. Each is a module here with `arguments(parser)` and `run(args) -> exit code`."""

import argparse
import importlib
import io
import logging
import os
import sys
from collections.abc import Collection, Sequence
from types import ModuleType
from typing import NoReturn

from tooltare.errors import TooltareError
from tooltare.text import did_you_mean, printable
from tooltare.version import VERSION

COMMANDS = {
    "demo": "Run the whole loop on bundled sample servers",
    "audit": "Bill MCP servers per server and per tool",
    "measure": "Itemise a saved request, or what a real client sends",
    "record": "Itemise every turn through a proxy in front of the real model",
    "report": "Summarise recorded sessions, transcripts and the gateway's log",
    "doctor": "Find waste, price it, fix it and measure the fix",
    "serve": "Run the gateway",
    "run": "Start a client with only one lane's tools",
    "lanes": "List, show or suggest lanes",
    "import": "Copy the clients' MCP servers into tooltare.toml",
    "install": "Put the gateway into a client's config",
    "uninstall": "Take the gateway out of a client's config",
    "undo": "Revert the last edit",
    "trust": "Allow this project's servers and hooks to be started",
    "search": "Search tools as the model does",
    "call": "Call a tool as the model does",
    "script": "Run a script as the model does",
    "stubs": "Write typed stubs of the servers for scripts",
    "status": "Show the health of servers and of search",
    "log": "Show recent calls and scripts",
    "forget": "Delete recorded data",
    "login": "Sign in to a remote server",
    "logout": "Delete a remote server's tokens",
    "completion": "Print a shell completion script",
}
INTERRUPTED = 130


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise TooltareError(f"{message[:1].upper()}{message[1:]}. See `{self.prog} --help`.")


class _Warnings(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(f"tooltare: {super().format(record)}")


def build_parser(loaded: Collection[str] = COMMANDS) -> Parser:
    """The parser, with the options of the `loaded` commands. The others are not imported."""
    parser = Parser(prog="tooltare", description="Weigh what your agent carries, cut it, and weigh again.")
    parser.add_argument("--version", action="version", version=f"tooltare {VERSION}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary}.", allow_abbrev=False)
        if name in loaded:
            _module(name).arguments(command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows would otherwise be in a code page
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(_Warnings())
    logging.getLogger("tooltare").handlers = [handler]
    try:
        return _run(list(sys.argv[1:] if argv is None else argv))
    except TooltareError as error:
        print(printable(f"tooltare: {error}"), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # the reader, such as `head`, has what it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0


def _run(words: list[str]) -> int:
    if words and not words[0].startswith("-") and words[0] not in COMMANDS:
        raise TooltareError(f"Unknown command {words[0]!r}.{did_you_mean(words[0], COMMANDS)} See `tooltare --help`.")
    parser = build_parser(words[:1])
    # What follows `--` is a client's own command line, for the commands that declare one.
    cut = words.index("--") if "--" in words and words[0] in ("measure", "record", "run") else len(words)
    args = parser.parse_args(words[:cut], argparse.Namespace(client_command=words[cut + 1 :]))
    if args.command is None:
        parser.print_help()
        return 0
    try:
        os.getcwd()  # noqa: PTH109 (`--help` doesn't import pathlib)
    except FileNotFoundError:
        raise TooltareError("The working folder has been deleted. Change to another, and run this again.") from None
    return int(_module(args.command).run(args))


def _module(command: str) -> ModuleType:
    return importlib.import_module(f"tooltare.cli.{'import_' if command == 'import' else command}")
