"""What version 0.1.0 stored must still open. Each file here is written out as that version wrote it."""

import hashlib
import json
import math
import os
import sqlite3
import time
from contextlib import closing

import msgspec

from tests.clients.homes import is_denied, put, run, served_to, server, user_file
from tooltare import paths
from tooltare.config.load import load_settings
from tooltare.gateway.upstream.remote.credentials import Credentials
from tooltare.gateway.upstream.remote.oauth import find_login
from tooltare.history.sessions import read_sessions
from tooltare.store.database import MIGRATIONS
from tooltare.store.trust import is_trusted

MIGRATIONS_DIGEST = "f8d75e3aa67325130dfb74d2c7f5cf6e17c67400745b79af59e77f96d711c08d"
CONFIG = """
enabled = false
mode = "direct"
deny = ["db.drop"]
pin = ["db.get_*"]
risk = { read = ["db.get_*"], write = ["db.put"], destructive = ["db.drop"] }
descriptions = { "db.put" = "Store a row." }
search = { semantic = false, model = "$MODEL" }
results = { max_chars = 900, keep_hours = 2.5 }
privacy = { mask = ["email", "phone", "card", "iban", "secret"] }
history = { keep_days = 7 }

[scripts]
enabled = false
timeout = 5.0
memory_mb = 64
max_calls = 9
max_concurrent_calls = 2
max_output_chars = 99

[servers.db]
command = "db-server"
args = ["--port", "${PORT:-1}"]
env = { TOKEN = "${TOKEN}" }
unset_env = ["OTHER"]
cwd = "${HOME}"
start_timeout = 9.0
call_timeout = 8.0
idle_timeout = 7.0

[servers.wiki]
url = "https://wiki.example.com/mcp"
transport = "sse"
headers = { Authorization = "Bearer ${WIKI}" }
proxy = "http://proxy.example.com"
ca_file = "${CA}"

[servers.wiki.oauth]
grant = "client_credentials"
client_id = "id"
client_secret = "${SECRET}"
client_metadata_url = "https://example.com/client.json"
issuer = "https://example.com"
scope = "read"
callback_port = 8123

[lanes.work]
tools = ["db.*", "!db.put"]
pin = ["db.get_row"]
builtins = ["files"]
skills = []
instructions = "$NOTES"
mode = "search"
results = { max_chars = 500 }

[http]
tokens = { ci = { token = "${CI}", lane = "work" } }
roots = ["file:///srv"]
allowed_hosts = ["example.com"]
allowed_origins = ["https://example.com"]
"""


def test_a_config_with_every_key_keeps_every_value():
    put(paths.config_file(), CONFIG)
    assert msgspec.json.decode(msgspec.json.encode(load_settings())) == msgspec.toml.decode(CONFIG)


def test_a_store_gives_its_logged_calls_and_recorded_turns(project, capsys):
    scripts = {name: (MIGRATIONS / f"{name}.sql").read_text("utf-8") for name in ("001_calls", "002_turns")}
    assert hashlib.sha256("".join(scripts.values()).encode()).hexdigest() == MIGRATIONS_DIGEST
    now = time.time() - 60
    turn = {
        "session": "s",
        "thread": "t",
        "time": now,
        "model": "gpt-5",
        "status": 200,
        "basis": "reported",
        "total_tokens": 1200,
        "base_tokens": 1000,
        "base_digest": "b",
        "rest": [["messages", "user", "text", 200]],
        "ceiling": 8000,
        "reported": {"input": 1200, "output": 30, "cache_read": 700},
        "calls": ["call_1"],
    }
    rows = {
        "migrations": [(name,) for name in scripts],
        "gateway_sessions": [("g", now, "shell", "work", "search", str(project), None, None)],
        "calls": [(1, "g", now, "call", "db", "get_row", "tool_error", 0.5, 61, 1036, 563, None, None)],
        "recorded_sessions": [("s", now, "other", "work", str(project))],
        "bases": [("b", b'[["system","agent","system prompt",1000]]')],
        "turns": [(1, "s", now, "b", json.dumps(turn).encode())],
        "turn_calls": [("s", "call_1", now, "wiki__find", "wiki", "find", "ok", 40, "")],
    }
    paths.state_dir().mkdir(parents=True)
    with closing(sqlite3.connect(paths.state_dir() / "store.db")) as store, store:
        store.executescript(";".join(["CREATE TABLE migrations (name TEXT PRIMARY KEY)", *scripts.values()]))
        for table, values in rows.items():
            store.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values[0]))})", values)

    sessions = {session.id: session for session in read_sessions()}
    (recorded,) = sessions["s"].turns
    assert (recorded.input_tokens, recorded.usage.cache_read, sessions["s"].lane) == (1200, 700, "work")
    assert [(item.name, item.tokens) for item in sessions["s"].base] == [("system prompt", 1000)]
    calls = {(call.server, call.tool, call.failed) for session in sessions.values() for call in session.calls}
    assert calls == {("wiki", "find", False), ("db", "get_row", True)}
    assert run("log") == run("report") == 0
    assert "get_row" in capsys.readouterr().out


def test_a_stored_result_is_read_back_and_stays_masked(capsys):
    put(paths.config_file(), '[privacy]\nmask = ["email"]\n[servers.db]\ncommand = "db-server"\n')
    stored = {
        "fields": {"content": [{"type": "text", "text": "mail ann@example.com about row 7\nthe last line\n"}]},
        "hidden": {"EMAIL_f572158dc4": ["email", "ann@example.com", ["db"]]},
    }
    file = put(paths.state_dir() / "results/c773e3c18f39514b6a0aad9f494960f2", json.dumps(stored))
    os.utime(file, (time.time(), time.time() + 3600))  # it expires at its modification time
    assert run("call", "tooltare.read_result", '{"handle": "res_82e4dcd1a51625b47356"}') == 0
    out = capsys.readouterr().out
    assert "about row 7\nthe last line" in out and "[EMAIL_" in out and "ann@" not in out


def test_an_installs_journal_still_guards_the_gateway_and_is_uninstalled(home):
    entry = server("get_row", "drop")
    original = json.dumps({"mcpServers": {"store": entry}})
    gateway = {"command": "tooltare", "args": ["serve", "--client", "claude", "--max-chars", "45000"], "type": "stdio"}
    installed = json.dumps({"mcpServers": {"tooltare": gateway}})
    settings = f"[servers.db]\ncommand = {json.dumps(entry['command'])}\nargs = {json.dumps(entry['args'])}\n"
    files = [put(paths.config_file(), settings), put(user_file("claude"), installed)]
    step = {"format": 1, "number": 1, "time": 1.0, "label": "install claude", "files": list(map(str, files))}
    step |= {"client": "claude", "moved": {"db": "store"}}
    for name, content in {"step.json": step, "0.after": settings, "1.before": original, "1.after": installed}.items():
        put(paths.state_dir() / "journal/000001" / name, content)

    put(home / ".claude/settings.json", {"permissions": {"deny": ["mcp__store__drop"]}})
    assert [is_denied(served_to("claude"), tool) for tool in ("db.drop", "db.get_row")] == [True, False]
    assert run("uninstall", "claude", "--yes") == 0
    assert files[1].read_text() == original


async def test_a_login_still_gives_its_token_and_its_server():
    url, issuer = "http://127.0.0.1:44551/sse", "http://127.0.0.1:46565"
    folder = paths.state_dir() / "logins/a486cf9f922bb3ef73df4bdb667b677b"
    put(folder / "note.json", {"name": "tracker", "server": {"url": url, "oauth": {}}, "challenge": "Bearer scope=a"})
    put(folder / "tokens/stamp", "12345678")
    client = {"issuer": issuer, "client_id": "dynamic", "token_endpoint_auth_method": "none", "kind": "dynamic"}
    tokens = {"access_token": "stored", "refresh_token": "spare", "token_type": "Bearer", "resource": url}
    tokens |= {"issued_at": time.time(), "expires_at": time.time() + 3600, "scopes": ["read"], "client": client}
    tokens |= {
        "requested_scopes": ["read"],
        "authorization_server": {"issuer": issuer, "token_endpoint": f"{issuer}/t"},
    }
    entry = {"version": 1, "context": {"server_url": url, "user_id": "local", "account": None}, "tokens": tokens}
    entry |= {"authorization_id": "8053c51eba4d84e55433fe069cfc27ece46731101c1721c17c6c26ba50781d05"}
    entry |= {"token_params_digest": "e10808d43975dc400731053386849f864f297e6c4f7519c380f3dbaf7067a840"}
    key = "410f56ffc397313bc96deb8d6ac150e9/tokens/821c8b3006e4def128c417ff30b7748cdb92449bcbe81163e30ad008743aac52"
    with closing(sqlite3.connect(folder / "tokens/oauth.sqlite3")) as store, store:
        store.execute("CREATE TABLE entries (key TEXT PRIMARY KEY, value BLOB, expires_at REAL)")
        store.execute("INSERT INTO entries VALUES (?, ?, ?)", (key, json.dumps(entry), math.inf))
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o700 if path.is_dir() else 0o600)

    login = find_login("tracker", {})  # the note alone names the server
    assert (login.server.url, login.challenge, login.stamp) == (url, "Bearer scope=a", b"12345678")
    assert await Credentials("tracker", login.server).token() == "stored"


def test_a_trusted_file_is_still_trusted(project):
    file = put(project / ".mcp.json", '\n{\n  "$schema": "https://example.com/mcp.json",\n  "mcpServers": {}\n}')
    place = os.path.normcase(file.resolve())
    record = {"format": 1, "path": place, "sha256": hashlib.sha256(file.read_bytes()).hexdigest()}
    put(paths.state_dir() / f"trusted/{hashlib.sha256(os.fsencode(place)).hexdigest()}.json", json.dumps(record))
    assert is_trusted(file) and not is_trusted(file, b"{}")
