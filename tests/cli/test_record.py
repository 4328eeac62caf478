import json
import os
import re
import signal
import subprocess
import sys
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from benchmarks.kit.processes import PROGRAMS, TOOLTARE
from benchmarks.kit.rig import PORT, Rig
from tests.proxy.record.traffic import reply, request, stored
from tooltare.store import turns

BODY = json.dumps(request("hi", model="qwen3"))
AGENT = f"""
import os, urllib.request
urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", {BODY!r}.encode()).read()
raise SystemExit(7)
"""


@pytest.fixture
def model():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.seen.append((self.path, self.rfile.read(int(self.headers["Content-Length"])).decode()))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(reply(fresh=321))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM"])
def test_a_proxy_that_is_stopped_first_stores_its_last_turn(model, ending):
    command = [*TOOLTARE, "record", "--upstream", model.url, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as proxy:
        url = re.search(r"http://[\d.:]+\d", proxy.stderr.readline())[0]
        assert urllib.request.urlopen(f"{url}/v1/messages", BODY.encode()).read() == reply(fresh=321)
        os.killpg(proxy.pid, getattr(signal, ending))
        said = proxy.stderr.read()
    assert (proxy.returncode, [turn.total_tokens for turn in stored()]) == (0, [321])
    assert "gap to our count" in said


def test_a_client_is_chained_to_the_base_url_it_had_and_keeps_its_exit_code(cli, model, project):
    done = cli("record", "--", sys.executable, "-c", AGENT, env={"ANTHROPIC_BASE_URL": f"{model.url}/team"})
    assert (done.returncode, model.seen, done.stdout) == (7, [("/team/v1/messages", BODY)], "")
    assert [Path(session.project) for session in stored(turns.read_sessions)] == [project.resolve()]


def test_turns_are_not_filed_under_a_lane_that_did_not_apply(cli, model):
    done = cli("record", "--lane", "coding", "--upstream", model.url, "--", sys.executable, "-c", AGENT)
    assert "without the lane" in done.stderr
    assert [session.lane for session in stored(turns.read_sessions)] == [None]


def test_a_store_that_cannot_be_written_fails_no_request(cli, model):
    (Path(os.environ["TOOLTARE_HOME"]) / "state" / "store.db").mkdir(parents=True)
    done = cli("record", "--upstream", model.url, "--", sys.executable, "-c", AGENT)
    assert (done.returncode, len(model.seen)) == (7, 1)
    assert "Can't use the store" in done.stderr


def test_the_client_is_not_started_when_the_proxy_cannot_listen(cli, model):
    taken = f"127.0.0.1:{model.server_port}"
    done = cli("record", "--upstream", "http://127.0.0.1:9", "--listen", taken, "--", sys.executable, "-c", "print(1)")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


def test_without_a_client_or_an_upstream_it_says_what_to_give(cli):
    done = cli("record")
    assert (done.returncode, "--upstream URL" in done.stderr) == (2, True)


@pytest.mark.skipif(not os.environ.get("TOOLTARE_TEST_CLIENTS"), reason="needs real clients in TOOLTARE_TEST_CLIENTS")
@pytest.mark.parametrize(("client", "words"), [("claude", ["-p", "Go."]), ("opencode", ["run", "Go."])])
def test_the_report_of_a_real_clients_session_agrees_with_the_model_to_the_token(tmp_path, client, words):
    rig = Rig(tmp_path / "rig", Path(os.environ["TOOLTARE_TEST_CLIENTS"]), client, {})
    (note := rig.project / "note.txt").write_text("A note.\n" * 200)
    read = ["Read", {"file_path": str(note)}] if client == "claude" else ["read", {"filePath": str(note)}]
    model = [sys.executable, str(PROGRAMS / "scripted_model.py"), "--port", str(PORT)]
    model += ["--script", json.dumps([read, ["invented", {}]]), "--usage", str(tmp_path / "usage.json"), "--"]
    assert rig.run(*model, *TOOLTARE, "record", "--", client, *words).returncode == 0
    sent = json.loads((tmp_path / "usage.json").read_text())
    totals = json.loads(rig.run(*TOOLTARE, "report", "--json").stdout)["totals"]
    assert (totals["sessions"], totals["turns"], totals["cache"]["breaks"]) == (1, len(sent), [])
    for ours, theirs in (("input", "input"), ("cache_read", "cached"), ("output", "output")):
        assert totals[f"{ours}_tokens"] == sum(usage[theirs] for usage in sent)
    assert (totals["reliability"]["calls"], totals["reliability"]["errors"]["unknown_tool"]) == (2, 1)
