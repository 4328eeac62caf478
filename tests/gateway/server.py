"""A stdio MCP server for tests, written without tooltare. Its one argument is a JSON object of behaviours.

era      "legacy", "modern", "silent" (ignores unknown methods) or "strict" (exits on one); both eras by default
journal  a file that gets one JSON line for its start and for each message
tools    a file that holds more tool definitions, read at each listing
library  true, or lists and resources to give in place of the usual ones
Also: start ("exit" or seconds to wait), page (a page size), stuck, noisy, helpers, stubborn, roots,
empty_cursor ("valid" or "end"), last_words, state (the `requestState` of its questions).
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

HOW = json.loads(sys.argv[1])
MODERN = "io.modelcontextprotocol/"
FORM = {"message": "Colour?", "requestedSchema": {"type": "object", "properties": {"colour": {"type": "string"}}}}
QUESTIONS = {
    "elicit": {"method": "elicitation/create", "params": FORM},
    "sample": {
        "method": "sampling/createMessage",
        "params": {"messages": [], "maxTokens": 5, "systemPrompt": "a@b.org"},
    },
    "visit": {"method": "elicitation/create", "params": {"mode": "url", "message": "Go", "url": "https://x.example"}},
    "roots": {"method": "roots/list", "params": {}},
}
READ_TOOLS = (
    "echo reply hang crash progress log grow environment state shout cut bytes nested pad known_roots verbatim jam"
)
OPEN = {"type": "object"}
TOOLS = [
    *(
        {"name": n, "inputSchema": OPEN, "annotations": {"readOnlyHint": True}}
        for n in (*READ_TOOLS.split(), *QUESTIONS)
    ),
    {
        "name": "save-note",
        "description": "Save a note.",
        "inputSchema": OPEN
        | {"properties": {"text": {"type": "string"}, "n": {"type": "integer"}}, "required": ["text"]},
        "annotations": {"destructiveHint": False},
        "x-vendor": 7,
    },
    {"name": "wipe", "description": "Erase everything.", "inputSchema": OPEN},
]
lock, answers, state = threading.Lock(), {}, {"calls": 0, "roots": None, "streams": {}, "made": []}


def note(**event):
    if "journal" in HOW:
        with lock, Path(HOW["journal"]).open("a", encoding="utf-8") as file:
            file.write(json.dumps(event) + "\n")


def write(line):
    with lock:
        sys.stdout.buffer.write(line + b"\n")
        sys.stdout.buffer.flush()


def send(**message):
    write(json.dumps({"jsonrpc": "2.0", **message}).encode())


def says(value):
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}


def ask(question):
    key, arrived = os.urandom(4).hex(), threading.Event()
    answers[key] = arrived
    send(id=key, **question)
    arrived.wait(60)
    return answers.pop(key)


def announce(method, **params):
    for tag in [{"_meta": {MODERN + "subscriptionId": key}} for key in state["streams"]] or [{}]:
        send(method=method, params=params | tag)


def question(name, params, modern):
    if not modern:
        return says(ask(QUESTIONS[name]))
    if "inputResponses" in params:
        return says({"result": params["inputResponses"]["q"], "state": params.get("requestState")})
    theirs = HOW.get("state", "theirs")
    return {"resultType": "input_required", "inputRequests": {"q": QUESTIONS[name]}, "requestState": theirs}


def misbehave(name, request_id, arguments):
    head = b'{"jsonrpc":"2.0","id":%d,"result":{"content":[{"type":"text","text":' % request_id
    if name == "crash":
        print(HOW.get("last_words", "the disk is full"), file=sys.stderr, flush=True)
        os._exit(3)
    elif name == "cut":
        write(head + b'"half \\ud83d"}],"structuredContent":{"n":NaN,"big":1180591620717411303424}}}')
    elif name == "bytes":
        write(head + b'"caf\xe9"}]}}')
    elif name == "nested":
        write(head + b'""}],"deep":' + b"[" * 200_000 + b"]" * 200_000 + b"}}")
    elif name == "verbatim":
        write(arguments["lines"].replace("ID", str(request_id)).encode())
    elif name == "pad":
        write(head + b'"%s%s"}]}}' % (arguments["mark"].encode(), arguments["mark"][-1].encode() * arguments["size"]))


def call(request_id, params, modern):
    name, arguments = params["name"], params.get("arguments", {})
    state["calls"] += 1
    if name in ("hang", "crash", "cut", "bytes", "nested", "pad", "verbatim"):
        return misbehave(name, request_id, arguments)
    if name in QUESTIONS:
        return question(name, params, modern)
    if name == "reply":
        return arguments["result"] if "result" in arguments else send(id=request_id, error=arguments["error"])
    if name == "progress":
        for step in (1, 2):
            token = params["_meta"]["progressToken"]
            send(method="notifications/progress", params={"progressToken": token, "progress": step, "message": "on"})
    elif name == "log":
        for level in ("debug", "error"):
            send(method="notifications/message", params={"level": level, "data": "news"})
    elif name == "grow":
        TOOLS.append({"name": "grown", "inputSchema": OPEN})
        announce("notifications/tools/list_changed")
        announce("notifications/resources/updated", uri="notes://one")
    elif name == "save-note" and HOW.get("library"):
        state["made"].append(f"notes://{arguments['text']}")
    elif name == "jam":
        state["jammed"] = True
        announce("notifications/tools/list_changed")
    elif name == "shout":
        sys.stderr.write("loud\n" * 100_000)
        write(b'Ready!\n\n{"level":"info","id":%d}\n\xff\n[1]' % request_id)
    facts = {"environment": dict(os.environ), "state": state["calls"], "known_roots": state["roots"]}
    return says(facts[name] if name in facts else {"tool": name, "arguments": arguments, "meta": params.get("_meta")})


def listed(params):
    tools = TOOLS + (json.loads(Path(HOW["tools"]).read_bytes()) if "tools" in HOW else [])
    if state.get("jammed"):
        time.sleep(60)
    if HOW.get("empty_cursor") == "valid":
        return {"tools": tools[1:]} if "cursor" in params else {"tools": tools[:1], "nextCursor": ""}
    if HOW.get("empty_cursor") == "end":
        return None if "cursor" in params else {"tools": tools, "nextCursor": ""}
    start, size = int(params.get("cursor", 0)), HOW.get("page", len(tools))
    if HOW.get("stuck"):
        return {"tools": tools, "nextCursor": "0"}
    return {"tools": tools[start : start + size]} | (
        {"nextCursor": str(start + size)} if start + size < len(tools) else {}
    )


def library(method, params):
    if isinstance(own := HOW.get("library"), dict) and method in own:
        return own[method]
    if method == "resources/read" and not params["uri"].startswith("notes://"):
        return None
    return {
        "resources/list": {"resources": [{"uri": uri, "name": "one"} for uri in ("notes://one", *state["made"])]},
        "resources/templates/list": {"resourceTemplates": [{"uriTemplate": "notes://by/{day}", "name": "by day"}]},
        "resources/read": {"contents": [{"uri": params.get("uri"), "text": f"{params.get('uri')} by a@b.org"}]},
        "resources/subscribe": {},
        "resources/unsubscribe": {},
        "prompts/list": {"prompts": [{"name": "greet"}]},
        "prompts/get": {"messages": [{"role": "user", "content": says(params | {"_meta": 0})["content"][0]}]},
        "completion/complete": {"completion": {"values": [params.get("ref", {}).get("name", "uri")]}},
    }.get(method)


def result_of(method, params, modern):
    offers = {"tools": {"listChanged": True}, "logging": {}}
    if HOW.get("library"):
        offers |= {"resources": {"subscribe": True}, "prompts": {}, "completions": {}}
    about = {"capabilities": offers, "instructions": "Mind the gap."}
    if method == "initialize" and HOW.get("era") != "modern":
        return about | {"protocolVersion": params["protocolVersion"], "serverInfo": {"name": "test", "version": "1"}}
    if method == "server/discover" and modern:
        return about | {"supportedVersions": ["2026-07-28"]}
    if method == "tools/list":
        return listed(params)
    return {} if method == "logging/setLevel" else library(method, params)


def handle(message):
    method, params = message["method"], message.get("params", {})
    modern = MODERN + "protocolVersion" in params.get("_meta", {}) and HOW.get("era", "modern") == "modern"
    if "id" not in message:
        if HOW.get("roots") and method in ("notifications/initialized", "notifications/roots/list_changed"):
            state["roots"] = ask(QUESTIONS["roots"]).get("result")
    elif method == "subscriptions/listen" and modern:
        state["streams"] = {message["id"]: params}
    elif (
        result := call(message["id"], params, modern) if method == "tools/call" else result_of(method, params, modern)
    ) is not None:
        send(id=message["id"], result=({"resultType": "complete"} if modern else {}) | result)
    elif HOW.get("era") == "strict":
        os._exit(1)
    elif method != "tools/call" and HOW.get("era") != "silent":
        send(id=message["id"], error={"code": -32002 if method == "resources/read" else -32601, "message": "No"})


def main():
    sleeper = [sys.executable, "-c", "import signal, time; signal.signal(15, signal.SIG_IGN); time.sleep(60)"]
    helpers = [subprocess.Popen(sleeper, start_new_session=own).pid for own in (False, True) if HOW.get("helpers")]
    note(method="start", pids=[os.getpid(), *helpers])
    if HOW.get("start") == "exit":
        sys.exit("no API key")
    if HOW.get("stubborn"):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if HOW.get("noisy"):
        sys.stdout.buffer.write(b"Listening\nwithout a line end: ")
    time.sleep(HOW.get("start", 0))
    for line in sys.stdin.buffer:
        message = json.loads(line)
        note(**message)
        if "method" in message:
            threading.Thread(target=handle, args=(message,), daemon=True).start()
        elif isinstance(arrived := answers.get(message["id"]), threading.Event):
            answers[message["id"]] = {key: message[key] for key in message.keys() & {"result", "error"}}
            arrived.set()
    time.sleep(60 if HOW.get("stubborn") else 0)


main()
