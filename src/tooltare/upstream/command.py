"""The program, arguments and environment that a local server is started with."""

import os
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tooltare.config.settings import Server
from tooltare.protocol.channel import Broken

# A client passes its own model credentials to the gateway. A server gets one only by naming it in its `env`.
_PROVIDER_KEY = re.compile(
    r"(ANTHROPIC(_\w+)?|(AZURE_)?OPENAI(_\w+)?|CLAUDE(_CODE)?|CODEX|OPENCODE|GEMINI|GOOGLE(_GENERATIVE_AI|_GENAI)?"
    r"|OPENROUTER|MISTRAL|GROQ|XAI|DEEPSEEK|TOGETHER(_AI)?|FIREWORKS(_AI)?|CEREBRAS|COHERE|MOONSHOT|DASHSCOPE|LITELLM)"
    r"_(API_KEY|ADMIN_KEY|(AUTH|OAUTH|ACCESS)_TOKEN)|AWS_BEARER_TOKEN_BEDROCK|ANTHROPIC_CUSTOM_HEADERS"
)
# A desktop app starts the gateway with a bare PATH, without the places where `npx`, `uvx` and `docker` live.
_USUAL_FOLDERS = ("~/.local/bin", "~/.cargo/bin", "~/.volta/bin", "~/.bun/bin", "/opt/homebrew/bin", "/usr/local/bin")


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]
    environment: dict[str, str]
    folder: str | None


def command_of(server: Server, inherited: Mapping[str, str]) -> Command:
    """`server` has its variables expanded."""
    own = {name.upper() if sys.platform == "win32" else name: value for name, value in server.env.items()}
    withheld = {name for name in inherited if name in server.unset_env or _PROVIDER_KEY.fullmatch(name)}
    environment = {name: value for name, value in inherited.items() if name not in withheld} | own
    if server.cwd and not Path(server.cwd).is_dir():
        raise Broken(f"can't start: its folder {server.cwd} does not exist")
    name, path = os.path.expanduser(server.command or ""), environment.get("PATH", os.defpath)  # noqa: PTH111
    if Path(name).name != name:
        name = str(Path(server.cwd or "", name).absolute())
    if not (program := shutil.which(name, path=path)):
        usual = os.pathsep.join([*map(os.path.expanduser, _USUAL_FOLDERS), str(Path(sys.executable).parent)])
        if not (program := shutil.which(name, path=usual)):
            hint = "Put its arguments in `args`" if " " in Path(name).name else "Install it, or give its full path"
            raise Broken(f"can't start: there is no program {name!r}. {hint}")
        environment["PATH"] = f"{path}{os.pathsep}{Path(program).parent}"  # `npx` looks there for `node`
    return Command((program, *server.args), environment, server.cwd)
