import json
import os
import signal
import sys
from pathlib import Path

import pytest

from tests.gateway.client import alive, data, eventually, journal, server, text, write_config
from tooltare import paths

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def cards():
    return list((paths.cache_dir() / "servers").glob("*.json"))


def warmed(connect, config):
    client = connect(config)
    client.search("note")
    client.close()


def test_a_warm_gateway_lists_and_searches_without_starting_a_server(connect):
    config = write_config({"a": server("a"), "b": server("b")})
    warmed(connect, config)
    client = connect(config)
    assert "resources" not in client.greeting["capabilities"]
    assert "a.save_note" in client.search("save a note")
    client.call("b.echo")
    client.close()
    assert (len(journal("a", "start")), len(journal("b", "start"))) == (1, 2)


def test_the_cache_is_keyed_by_the_value_of_a_variable(connect):
    config = write_config({"a": server("a") | {"env": {"KEY": "${SECRET}"}}})
    for secret in ("first-secret", "first-secret", "second-secret"):
        client = connect(config, env={"SECRET": secret})
        client.search("note")
        client.close()
    assert len(journal("a", "start")) == 2
    assert not [card for card in cards() if b"secret" in card.read_bytes()]


@posix
def test_an_old_list_is_refreshed_in_the_background_and_its_server_stopped(connect):
    config = write_config()
    warmed(connect, config)
    [card] = cards()
    card.write_text(json.dumps(json.loads(card.read_text()) | {"time": 1}))
    connect(config)
    eventually(lambda: json.loads(card.read_text())["time"] > 1)
    eventually(lambda: not alive(journal("a", "start")[1]["pids"][0]))


def test_a_corrupt_cache_or_an_unusable_state_folder_stops_no_call(connect, project):
    config = write_config()
    warmed(connect, config)
    cards()[0].write_bytes(b"\xff{")
    (paths.state_dir() / "store.db").write_bytes(b"not a database" * 100)
    assert data(connect(config).call("a.echo"))
    (project / "file").touch()
    unwritable = connect(config, env={"TOOLTARE_HOME": str(project / "file" / "home")})
    assert len(text(unwritable.call("a.pad", mark="x", size=100_000))) == 100_001
    eventually(lambda: "unlogged" in unwritable.stderr)


def test_servers_that_hang_or_exit_at_start_affect_no_other(connect):
    servers = {"a": server("a", noisy=True), "slow": server("slow", start=50), "dead": server("dead", start="exit")}
    client = connect(
        write_config(servers | {"absent": {"command": "no-such-program"}, "unset": {"command": "${NOPE}"}})
    )
    assert "slow" in client.tools()["retrieve_tools"]["description"]
    assert data(client.call("a.echo"))
    failure = text(client.call("dead.echo"))
    assert "exited with code 1" in failure
    assert "no API key" in failure
    assert "no program 'no-such-program'" in text(client.call("absent.echo"))
    assert "${NOPE} is not set" in text(client.call("unset.echo"))
    answer = client.search("save a note")
    assert answer.startswith("a.save_note(")
    assert "Server slow is still starting" in answer
    assert "Server dead exited" in answer


def test_a_server_that_misses_its_timeouts_is_reported(connect):
    servers = {"a": server("a") | {"call_timeout": 0.2}, "slow": server("slow", start=50) | {"start_timeout": 0.3}}
    client = connect(write_config(servers))
    assert "start_timeout of 0.3 s" in text(client.call("slow.echo"))
    assert "call_timeout of 0.2 s" in text(client.call("a.hang"))
    eventually(lambda: journal("a", "notifications/cancelled"))


def test_a_crash_quotes_stderr_is_not_retried_and_the_next_call_restarts(connect):
    client = connect()
    failure = text(client.call("a.crash"))
    assert "exited with code 3" in failure
    assert "the disk is full" in failure
    assert data(client.call("a.state")) == 1
    assert [call["params"]["name"] for call in journal("a", "tools/call")] == ["crash", "state"]


def test_a_server_that_keeps_crashing_is_left_alone_for_a_while(connect):
    client = connect(write_config({"a": server("a", start="exit")}))
    eventually(lambda: "keeps failing" in text(client.call("a.echo")))
    assert len(journal("a", "start")) <= 7


@posix
def test_a_server_keeps_its_state_unless_it_has_an_idle_timeout(connect):
    client = connect(write_config({"a": server("a"), "b": server("b") | {"idle_timeout": 0.3}}))
    assert (data(client.call("a.state")), data(client.call("b.state"))) == (1, 1)
    eventually(lambda: not alive(journal("b", "start")[-1]["pids"][0]))
    assert (data(client.call("a.state")), data(client.call("b.state"))) == (2, 1)


def test_noise_and_malformed_text_never_lose_a_reply(connect):
    client = connect()
    assert data(client.call("a.shout"))["tool"] == "shout"
    cut = client.call("a.cut")
    assert (text(cut), cut["structuredContent"]) == ("half \ufffd", {"n": None, "big": 2**70})
    assert text(client.call("a.bytes")) == "caf\ufffd"
    assert "nested too deeply" in text(client.call("a.nested"))
    assert data(client.call("a.state")) == 5


@pytest.mark.parametrize("paging", [{"page": 3}, {"stuck": True}])
def test_pages_are_followed_to_their_end_and_no_further(connect, paging):
    tools = connect(write_config({"a": server("a", **paging)}, mode="direct")).result("tools/list")["tools"]
    assert [tool["name"] for tool in tools].count("a__wipe") == 1


def test_concurrent_large_replies_arrive_intact(connect):
    client = connect(write_config(results={"max_chars": 0}))
    sizes = {letter: 300_000 + 7919 * n for n, letter in enumerate("abcdefghijklmnop")}
    calls = {
        letter: client.begin(
            "tools/call", name="call_tool_read", arguments={"name": "a.pad", "mark": letter, "size": size}
        )
        for letter, size in sizes.items()
    }
    assert all(text(client.reply_to(calls[c])["result"]) == c * (size + 1) for c, size in sizes.items())


def test_a_child_inherits_all_but_the_provider_keys_that_it_does_not_name(connect):
    config = write_config({"a": server("a") | {"env": {"OPENAI_API_KEY": "${OPENAI_API_KEY}", "D": "${UNSET:-d}"}}})
    keys = {"ANTHROPIC_API_KEY": "1", "CLAUDE_CODE_OAUTH_TOKEN": "2", "OPENAI_API_KEY": "3", "GITHUB_TOKEN": "4"}
    seen = data(connect(config, env=keys).call("a.environment"))
    assert [seen.get(name) for name in (*keys, "D")] == [None, None, "3", "4", "d"]


@posix
def test_a_program_is_found_in_its_usual_place_under_a_bare_path(connect, home):
    program = home / ".local" / "bin" / "uvx-like"
    program.parent.mkdir(parents=True)
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    program.chmod(0o755)
    assert data(
        connect(write_config({"a": server("a") | {"command": "uvx-like"}}), env={"PATH": "/bin"}).call("a.echo")
    )


@posix
@pytest.mark.parametrize("ending", ["EOF", "SIGTERM", "SIGKILL"])
def test_no_child_or_grandchild_outlives_the_gateway(connect, ending):
    client = connect(write_config({"a": server("a", helpers=True, stubborn=True), "b": server("b", helpers=True)}))
    assert data(client.call("a.echo"))
    assert data(client.call("b.echo"))
    client.begin("tools/call", name="call_tool_read", arguments={"name": "a.hang"})
    # Only Linux shows which processes descend from a server once they have left its session.
    pids = [pid for name in "ab" for pid in journal(name, "start")[0]["pids"][: 3 if sys.platform == "linux" else 2]]
    assert all(map(alive, pids))
    if ending == "EOF":
        client.close()
    else:
        os.kill(client.process.pid, getattr(signal, ending))
    assert client.process.wait(30) == (-signal.SIGKILL if ending == "SIGKILL" else 0)
    eventually(lambda: not any(map(alive, pids)))


def test_bad_messages_get_an_error_and_the_session_goes_on(connect):
    client = connect()
    for line, code in ((b"not json", -32700), (b"[]", -32600), (b"{}", -32600)):
        client.write(line)
        assert client.reply_to(None)["error"]["code"] == code
    client.write(b'{"id":"deep","method":"ping","params":{"a":' + b"[" * 200 + b"]" * 200 + b"}}")
    assert "nested" in client.reply_to("deep")["error"]["message"]
    client.write(b'{"jsonrpc":"2.0","method":"ping","params":{"a":"' + b"x" * 65 * 2**20 + b'"},"id":"big"}')
    assert "64 MB" in client.reply_to("big")["error"]["message"]
    assert client.request("tasks/list")["error"]["code"] == -32601
    assert client.request("tools/call", name=7)["error"]["code"] == -32602
    assert client.result("ping") == {}


def test_a_last_request_without_a_line_end_is_answered_before_the_exit(cli):
    requests = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    assert len(json.loads(cli("serve", "--config", write_config(), stdin=requests).stdout)["result"]["tools"]) == 4


@pytest.mark.parametrize("meaning", ["valid", "end"])
def test_an_empty_cursor_is_followed_whatever_the_server_meant(connect, meaning):
    tools = connect(write_config({"a": server("a", empty_cursor=meaning)}, mode="direct")).tools()
    assert {"a__echo", "a__wipe"} <= tools.keys()


def test_a_server_that_announces_a_change_and_then_hangs_holds_up_no_search(connect):
    client = connect(write_config({"a": server("a"), "b": server("b")}))
    client.call("a.jam")
    waiting = client.begin("tools/call", name="call_tool_read", arguments={"name": "a.echo"})
    assert "b.save_note" in client.search("save a note")
    assert not client.has_reply(waiting)  # which waits out the list, to be gated on it


def test_a_servers_credentials_are_not_quoted_with_its_stderr(connect):
    entry = server("a", last_words="bad key k-123456789 or t-123456789 for db://me:pass9@host/x in europe-west")
    entry["args"] += ["--api-token", "t-123456789"]
    entry["env"] = {"SERVICE_KEY": "${KEY}", "REGION": "europe-west"}
    client = connect(write_config({"a": entry}), env={"KEY": "k-123456789"})
    expected = "bad key <hidden> or <hidden> for db://me:<hidden>@host/x in europe-west"
    assert expected in text(client.call("a.crash"))
    assert expected in client.stderr


@pytest.mark.parametrize("name", ["GITHUB_PAT", "SENTRY_DSN", "DB_PWD", "SESSION_COOKIE", "BASIC_AUTH"])
def test_a_variable_that_a_config_would_hide_is_hidden_in_stderr_too(connect, name):
    entry = server("a", last_words="can't use hunter2-hunter2") | {"env": {name: "hunter2-hunter2"}}
    assert "can't use <hidden>" in text(connect(write_config({"a": entry})).call("a.crash"))


def test_whatever_a_server_was_given_is_hidden_in_its_stderr_whatever_its_name(connect):
    Path("crash.py").write_text(
        "import os, sys; sys.exit(repr([sys.argv[1:], *map(os.getenv, 'ABC')]) + os.environ['B'])"
    )
    args = ["crash.py", "open-sesame-word", "--licence=plain words", "@scope/some-mcp@1.2", str(Path.cwd())]
    entry = {"command": sys.executable, "args": args, "env": {"A": 'quo"ted\\word', "B": "first-line\nsecond-line"}}
    client = connect(write_config({"a": entry}), env={"C": "inherited-word"})
    failure = text(client.call("a.echo"))
    assert f"'@scope/some-mcp@1.2', {str(Path.cwd())!r}" in failure
    for said in (failure, client.stderr):
        assert "<hidden>" in said
        assert not [word for word in ("sesame", "plain words", "quo", "-line", "inherited") if word in said]


def test_a_secret_inside_a_longer_setting_is_hidden_when_a_server_prints_it_alone(connect):
    Path("crash.py").write_text("import sys; sys.exit('password refused: s3cr3t!pw, hunter two, Tr0ub4dor, my5ql-pw')")
    env = {"CONNECTION": "Server=db;Password=s3cr3t!pw;", "OPTIONS": '{"user": "bob", "password": "hunter two"}'}
    entry = {"command": sys.executable, "args": ["crash.py", "-u", "bob:Tr0ub4dor", "-pmy5ql-pw"], "env": env}
    failure = text(connect(write_config({"a": entry})).call("a.echo"))
    assert "password refused: <hidden>, <hidden>, <hidden>, <hidden>" in failure


def test_a_credential_is_hidden_in_a_servers_errors_but_not_in_its_data(connect):
    given = {"ACME": "a1b2c3d4e5f6g7h8", "DB_PASSWORD": "pw12", "TABLE": "customers", "PROJECT_KEY": "SHOP"}
    client = connect(write_config({"a": server("a") | {"env": given}}))
    said, shown = "a1b2c3d4e5f6g7h8 pw12 customers SHOP", "<hidden> <hidden> customers SHOP"
    result = {"content": [{"type": "text", "text": said}]}
    assert text(client.call("a.reply", result=result | {"isError": True})) == shown
    error = {"code": 1, "message": said, "data": [said]}
    assert text(client.call("a.reply", error=error)) == f'Error 1: {shown}\n["{shown}"]'
    assert text(client.call("a.reply", result=result)) == said
    log = {"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "error", "data": said}}
    client.call("a.verbatim", lines=json.dumps(log) + '\n{"jsonrpc":"2.0","id":ID,"result":{"content":[]}}')
    assert client.notified("notifications/message")[0]["data"] == shown


def test_a_config_that_names_its_own_gateway_does_not_start_them_without_end(cli):
    config = Path("gateway.toml").absolute()
    itself = {"command": sys.executable, "args": ["-m", "tooltare", "serve", "--config", str(config)]}
    write_config({"me": itself}, mode="direct")
    result = cli("status", "--wait", "--config", config, env={"TOOLTARE_DEPTH": "4"})
    assert "Take the gateway out of its own config" in " ".join(result.stdout.split())
    write_config()
    assert json.loads(cli("call", "a.environment", "--config", config).stdout)["TOOLTARE_DEPTH"] == "1"
