import io
import json
import sys

import pytest

from tests.doctor import planted
from tests.doctor.planted import CONVENTIONS, backdate, headed, snapshot, write
from tests.history import transcripts
from tests.history.transcripts import ago
from tooltare.cli.main import main
from tooltare.doctor import fixing
from tooltare.doctor.checks import slow_hook
from tooltare.errors import TooltareError
from tooltare.launch.dry_run import DryRun
from tooltare.store.trust import is_trusted, record_trust


@pytest.fixture
def doctor(capsys, monkeypatch):
    """Run the command where no client is installed."""
    monkeypatch.setattr(fixing, "find_program", lambda _: None)

    def run(*words, answers=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(answers))
        capsys.readouterr()
        assert main(["doctor", "--json", *words]) == 0
        printed = capsys.readouterr()
        return json.loads(printed.out) | {"stderr": printed.err}

    return run


@pytest.fixture
def duplicated(project):
    write(project / "CLAUDE.md", CONVENTIONS)
    return write(project / "CLAUDE.local.md", f"Mine.\n\n{CONVENTIONS}")


def client_sending(monkeypatch, text):
    def dry_run(_):
        return DryRun(
            {
                "model": "claude-sonnet-4-6",
                "max_tokens": 9,
                "system": text(),
                "messages": [{"role": "user", "content": "Hi"}],
            },
            "/v1/messages",
            None,
            (),
            (),
        )

    monkeypatch.setattr(fixing, "find_program", lambda name: name)
    monkeypatch.setattr(fixing, "dry_run", dry_run)


def test_a_plain_run_changes_nothing_and_runs_no_hook(wasteful, home, project, doctor):
    write(
        project / ".claude/settings.json",
        {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "echo > ran"}]}]}},
    )
    before = snapshot(home, project)
    assert all({"check", "subject", "tokens", "evidence", "fix"} <= set(finding) for finding in doctor()["findings"])
    assert snapshot(home, project) == before


def test_yes_loses_no_text_and_one_undo_restores_every_byte(wasteful, home, project, doctor):
    before = snapshot(home, project)
    (report,) = doctor("--fix", "--yes")["treatments"]
    assert {fix["check"] for fix in report["fixes"] if fix["state"] == "skipped"} == {
        "derivable-text",
        "long-procedure",
    }
    assert {fix["state"] for fix in report["fixes"]} == {"skipped", "unmeasured"}
    changed = {path.name for path, data in snapshot(home, project).items() if before.get(path) != data}
    assert changed == {"settings.json", "SKILL.md", "CLAUDE.local.md"}
    assert "Bash(rm *)" in json.loads((home / ".claude/settings.json").read_bytes())["permissions"]["deny"]
    assert not [finding for finding in doctor()["findings"] if finding["mechanical"]]
    assert main(["undo", "--yes"]) == 0
    assert snapshot(home, project) == before


def test_each_fix_is_shown_as_a_diff_and_needs_a_yes(duplicated, doctor):
    before = duplicated.read_bytes()
    assert "-- Keep handlers thin" in doctor("--fix", answers="n\n")["stderr"]
    assert duplicated.read_bytes() == before
    doctor("--fix", answers="y\n")
    assert duplicated.read_bytes() == b"Mine.\n"


def test_a_fix_is_kept_with_what_was_measured(duplicated, doctor, monkeypatch):
    client_sending(monkeypatch, lambda: duplicated.read_text("utf-8"))
    (report,) = doctor("--fix", "--yes")["treatments"]
    (fix,) = report["fixes"]
    assert (fix["state"], fix["measured"]) == ("kept", report["before"] - report["after"])
    assert fix["measured"] > 50


@pytest.mark.parametrize("afterwards", ["larger", "broken", "interrupted"])
def test_a_fix_that_is_not_seen_to_shrink_the_request_is_rolled_back(
    duplicated, doctor, monkeypatch, afterwards, capsys
):
    before = duplicated.read_bytes()

    def text():
        if duplicated.read_bytes() == before or afterwards == "larger":
            return "word " * (1000 - len(duplicated.read_bytes()))
        raise TooltareError("It crashed.") if afterwards == "broken" else KeyboardInterrupt

    client_sending(monkeypatch, text)
    if afterwards == "interrupted":
        assert main(["doctor", "--fix", "--yes"]) == 130
    else:
        assert doctor("--fix", "--yes")["treatments"][0]["fixes"][0]["state"] == "rolled back"
    assert duplicated.read_bytes() == before
    main(["undo", "--yes"])
    assert "nothing to undo" in capsys.readouterr().out


def test_a_projects_skill_is_hidden_in_local_settings_which_stay_trusted(project, doctor):
    write(project / ".claude/skills/deck/SKILL.md", headed("deck", "Make slides."))
    local = write(project / ".claude/settings.local.json", '{\n  // mine\n  "model": "opus",\n}\n')
    record_trust(local, local.read_bytes())
    for day in range(12):
        transcripts.claude([("Bash", {})], ago(day + 1), offered={"skills": ["deck"]})
    doctor("--fix", "--yes")
    assert "// mine" in local.read_text("utf-8")
    assert '"deck": "user-invocable-only"' in local.read_text("utf-8")
    assert is_trusted(local)
    assert main(["undo", "--yes"]) == 0
    assert "deck" not in local.read_text("utf-8")
    assert is_trusted(local)


def test_one_run_removes_a_local_files_copies_of_two_other_files(duplicated, project, doctor):
    write(project / ".claude/rules/notes.md", planted.LOCAL_NOTES)
    write(duplicated, f"{planted.LOCAL_NOTES}\nMine.\n\n{CONVENTIONS}")
    doctor("--fix", "--yes")
    assert duplicated.read_bytes() == b"Mine.\n"


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_a_skill_that_is_linked_in_from_elsewhere_is_not_edited(home, doctor):
    skill = write(home / "team/deck/SKILL.md", headed("deck", "Make slides."))
    write(home / ".claude/settings.json", {}).with_name("skills").symlink_to(home / "team")
    for day in range(12):
        transcripts.claude([("Bash", {})], ago(day + 1), offered={"skills": ["deck"]}, typed=["deck"])
    assert [fix["check"] for fix in doctor("--fix", "--yes")["treatments"][0]["fixes"]] == ["user-only-skill"]
    assert skill.read_text("utf-8") == headed("deck", "Make slides.")


def test_a_blanket_rule_is_never_replaced_by_a_narrower_one(home, doctor):
    config = write(home / ".config/opencode/opencode.json", {"permission": "ask"})
    for day in range(12):
        transcripts.opencode([("bash", {})], ago(day + 1))
    (report,) = doctor("--fix", "--yes")["treatments"]
    assert {fix["state"] for fix in report["fixes"]} == {"failed"}
    assert json.loads(config.read_bytes()) == {"permission": "ask"}


@pytest.mark.parametrize("client", ["codex", "opencode", "gemini"])
def test_the_other_clients_settings_end_their_findings(home, doctor, client):
    entries = {name: entry for name, entry in planted.servers(home).items() if name in ("tracker", "wiki")}
    if client == "codex":
        lines = [
            f"[mcp_servers.{n}]\ncommand = {json.dumps(e['command'])}\nargs = {json.dumps(e['args'])}\n"
            for n, e in entries.items()
        ]
        write(home / ".codex/config.toml", "".join(lines))
    elif client == "opencode":
        local = {name: {"type": "local", "command": [e["command"], *e["args"]]} for name, e in entries.items()}
        write(home / ".config/opencode/opencode.json", {"mcp": local})
    else:
        write(home / ".gemini/settings.json", {"mcpServers": entries})
    write(home / ".agents/skills/deck/SKILL.md", headed("deck", "Make slides."))
    backdate(home)
    for day in range(12):
        getattr(transcripts, client)([("tracker.get_issue", {})], ago(day + 1))
    fixed = {(fix["check"], fix["subject"]) for fix in doctor("--fix", "--yes")["treatments"][0]["fixes"]}
    assert fixed >= {("unused-server", "wiki"), ("unused-skill", "deck")}
    backdate(home / ".agents", *home.glob(".co*"), *home.glob(".gemini"))
    assert not [finding for finding in doctor()["findings"] if finding["fixable"]]


@pytest.mark.parametrize(
    "name", [".claude/settings.json", ".claude/CLAUDE.md", ".claude/skills/ship/SKILL.md", "../tooltare/tooltare.toml"]
)
def test_a_malformed_file_costs_one_warning_and_the_other_checks_still_run(wasteful, home, doctor, name):
    write(home / name, "").write_bytes(b'{"caf\xe9": [')
    report = doctor()
    assert [name.rpartition("/")[2] in line for line in report["stderr"].splitlines()] == [True]
    assert {"duplicate-text", "unused-server"} <= {finding["check"] for finding in report["findings"]}


@pytest.mark.skipif(sys.platform == "win32", reason="the hooks are shell commands")
def test_hooks_are_timed_only_with_consent_and_only_when_trusted(home, project, doctor, monkeypatch):
    monkeypatch.setattr(slow_hook, "SLOW_SECONDS", 1e-6)
    for folder, command in ((home, "cat > event"), (project, "echo > cloned")):
        hooks = {"PreToolUse": [{"matcher": "Edit|Write", "hooks": [{"type": "command", "command": command}]}]}
        write(folder / ".claude/settings.json", {"hooks": hooks})
    assert doctor("--time-hooks", answers="n\n")["findings"] == []
    assert not (project / "event").exists()
    assert [finding["subject"] for finding in doctor("--time-hooks", answers="y\n")["findings"]] == ["cat > event"]
    assert json.loads((project / "event").read_bytes())["tool_name"] == "Edit"
    assert not (project / "cloned").exists()


def test_the_terminal_view_shows_a_names_control_characters_as_text(home, capsys):
    write(home / ".claude.json", {"mcpServers": {"[red]a\x1b[2J": {"command": str(home / "gone")}}})
    assert main(["doctor"]) == 0
    assert "[red]a\\x1b[2J  broken-server" in capsys.readouterr().out
