"""A raw MCP client of either era for a real `tooltare serve` process, and the config that it runs on."""

import itertools
import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import tomlkit

SERVER = Path(__file__).with_name("server.py")
MODERN = "io.modelcontextprotocol/"
EVERYTHING = {"elicitation": {"form": {}}, "sampling": {}, "roots": {}}
ANSWERS = {
    "elicitation/create": {"action": "accept", "content": {"colour": "red"}},
    "sampling/createMessage": {"role": "assistant", "model": "m", "content": {"type": "text", "text": "hi"}},
    "roots/list": {"roots": [{"uri": "file:///client"}]},
}
PATIENCE = 40


def server(name, **how):
    """A config entry for the test server, with its journal in the working folder."""
    how["journal"] = str(Path(f"{name}.journal").absolute())
    return {"command": sys.executable, "args": ["-S", str(SERVER), json.dumps(how)]}


def journal(name, method=None):
    file = Path(f"{name}.journal")
    lines = file.read_text("utf-8").splitlines(keepends=True) if file.exists() else []
    events = [json.loads(line) for line in lines if line.endswith("\n")]
    return [event for event in events if method in (None, event.get("method"))]


def write_config(servers=None, **settings):
    file = Path("gateway.toml").absolute()
    servers = {"a": server("a")} if servers is None else servers
    file.write_text(tomlkit.dumps({"search": {"semantic": False}, **settings, "servers": servers}), "utf-8")
    return file


def eventually(check):
    deadline = time.monotonic() + PATIENCE
    while not (value := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def text(result):
    return "\n".join(block["text"] for block in result["content"] if block["type"] == "text")


def output(result):
    """What a script printed, without the notes that follow it."""
    return result["content"][0]["text"].strip()


def data(result):
    assert not result.get("isError"), result
    return json.loads(text(result))


def envelope(name="test", capabilities=EVERYTHING):
    info = {"name": name, "version": "1"}
    return {
        f"{MODERN}protocolVersion": "2026-07-28",
        f"{MODERN}clientCapabilities": capabilities,
        f"{MODERN}clientInfo": info,
    }


class Client:
    def __init__(self, config, *options, era="legacy", name="test", capabilities=EVERYTHING, env=None):
        self.modern, self.asked, self.notifications = era == "modern", [], []
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-m", "tooltare", "serve", "--config", str(config), *options],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            env=os.environ | (env or {}),
        )
        self._envelope = envelope(name, capabilities) if self.modern else {}
        self._ids, self._replies, self._writing = itertools.count(1), {}, threading.Lock()
        threading.Thread(target=self._read, daemon=True).start()
        if self.modern:
            self.greeting = self.result("server/discover")
        else:
            hello = {"capabilities": capabilities, "clientInfo": {"name": name, "version": "1"}}
            self.greeting = self.result("initialize", protocolVersion="2025-11-25", **hello)
            self.send(method="notifications/initialized")

    def write(self, line):
        with self._writing:
            self.process.stdin.write(line + b"\n")
            self.process.stdin.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def begin(self, method, **params):
        request_id = next(self._ids)
        if meta := self._envelope | params.get("_meta", {}):
            params["_meta"] = meta
        self.send(id=request_id, method=method, params=params)
        return request_id

    def reply_to(self, request_id):
        return self._replies.setdefault(request_id, queue.Queue()).get(timeout=PATIENCE)

    def has_reply(self, request_id):
        return request_id in self._replies and not self._replies[request_id].empty()

    def request(self, method, **params):
        return self.reply_to(self.begin(method, **params))

    def result(self, method, **params):
        """The final result, with any questions answered as a modern client answers them."""
        reply = self.request(method, **params)
        assert "result" in reply, reply
        result = reply["result"]
        if result.get("resultType") != "input_required":
            return result
        self.asked += result["inputRequests"].values()
        answers = {key: ANSWERS[question["method"]] for key, question in result["inputRequests"].items()}
        return self.result(method, **params | {"inputResponses": answers, "requestState": result.get("requestState")})

    def tools(self):
        return {tool["name"]: tool for tool in self.result("tools/list")["tools"]}

    def tool(self, tool, /, _meta=None, **arguments):
        return self.result("tools/call", name=tool, arguments=arguments, _meta=_meta or {})

    def call(self, name, /, through="destructive", _meta=None, **args):
        return self.tool(f"call_tool_{through}", _meta, name=name, args=args)

    def search(self, query):
        return text(self.tool("retrieve_tools", query=query))

    def listen(self, **wanted):
        if self.modern:
            self.begin("subscriptions/listen", notifications=wanted)
            return self.notified("notifications/subscriptions/acknowledged")
        for uri in wanted.get("resourceSubscriptions", ()):
            self.result("resources/subscribe", uri=uri)
        return None

    def notified(self, method):
        return eventually(lambda: [note.get("params", {}) for note in self.notifications if note["method"] == method])

    @property
    def stderr(self):
        self._stderr.seek(0)
        return self._stderr.read().decode()

    def close(self):
        self.process.stdin.close()
        return self.process.wait(PATIENCE)

    def _read(self):
        with self.process.stdout:
            for message in map(json.loads, self.process.stdout):
                if "method" not in message:
                    self._replies.setdefault(message["id"], queue.Queue()).put(message)
                elif "id" in message:
                    self.asked.append(message)
                    self.send(id=message["id"], result=ANSWERS[message["method"]])
                else:
                    self.notifications.append(message)
