"""Make the manual's picture from a real run: OpenCode and five real MCP servers, under `tooltare record`.

The model is a script that reads this repository's source and reports no usage, so every figure is tooltare's own.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.kit.processes import PROGRAMS, TOOLTARE
from benchmarks.kit.rig import PORT, Rig

HERE = Path(__file__).resolve().parent
MODEL = "qwen3-coder"
CEILING = 65_536
RESERVED = 8_192
READS = 10
RULES = "# Working here\n\nRun the tests before each commit. Keep one job in a file, and name things as users do.\n"


def record(root: Path, clients: Path) -> Path:
    """Run the session, and return its page."""
    project = root / "home" / "app"
    arguments = {"filesystem": [str(project)], "memory": [], "everything": [], "git": [], "time": []}
    servers = {name: [shutil.which(f"mcp-server-{name}") or "", *words] for name, words in arguments.items()}
    if missing := [f"mcp-server-{name}" for name, words in servers.items() if not words[0]]:
        raise SystemExit(f"Put these on PATH: {', '.join(missing)}.")
    rig = Rig(root, clients, "opencode", servers)
    rig.project = rig.project.rename(project)
    files = sorted(shutil.copytree(HERE.parent / "src/tooltare/gateway", project / "src").glob("[a-z]*.py"))[:READS]
    (project / "AGENTS.md").write_text(RULES, "utf-8")
    models = {MODEL: {"limit": {"context": CEILING, "output": RESERVED}}}
    rig.write(rig.config, {"model": f"own/{MODEL}", "provider": {"own": {"models": models}}})
    script = [
        ["git_git_status", {"repo_path": str(project)}],
        ["filesystem_directory_tree", {"path": str(project / "src")}],
    ]
    script += [["read", {"filePath": str(file)}] for file in files[::2]]
    script += [["filesystem_read_text_file", {"path": str(file)}] for file in files[1::2]]
    model = [
        sys.executable,
        str(PROGRAMS / "scripted_model.py"),
        "--port",
        str(PORT),
        "--script",
        json.dumps(script),
        "--",
    ]
    client = ["opencode", "run", "Explain how a call passes through the gateway."]
    page = root / "report.html"
    for command in (
        [*model, *TOOLTARE, "record", "--ceiling", str(CEILING), "--", *client],
        [*TOOLTARE, "report", "--html", str(page)],
    ):
        if (done := rig.run(*command)).returncode:
            raise SystemExit(done.stderr)
    return page


def photograph(page: Path, picture: Path) -> None:
    """From the finding to the window's chart."""
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.set_viewport_size({"width": 980, "height": 2400})
        tab.goto(page.as_uri())
        first, last = (tab.locator(part).bounding_box() for part in ("header", "#window"))
        assert first and last
        top, bottom = first["y"] - 12, last["y"] + last["height"] + 12
        tab.screenshot(path=picture, clip={"x": 12, "y": top, "width": 956, "height": bottom - top})


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.picture", description=__doc__)
    parser.add_argument("--clients", type=Path, required=True, help="a folder that holds `opencode` and `node`")
    parser.add_argument("--out", type=Path, default=HERE.parent / "docs" / "report.png")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        photograph(record(Path(root), args.clients.resolve()), args.out)


if __name__ == "__main__":
    main()
