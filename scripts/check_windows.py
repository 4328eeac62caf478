"""Try what only Windows does differently, in a throwaway home. Run it with the Python that has tooltare installed.

It installs, serves a `.cmd` server, kills the gateway, undoes, and runs the demo. It needs no test libraries, so it
also runs under Wine. It exits with 1 at the first thing that is wrong.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

TOOLTARE = [sys.executable, "-m", "tooltare"]
END_SECONDS = 20
# The server holds a file open. Windows can't delete an open file, which shows whether the server still runs.
SERVER = """
import runpy, sys, threading, time
held = open(sys.argv.pop(), "w")
threading.Thread(target=time.sleep, args=(600,)).start()  # it would outlive its input
runpy.run_module("tooltare.demo.servers", run_name="__main__")
"""


def check(what: str, holds: object, detail: object = "") -> None:
    print(f"{'ok' if holds else 'WRONG'}: {what}", flush=True)
    if not holds:
        sys.exit(str(detail))


def run(*words: str) -> str:
    done = subprocess.run([*TOOLTARE, *words], capture_output=True, encoding="utf-8", input="")
    check(f"tooltare {' '.join(words)} exits with 0", done.returncode == 0, done.stderr)
    return done.stdout


def ask(gateway: "subprocess.Popen[bytes]", method: str, params: dict[str, Any]) -> str:
    assert gateway.stdin and gateway.stdout
    gateway.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n")
    gateway.stdin.flush()
    return next((line.decode() for line in gateway.stdout if json.loads(line).get("id") == 1), "")


def deletable(file: Path) -> bool:
    try:
        file.unlink()
    except PermissionError:
        return False
    return True


def serve_and_kill(entry: dict[str, Any], held: Path) -> None:
    pipe = subprocess.PIPE
    with subprocess.Popen([entry["command"], *entry["args"]], stdin=pipe, stdout=pipe) as gateway:
        ask(gateway, "initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "x"}})
        call = {"name": "tracker__list_issues"}  # so few tools are listed directly
        reply = ask(gateway, "tools/call", call)
        check(
            "a .cmd server answers through the installed entry",
            "title" in reply and 'isError":true' not in reply,
            reply,
        )
        check("the server is running", not deletable(held))
        gateway.kill()
    deadline = time.monotonic() + END_SECONDS
    while not (ended := deletable(held)) and time.monotonic() < deadline:
        time.sleep(0.2)
    check("killing the gateway ends the server", ended)


def main(home: Path) -> None:
    folders = {
        "HOME": "",
        "USERPROFILE": "",
        "APPDATA": "Roaming",
        "LOCALAPPDATA": "Local",
        "TOOLTARE_HOME": "tooltare",
    }
    os.environ.update({name: str(home / folder) for name, folder in folders.items()}, HF_HUB_OFFLINE="1")
    (project := home / "my project").mkdir()
    os.chdir(project)

    (home / "server.py").write_text(SERVER, encoding="utf-8")
    (batch := home / "my server.cmd").write_text(f'@"{sys.executable}" "{home / "server.py"}" %*\n', encoding="utf-8")
    server = {"command": str(batch), "args": ["tracker", str(home), str(held := home / "held")]}
    (config := home / ".cursor" / "mcp.json").parent.mkdir()
    before = json.dumps({"mcpServers": {"tracker": server}}, indent=2).replace("\n", "\r\n").encode()
    config.write_bytes(before)
    run("install", "cursor", "--yes")
    [entry] = json.loads(config.read_bytes())["mcpServers"].values()
    check("install puts the gateway in the server's place", "serve" in entry["args"], entry)
    serve_and_kill(entry, held)
    run("undo", "--yes")
    check("undo restores the file byte for byte", config.read_bytes() == before)
    check("the demo copies a document whole", "digest matches: True" in run("demo"))
    os.chdir(home.parent)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        main(Path(scratch).resolve())
