import json
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.clients import sent
from tooltare.clients.labels import LISTING, UNRECOGNISED
from tooltare.clients.markers import guess_servers, markers_of
from tooltare.measure.itemise import itemise
from tooltare.models.prompt import Text, ToolCall, ToolResult
from tooltare.models.request import read_prompt

BODIES = {"claude": sent.claude(), "codex": sent.codex(), "opencode": sent.opencode(), "gemini": sent.gemini()}


def named(bill, category):
    return {(item.source, item.name) for item in bill.items if item.category == category and item.name != LISTING}


def sources(bill, category):
    return {item.source for item in bill.items if item.category == category} - {bill.client}


@pytest.mark.parametrize("layout", ["system message", "reminders"])
def test_both_claude_code_layouts_give_the_same_names(layout):
    bill = itemise(sent.claude(layout))
    assert bill.client == "claude"
    assert sources(bill, "instructions") == {"/home/u/.claude/CLAUDE.md", "C:\\My (old) app\\CLAUDE.md"}
    assert {name for _, name in named(bill, "skills")} == {"deploy", "kit:lint", "quiet"}
    assert {name for _, name in named(bill, "agents")} == {"Explore", "Code Reviewer"}
    assert named(bill, "deferred_listing") == {
        ("claude", "WebFetch"),
        ("my_notes", "find_note"),
        ("claude_ai_Chat", "post"),
    }
    assert sources(bill, "mcp_instructions") == {"my_notes", "claude_ai_Chat"}
    assert named(bill, "mcp_tools") == {("web-docs", "search")}
    assert ("hook", "SessionStart:startup") in named(bill, "scaffolding")
    assert ("claude", UNRECOGNISED) not in named(bill, "scaffolding")


@pytest.mark.parametrize("layout", ["system message", "reminders"])
@pytest.mark.parametrize("after", [1, 3, 6, 7])
def test_a_new_notice_is_counted_as_unrecognised_scaffolding(layout, after):
    notices = [*sent.CLAUDE_NOTICES[: after + 1], "Brand new words. " * 50, *sent.CLAUDE_NOTICES[after + 1 :]]
    items = {item.name: item for item in itemise(sent.claude(layout, notices)).items}
    assert items[UNRECOGNISED].category == "scaffolding"
    assert items[UNRECOGNISED].tokens > 150


def test_codex_is_itemised_inside_exec_too():
    bill = itemise(sent.codex(), servers=["web-docs"])
    assert sources(bill, "instructions") == {"~/.codex/AGENTS.md", "/app/AGENTS.md"}
    assert named(bill, "skills") == {("codex", "deploy")}
    assert named(bill, "mcp_tools") == {("web-docs", "search"), ("chat", "post")}
    assert named(bill, "builtin_tools") == {("codex", "exec"), ("codex", "clock__now")}
    assert sources(bill, "mcp_instructions") == {"web-docs", "chat"}
    assert sources(bill, "deferred_listing") == {"my_notes"}


OLD_GEMINI = sent.gemini(agents="- reviewer -> Reads diffs.")


@pytest.mark.parametrize(
    ("body", "file"), [(sent.opencode(), "AGENTS.md"), (sent.gemini(), "GEMINI.md"), (OLD_GEMINI, "GEMINI.md")]
)
def test_servers_are_found_in_names_that_are_run_together(body, file):
    bill = itemise(body)
    assert named(bill, "mcp_tools") == {("web_docs", "search"), ("my_notes", "find_note"), ("my_notes", "add_note")}
    assert sources(bill, "instructions") == {f"/home/u/{file}", f"/app/{file}"}
    assert sources(bill, "mcp_instructions") == {"web_docs"}
    assert named(bill, "skills") == {(bill.client, "deploy")}
    assert named(bill, "agents") == {(bill.client, "reviewer")}


def test_known_servers_beat_a_guess():
    assert ("my", "notes_add_note") in named(itemise(sent.opencode(), servers=["my"]), "mcp_tools")


@pytest.mark.parametrize(
    ("names", "server"),
    [
        (["slack_slack_list_channels", "slack_slack_post_message"], "slack"),
        (["playwright_browser_click", "playwright_browser_take_screenshot"], "playwright"),
        (["wiki_get_page_text", "wiki_get_page_links"], "wiki"),
        (["google_drive_list_files", "google_drive_read_file"], "google_drive"),
        (["time_get_current_time"], "time"),
    ],
)
def test_a_guess_keeps_a_tools_own_prefix_out_of_the_servers_name(names, server):
    assert guess_servers(names) == {server}


@pytest.mark.parametrize(("client", "body"), BODIES.items())
def test_only_the_task_is_the_users_message(client, body):
    markers, prompt = markers_of(client), read_prompt(body)
    spans = [span for block in prompt.blocks if isinstance(block, Text) for span in markers.split(block, ())]
    assert [span.text for span in spans if span.label.category == "messages"] == [sent.TASK]
    assert all(span.label.category == "instructions" for span in spans if "never needed" in span.text)


LINES = sorted(
    {
        line
        for body in BODIES.values()
        for text in read_prompt(body).said_by("system", "developer", "user")
        for line in text.splitlines(True)
    }
)


@given(
    st.sampled_from(sorted(BODIES)), st.sampled_from(["system", "developer", "user"]), st.lists(st.sampled_from(LINES))
)
def test_spans_join_up_to_the_text_in_any_order_of_markers(client, role, lines):
    text = "".join(lines)
    assert "".join(span.text for span in markers_of(client).split(Text(role, text), ["my_notes"])) == text


@pytest.mark.parametrize(
    ("client", "added"),
    [
        ("claude", "<system-reminder>\nContents of /app/sub/RULES.md:\n\nUse tabs.\n</system-reminder>"),
        ("opencode", "<system-reminder>\nInstructions from: /app/sub/RULES.md\nUse tabs.\n</system-reminder>"),
        (
            "gemini",
            f"--- Newly Discovered Project Context ---\n{sent.gemini_file('/app/sub/RULES.md')}\n"
            "--- End Project Context ---",
        ),
    ],
)
def test_an_instruction_file_that_rides_on_a_result_is_billed_by_its_path(client, added):
    spans = markers_of(client).within_result(ToolResult("1", f"the file's own text\n\n{added}"))
    assert "/app/sub/RULES.md" in {span.label.source for span in spans}
    assert not any("own text" in span.text for span in spans)


def test_a_call_inside_codexs_exec_belongs_to_its_server():
    call = ToolCall("1", "exec", "functions", "text(await tools.mcp__web_docs__search({}))")
    assert markers_of("codex").called(call, ["web-docs"]) == [("web-docs", "search")]


@pytest.mark.parametrize(
    ("client", "text", "failed"),
    [
        ("codex", 'Script completed\nOutput:\n{"content":[],"isError":true}', True),
        ("codex", "Wall time: 0.1 seconds\nOutput:\nError executing tool x", True),
        ("codex", "Process exited with code 0\nOutput:\nfine", False),
        ("opencode", "File not found: /a", True),
        ("", '{"error": "no such row"}', True),
        ("opencode", "The read tool was called with invalid arguments: x", True),
        ("codex", "unsupported call: x", True),
        ("", "MCP error -32602: no such tool", True),
        ("", "Error executing tool x: no", True),
        ("", "Errors found: 0", False),
        ("claude", "Error: this is a log that was read", False),
    ],
)
def test_a_failure_is_read_from_the_wording_only_where_there_is_no_flag(client, text, failed):
    assert markers_of(client).failed(ToolResult("1", text)) is failed


def test_any_other_agent_has_a_system_prompt_and_servers_by_their_separator():
    assert markers_of("").owner("github__get_issue", "", ()) == ("github", "get_issue")
    assert markers_of("").owner("get_issue", "", ()) is None
    bill = itemise({"model": "m", "messages": [{"role": "system", "content": "See: You are Claude Code."}]})
    assert (bill.client, named(bill, "system")) == ("", {("agent", "system prompt")})


@pytest.mark.skipif(not os.environ.get("TOOLTARE_TEST_CLIENTS"), reason="needs real clients: set TOOLTARE_TEST_CLIENTS")
@pytest.mark.parametrize(
    ("client", "file", "skills", "flags"),
    [
        ("claude", "CLAUDE.md", ".claude", []),
        ("claude", "CLAUDE.md", ".claude", ["--model", "claude-sonnet-4-5"]),
        ("codex", "AGENTS.md", ".agents", []),
        ("opencode", "AGENTS.md", ".agents", []),
        ("gemini", "GEMINI.md", ".agents", []),
    ],
)
def test_a_real_clients_request_names_all_that_was_planted(shared, tmp_path, client, file, skills, flags):
    skill = tmp_path / "fixture/proj" / skills / "skills/planted/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: planted\ndescription: A planted skill.\n---\nBody.\n", encoding="utf-8")
    (tmp_path / "fixture/proj" / file).write_text(sent.RULES, encoding="utf-8")
    server = {
        "command": sys.executable,
        "args": [f"{shared}/tools/replay_server.py", f"{shared}/data/catalogs/memory.json"],
    }
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"my_notes": server}}), encoding="utf-8")
    options = ["-m", tmp_path / "mcp.json", "-f", tmp_path / "fixture", "--", *flags]
    environment = os.environ | {"CLIENT_BIN": os.environ["TOOLTARE_TEST_CLIENTS"]}
    subprocess.run([shared / "tools/drive.sh", client, tmp_path / "out", *options], env=environment, check=True)

    bill = itemise(json.loads(max((tmp_path / "out/requests").glob("*.json")).read_bytes())["body"])
    assert bill.client == client
    assert sources(bill, "instructions") == {str(tmp_path / "out/proj" / file)}
    assert (client, "planted") in named(bill, "skills")
    assert sources(bill, "mcp_tools") | sources(bill, "deferred_listing") == {"my_notes"}
    assert sum(item.tokens for item in bill.items if item.name == UNRECOGNISED) < 0.03 * bill.total_tokens


def test_fits_own_tools_are_not_taken_for_a_servers():
    label = markers_of("opencode").tool("find_tools", "", ["github"])
    assert (label.category, label.source) == ("scaffolding", "tooltare fit")
