"""The table of commands, and the entry point that parses a command line and runs one of them."""

import argparse
import importlib
import io
import logging
import os
import sys
from collections.abc import Collection, Sequence
from types import ModuleType
from typing import NamedTuple, NoReturn

from tooltare.errors import TooltareError
from tooltare.text import did_you_mean, printable
from tooltare.version import VERSION


class Command(NamedTuple):
    """A row of the table. Its module has `NAME_arguments(parser)` and `run_NAME(args) -> exit code`."""

    module: str
    summary: str
    takes_client: bool = False  # what follows `--` is a client's own command line


COMMANDS = {
    "demo": Command("demo", "Run the whole loop on bundled sample servers"),
    "audit": Command("audit", "Bill MCP servers per server and per tool"),
    "measure": Command("measure", "Itemise a saved request, or what a real client sends", takes_client=True),
    "record": Command("record", "Itemise every turn through a proxy in front of the real model", takes_client=True),
    "fit": Command("record", "Send the model only the tools it needs, within its window", takes_client=True),
    "report": Command("history", "Summarise recorded sessions, transcripts and the gateway's log"),
    "doctor": Command("doctor", "Find waste, price it, fix it and measure the fix"),
    "eval": Command("evals", "Check on your own tasks that a cut does not break the agent", takes_client=True),
    "serve": Command("serve", "Run the gateway"),
    "run": Command("lanes", "Start a client with only one lane's tools", takes_client=True),
    "lanes": Command("lanes", "List, show or suggest lanes"),
    "import": Command("config", "Copy the clients' MCP servers into tooltare.toml"),
    "install": Command("install", "Put the gateway into a client's config"),
    "uninstall": Command("install", "Take the gateway out of a client's config"),
    "undo": Command("install", "Revert the last edit"),
    "trust": Command("config", "Allow this project's servers and hooks to be started"),
    "search": Command("shell", "Search tools as the model does"),
    "call": Command("shell", "Call a tool as the model does"),
    "script": Command("shell", "Run a script as the model does"),
    "stubs": Command("shell", "Write typed stubs of the servers for scripts"),
    "status": Command("shell", "Show the health of servers and of search"),
    "accept": Command("shell", "Accept a server's changed tools, and so their lower risk class"),
    "log": Command("history", "Show recent calls and scripts"),
    "forget": Command("history", "Delete recorded data"),
    "login": Command("login", "Sign in to a remote server"),
    "logout": Command("login", "Delete a remote server's tokens"),
    "completion": Command("main", "Print a shell completion script"),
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
    for name, (_, summary, _) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary}.", allow_abbrev=False)
        if name in loaded:
            getattr(_module(name), f"{name}_arguments")(command)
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
    takes_client = bool(words) and words[0] in COMMANDS and COMMANDS[words[0]].takes_client
    cut = words.index("--") if "--" in words and takes_client else len(words)
    args = parser.parse_args(words[:cut], argparse.Namespace(client_command=words[cut + 1 :]))
    try:
        os.getcwd()  # noqa: PTH109 (`--help` doesn't import pathlib)
    except FileNotFoundError:
        raise TooltareError("The working folder has been deleted. Change to another, and run this again.") from None
    from tooltare.store.state import delete_expired

    delete_expired()  # no gateway may have run since they expired
    if args.command is None:
        return int(_module("audit").show_overview())
    return int(getattr(_module(args.command), f"run_{args.command}")(args))


def _module(command: str) -> ModuleType:
    return importlib.import_module(f"tooltare.cli.{COMMANDS[command].module}")


def completion_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="the shell to complete for")


def run_completion(args: argparse.Namespace) -> int:
    import shtab

    print(shtab.complete(build_parser(), args.shell))
    return 0
