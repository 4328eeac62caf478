"""A server's `command` that holds its arguments too, as Cursor's install links and many READMEs write it."""

import os
import re
import shlex

from msgspec.structs import replace

from tooltare.paths import find_program
from tooltare.settings import Server

MAX_PATH_WORDS = 10  # in the path of a program
_SHELL_OPERATORS = frozenset({"&&", "||", "|", ";", "&", ">", ">>", "<", "2>", "2>&1"})


def with_command_split(server: Server) -> Server:
    """The server with its program alone in `command`, and the words after it at the start of `args`.

    A path may hold spaces, so the longest start that names a program wins. A command that needs a shell stays whole.
    So does one that refers to a variable, until that has been expanded.
    """
    if not server.command:
        return server
    program, *args = _words(server.command, server.cwd or "")
    return replace(server, command=program, args=(*args, *server.args))


def _words(command: str, cwd: str) -> list[str]:
    text = command.strip()
    if not re.search(r"""[\s"']""", text) or "${" in text or _is_program(text, cwd):
        return [command]
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", "" if os.name == "nt" else "\\"
    try:
        words = list(lexer)
    except ValueError:  # an unclosed quote
        return [command]
    if not words or "=" in words[0] or _SHELL_OPERATORS.intersection(words):
        return [command]
    for end in range(min(len(words), MAX_PATH_WORDS), 0, -1):
        if _is_program(program := " ".join(words[:end]), cwd):
            return [program, *words[end:]]
    # A bare name may be on another PATH. Where an unquoted path ends can't be told.
    return words if text[0] in "\"'" or not re.match(r"\S*[/\\]", text) else [command]


def _is_program(name: str, cwd: str) -> bool:
    return bool(find_program(os.path.expanduser(name), cwd=cwd))  # noqa: PTH111 - it never raises
