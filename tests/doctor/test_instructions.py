import subprocess

import pytest

from tests.doctor import planted
from tests.doctor.planted import CONVENTIONS, write

RULE = "Never push to the main branch without a green build and a review."


def after(finding):
    return finding.fix.changes()[-1].after


def test_a_duplicate_leaves_the_local_file_and_takes_its_empty_heading_along(project, findings):
    write(project / "CLAUDE.md", CONVENTIONS)
    write(project / "CLAUDE.local.md", f"# Mine\n\nPort 5544.\n\n{CONVENTIONS.replace('- ', '* ')}\n## Last\n\nKeep.\n")
    finding = findings("duplicate-text")["CLAUDE.local.md"]
    assert (after(finding), finding.fix.mechanical) == (b"# Mine\n\nPort 5544.\n\n## Last\n\nKeep.\n", True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_keeps_its_encoding_and_line_ends(project, findings, encoding):
    write(project / "CLAUDE.md", CONVENTIONS)
    (project / "CLAUDE.local.md").write_bytes(f"Café.\n\n{CONVENTIONS}".replace("\n", "\r\n").encode(encoding))
    assert after(findings("duplicate-text")["CLAUDE.local.md"]) == "Café.\r\n".encode(encoding)


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_other_line_ends_give_the_same_findings(project, findings, newline):
    planted.repository(project, "CLAUDE.md")
    write(project / "CLAUDE.local.md", f"Mine.\n\n{CONVENTIONS}")
    expected = {key: finding.evidence for key, finding in findings().items()}
    for path in project.glob("*.md"):
        path.write_bytes(path.read_bytes().replace(b"\n", newline.encode()))
    assert {key: finding.evidence for key, finding in findings().items()} == expected


@pytest.mark.parametrize("git", ["works", "is missing"])
def test_a_checked_in_file_is_never_cut_whatever_its_name(home, project, findings, monkeypatch, git):
    write(project / "CLAUDE.md", CONVENTIONS)
    write(project / "CLAUDE.local.md", CONVENTIONS)
    dotfiles = write(home / ".claude/CLAUDE.md", CONVENTIONS).parent
    for folder in (project, dotfiles):
        for words in (["init", "-q"], ["add", "-f", "."]):
            subprocess.run(["git", *words], cwd=folder, check=True)
    if git == "is missing":
        monkeypatch.setenv("PATH", "")
    assert {finding.fix for finding in findings("duplicate-text").values()} == {None}


def test_the_users_global_copy_goes_only_when_asked_since_other_projects_need_it(home, project, findings):
    write(project / "CLAUDE.md", CONVENTIONS)
    write(home / ".claude/CLAUDE.md", CONVENTIONS)
    assert not findings("duplicate-text")["~/.claude/CLAUDE.md"].fix.mechanical


@pytest.mark.parametrize(
    ("shared", "local"),
    [
        (f"<!--\n{RULE}\n-->\nText.\n", f"{RULE}\n"),
        (f"On Fridays:\n\n- {RULE}\n", f"On every day:\n\n- {RULE}\n"),
        (f"1. {RULE}\n2. Deploy.\n", f"1. {RULE}\n2. Go home.\n"),
        (f"```\n{RULE}\n```\n", f"{RULE}\n"),
        ("Be brief.\n", "Be brief.\n"),
        (f"## Rules\n\n{RULE}\n", f"## When I am on call\n\n### Git\n\n{RULE}\n"),
        (f"Avoid\n=====\n\n{RULE}\n", f"{RULE}\n"),
        (f"To deploy, run\n\n```\n{RULE}\n```\n", f"To reset my database, run\n\n```\n{RULE}\n```\n"),
        (f"- {RULE}\n", f"- {RULE}\n  - Except on my own fork.\n"),
    ],
)
def test_text_whose_removal_would_change_the_sense_is_no_duplicate(project, findings, shared, local):
    write(project / "CLAUDE.md", shared)
    write(project / "CLAUDE.local.md", local)
    assert findings("duplicate-text") == {}


def test_files_that_do_not_load_together_are_not_compared(project, findings):
    for name in ("CLAUDE.md", "AGENTS.md", "GEMINI.md", "src/CLAUDE.md"):
        write(project / name, CONVENTIONS)
    write(project / ".claude/rules/api.md", f"---\npaths: src/api/**\n---\n{CONVENTIONS}")
    assert findings() == {}
    write(project / "CLAUDE.md", f"@AGENTS.md\n\n{CONVENTIONS}")
    assert list(findings("duplicate-text")) == ["AGENTS.md"]


def test_a_label_stays_with_the_lines_that_stay(project, findings):
    write(project / "CLAUDE.md", f"**On main**\n\n- {RULE}\n")
    write(project / "CLAUDE.local.md", f"**On main**\n\n- {RULE}\n- Rebase.\n")
    assert after(findings("duplicate-text")["CLAUDE.local.md"]) == b"**On main**\n\n- Rebase.\n"


def test_a_copy_is_not_removed_unasked_for_one_that_loads_only_in_a_subfolder(project, findings, monkeypatch):
    (project / ".git").mkdir(exist_ok=True)
    write(project / "CLAUDE.local.md", CONVENTIONS)
    monkeypatch.chdir(write(project / "web/CLAUDE.md", CONVENTIONS).parent)
    assert [finding.fix.mechanical for finding in findings("duplicate-text").values()] == [False]


def test_a_copy_is_not_removed_unasked_for_one_that_only_another_client_loads(home, project, findings):
    write(home / ".config/opencode/opencode.json", {"instructions": ["CLAUDE.local.md"]})
    write(project / "AGENTS.md", CONVENTIONS)
    write(project / "CLAUDE.local.md", CONVENTIONS)
    assert [finding.fix.mechanical for finding in findings("duplicate-text").values()] == [False]


def test_an_excluded_file_does_not_stand_in_for_the_local_one(home, project, findings):
    write(home / ".claude/settings.json", {"claudeMdExcludes": ["**/.claude/rules/**"]})
    write(project / ".claude/rules/team/style.md", CONVENTIONS)
    write(project / "CLAUDE.local.md", CONVENTIONS)
    assert findings("duplicate-text") == {}


def test_a_worktree_inside_its_repository_loads_the_same_file_twice(project, findings, monkeypatch):
    tree = project / ".claude/worktrees/fix"
    for folder in (project, tree):
        write(folder / "CLAUDE.md", CONVENTIONS)
    write(tree / ".git", "gitdir: elsewhere")
    monkeypatch.chdir(tree)
    assert [finding.fix for finding in findings("duplicate-text").values()] == [None]


def test_a_procedure_moves_into_a_skill_word_for_word(project, findings):
    planted.repository(project, "CLAUDE.md")
    finding = findings("long-procedure")["CLAUDE.md: Releasing"]
    skill, rest = finding.fix.changes()
    assert (skill.path, finding.fix.mechanical) == (project / ".claude/skills/releasing/SKILL.md", False)
    assert all(step.encode() in skill.after and step.encode() not in rest.after for step in planted.RELEASE)


def test_numbered_rules_and_explained_lists_are_not_waste(project, findings):
    planted.repository(project, "CLAUDE.md")
    why = "is pinned, because its next version changes how dates are parsed and breaks our invoices"
    rules = "".join(f"{n}. {step}\n" for n, step in enumerate(planted.RELEASE, 1))
    explained = "".join(f"- {name} {why}\n" for name in planted.DEPENDENCIES)
    write(project / "CLAUDE.md", f"## Ground rules\n\n{rules}\n## Middleware order\n\n{rules}\n## Pins\n\n{explained}")
    assert findings() == {}


def test_trees_dependencies_and_scripts_are_found_and_never_cut_unasked(project, findings):
    planted.repository(project, "CLAUDE.md")
    found = findings("derivable-text")
    assert set(found) == {f"CLAUDE.md: {what}" for what in ("directory tree", "dependency list", "script list")}
    assert not any(finding.fix.mechanical for finding in found.values())
