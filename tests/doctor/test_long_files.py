import subprocess
import sys

import pytest

from tests.doctor.planted import snapshot, write
from tests.edits.test_splitting import facts
from tooltare.cli.main import main

LONG = "# Shop\n\nA web shop.\n\n" + "".join(
    f"## Service {n}\n\n{facts(n, 25)}- It must stay up.\n\n" for n in range(9)
)
SPLIT = ("--fix", "--yes", "--only", "long-file")


def git(project, *words):
    return subprocess.run(["git", *words], cwd=project, check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_split_is_shown_first_and_undo_leaves_no_trace(project, doctor, encoding):
    (project / "CLAUDE.md").write_bytes(LONG.replace("\n", "\r\n").encode(encoding))
    before, folders = snapshot(project), set(project.rglob("*"))
    assert "service-8" in doctor("--fix", answers="n\n")["stderr"].partition("Apply 1 fix?")[0]
    assert snapshot(project) == before
    doctor("--fix", answers="y\n")
    core = (project / "CLAUDE.md").read_bytes().decode(encoding)
    assert (core.count("It must stay up."), "setting number" in core) == (9, False)
    assert facts(8, 25) in (project / ".agents/docs/service-8.md").read_text("utf-8")
    assert doctor()["findings"] == []
    assert main(["undo", "--yes"]) == 0
    assert (snapshot(project), set(project.rglob("*"))) == (before, folders)


def test_yes_alone_splits_nothing_and_says_how_to(project, doctor):
    write(project / "CLAUDE.md", LONG)
    assert "--only long-file" in doctor("--fix", "--yes")["stderr"]
    assert (project / "CLAUDE.md").read_text("utf-8") == LONG


def test_the_parts_of_a_checked_in_file_go_where_git_sees_them(project, doctor):
    write(project / "CLAUDE.md", LONG)
    write(project / ".gitignore", ".agents/\n")
    git(project, "init", "-q")
    doctor(*SPLIT)
    assert "docs/agents/service-0.md" in git(project, "status", "--short", "-uall")


def test_the_parts_of_a_private_file_stay_out_of_git(project, doctor):
    write(project / "CLAUDE.local.md", LONG)
    git(project, "init", "-q")
    doctor(*SPLIT)
    assert (project / ".agents/docs/local/service-0.md").exists()
    assert ".agents" not in git(project, "status", "--short", "-uall")


def test_the_parts_of_the_users_own_file_become_skills(home, doctor):
    core = write(home / ".claude/CLAUDE.md", LONG)
    doctor(*SPLIT)
    assert "load the skill `notes-service-3`" in core.read_text("utf-8")
    assert facts(3, 25) in (home / ".claude/skills/notes-service-3/SKILL.md").read_text("utf-8")


def test_a_file_that_two_clients_read_under_two_names_is_split_once(home, project, doctor):
    write(home / ".codex/config.toml", "")
    try:
        (project / "CLAUDE.md").symlink_to(write(project / "AGENTS.md", LONG))
    except OSError:
        pytest.skip("links need a privilege")
    assert [fix["subject"] for report in doctor(*SPLIT)["treatments"] for fix in report["fixes"]] == ["AGENTS.md"]
    assert (project / "CLAUDE.md").is_symlink()
    assert len(list(project.glob(".agents/docs/*"))) == 9


def test_a_split_follows_the_other_fixes_of_its_file(project, doctor):
    tree = "".join(f"├── folder{n}/\n" for n in range(9))
    before = write(project / "CLAUDE.md", f"{LONG}## Layout\n\n```\n{tree}```\n").read_bytes()
    (report,) = doctor(*SPLIT, "derivable-text")["treatments"]
    assert [fix["state"] for fix in report["fixes"]] == ["unmeasured"] * 2
    assert not [path for path, data in snapshot(project).items() if b"folder3" in data]
    assert main(["undo", "--yes"]) == 0
    assert snapshot(project) == {project / "CLAUDE.md": before}


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("At the start of every session, read docs/guide.md.", True),
        ("Read [the guide](docs/guide.md) first.", True),
        ("## Before you start\n\nRead these:\n\n- `docs/guide.md`", True),
        ("When you change billing, read docs/guide.md first.", False),
        ("The details are in docs/guide.md.", False),
    ],
)
def test_a_document_that_every_session_is_told_to_read_is_split_too(project, findings, words, found):
    write(project / "docs/guide.md", LONG)
    write(project / "CLAUDE.md", f"{words}\n")
    assert [finding.safe for finding in findings("early-read").values()] == [True] * found


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such modes")
def test_whoever_could_read_a_file_can_read_its_parts(project, doctor):
    write(project / "CLAUDE.md", LONG).chmod(0o644)
    project.chmod(0o755)
    doctor(*SPLIT)
    part = project / ".agents/docs/service-0.md"
    assert [path.stat().st_mode & 0o777 for path in (part, *part.parents[:2])] == [0o644, 0o755, 0o755]


def test_the_preview_gives_each_parts_length_and_undo_names_the_files_unless_asked_for_the_diff(
    project, doctor, capsys
):
    write(project / "CLAUDE.md", LONG)
    preview = doctor(*SPLIT)["stderr"]
    part = project / ".agents/docs/service-3.md"
    assert f"service-3 {len(part.read_text('utf-8').splitlines())} lines" in " ".join(preview.split())
    assert main(["undo", "--yes"]) == 0
    printed = capsys.readouterr().out
    assert (f"Delete {part}" in printed, "setting number" in printed) == (True, False)
    doctor(*SPLIT)
    assert main(["undo", "--yes", "--diff"]) == 0
    assert "setting number" in capsys.readouterr().out
