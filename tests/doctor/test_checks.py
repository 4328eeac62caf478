import json
import os
import sys

import pytest

from tests.doctor import planted
from tests.doctor.planted import backdate, headed, server, tool, write
from tests.history import transcripts
from tests.history.transcripts import ago, claude
from tooltare import paths
from tooltare.doctor import servers
from tooltare.doctor.checks import CHECKS, slow_server


def sessions(steps=(("Bash", {}),), count=12, apart=2, client=claude, **details):
    for number in range(count):
        client(list(steps), ago(apart * number + 0.5), **details)


def user_servers(home, **entries):
    write(home / ".claude.json", {"mcpServers": entries})


def test_every_check_finds_its_planted_fault(wasteful, findings, monkeypatch):
    monkeypatch.setattr(slow_server, "SLOW_SECONDS", 1e-6)
    found = findings()
    assert set(CHECKS) - set(planted.FAULTS) == {"missed-cut", "output-limit", "heavy-tools"}  # not in this set-up
    assert set(planted.FAULTS.items()) - set(found) == set()
    weights = [finding.tokens for finding in found.values()]
    assert weights == sorted(weights, reverse=True)
    in_use = {"tracker", "orders", "db-migration", "api-design", "ship", "reviewer"}
    assert not [s for check, s in found if s in in_use and check.startswith("unused") and check != "unused-tools"]


def test_a_healthy_home_has_no_findings(home, project, findings):
    planted.repository(project, "CLAUDE.md")
    commands = "## Commands\n\n- `npm run dev`\n- `npm run lint`\n- `npm run migrate`\n"
    write(project / "CLAUDE.md", f"# Shop\n\n{planted.CONVENTIONS}\n{commands}")
    write(project / "CLAUDE.local.md", f"## Conventions\n\n{planted.LOCAL_NOTES}")
    write(home / ".claude/skills/db-migration/SKILL.md", headed("db-migration", planted.SKILLS["db-migration"]))
    write(home / ".claude/settings.json", {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}})
    user_servers(home, tracker=server(home, "tracker", [tool("get_issue"), tool("close_issue")]))
    steps = [("mcp__tracker__get_issue", {}), ("Skill", {"skill": "db-migration"})]
    sessions(
        steps, offered={"tools": ["mcp__tracker__get_issue"], "skills": ["db-migration"]}, hooks=[("Stop", "true", 5)]
    )
    assert findings() == {}


@pytest.mark.parametrize(
    ("count", "apart", "condemned"), [(12, 2, True), (9, 3, False), (40, 0.05, True), (40, 0.01, False), (0, 1, False)]
)
def test_few_sessions_or_few_days_condemn_nothing(home, findings, count, apart, condemned):
    user_servers(home, wiki=server(home, "wiki", [tool("read_page")]))
    sessions(count=count, apart=apart, offered={"tools": ["mcp__wiki__read_page"]})
    assert bool(findings("unused-server")) == condemned


def test_only_the_sessions_that_were_offered_a_thing_count_against_it(home, findings):
    user_servers(home, wiki=server(home, "wiki", [tool("read_page")]))
    backdate(home)
    sessions(offered={})
    claude([("Bash", {})], ago(0.1), offered={"tools": ["mcp__wiki__read_page"]})
    assert findings("unused-server") == {}


def test_a_skill_unpacked_today_with_an_old_date_is_a_recent_install(home, findings):
    skill = write(home / ".agents/skills/deck/SKILL.md", headed("deck", "Make slides."))
    sessions([("bash", {})], client=transcripts.opencode)
    backdate(skill.parent)
    assert findings("unused-skill") == {}
    backdate(home / ".agents")
    assert list(findings("unused-skill")) == ["deck"]


def test_a_server_whose_tools_repeat_its_name_is_seen_to_be_used(home, findings):
    entries = {name: server(home, name, [tool("clickup_get_task")]) for name in ("click_up", "idle")}
    local = {name: {"type": "local", "command": [e["command"], *e["args"]]} for name, e in entries.items()}
    write(home / ".config/opencode/opencode.json", {"mcp": local})
    backdate(home)
    sessions([("click_up.clickup_get_task", {}), ("claude_ai_Slack.post", {})], client=transcripts.opencode)
    assert list(findings("unused-server")) == ["idle"]


@pytest.mark.parametrize(
    "use", [{"steps": [("ReadMcpResourceTool", {"server": "wiki"})]}, {"typed": ["mcp__wiki__plan"]}]
)
def test_a_server_that_is_used_for_its_resources_or_prompts_is_used(home, findings, use):
    user_servers(home, wiki=server(home, "wiki", [tool("read_page")]))
    sessions(offered={"tools": ["mcp__wiki__read_page"]}, **use)
    assert findings("unused-server") == {}


def test_a_deferred_server_costs_its_names_and_a_loaded_one_its_schemas(home, findings, monkeypatch):
    entry = server(home, "wiki", [tool(f"read_page{n}") for n in range(10)])
    user_servers(home, wiki=entry)
    sessions(offered={"tools": ["mcp__wiki__read_page0"]})
    deferred = findings("unused-server")["wiki"].tokens
    user_servers(home, wiki=entry | {"alwaysLoad": True})
    loaded = findings("unused-server")["wiki"].tokens
    user_servers(home, wiki=entry)
    monkeypatch.setenv("ENABLE_TOOL_SEARCH", "false")
    assert 0 < 8 * deferred < loaded == findings("unused-server")["wiki"].tokens
    assert findings("deferral-off")["tool search"].fix is None


def test_a_server_is_priced_with_the_tools_that_only_the_client_was_offered(home, findings):
    user_servers(home, wiki=server(home, "wiki", [tool("read_page")]))
    ours, more = ({"name": f"mcp__wiki__{name}", "input_schema": {}} for name in ("read_page", "list_roots"))
    sessions(tools=[ours])
    alone = findings("unused-server")["wiki"].tokens
    claude([("Bash", {})], ago(0.1), tools=[ours, more])
    assert findings("unused-server")["wiki"].tokens > 1.5 * alone


def test_the_last_server_with_resources_takes_the_clients_tools_for_them_along(home, findings, monkeypatch):
    user_servers(home, **{name: server(home, name, [tool("read_page")]) for name in ("wiki", "crm")})
    sessions(tools=[{"name": name, "input_schema": {}} for name in ("mcp__wiki__x", "ListMcpResourcesTool")])

    def price(**resources):
        monkeypatch.setattr(servers, "_resource_count", lambda name, _: resources.get(name))
        return findings("unused-server")["wiki"].tokens

    assert price(wiki=3) > price(wiki=3, crm=1) == price()


def test_a_request_from_before_the_settings_changed_does_not_show_that_deferral_is_off(home, findings):
    tools = [tool(f"read_page{n}") for n in range(20)]
    user_servers(home, wiki=server(home, "wiki", tools))
    write(home / ".claude/settings.json", {})
    sessions(count=1, tools=[{"name": f"mcp__wiki__{t['name']}", "input_schema": t["inputSchema"]} for t in tools])
    assert findings("deferral-off") == {}
    backdate(home / ".claude")
    assert list(findings("deferral-off")) == ["tool search"]


def test_what_works_without_a_call_is_never_unused(wasteful, home, findings):
    hooks = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}
    write(home / ".claude/plugins/marketplaces/market/charts/hooks/hooks.json", hooks)
    write(home / ".claude/agents/reviewer.md", headed("reviewer", "Reviews.", "skills: [slide-deck]"))
    assert not {"unused-plugin", "unused-skill"} & {check for check, _ in findings()}


def test_a_twin_that_a_rule_guards_is_not_turned_off(home, findings):
    entry = server(home, "db", [tool("drop_table")])
    user_servers(home, first=entry, second=entry)
    assert findings("duplicate-server")["second"].fix.mechanical
    write(home / ".claude/settings.json", {"permissions": {"ask": ["mcp__second__drop_table"]}})
    assert findings("duplicate-server")["second"].fix is None


def test_one_program_with_two_accounts_is_no_duplicate(home, findings):
    entry = server(home, "db", [tool("drop_table")])
    user_servers(home, first=entry | {"env": {"DB": "a"}}, second=entry | {"env": {"DB": "b"}})
    assert findings("duplicate-server") == {}


def test_a_cloned_projects_server_is_not_started(project, findings, caplog):
    mark = project / "started"
    write(
        project / ".mcp.json",
        {"mcpServers": {"x": {"command": sys.executable, "args": ["-c", "open('started', 'w')"]}}},
    )
    assert findings() == {}
    assert not mark.exists()
    assert "tooltare trust" in caplog.text


def test_servers_behind_the_gateway_are_judged_by_the_calls_through_it(home, findings):
    entries = {name: server(home, name, [tool(f"get_{name}")]) for name in ("crm", "wiki")}
    tables = [
        f"[servers.{n}]\ncommand = {json.dumps(e['command'])}\nargs = {json.dumps(e['args'])}\n"
        for n, e in entries.items()
    ]
    os.utime(write(paths.config_file(), "".join(tables)), (ago(60), ago(60)))
    sessions([("mcp__tooltare__call_tool_read", {"name": "crm.get_crm"})])
    (finding,) = findings("unused-server").values()
    assert (finding.subject, finding.clients, finding.fix.mechanical) == ("wiki", ("tooltare",), False)
    claude([("mcp__tooltare__call_tool_read", {"code": "..."})], ago(1))
    assert findings("unused-server") == {}


def test_reviewed_risk_rules_end_the_finding_on_annotations(home, findings):
    user_servers(home, wiki=server(home, "wiki", [tool(n, annotated=False) for n in ("read_page", "find_and_delete")]))
    fix = findings("no-annotations")["wiki"].advice
    assert fix.endswith('read = ["wiki.read_page"]')
    write(paths.config_file(), fix.partition("\n")[2])
    assert findings("no-annotations") == {}


def test_a_wordy_tool_gets_a_descriptions_entry_and_its_saving(home, findings):
    wordy = tool("think_aloud", "Think a problem through. " + "It helps in many, many kinds of case. " * 60)
    user_servers(home, mind=server(home, "mind", [wordy]) | {"alwaysLoad": True})
    finding = findings("heavy-schema")["mind.think_aloud"]
    assert finding.tokens > 400
    assert '[descriptions]\n"mind.think_aloud" = "Think a problem through.' in finding.advice


@pytest.mark.parametrize(("read", "found"), [(0, ["prompt prefix"]), (9000, [])])
def test_a_cache_that_is_written_again_at_every_turn_is_a_break(findings, read, found):
    usage = {"cache_read_input_tokens": read, "cache_creation_input_tokens": 9050 - read}
    sessions([("Bash", {})] * 4, count=2, usage=usage)
    assert list(findings("cache-break")) == found


def test_a_client_without_transcripts_still_has_its_files_checked(home, project, findings):
    write(home / ".cursor/mcp.json", {"mcpServers": {"gone": {"command": str(home / "gone")}}})
    write(project / "AGENTS.md", planted.CONVENTIONS)
    write(project / ".cursor/rules/a.mdc", f"---\nalwaysApply: true\n---\n{planted.CONVENTIONS}")
    write(project / ".cursor/rules/b.mdc", f"---\nalwaysApply: false\n---\n{planted.CONVENTIONS}")
    assert set(findings()) == {("broken-server", "gone"), ("duplicate-text", ".cursor/rules/a.mdc")}


def test_sessions_without_the_skill_tool_say_nothing_of_skills(home, findings):
    write(home / ".claude/skills/deck/SKILL.md", headed("deck", "Make slides."))
    backdate(home)
    sessions(tools=[{"name": "Bash", "input_schema": {}}])
    assert findings("unused-skill") == {}


@pytest.mark.parametrize(
    ("client", "tool_name", "later", "setting"),
    [
        ("codex", "shell", 12, "tool_output_token_limit = 2000"),
        ("opencode", "bash", 12, '"max_bytes": 8000'),
        ("opencode", "read", 12, None),
        ("opencode", "bash", 0, None),
    ],
)
def test_an_output_limit_is_offered_where_long_results_were_sent_many_times(
    findings, client, tool_name, later, setting
):
    sessions([(tool_name, {}, "x" * 30_000), *[(tool_name, {})] * later], count=3, client=getattr(transcripts, client))
    found = findings("output-limit").values()
    assert [(setting in one.fix.changes()[0].after.decode(), one.safe) for one in found] == [(True, False)] * bool(
        setting
    )


def test_a_client_that_sends_every_schema_is_told_so_without_history(home, findings):
    entry = server(home, "hub", [tool(f"get_thing{n}") for n in range(120)])
    local = {"type": "local", "command": [entry["command"], *entry["args"]]}
    write(home / ".config/opencode/opencode.json", {"mcp": {"hub": local}})
    finding = findings("heavy-tools")["OpenCode"]
    assert finding.tokens > 8000
    assert "tooltare fit -- opencode" in finding.advice
