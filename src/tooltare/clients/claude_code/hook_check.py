"""Claude Code's part in `measure --hooks`."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import override

from tooltare.clients.config.model import ClientConfig
from tooltare.clients.launch.base import HookTest
from tooltare.clients.launch.builder import DUMMY_KEY, LaunchBuilder
from tooltare.files import write_atomic
from tooltare.jsondata import JsonObject

_TAKES_PATH = re.compile(r"--(settings|agents|[\w-]+-(file|dir|config))")


class ClaudeCodeHookTest(HookTest):
    """The user's own hooks stay out of the test, but their setting that turns all hooks off is kept."""

    def __init__(self, config: ClientConfig) -> None:
        self._disabled = config.settings.get("disableAllHooks") is True

    @override
    def plant(self, home: Path, marks: Mapping[tuple[str, str], Path], builder: LaunchBuilder) -> None:
        project = builder.start_folder or Path.cwd()
        for scope, file in {"user": home / "settings.json", "project": project / ".claude/settings.json"}.items():
            hooks = {
                event: [{"hooks": [{"type": "command", "command": f"echo > {shlex.quote(mark.as_posix())}"}]}]
                for (its_scope, event), mark in marks.items()
                if its_scope == scope
            }
            write_atomic(file, json.dumps({"hooks": hooks, "disableAllHooks": self._disabled}).encode(), durable=False)
        builder.variables |= {"CLAUDE_CONFIG_DIR": str(home), "ANTHROPIC_API_KEY": DUMMY_KEY}

    @override
    def harmless_calls(self, file: Path) -> dict[str, JsonObject]:
        return {"Read": {"file_path": str(file)}, "Bash": {"command": "pwd"}, "Glob": {"pattern": file.name}}

    @override
    def with_absolute_paths(self, command: Sequence[str]) -> list[str]:
        words, flag = [], ""
        for word in command:
            written, equals, value = word.partition("=") if word.startswith("-") else ("", "", word)
            flag = written or flag
            if value and _TAKES_PATH.fullmatch(flag) and not value.lstrip().startswith("{"):
                value = str(Path(value).absolute())
            words.append(written + equals + value)
            flag = flag if flag in ("--mcp-config", "--add-dir") or (written and not equals) else ""
        return words
