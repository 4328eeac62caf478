"""Dry runs of small home-made agents."""

import json
import sys

import pytest

from tests.launch.launching import posix_only, program, save
from tooltare.errors import TooltareError
from tooltare.launch import dry_run as module
from tooltare.launch import process as launch_process
from tooltare.launch.dry_run import dry_run
from tooltare.launch.hook_check import check_hooks
from tooltare.models.reply import read_reply
from tooltare.store.database import store_path

AGENT = """
import gzip, json, os, sys, urllib.error, urllib.request
def post(path, body, **headers):
    data = json.dumps(body).encode()
    data = gzip.compress(data) if headers else data
    request = urllib.request.Request(os.environ["ANTHROPIC_BASE_URL"] + path, data, headers)
    try:
        return urllib.request.urlopen(request).read().decode()
    except urllib.error.HTTPError as error:
        return str(error.code)
"""
USER = [{"role": "user", "content": "hi"}]
CLAUDE = {"model": "claude-sonnet-4-5", "messages": USER, "tools": [{"name": "Read", "input_schema": {}}]}
REQUESTS = {
    "/v1/messages": CLAUDE,
    "/chat/completions": {"model": "m", "messages": USER, "tools": [{"type": "function", "function": {"name": "t"}}]},
    "/responses": {"model": "m", "input": USER, "tools": [{"type": "function", "name": "t"}]},
    "/v1beta/models/m:generateContent": {"contents": [], "tools": [{"functionDeclarations": [{"name": "t"}]}]},
}


def agent(source):
    return [sys.executable, "-c", AGENT + source]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", REQUESTS)
def test_each_api_is_answered_and_its_request_kept(project, path, stream):
    body = REQUESTS[path] | {"stream": stream}
    sent = dry_run(agent(f"open('reply', 'w').write(post({path!r}, {body!r}))"))
    assert (sent.path, sent.body) == (path, body)
    reply = (project / "reply").read_bytes()
    assert b"done" in reply
    assert reply.startswith(b"{") is not stream
    assert not read_reply(reply).error
    assert not store_path().exists()


def test_the_main_request_is_the_first_with_tools_and_not_a_larger_title_or_a_count(project):
    title = {"model": "claude-haiku-4-5", "messages": [{"role": "user", "content": "title " * 999}]}
    later = CLAUDE | {"messages": USER * 3}
    source = f"post('/v1/messages', {title!r}); open('count', 'w').write(post('/v1/messages/count_tokens', {later!r}))"
    sent = dry_run(agent(f"{source}\nfor body in {[CLAUDE, later]!r}: post('/v1/messages', body)"))
    assert sent.body == CLAUDE
    assert json.loads((project / "count").read_text())["input_tokens"] > 0


def test_a_compressed_request_is_read():
    assert dry_run(agent(f"post('/v1/messages', {CLAUDE!r}, **{{'Content-Encoding': 'gzip'}})")).body == CLAUDE


def test_another_command_is_warned_about_and_gets_neither_the_users_key_nor_their_proxy(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "real")
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:9")
    monkeypatch.setenv("no_proxy", "")
    said = []
    dry_run(
        agent(f"post('/v1/messages', {CLAUDE!r}); open('key', 'w').write(os.environ['OPENAI_API_KEY'])"),
        say=said.append,
    )
    assert (project / "key").read_text() != "real"
    assert "hooks and servers will run" in said[0]
    assert "will call the real model" in said[1]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("pass", "real model may have been called.*exited with code 0"),
        ("sys.exit('\\x1b[31mNot logged\\nin')", "code 1 and last said: Not logged in"),
        ("post('/api/generate', {})", "/api/generate, an API that tooltare can't read"),
    ],
)
def test_a_run_that_sends_no_request_fails_loudly(source, message):
    with pytest.raises(TooltareError, match=message):
        dry_run(agent(source))


def test_a_client_that_hangs_is_stopped(monkeypatch):
    monkeypatch.setattr(module, "TIMEOUT_SECONDS", 0.2)
    with pytest.raises(TooltareError, match="was stopped"):
        dry_run(agent("import time; time.sleep(99)"))


@posix_only
def test_a_client_that_lingers_is_ended_with_its_children(project, monkeypatch):
    import fcntl

    monkeypatch.setattr(launch_process, "FINISH_SECONDS", 0.1)
    source = "import fcntl, time; lock = open('lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX)\n"
    assert dry_run(agent(f"{source}os.fork() or post('/v1/messages', {CLAUDE!r})\ntime.sleep(99)")).body == CLAUDE
    with (project / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # raises while either process lives


@posix_only
def test_a_dry_run_that_is_told_to_stop_cleans_up(cli, tmp_path):
    (tmp_path / "tmp").mkdir()
    stopper = agent("import time; os.kill(os.getppid(), 15); time.sleep(99)")
    done = cli("measure", "--", *stopper, env={"TMPDIR": str(tmp_path / "tmp")})
    assert done.returncode == 130
    assert "Traceback" not in done.stderr
    assert not list((tmp_path / "tmp").iterdir())


# Runs the hooks of the settings files that its flags leave, and the tool that the model asks for.
FAKE_CLAUDE = f"""{AGENT}
files = [os.environ["CLAUDE_CONFIG_DIR"] + "/settings.json", ".claude/settings.json"]
files = [] if "--bare" in sys.argv else files[:1] if "--setting-sources" in sys.argv else files
assert all(os.path.exists(word) for word in sys.argv if word.endswith(".md"))
def fire(event):
    for settings in (json.load(open(file)) for file in files):
        settings["disableAllHooks"] or os.system(settings["hooks"][event][0]["hooks"][0]["command"])
fire("SessionStart")
body = {CLAUDE!r}
content = json.loads(post("/v1/messages", body))["content"]
fire("PreToolUse")
text = open(content[0]["input"]["file_path"]).read()
result = {{"type": "tool_result", "tool_use_id": content[0]["id"], "content": text}}
body["messages"] += [{{"role": "assistant", "content": content}}, {{"role": "user", "content": [result]}}]
post("/v1/messages", body)
"""


@posix_only
@pytest.mark.parametrize(
    ("flags", "own", "verdict"),
    [
        (["--system-prompt-file", "prompt.md"], {}, "fires"),
        (["--bare"], {}, "does not fire, and the tool ran anyway"),
        (["--setting-sources", "user"], {}, "fires only from user settings"),
        ([], {"disableAllHooks": True}, "does not fire, and the tool ran anyway"),
    ],
)
def test_the_hook_experiment_reports_what_happened(home, project, tmp_path, flags, own, verdict):
    save(home / ".claude/settings.json", own)
    (project / "prompt.md").touch()
    check = check_hooks([program(tmp_path, "claude", FAKE_CLAUDE), *flags])
    assert check.lines()[1] == f"PreToolUse    {verdict}"
    assert check.session_start is check.pre_tool_use is (verdict == "fires")


def test_the_hook_experiment_is_for_claude_code():
    with pytest.raises(TooltareError, match="works with Claude Code"):
        check_hooks(["codex"])
