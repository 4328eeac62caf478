"""Whatever kept text names is in use, and history that was not understood is no evidence."""

import json

import pytest

from tests.doctor.planted import backdate, headed, server, tool, write
from tests.history.transcripts import ago, claude, claude_rows, write_rows

OFFERED = {"tools": ["mcp__wiki__read_page"], "skills": ["deck", "notes"], "agents": ["scout"]}
ALL = {"wiki", "deck", "scout"}


@pytest.fixture
def weeks(home):
    """Enough sessions to condemn a server, a skill and an agent. Only the skill `notes` is used."""
    write(home / ".claude/skills/deck/SKILL.md", headed("deck", "Make slides."))
    write(home / ".claude/skills/notes/SKILL.md", headed("notes", "Take notes."))
    write(home / ".claude/agents/scout.md", headed("scout", "Look around. " * 20))
    write(home / ".claude.json", {"mcpServers": {"wiki": server(home, "wiki", [tool("read_page")])}})
    backdate(home)
    return [claude([("Skill", {"skill": "notes"})], ago(12 - day), offered=OFFERED) for day in range(12)]


@pytest.fixture
def unused(findings):
    return lambda: {subject for check, subject in findings() if check.startswith("unused")}


def plugin(home, name, files):
    root = home / f".claude/plugins/cache/{name}"
    for path, text in files.items():
        write(root / path, text)
    installed = {f"{name}@m": [{"scope": "user", "installPath": str(root)}]}
    write(home / ".claude/plugins/installed_plugins.json", {"version": 2, "plugins": installed})
    write(home / ".claude/settings.json", {"enabledPlugins": {f"{name}@m": True}})


@pytest.mark.parametrize(
    ("file", "text", "spared"),
    [
        ("CLAUDE.md", "For talks, use Deck.", "deck"),
        ("CLAUDE.md", "Look it up in the wiki first.", "wiki"),
        ("CLAUDE.md", "See https://example.com/wiki for more.", None),
        ("CLAUDE.md", "做幻灯片时请使用deck技能。", "deck"),
        (".claude/commands/plan.md", "まず wiki で調べてください。", "wiki"),
        ("CLAUDE.local.md", "Ask @agent-scout.", "scout"),
        ("web/CLAUDE.md", "Run /deck afterwards.", "deck"),
        (".claude/rules/talks.md", "---\npaths: talks/**\n---\nUse the deck skill.", "deck"),
        (".claude/commands/plan.md", "Call mcp__wiki__read_page.", "wiki"),
        (".claude/commands/plan.md", "---\nallowed-tools: mcp__wiki\n---\nPlan.", "wiki"),
        (".claude/commands/plan.md", "Start with `read_page`.", "wiki"),
        (".claude/commands/plan.md", "Shuffle the deck, and scout for a wiki.", None),
        ("~/.claude/skills/notes/more.md", 'Task(subagent_type="scout")', "scout"),
        ("~/.claude/skills/deck/more.md", "The deck skill makes slides.", None),
    ],
)
def test_what_instructions_and_commands_name_is_in_use(weeks, home, project, unused, file, text, spared):
    write(home / file[2:] if file.startswith("~") else project / file, text)
    assert unused() - {"plan"} == ALL - {spared}


@pytest.mark.parametrize(
    ("name", "file", "text", "is_named"),
    [
        ("sequential-thinking", "CLAUDE.md", "Use Sequential\nThinking for plans.", True),
        ("chrome-devtools", ".claude/commands/plan.md", "Profile it with the Chrome DevTools MCP.", True),
        ("sequential-thinking", ".claude/commands/plan.md", "This needs sequential thinking.", False),
        ("mcp-server-sentry", "CLAUDE.md", "Errors are in Sentry.", True),
        ("linear-server", "CLAUDE.md", "Tickets are in Linear.", True),
        ("linear-server", "CLAUDE.md", "Restart the server.", False),
    ],
)
def test_a_server_is_named_as_people_write_it_too(home, project, unused, name, file, text, is_named):
    write(home / ".claude.json", {"mcpServers": {name: server(home, name, [tool("read_page")])}})
    backdate(home)
    for day in range(12):
        claude([("Bash", {})], ago(day + 1), offered={"tools": [f"mcp__{name}__read_page"]})
    write(project / file, text)
    assert (name not in unused()) == is_named


def test_a_document_that_the_instructions_point_to_counts_too(weeks, project, unused):
    write(project / "docs/talks.md", "Use the `deck` skill.")
    assert unused() == ALL
    write(project / "CLAUDE.md", "For talks see [this](docs/talks.md).")
    assert unused() == ALL - {"deck"}


def test_another_projects_instructions_keep_what_the_user_has_in_all_of_them(weeks, tmp_path, unused, monkeypatch):
    with monkeypatch.context() as there:
        there.chdir(write(tmp_path / "other/CLAUDE.md", "Use the deck skill.").parent)
        claude([("Bash", {})], ago(3), offered=OFFERED)
    assert unused() == ALL - {"deck"}


def test_an_agent_that_an_enabled_plugin_starts_is_in_use(weeks, home, unused):
    plugin(home, "tour", {"commands/tour.md": "Launch the scout agent, then report."})
    assert unused() == ALL - {"scout"}


def test_a_plugin_whose_skill_the_instructions_name_is_in_use(home, project, findings):
    plugin(home, "charts", {"skills/heat-map/SKILL.md": headed("heat-map", "Draw it.")})
    for day in range(12):
        claude([("Bash", {})], ago(day + 1), offered={"skills": ["charts:heat-map"]})
    assert list(findings("unused-plugin")) == ["charts@m"]
    write(project / "CLAUDE.md", "Plot with heat-map.")
    assert findings("unused-plugin") == {}


def test_what_only_an_unused_skill_names_goes_with_it_and_stays_with_it(weeks, home, project, findings, unused):
    write(home / ".claude/skills/deck/SKILL.md", headed("deck", "Make slides with the scout agent."))
    assert findings("unused-agent")["scout"].fix.needed_by == ("deck",)
    write(project / "CLAUDE.md", "Use the deck skill.")
    assert unused() == {"wiki"}


def test_a_tool_that_is_named_is_not_denied_with_its_unused_neighbours(home, project, findings):
    names = ["read_page", *(f"close_item{n}" for n in range(9))]
    write(
        home / ".claude.json",
        {"mcpServers": {"wiki": server(home, "wiki", [*map(tool, names)]) | {"alwaysLoad": True}}},
    )
    write(project / "CLAUDE.md", "Finish with close_item3.")
    for day in range(12):
        claude([("mcp__wiki__read_page", {})], ago(day + 1), offered={"tools": [f"mcp__wiki__{n}" for n in names]})
    (change,) = findings("unused-tools")["wiki"].fix.changes()
    denied = json.loads(change.after)["permissions"]["deny"]
    assert denied == [f"mcp__wiki__{name}" for name in names[1:] if name != "close_item3"]


def test_the_tool_that_starts_agents_stays_for_a_skill_that_asks_for_one(home, findings):
    agent = {"name": "Agent", "description": "Start an agent. " * 60, "input_schema": {}}
    for day in range(12):
        claude([("Bash", {})], ago(day + 1), tools=[agent])
    assert list(findings("unused-builtin")) == ["Agent"]
    write(home / ".claude/skills/audit/SKILL.md", headed("audit", "Give each file to a subagent."))
    assert findings("unused-builtin") == {}


@pytest.mark.parametrize("damage", ["a row that is cut short", "a file that is not text"])
def test_history_that_was_not_understood_condemns_nothing(weeks, unused, damage):
    if damage == "a file that is not text":
        weeks[0].with_name("packed.jsonl").write_bytes(bytes(range(256)) * 9)
    else:
        weeks[0].write_bytes(
            b'{"type": "assistant", "message": {"content": [{"type": "tool_u\n' + weeks[0].read_bytes()
        )
    assert unused() == set()


def test_one_damaged_transcript_among_many_leaves_the_choice_to_the_user(weeks, findings):
    for number in range(20):
        write_rows(
            weeks[0].with_name(f"{number}.jsonl"), claude_rows([("Bash", {})], ago(2 + number / 9), offered=OFFERED)
        )
    assert findings("unused-skill")["deck"].mechanical
    weeks[0].with_name("packed.jsonl").write_bytes(bytes(range(256)) * 9)
    finding = findings("unused-skill")["deck"]
    assert not finding.safe
    assert "1 transcript could not be fully read" in finding.evidence


def test_deferred_tools_are_not_taken_away_for_the_price_of_their_names(home, findings):
    names = [f"manage_repository_item_{n}" for n in range(60)]
    entries = {name: server(home, name, [*map(tool, names)]) for name in ("hub", "idle")}
    write(home / ".claude.json", {"mcpServers": entries})
    offered = {"tools": [f"mcp__{entry}__{name}" for entry in entries for name in names]}
    for day in range(12):
        claude([(f"mcp__hub__{names[0]}", {})], ago(day + 1), offered=offered)
    assert findings("unused-tools") == {}
    idle = findings("unused-server")["idle"]
    assert idle.tokens > 500
    assert not idle.safe


def test_a_row_that_repeats_a_call_does_not_make_its_session_unread(weeks, unused):
    row = {"type": "call-started", "toolUseId": "toolu_0", "name": "Skill", "input": {"skill": "notes"}}
    weeks[0].write_bytes(weeks[0].read_bytes() + json.dumps(row).encode() + b"\n")
    assert unused() == ALL


def test_a_fix_that_two_checks_lead_to_can_be_named_by_either(weeks, home, doctor):
    entry = server(home, "wiki", [tool("read_page")]) | {"alwaysLoad": True}
    write(home / ".claude.json", {"mcpServers": {"first": entry, "wiki": entry}})
    (report,) = doctor("--fix", "--yes", "--only", "duplicate-server", "unused-server")["treatments"]
    assert [fix["subject"] for fix in report["fixes"]] == ["wiki"]


@pytest.mark.parametrize(
    ("text", "warned"),
    [
        ("Save time. The `time` field of a tool's result is in UTC.", ""),
        ("Ask the time server for the date.", "time"),
        ("Call mcp__time__now first.", "time"),
        ("Call convert_zone first.", "convert_zone"),
    ],
)
def test_the_user_is_warned_of_a_clear_reference_but_not_of_an_everyday_word(home, project, doctor, text, warned):
    write(home / ".claude.json", {"mcpServers": {"time": server(home, "time", [tool("now"), tool("convert_zone")])}})
    write(home / ".claude/settings.json", {"env": {"CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS": "1"}})
    write(project / "CLAUDE.md", text)
    write(home / ".claude/skills/api/SKILL.md", headed("api", "See examples.md."))
    write(home / ".claude/skills/api/examples.md", "For example, connect the time server.")
    (evidence,) = (one["evidence"] for one in doctor()["optional"] if one["subject"] == "time")
    assert evidence == "2 tools" + f". Turning it off may break CLAUDE.md, which refers to `{warned}`." * bool(warned)


def test_an_unused_skill_that_an_everyday_word_keeps_says_so(weeks, project, doctor):
    write(project / "CLAUDE.md", "Shuffle the deck before each test.")
    (evidence,) = (one["evidence"] for one in doctor()["optional"] if one["subject"] == "deck")
    assert evidence == "Unused, but a word in CLAUDE.md may mean it. Make slides."
