import json
import sys
import time
from types import SimpleNamespace

import pytest
import questionary
from prompt_toolkit.application import create_app_session
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output import DummyOutput

from tests.doctor import planted
from tests.doctor.planted import CONVENTIONS, backdate, headed, snapshot, write
from tests.doctor.test_long_files import LONG
from tests.history import transcripts
from tests.history.transcripts import ago
from tooltare.cli.main import main
from tooltare.clients.launch.builder import PROMPT
from tooltare.doctor import fixing
from tooltare.doctor.checklist import choose
from tooltare.doctor.checks import slow_hook
from tooltare.doctor.finding import total_saving
from tooltare.doctor.run import DoctorRun
from tooltare.edits import journal
from tooltare.errors import TooltareError
from tooltare.launch.dry_run import DryRun
from tooltare.store.trust import is_trusted, record_trust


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
        "unused-server",  # once deferral is back on, these two save next to nothing
        "unused-tools",
    }
    assert {fix["state"] for fix in report["fixes"]} == {"skipped", "unmeasured"}
    changed = {path.name for path, data in snapshot(home, project).items() if before.get(path) != data}
    assert changed == {"settings.json", "SKILL.md", "CLAUDE.local.md"}
    assert "Bash(rm *)" in json.loads((home / ".claude/settings.json").read_bytes())["permissions"]["deny"]
    assert not [finding for finding in doctor()["findings"] if finding["mechanical"]]
    assert main(["undo", "--yes"]) == 0
    assert snapshot(home, project) == before


def test_the_fixes_need_one_yes_and_their_diffs_are_shown_on_request(duplicated, doctor):
    before = duplicated.read_bytes()
    assert "-- Keep handlers thin" in doctor("--fix", "--diff", answers="n\n")["stderr"]
    assert "Keep handlers thin" not in doctor("--fix", answers="n\n")["stderr"]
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
    (report,) = doctor("--fix", "--yes", "--only", "unused-server", "unused-skill")["treatments"]
    backdate(*home.glob(".co*"), *home.glob(".gemini"))
    doctor("--fix", "--yes")
    fixed = {(fix["check"], fix["subject"]) for fix in report["fixes"]}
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
    assert "[red]a\\x1b[2J: It " in capsys.readouterr().out


@pytest.fixture
def eight_skills(home, doctor, monkeypatch):
    """Eight unused skills in a client that lists those that its settings don't hide. Gives its starts, and a fault."""
    names = [f"skill-{n}" for n in range(8)]
    for name in names:
        write(home / f".claude/skills/{name}/SKILL.md", headed(name, "Helps with many things. " * 10))
    settings = write(home / ".claude/settings.json", {})
    for day in range(12):
        transcripts.claude([("Bash", {})], ago(day + 1), offered={"skills": names})
    starts, faults = [], {}

    def text():
        hidden = json.loads(settings.read_bytes()).get("skillOverrides", {})
        starts.append(list(hidden))
        if fault := faults.get("raise", lambda _: None)(hidden):
            raise fault
        listed = (name for name in names if name not in hidden or name in faults.get("ignored", ()))
        return "Skills:\n" + "".join(f"- {name}: {'Helps with many things. ' * 10}\n" for name in listed)

    client_sending(monkeypatch, text)
    return starts, faults


def hidden_skills(home):
    return sorted(json.loads((home / ".claude/settings.json").read_bytes()).get("skillOverrides", {}))


def test_fixes_that_save_what_was_predicted_are_measured_together(eight_skills, doctor):
    (report,) = doctor("--fix", "--yes")["treatments"]
    assert [fix["state"] for fix in report["fixes"]] == ["kept"] * 8
    assert [len(hidden) for hidden in eight_skills[0]] == [0, 8]


@pytest.mark.parametrize("fault", ["ignored", "raise"])
def test_a_batch_that_falls_short_loses_only_its_bad_fixes(eight_skills, home, doctor, fault):
    bad = {"skill-4", "skill-5", "skill-6"}
    eight_skills[1][fault] = bad if fault == "ignored" else lambda hidden: bad & set(hidden) and TooltareError("No.")
    (report,) = doctor("--fix", "--yes")["treatments"]
    assert {fix["subject"] for fix in report["fixes"] if fix["state"] == "rolled back"} == bad
    assert hidden_skills(home) == [f"skill-{n}" for n in (0, 1, 2, 3, 7)]


def test_ctrl_c_keeps_what_was_verified_and_says_how_to_undo_it(eight_skills, home, capsys):
    starts, faults = eight_skills
    faults["raise"] = lambda _: {2: TooltareError("No."), 4: KeyboardInterrupt()}.get(len(starts))
    assert main(["doctor", "--fix", "--yes"]) == 130
    printed = capsys.readouterr().out
    assert "Kept 4 fixes: skill-0, skill-1, skill-2, skill-3" in printed
    assert "`tooltare undo`" in printed
    assert hidden_skills(home) == [f"skill-{n}" for n in range(4)]


def test_a_fix_that_the_model_misses_is_reported_and_can_be_undone_alone(eight_skills, home, doctor):
    doctor("--fix", "--yes")
    transcripts.claude([("Skill", {"skill": "skill-2"}, "It is disabled.", True)], ago(-0.01))
    (finding,) = doctor()["findings"]
    assert (finding["check"], finding["fix"]) == ("missed-cut", "Undo that one fix: `tooltare undo --fix skill-2`.")
    assert main(["undo", "--fix", "skill-9", "--yes"]) != 0
    assert main(["undo", "--fix", "skill-2", "--yes"]) == 0
    assert hidden_skills(home) == [f"skill-{n}" for n in range(8) if n != 2]
    assert doctor()["findings"] == []
    assert main(["undo", "--yes"]) == 0
    assert hidden_skills(home) == []


def test_without_history_nothing_is_unused_but_the_user_can_name_what_is(home, doctor):
    for name in ("deck", "notes"):
        write(home / f".claude/skills/{name}/SKILL.md", headed(name, "Helps."))
    report = doctor()
    assert (report["findings"], {one["subject"] for one in report["optional"]}) == ([], {"deck", "notes"})
    doctor("--fix", answers="y\n")
    assert not (home / ".claude/settings.json").exists()
    assert main(["doctor", "--fix", "--yes", "--only", "unused-skill"]) != 0
    doctor("--fix", "--yes", "--only", "deck")
    assert hidden_skills(home) == ["deck"]


def test_the_checklist_ticks_the_safe_fixes_and_takes_the_users_own_ticks(duplicated, home):
    write(home / ".claude/skills/deck/SKILL.md", headed("deck", "Make slides."))
    run, shown = DoctorRun(90), []
    offers = [finding for finding in run.findings(with_optional=True) if finding.fix]
    down, enter = "\x1b[B", "\r"
    with create_pipe_input() as keys, create_app_session(keys, DummyOutput()):
        keys.send_text(f"{down} {enter}{down}{enter}{enter}")
        chosen = choose(offers, [one for one in offers if one.safe], run.title, shown.extend, diffs_first=False)
    assert [finding.subject for finding in chosen] == ["CLAUDE.local.md", "deck"]
    assert shown == chosen


def test_keeping_an_unused_skill_keeps_what_it_names(home, monkeypatch):
    monkeypatch.setattr(fixing, "find_program", lambda _: None)
    for name, words in {"deck": "Use the plot skill.", "plot": "Plots.", "idle": "Idles."}.items():
        write(home / f".claude/skills/{name}/SKILL.md", headed(name, words))
    for day in range(12):
        transcripts.claude([("Bash", {})], ago(day + 1), offered={"skills": ["deck", "plot", "idle"]})
    fixer = fixing.Fixer(DoctorRun(90), print)
    offers = fixer.offers([], unattended=False)
    fixer.apply(offers, [offer for offer in offers if offer.subject != "deck"], unattended=False)
    assert hidden_skills(home) == ["idle"]


@pytest.mark.parametrize("words", [[], ["--fix", "--yes"]])
def test_a_home_with_every_fault_fits_one_screen(wasteful, doctor, capsys, monkeypatch, words):
    monkeypatch.setenv("COLUMNS", "100")
    assert main(["doctor", *words]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert 5 < len(lines) <= 40
    assert max(map(len, lines)) <= 100


def test_the_next_steps_name_the_fix_with_its_figure_until_it_is_made(project, doctor):
    write(project / "CLAUDE.md", LONG)
    report = doctor()
    steps = {step["command"]: step["tokens"] for step in report["next_steps"]}
    assert steps["tooltare doctor --fix"] == report["findings"][0]["tokens"]
    after = doctor("--fix", answers="y\n")
    assert "tooltare doctor --fix" not in [step["command"] for step in after["next_steps"]]
    assert "`tooltare eval tasks.toml --try none -- claude`" in after["stderr"]


def test_a_base_over_the_clients_ceiling_is_called_that(home, project, capsys):
    model = {"model": "own/small", "provider": {"own": {"models": {"small": {"limit": {"context": 4096}}}}}}
    write(home / ".config/opencode/opencode.json", model)
    write(project / "AGENTS.md", LONG)
    assert main(["doctor"]) == 0
    assert "over its ceiling of 4,096" in capsys.readouterr().out


def test_all_shows_every_finding(wasteful, doctor, capsys):
    subjects = [finding["subject"] for finding in doctor()["findings"]]
    assert main(["doctor", "--all"]) == 0
    printed = capsys.readouterr().out
    assert [subject for subject in subjects if subject not in printed] == []


def test_a_tool_that_one_fix_defers_and_another_removes_is_saved_once(home, doctor, monkeypatch):
    settings = write(home / ".claude/settings.json", {"env": {"ENABLE_TOOL_SEARCH": "false"}})
    sizes = {"Bash": 50, "Monitor": 900, "CronCreate": 600, "WebFetch": 600, "ToolSearch": 150}
    tools = [{"name": name, "description": "It does things. " * n, "input_schema": {}} for name, n in sizes.items()]
    starts = []

    def sent():
        """Like Claude Code, it leaves out the denied tools, and with tool search all but the shell."""
        found = json.loads(settings.read_bytes())
        deferred = {"ToolSearch"} if found.get("env") else {"Monitor", "CronCreate", "WebFetch"}
        denied = found.get("permissions", {}).get("deny", ())
        return [tool for tool in tools if tool["name"] not in {*deferred, *denied}]

    def dry_run(_):
        starts.append(sent())
        body = {"model": "claude-sonnet-4-6", "max_tokens": 9, "tools": sent()}
        return DryRun(body | {"messages": [{"role": "user", "content": "Hi"}]}, "/v1/messages", None, (), ())

    for day in range(12):
        transcripts.claude([("Bash", {})], ago(day + 1), tools=sent())
    monkeypatch.setattr(fixing, "find_program", lambda name: name)
    monkeypatch.setattr(fixing, "dry_run", dry_run)
    (promised,) = (step["tokens"] for step in doctor()["next_steps"] if step["command"] == "tooltare doctor --fix")
    (report,) = doctor("--fix", "--yes")["treatments"]
    saved = report["before"] - report["after"]
    assert {fix["subject"] for fix in report["fixes"]} == {"tool search", "Monitor", "CronCreate"}
    assert sum(fix["predicted"] for fix in report["fixes"]) > 1.5 * saved
    assert (promised, report["predicted"]) == pytest.approx((saved, saved), rel=0.1)
    assert len(starts) == 2


def test_text_that_one_fix_removes_and_a_split_moves_is_saved_once(project, findings):
    write(project / "CLAUDE.md", LONG + planted.instructions().removeprefix("# Shop\n"))
    found = findings()
    split, tree = found["long-file", "CLAUDE.md"], found["derivable-text", "CLAUDE.md: directory tree"]
    assert split.tokens <= total_saving([split, tree]) < split.tokens + tree.tokens / 4


def test_after_an_undo_nothing_is_priced_from_the_sessions_that_had_the_fixes(wasteful, doctor, monkeypatch):
    def prices():
        return {one["subject"]: one["tokens"] for one in doctor()["findings"] if one["check"] == "unused-builtin"}

    before = prices()
    assert "Workflow" in before
    doctor("--fix", "--yes")
    shell = {"name": "Bash", "description": "Run a command.", "input_schema": {}}
    for _ in range(4):
        transcripts.claude([("Bash", {})], time.time(), offered={}, tools=[shell])
    monkeypatch.setattr(journal, "time", SimpleNamespace(time=lambda: time.time() + 60))
    assert main(["undo", "--yes"]) == 0
    assert prices() == before
    transcripts.claude([("Bash", {})], time.time() + 120, offered={}, tools=[shell])
    assert prices() == {}  # a later session shows that the client itself has dropped the tool


def test_the_checklist_lists_the_heaviest_choices_and_the_others_on_request(home, monkeypatch):
    for number in range(30):
        write(home / f".claude/skills/s{number}/SKILL.md", headed(f"s{number}", "Helps a lot. " * (40 - number)))
    run, lists, checkbox = DoctorRun(90), [], questionary.checkbox

    def watched(message, rows, **options):
        lists.append([row.title for row in rows if not row.disabled])
        return checkbox(message, rows, **options)

    monkeypatch.setattr(questionary, "checkbox", watched)
    offers = [finding for finding in run.findings(with_optional=True) if finding.fix]
    up, enter = "\x1b[A", "\r"
    with create_pipe_input() as keys, create_app_session(keys, DummyOutput()):
        keys.send_text(f" {up} {enter}{up} {enter}{enter}")
        chosen = choose(offers, [], run.title, print, diffs_first=False)
    assert [finding.subject for finding in chosen] == ["s0", "s29"]
    assert [len(rows) for rows in lists] == [11, 30]
    assert "20 more" in lists[0][-1]


def test_doctor_and_measure_give_one_figure_for_fit(duplicated, doctor, monkeypatch, capsys):
    tools = [
        {"name": f"mcp__shop__t{n}", "description": "It does things. " * 40, "input_schema": {}} for n in range(30)
    ]
    body = {"model": "claude-sonnet-4-6", "max_tokens": 9, "tools": tools}
    sent = DryRun(body | {"messages": [{"role": "user", "content": PROMPT}]}, "/v1/messages", None, ("shop",), ())
    monkeypatch.setattr(fixing, "find_program", lambda name: name)
    monkeypatch.setattr(fixing, "dry_run", lambda _: sent)
    monkeypatch.setattr("tooltare.launch.dry_run.dry_run", lambda *_, **__: sent)
    reports = [doctor("--fix", answers="n\n")]
    for words in ([], ["--fit"]):
        assert main(["measure", "--json", *words, "--", "claude"]) == 0
        reports.append(json.loads(capsys.readouterr().out))
    figures = [step["tokens"] for one in reports for step in one["next_steps"] if "tooltare fit" in step["command"]]
    assert figures == [figures[0]] * 3
