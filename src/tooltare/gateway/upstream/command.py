"""The program, arguments and environment that a local server is started with."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tooltare.errors import UpstreamError
from tooltare.paths import find_program
from tooltare.settings import Server

# A client passes its own model credentials to the gateway. A server gets one only by naming it in its `env`.
_PROVIDER_KEY = re.compile(
    r"(ANTHROPIC(_\w+)?|(AZURE_)?OPENAI(_\w+)?|CLAUDE(_CODE)?|CODEX|OPENCODE|GEMINI|GOOGLE(_GENERATIVE_AI|_GENAI)?"
    r"|OPENROUTER|MISTRAL|GROQ|XAI|DEEPSEEK|TOGETHER(_AI)?|FIREWORKS(_AI)?|CEREBRAS|COHERE|MOONSHOT|DASHSCOPE|LITELLM)"
    r"_(API_KEY|ADMIN_KEY|(AUTH|OAUTH|ACCESS)_TOKEN)|AWS_BEARER_TOKEN_BEDROCK|ANTHROPIC_CUSTOM_HEADERS"
)
# A desktop app starts the gateway with a bare PATH, without the places where `npx`, `uvx` and `docker` live.
_USUAL_FOLDERS = ("~/.local/bin", "~/.cargo/bin", "~/.volta/bin", "~/.bun/bin", "/opt/homebrew/bin", "/usr/local/bin")
# Counts the gateways above a server. Real chains are two deep, and a config that names its own gateway has no end.
_DEPTH = "TOOLTARE_DEPTH"
MAX_DEPTH = 4


@dataclass(frozen=True, repr=False)
class ServerCommand:
    words: tuple[str, ...]
    environment: dict[str, str]
    folder: str | None


def command_of(server: Server, inherited: Mapping[str, str]) -> ServerCommand:
    """`server` has its variables expanded."""
    environment = _environment(server, inherited)
    if server.cwd and not Path(server.cwd).is_dir():
        raise UpstreamError(f"can't start: its folder {server.cwd} does not exist")
    name = os.path.expanduser((server.command or "").strip())  # noqa: PTH111
    path = environment.get("PATH", os.defpath)
    if not (program := find_program(name, path.split(os.pathsep), server.cwd or "")):
        usual = [*map(os.path.expanduser, _USUAL_FOLDERS), str(Path(sys.executable).parent)]
        if program := find_program(name, usual, server.cwd or ""):
            environment["PATH"] = f"{path}{os.pathsep}{Path(program).parent}"  # `npx` looks there for `node`
    if program:
        return ServerCommand((program, *server.args), environment, server.cwd)
    first, *others = name.split() or [""]
    if others and not Path(name).parent.is_absolute():  # what follows may be a secret
        raise UpstreamError(f"can't start: its `command` is {first!r} and more words. Put those in `args`")
    raise UpstreamError(f"can't start: there is no program {name!r}. Install it, or give its full path")


def batch_line(words: Sequence[str]) -> str:
    """A command line for a Windows batch file such as `npx.cmd`, on which cmd.exe takes no `&` or `%` for its own."""
    if any("\n" in word or "\r" in word for word in words):
        raise UpstreamError(f"can't start: {words[0]} is a batch file, which takes no line break in `args`")
    quoted = (re.sub(r'(\\+)(?="|$)', r"\1\1", word).replace('"', '""').replace("%", "%%cd:~,%") for word in words)
    return " ".join(f'"{word}"' for word in quoted)


def _environment(server: Server, inherited: Mapping[str, str]) -> dict[str, str]:
    depth = int(above) + 1 if (above := inherited.get(_DEPTH, "")).isdecimal() else 1
    if depth > MAX_DEPTH:
        raise UpstreamError(
            f"can't start: gateways are nested {MAX_DEPTH} deep. Take the gateway out of its own config"
        )
    spelled = str.upper if sys.platform == "win32" else str
    unset = set(map(spelled, server.unset_env))
    kept = {name: value for name, value in inherited.items() if name not in unset and not _PROVIDER_KEY.fullmatch(name)}
    return kept | {spelled(name): value for name, value in server.env.items()} | {_DEPTH: str(depth)}
