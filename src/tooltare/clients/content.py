"""What a tool call is about, read from its name and its arguments. Only names come out: a program, a file, a skill."""

import re
import sys
from collections.abc import Iterator, Mapping
from functools import lru_cache

import msgspec
from msgspec import Raw

from tooltare.clients.rows import part
from tooltare.clients.transcripts import About, ContentKind, Subject, ToolCall

# Built-in tools, by their names in lower case without punctuation. Clients and home-made agents share most of them.
_TOOLS: dict[ContentKind, str] = {
    "reads": "read readfile readmanyfiles notebookread viewimage view",
    "search": "grep glob ls list listdir listdirectory listfiles grepsearch grepfiles searchfiles searchfilecontent",
    "shell": "bash powershell shell localshell shellcommand runshellcommand execcommand runcommand writestdin"
    " bashoutput readbackgroundoutput",
    "web": "webfetch websearch googlewebsearch codesearch",
    "agents": "agent task taskoutput invokeagent spawnagent waitagent closeagent sendinput sendmessage followuptask",
    "mcp": "readmcpresource readmcpresourcetool listmcpresources listmcpresourcestool",
}
_KINDS = {name: kind for kind, names in _TOOLS.items() for name in names.split()}

_READERS = frozenset({"cat", "sed", "head", "tail", "nl", "bat", "less", "get-content"})
_SEARCHERS = frozenset({"rg", "grep", "egrep", "ag", "find", "fd", "ls", "tree", "select-string", "get-childitem"})
# These start the next word as a program.
_LAUNCHERS = frozenset(
    {"env", "time", "timeout", "sudo", "nice", "nohup", "exec", "command", "npx", "bunx", "uvx"}
    | {"bash", "zsh", "sh", "if", "then", "else", "do", "while", "until", "!", "{"}
)
# These print little, so the output of a line is that of a later program in it.
_QUIET = frozenset(
    {"cd", "pushd", "export", "set", "source", ".", "echo", "printf", "pwd", "sleep", "true"}
    | {"for", "done", "fi", "continue", "break", "[", "[[", "test", "pipefail"}
)
_WITH_SUBCOMMANDS = frozenset({"git", "gh", "go", "cargo", "npm", "pnpm", "yarn", "bun", "docker", "kubectl", "uv"})
# The program is in a command's first words. The rest may be a whole file in a here-document.
_COMMAND_CHARS = 600
_QUOTED = r"""\"(?:[^"\\]++|\\.)*+(?:"|\Z)|'[^']*+(?:'|\Z)|\$\([^)]*+\)|\\."""  # a cut command may end inside one
_WORD = re.compile(rf"""^[ \t]*#[^\n]*|&&|\|\||[;|\n()]|(?:{_QUOTED}|[^\s;|()"'$\\]++|[$"\\])++""", re.S | re.M)
_ENDS = frozenset({"&&", "||", ";", "|", "\n", "(", ")"})
_BEFORE_PROGRAM = re.compile(r"\w+=|-|\d+[sm]?$|\s*#")
_PROGRAM = re.compile(r"[\w.+-]{1,40}")
_SUBCOMMAND = re.compile(r"[a-z][a-z-]{0,19}")
_WRITES = re.compile(r"1?>(?!&)|<<|-i\b|--in-place")
_FILE = re.compile(r"[^\s$*<>`,-][^$*<>`,\n]{0,300}")


class _Arguments(msgspec.Struct, gc=False):
    file_path: object = None
    filePath: object = None
    absolute_path: object = None
    path: object = None
    command: object = None
    cmd: object = None
    skill: object = None
    name: object = None
    subagent_type: object = None
    agent_name: object = None
    server: object = None
    query: object = None


_ARGUMENTS = msgspec.json.Decoder(_Arguments)


@lru_cache(maxsize=4096)
def kind_of(server: str, tool: str) -> ContentKind:
    """The kind of a tool's results, as far as its name tells."""
    return "mcp" if server else _KINDS.get(re.sub(r"[^a-z]", "", tool.lower()), "other")


def describe(call: ToolCall, arguments: Raw | bytes, subjects: Mapping[str, About]) -> None:
    """Fill in what a call's arguments tell. `subjects` says which of a client's tools take a file, a skill, etc."""
    call.argument_bytes, call.subject = len(arguments), subject_of(call.tool, arguments, subjects)
    call.kind, call.detail = content_of(call.server, call.tool, arguments)


def content_of(server: str, tool: str, arguments: Raw | bytes) -> tuple[ContentKind, str]:
    """The kind of a call's result, with the file that it reads or the program that it runs."""
    kind = kind_of(server, tool)
    if kind not in ("reads", "shell") or not (given := part(arguments, _ARGUMENTS)):
        return kind, ""
    if kind == "shell":
        return read_command(given.command or given.cmd)
    file = given.file_path or given.filePath or given.absolute_path or given.path
    return kind, sys.intern(file) if isinstance(file, str) else ""


def subject_of(tool: str, arguments: Raw | bytes, subjects: Mapping[str, About]) -> Subject | None:
    kind = "tool" if "call_tool_" in tool else subjects.get(tool)
    if not kind or not (given := part(arguments, _ARGUMENTS)):
        return None
    name = {
        "file": given.file_path or given.filePath or given.absolute_path,
        "skill": given.skill or given.name,
        "agent": given.subagent_type or given.agent_name,
        "tool": given.name,
        "server": given.server,
        "query": given.query,
    }.get(kind)
    return (kind, name) if isinstance(name, str) else None


def read_command(command: object) -> tuple[ContentKind, str]:
    """The kind of a shell command's output, with the file that it reads or else its program. It may be an argv."""
    if isinstance(command, list):
        words = [str(word) for word in command]
        command = words[-1] if len(words) == 3 and words[1].startswith("-") else " ".join(words)
    quiet = ""
    for program, *arguments in _simple_commands(command[:_COMMAND_CHARS] if isinstance(command, str) else ""):
        if program in _QUIET:
            quiet = quiet or program
        elif program.lower() in _READERS and not any(map(_WRITES.match, arguments)):
            file = next((word for word in reversed(arguments) if _FILE.fullmatch(word) and not word.isdigit()), "")
            return "reads", sys.intern(file)
        elif program.lower() in _SEARCHERS:
            return "search", sys.intern(program)
        elif program in _WITH_SUBCOMMANDS:
            word = next((word for word in arguments[2 * ("-C" in arguments[:1]) :] if not word.startswith("--")), "")
            return "shell", sys.intern(f"{program} {word}" if _SUBCOMMAND.fullmatch(word) else program)
        else:
            return "shell", sys.intern(program if _PROGRAM.fullmatch(program) else "")
    return "shell", quiet


def _simple_commands(line: str) -> Iterator[list[str]]:
    """Each command of a line, from its program on. This is no shell parser: a mistake only mislabels one result."""
    words: list[str] = []
    for found in _WORD.finditer(line):
        if (word := found[0]) in _ENDS:
            if words:
                yield words
            words = []
            if word == "\n" and line.find("<<", 0, found.start()) >= 0:
                return  # a here-document's text follows
        elif words:
            words.append(word.strip("'\""))
        elif word[0] in "'\"" and word[-1] == word[0] and " " in word:  # as in `bash -c '...'`
            yield from _simple_commands(word[1:-1])
        elif not _BEFORE_PROGRAM.match(word):
            name = word.strip("'\"").replace("\\", "/").rpartition("/")[2]
            words += [] if name in _LAUNCHERS else [name]
    if words:
        yield words
