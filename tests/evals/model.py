"""A scripted model that speaks all four APIs: `python model.py PORT SCRIPT.json COMMAND...` runs a command beside it.

The script gives each prompt its steps. The model keeps no state: it counts the results in a request to find its place.
A step is `[tool, arguments]`, the text of an answer, an HTTP status with its message, or `{"sleep": seconds}`.
A tool `server.tool` is spelled as the agent expects it, and sent through the gateway if that is all it has.
"""

import json
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tooltare.clients.markers import markers_for
from tooltare.models.request import read_prompt

INPUT_TOKENS = 100
SPELLINGS = {"claude": "mcp__{}__{}", "opencode": "{}_{}", "gemini": "mcp_{}_{}", "codex": "mcp__{}.{}"}


def next_step(script, prompt):
    said = "".join(prompt.said_by("user")) if prompt.tools else ""
    steps = next((steps for words, steps in script.items() if words in said), [])
    return [*steps[len(prompt.results) :], "done"][0]


def spelled(prompt, tool, arguments):
    client, names = markers_for(prompt).client, [definition.name for definition in prompt.tools]
    if "." in tool and not tool.startswith("tooltare.") and "retrieve_tools" in repr(prompt.tools):
        tool, arguments = "tooltare.call_tool_destructive", {"name": tool, "args": arguments}
    server, _, name = tool.partition(".")
    if name and client == "codex" and "exec" in names:
        return "exec", f"text(await tools.mcp__{server}__{name}({json.dumps(arguments)}))"
    if not name or (server == "tooltare" and client not in SPELLINGS):
        return name or tool, arguments
    return SPELLINGS.get(client, "{}__{}").format(server, name), arguments


def anthropic(key, call, text):
    block = (
        {"type": "tool_use", "id": key, "name": call[0], "input": call[1]} if call else {"type": "text", "text": text}
    )
    opening = block | ({"input": {}} if call else {"text": ""})
    delta = (
        {"type": "input_json_delta", "partial_json": json.dumps(call[1])} if call else block | {"type": "text_delta"}
    )
    message = {"id": f"msg_{key}", "type": "message", "role": "assistant", "usage": {"input_tokens": INPUT_TOKENS}}
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    return message | stop | {"content": [block]}, [
        {"type": "message_start", "message": message | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": opening},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    ]


def chat(key, call, text):
    message = {"role": "assistant", "content": text}
    if call:
        function = {"name": call[0], "arguments": call[1] if isinstance(call[1], str) else json.dumps(call[1])}
        message["tool_calls"] = [{"index": 0, "id": key, "type": "function", "function": function}]
    choice = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    common = {"id": key, "usage": {"prompt_tokens": INPUT_TOKENS, "completion_tokens": 5}}
    return common | {"choices": [choice | {"message": message}]}, [common | {"choices": [choice | {"delta": message}]}]


def responses(key, call, text):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    if call and call[0] == "exec":
        item = {"type": "custom_tool_call", "call_id": key, "namespace": "functions", "name": "exec", "input": call[1]}
    elif call:
        namespace, _, name = call[0].rpartition(".")
        item = {"type": "function_call", "call_id": key, "name": name, "arguments": json.dumps(call[1])}
        item |= {"namespace": namespace} if namespace else {}
    item["id"] = f"item_{key}"
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 5, "total_tokens": INPUT_TOKENS + 5}
    whole = {"id": f"resp_{key}", "object": "response", "output": [item], "usage": usage}
    return whole, [
        {"type": "response.created", "response": {"id": whole["id"]}},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]


def gemini(key, call, text):
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": text}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    whole = {"candidates": [candidate], "usageMetadata": {"promptTokenCount": INPUT_TOKENS}}
    return whole, [whole]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.path.partition("?")[0].endswith(("/messages", "/completions", "/responses", "enerateContent")):
            return self.send_error(404)
        self.server.requests.append(body)
        prompt = read_prompt(body, self.path)
        step = next_step(self.server.script, prompt)
        if isinstance(step, dict):
            return time.sleep(step["sleep"])
        if isinstance(step[0], int):
            return self.answer(step[0], "application/json", json.dumps({"error": {"message": step[1]}}))
        call, text = (None, step) if isinstance(step, str) else (spelled(prompt, *step), "")
        whole, events = globals()[prompt.api](f"call_{len(prompt.results)}", call, text)
        if not (body.get("stream") or "stream" in self.path):
            return self.answer(200, "application/json", json.dumps(whole))
        lines = (f"event: {e['type']}\n" if "type" in e else "" for e in events)
        stream = "".join(f"{line}data: {json.dumps(event)}\n\n" for line, event in zip(lines, events, strict=True))
        return self.answer(200, "text/event-stream", stream + "data: [DONE]\n\n" * (prompt.api == "chat"))

    def answer(self, status, kind, text):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@contextmanager
def serving(script, port=0):
    """Gives the server, with its `url`, its `script` and the `requests` that it has had."""
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        server.script, server.requests, server.url = script, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


if __name__ == "__main__":
    with serving(json.loads(Path(sys.argv[2]).read_bytes()), int(sys.argv[1])):
        sys.exit(subprocess.run(sys.argv[3:]).returncode)
