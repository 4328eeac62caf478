import json
import sys

import pytest

from tooltare import paths
from tooltare.cli.main import main

# Lists as many tools as its argument says, and leaves a file to show that it ran.
SERVER = """
import json, pathlib, sys
pathlib.Path(sys.argv[0]).with_name("ran-" + sys.argv[1]).touch()
tool = {"description": "Does it. " * 30, "inputSchema": {"type": "object"}}
tools = [{"name": f"t{n}", **tool} for n in range(int(sys.argv[1]))]
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "instructions": "Be kind."},
    "tools/list": {"tools": tools},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        known = request["method"] in results
        answer = {"result": results[request["method"]]} if known else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""
BROKEN = {"command": sys.executable, "args": ["-c", "raise SystemExit('no database')"]}


@pytest.fixture
def server(tmp_path):
    (tmp_path / "server.py").write_text(SERVER, encoding="utf-8")
    return lambda tools: {"command": sys.executable, "args": [str(tmp_path / "server.py"), str(tools)]}


@pytest.fixture
def audit(capsys):
    return lambda *words: (main(["audit", *map(str, words)]), *capsys.readouterr())


def write(path, **servers):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"mcpServers": servers}), encoding="utf-8")
    return path


def test_a_failed_server_is_reported_beside_the_rest(audit, server, project):
    config = write(project / "c.json", big=server(9), small=server(2), broken=BROKEN)
    code, out, err = audit("--config", config, "--json")
    document = json.loads(out)
    servers = {entry["name"]: entry for entry in document["servers"]}
    assert (code, document["basis"], "[3/3]" in err) == (0, "counted", True)
    assert (len(servers["big"]["tools"]), servers["big"]["error"]) == (9, None)
    assert "no database" in servers["broken"]["error"]
    assert 0 < document["gateway_tokens"] < document["total_tokens"]

    out = audit("--config", config, "--ceiling", "10k", "--html", "audit.html")[1]
    assert f"11 tools of 2 servers: {document['total_tokens']:,} tokens (counted)" in out
    assert f"{document['total_tokens'] / 10_000:.1%} of a window of 10,000" in out
    assert "no database" in out
    assert "small" in (project / "audit.html").read_text(encoding="utf-8")


def test_it_says_when_the_gateway_would_save_nothing(audit, server, project):
    assert "saves nothing" in audit("--config", write(project / "c.json", one=server(1)))[1]


def test_a_limit_fails_when_it_is_passed_or_a_server_is_missing(audit, server, project):
    config = write(project / "c.json", one=server(3))
    assert [audit("--config", config, "--max-tokens", limit)[0] for limit in (100, 9999)] == [1, 0]
    assert audit("--config", write(config, one=server(3), broken=BROKEN), "--max-tokens", 9999)[0] == 1


def test_a_bare_audit_bills_each_client_and_a_shared_server_once(audit, server, home):
    write(home / ".claude.json", shared=server(2), own=server(3))
    write(home / ".codeium/windsurf/mcp_config.json", shared=server(2), own=server(101))
    document = json.loads(audit("--json")[1])
    assert {entry["name"]: len(entry["tools"]) for entry in document["servers"]} == {
        "shared": 2,
        "own": 3,
        "own (windsurf)": 101,
    }
    assert [(client["name"], client["tools"], client["over_cap"]) for client in document["clients"]] == [
        ("claude", 5, False),
        ("windsurf", 103, True),
    ]
    out = audit()[1]
    assert "at most 100 tools, and has 103" in out
    assert "Claude Code defers" in out


def test_a_projects_server_starts_only_when_its_file_is_named(audit, server, project, tmp_path):
    config = write(project / ".mcp.json", cloned=server(4))
    assert "tooltare trust" in audit()[1]
    assert not (tmp_path / "ran-4").exists()
    assert "4 tools" in audit("--config", config)[1]


def test_a_lane_bills_only_its_tools_and_starts_no_other_server(audit, server, tmp_path):
    tables = "".join(
        f"[servers.s{n}]\ncommand = {json.dumps(sys.executable)}\nargs = {json.dumps(server(n)['args'])}\n"
        for n in (3, 5)
    )
    paths.config_file().parent.mkdir(exist_ok=True)
    paths.config_file().write_text(
        f'deny = ["s3.t0"]\n{tables}[lanes.few]\ntools = ["s3.*", "!s3.t1"]\n', encoding="utf-8"
    )
    (listed,) = json.loads(audit("--lane", "few", "--json")[1])["servers"]
    assert [tool["name"] for tool in listed["tools"]] == ["t2"]
    assert not (tmp_path / "ran-5").exists()


def test_saved_catalogues_hold_the_list_and_no_command(audit, server, project):
    config = write(project / "c.json", **{"../my-docs": server(2) | {"env": {"TOKEN": "hush"}}})
    assert [audit("--config", config, "--save", "out")[0] for _ in range(2)] == [0, 0]
    (file,) = (project / "out").iterdir()
    catalogue = json.loads(file.read_bytes())
    assert sorted(catalogue) == ["instructions", "license", "server", "source", "tools"]
    assert (catalogue["server"], catalogue["instructions"], len(catalogue["tools"])) == ("../my-docs", "Be kind.", 2)
    assert not any(secret in file.read_bytes() for secret in (b"hush", b"server.py"))


def test_saving_never_replaces_another_kind_of_file(audit, server, project):
    config = write(project / "package.json", package=server(1))
    before = config.read_bytes()
    code, _, err = audit("--config", config, "--save", ".")
    assert (code, "not a catalogue" in err, config.read_bytes()) == (2, True, before)


def test_a_machine_without_servers_is_told_what_to_do(audit):
    assert "--config" in audit()[1]


def test_a_saving_is_claimed_for_each_client_and_only_for_servers_that_can_move(audit, server, home):
    write(home / ".claude.json", own=server(30))
    settings = home / ".gemini/settings.json"
    hooks = {"BeforeTool": [{"matcher": "mcp_watched_.*", "hooks": [{"type": "command", "command": "true"}]}]}
    write(settings).write_text(
        json.dumps({"mcpServers": {"watched": server(10), "free": server(20)}, "hooks": hooks}), encoding="utf-8"
    )
    document = json.loads(audit("--json")[1])
    (gemini,) = (client for client in document["clients"] if client["name"] == "gemini")
    assert gemini["gateway_tokens"] > next(s["tokens"] for s in document["servers"] if s["name"] == "watched")
    claims = [line for line in audit()[1].splitlines() if "would save" in line or "fewer" in line]
    saved = gemini["tokens"] - gemini["gateway_tokens"]
    assert claims == [f"The gateway would save Gemini CLI {saved:,} tokens in each request."]


def test_the_headline_is_what_each_client_sends_and_the_steps_suit_each(audit, server, home):
    write(home / ".claude.json", shop=server(90))
    write(home / ".config/Claude/claude_desktop_config.json", shop=server(90))
    document = json.loads(audit("--json")[1])
    sent = {client["name"]: client["sent_tokens"] for client in document["clients"]}
    assert sent["claude"] * 5 < document["total_tokens"] < sent.get("claude-desktop", 10**6)
    headline = audit()[1].splitlines()[0]
    assert f"{sent['claude']:,} in Claude Code" in headline and f"{document['total_tokens']:,}" not in headline
    commands = {step["command"] for step in document["next_steps"]}
    assert commands - {"tooltare install claude-desktop --mode search"} == {"tooltare fit -- claude"}


def test_many_servers_clients_and_failures_still_fit_one_screen(audit, server, home, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    noisy = {"command": sys.executable, "args": ["-c", "raise SystemExit('trace\\n' * 30 + 'no database')"]}
    servers = {f"s{n}": server(n) for n in range(10, 19)} | {f"broken{n}": noisy for n in range(5)}
    for file in (".claude.json", ".gemini/settings.json", ".cursor/mcp.json", ".codeium/windsurf/mcp_config.json"):
        write(home / file, **servers)
    _, out, err = audit()
    assert sum(max(-(-len(line.rstrip()) // 100), 1) for line in (err + out).splitlines()) <= 40
    assert "no database" in out and "tooltare " in out.splitlines()[-1]


def test_a_bare_tooltare_starts_nothing_and_ends_with_next_steps(audit, server, home, project, tmp_path, capsys):
    assert main([]) == 0 and "No client was found" in capsys.readouterr().out
    write(home / ".gemini/settings.json", shop=server(90))
    sections = (
        f"## Topic {n}\n\n" + f"Part {n} of the shop is described by this long sentence.\n" * 60 for n in range(8)
    )
    (project / "GEMINI.md").write_text("# Shop\n\n" + "\n".join(sections), encoding="utf-8")
    assert main([]) == 0 and not (tmp_path / "ran-90").exists()
    out = capsys.readouterr().out
    assert "1 server not weighed" in out and "tooltare doctor --fix" in out.partition("Next steps")[2]
    assert "tooltare measure -- gemini" in out.splitlines()[-2] + out.splitlines()[-1]
    (client,) = json.loads(audit("--json")[1])["clients"]
    main([])
    out = capsys.readouterr().out
    assert f"{client['sent_tokens']:,}" in out and "tooltare fit -- gemini" in out.partition("Next steps")[2]
