import pytest

from tests.doctor.planted import headed, write
from tooltare.clients.config.reader import read_config
from tooltare.clients.registry import client_named


def context(name):
    client = client_named(name)
    return client.prompt_sources(read_config(client))


def loaded(name):
    return [file.text.split()[0] for file in context(name).instructions()]


@pytest.fixture
def files(home, project):
    (project / ".git").mkdir()
    for name in (".claude/CLAUDE.md", ".codex/AGENTS.md", ".gemini/GEMINI.md", "outside.md"):
        write(home / name, f"~/{name}")
    for name in ("CLAUDE.md", "AGENTS.md", "GEMINI.md"):
        write(project / name, f"{name} see @docs/a.md, no: @docs/a.md `@docs/code.md` @~/outside.md")
    write(project / "docs/a.md", "a @b.md")
    write(project / "docs/b.md", "b @a.md")
    write(project / "docs/code.md", "code")


@pytest.mark.parametrize(
    ("client", "expected"),
    [
        ("claude", ["~/.claude/CLAUDE.md", "CLAUDE.md", "a", "b"]),
        ("codex", ["~/.codex/AGENTS.md", "AGENTS.md"]),
        ("opencode", ["~/.claude/CLAUDE.md", "AGENTS.md"]),
        ("gemini", ["~/.gemini/GEMINI.md", "GEMINI.md", "a", "b"]),
        ("zed", ["AGENTS.md"]),
    ],
)
def test_each_client_loads_its_own_files_and_imports(files, client, expected):
    assert loaded(client) == expected


def test_a_second_choice_loads_only_without_the_first(files, project):
    (project / "CLAUDE.md").unlink()
    write(project / "AGENTS.override.md", "override")
    assert (loaded("claude")[1], loaded("codex")[1:]) == ("AGENTS.md", ["override"])


def test_claude_code_names_skills_by_folder_and_commands_by_path(home):
    write(home / ".claude/skills/folder/SKILL.md", headed("other", "Does: things", "when_to_use: Always"))
    write(home / ".claude/skills/quiet/SKILL.md", headed("quiet", "Q", "disable-model-invocation: true"))
    write(home / ".claude/commands/git/sync.md", "Pull, then push.\nMore.")
    found = [(item.entry, item.hidden) for item in context("claude").listed()]
    assert found == [
        ("- folder: Does: things - Always\n", False),
        ("- quiet: Q\n", True),
        ("- git:sync: Pull, then push.\n", False),
    ]
