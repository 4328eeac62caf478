"""What the tests of real clients share. Each runs in a throwaway home, with loopback as its only network."""

import json
import os
import sys
import tempfile
from pathlib import Path

import pytest

from benchmarks.kit.rig import PORT, Rig

BINARIES = Path(os.environ.get("TOOLTARE_TEST_CLIENTS", ""))
CLIENTS = ("claude", "codex", "opencode", "gemini")
HEADLESS = {"claude": ["-p", "Go."], "codex": ["exec", "Go."], "opencode": ["run", "Go."], "gemini": ["-p", "Go."]}
needs_clients = [
    pytest.mark.skipif(not BINARIES.name, reason="needs real clients: set TOOLTARE_TEST_CLIENTS to their folder"),
    pytest.mark.timeout(900),
]
_WITH_MODEL = f"""
"$1" "$2" {PORT} "$3" "$3.json" &
until [ -e "$3/.ready" ]; do kill -0 $! || exit; sleep 0.05; done
shift 3; "$@"
"""


def rig_of(tmp_path, client, servers=None):
    return Rig(tmp_path / "rig", BINARIES, client, servers or {})


def with_model(rig, shared, command, steps=()):
    """Run a command while a scripted model listens as the user's provider. Gives the result and what the model got."""
    folder = Path(tempfile.mkdtemp(prefix="model", dir=rig.root))
    Path(f"{folder}.json").write_text(json.dumps(steps))
    model = [sys.executable, str(shared / "tools" / "mock_model.py"), str(folder)]
    done = rig.run("sh", "-c", _WITH_MODEL, "sh", *model, *command)
    return done, [json.loads(path.read_bytes()) for path in sorted(folder.glob("*.json"))]
