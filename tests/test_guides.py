"""Follow the README, the quick start and the how-tos as a reader would, on the demo's servers and a scripted model.

A block whose first line is `# NAME.EXT` is a file that the reader saves. Each `tooltare` and `python` command is run
as it is written, except for the model's address. Commands that start a client run only with real clients. The how-to
on replicas is left out: the benchmark `replicas` runs its nginx config.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import pytest

from benchmarks.kit.processes import TOOLTARE
from benchmarks.kit.rig import PORT
from tests.evals import model as scripted
from tests.real_clients import HEADLESS, needs_clients, rig_of
from tooltare import paths
from tooltare.demo.tour import write_config

ROOT = Path(__file__).parents[1]
GUIDES = [ROOT / "README.md", ROOT / "docs" / "quickstart.md"]
GUIDES += sorted(page for page in (ROOT / "docs" / "how-to").glob("*.md") if page.stem != "replicas")
PROGRAMS = {"tooltare": TOOLTARE, "python": (sys.executable,)}
MODEL_URL = "http://127.0.0.1:8080"
ELISION = "…"
SUM = 'print(sum(deal["amount"] for deal in await crm.list_deals(stage="won")))'
STEPS = {
    "Which language": ["Python."],
    "ticket 4": [["tracker.get_issue", {"issue_id": 4}], "It is open."],
    "Which documents": [["documents.search_documents", {"words": "on-call"}], "One does."],
    "won deals": [["tooltare.call_tool_read", {"code": SUM}], "I have added them up."],
}


@dataclass
class Command:
    words: list[str]
    shown: list[str]  # the lines of output that the page prints under it

    @property
    def client(self):
        return self.words[self.words.index("--") + 1] if "--" in self.words else None

    @property
    def needs_client(self):
        return bool(self.client) or self.words[1] == "doctor"  # the doctor measures its fixes with one


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page, *, with_client):
    found = []
    for language, body in blocks(page):
        for line in body.splitlines() if language in ("sh", "console") else ():
            if language == "sh" or line.startswith("$ "):
                found.append(Command(shlex.split(line.removeprefix("$ "), comments=True), []))
            elif line not in ("", ELISION):
                found[-1].shown.append(line)
    return [command for command in found if command.words[0] in PROGRAMS and command.needs_client == with_client]


def pages(*, with_client):
    marks = needs_clients if with_client else []
    return [pytest.param(page, id=page.stem, marks=marks) for page in GUIDES if commands(page, with_client=with_client)]


def save_files(page, project, config_folder):
    config_folder.mkdir(exist_ok=True)
    for _, body in blocks(page):
        if name := re.match(r"# (\w+\.\w+)\n", body):
            ((config_folder if name[1] == paths.CONFIG_NAME else project) / name[1]).write_text(body, "utf-8")


def sample_in(folder):
    (folder / "sample").mkdir()
    return write_config(folder / "sample")


def comparable(text):
    """Handles and ports differ on each run, and a terminal wraps lines."""
    return " ".join(re.sub(r"res_\w+|(?<=127\.0\.0\.1:)\d+", "", text).split())


def ask_through_proxy(words):
    """Start `fit` by itself, send it a request with many tools, and stop it. Gives all that it printed."""
    names = ["get_weather", *(f"report_{number}" for number in range(100))]
    tools = [{"type": "function", "function": {"name": name, "description": f"Runs {name}."}} for name in names]
    body = {"model": "qwen3", "tools": tools, "messages": [{"role": "user", "content": "How is the weather?"}]}
    with subprocess.Popen([*words, "--listen", "127.0.0.1:0"], stderr=subprocess.PIPE, encoding="utf-8") as proxy:
        try:
            opening = next(line for line in proxy.stderr if line.startswith("Fitting on"))
            url = opening.split()[2].rstrip(".") + "/v1/chat/completions"
            request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
            urllib.request.urlopen(request, timeout=60).close()
        finally:
            proxy.terminate()
        return opening + proxy.stderr.read()


@pytest.mark.parametrize("page", pages(with_client=False))
def test_a_guides_commands_print_what_it_shows(page, project, monkeypatch):
    steps = commands(page, with_client=False)
    if not any("demo" in command.words for command in steps):
        sample_in(project)
    save_files(page, project, Path(os.environ["TOOLTARE_HOME"]))
    with scripted.serving(STEPS) as model:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "dummy-key")
        for command in steps:
            program, *arguments = (word.replace(MODEL_URL, model.url) for word in command.words)
            words = [*PROGRAMS[program], *arguments]
            if arguments[0] == "fit":
                printed = ask_through_proxy(words)
                sent = {tool["function"]["name"] for tool in model.requests[-1]["tools"]}
                assert sent == {"find_tools", "get_weather"}
            else:
                done = subprocess.run(words, input="", capture_output=True, encoding="utf-8", timeout=100)
                assert done.returncode == (3 if "may be worse" in "".join(command.shown) else 0), done.stderr
                printed = done.stdout
            if program == "python":
                assert printed == "I have added them up.\n"
                assert model.requests[-1]["messages"][-1]["content"].startswith("36752800")
            for line in command.shown:
                assert comparable(line) in comparable(printed)


def long_instructions():
    note = "Module {0} keeps the records of kind {1} in its own table, and exports them each night.\n"
    sections = (f"## Module {n}\n\n" + "".join(note.format(n, kind) for kind in range(20)) for n in range(15))
    return "\n".join(["# The project\n", *sections])


def sign_of_success(words):
    """What a command that started a client prints if it did its job."""
    if words[1] == "measure":
        return r"[\d,]+ fewer" if {"--fit", "--lane"} & set(words) else "Next steps"
    return {"fit": "fit saved an estimated", "eval": r"fit +(\d)/\1 ", "doctor": "Kept 1 fix", "run": "done"}[words[1]]


@pytest.mark.parametrize("page", pages(with_client=True))
def test_a_guides_commands_work_with_the_real_client(page, tmp_path):
    steps = commands(page, with_client=True)
    servers = tomllib.loads(sample_in(tmp_path).read_text("utf-8"))["servers"]
    lines = {name: [server["command"], *server["args"]] for name, server in servers.items()}
    rig = rig_of(tmp_path, steps[0].client, lines)
    save_files(page, rig.project, rig.root / "tooltare")
    (rig.project / "CLAUDE.md").write_text(long_instructions())
    script = tmp_path / "script.json"
    script.write_text(json.dumps(STEPS))
    for command in steps:
        # The reader would type a prompt, and answer the doctor's question.
        typed = {"fit": HEADLESS.get(command.client), "run": HEADLESS.get(command.client), "doctor": ["--yes"]}
        words = [*TOOLTARE, *command.words[1:], *typed.get(command.words[1], [])]
        done = rig.run(sys.executable, scripted.__file__, str(PORT), str(script), *words)
        assert done.returncode == 0, done.stderr
        assert re.search(sign_of_success(command.words), done.stdout + done.stderr), done.stdout + done.stderr
