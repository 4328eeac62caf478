"""The manual's examples run, its commands parse, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
import typing
from pathlib import Path

import msgspec
import pytest

from tooltare import settings
from tooltare.cli.main import build_parser
from tooltare.demo.tour import write_config
from tooltare.documents import parse_toml
from tooltare.evals.tasks import Task

ROOT = Path(__file__).parents[1]
PAGES = {
    str(page.relative_to(ROOT).as_posix()): page.read_text("utf-8")
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
}


def blocks(text, *languages):
    return [body for language, body in re.findall(r"^```(\w*)\n(.*?)^```", text, re.M | re.S) if language in languages]


def anchors(text):
    headings = re.findall(r"^#+ (.*)", re.sub(r"^```.*?^```", "", text, flags=re.M | re.S), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", PAGES[page]):
        file = (ROOT / page).parent / target if target else ROOT / page
        assert file.exists(), target
        assert not anchor or anchor in anchors(file.read_text("utf-8")), f"{target}#{anchor}"


def test_the_readme_links_to_every_page():
    assert [page for page in PAGES if page.startswith("docs/") and f"]({page}" not in PAGES["README.md"]] == []


def test_toml_examples_are_valid_settings():
    examples = [block for text in PAGES.values() for block in blocks(text, "toml")]
    assert examples
    for example in examples:
        table = parse_toml(example, Path("example"))
        if "task" in table:
            assert msgspec.convert(table["task"], list[Task])
            continue
        for server in table.get("servers", {}).values():
            if server.keys() == {"oauth"}:  # shown without the rest of its entry
                server["url"] = "https://example.com"
        assert msgspec.convert(table, settings.Settings)


def test_every_setting_is_in_the_manual():
    sections = [
        kind for kind in vars(settings).values() if isinstance(kind, type) and issubclass(kind, settings.Section)
    ]
    words = set(re.findall(r"\w+", " ".join(PAGES.values())))
    assert {key for section in sections for key in typing.get_type_hints(section)} <= words


def test_shell_examples_parse():
    lines = [line for text in PAGES.values() for block in blocks(text, "sh", "console") for line in block.splitlines()]
    commands = [match[1] for line in lines if (match := re.match(r"(?:\$ )?tooltare ([^|>]*)", line))]
    assert commands
    parser = build_parser()
    for command in commands:
        words = shlex.split(command, comments=True)
        assert parser.parse_args(words[: words.index("--")] if "--" in words else words).command == words[0]


def test_the_python_examples_run_on_the_demos_servers(project, cli):
    config = write_config(project)
    counting, fit, gateway = (
        subprocess.check_output([sys.executable, "-c", code], text=True)
        for code in blocks(PAGES["docs/reference/api.md"], "python")
    )
    assert "counted {'weather':" in counting
    assert sorted(fit.strip().split(", ")) == ["find_tools", "get_weather"]
    assert gateway.startswith("4 chat.post_message(")
    assert gateway.split()[-1] == "4000"
    for script in blocks(PAGES["docs/concepts/scripts.md"], "python"):
        ran = cli("script", "-", "--config", config, stdin=script)
        assert (ran.returncode, ran.stderr) == (0, "")


def test_the_command_reference_is_current():
    generated = subprocess.check_output([sys.executable, ROOT / "scripts" / "cli_reference.py"], encoding="utf-8")
    assert generated == PAGES["docs/reference/cli.md"], "run `make docs`"
