"""Run a command while a scripted model serves the Anthropic, OpenAI and Gemini APIs on loopback.

Each request that offers tools gets the script's next call, and "done" when there is none.
"""

import argparse
import json
import re
import subprocess
import threading
from collections.abc import Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

type Json = dict[str, Any]
type Call = Sequence[Any]  # a tool's name and its arguments
type Usage = dict[str, int]  # the tokens of `input`, of which `cached` were read from the cache, and of `output`


class Reply(NamedTuple):
    """One reply in both forms: as a JSON body, and as the events of a stream."""

    whole: Json
    events: list[Json]


def anthropic(key: str, call: Call | None, text: str, usage: Usage | None = None) -> Reply:
    block: Json = {"type": "text", "text": text}
    opening, delta = block | {"text": ""}, block | {"type": "text_delta"}
    if call:
        block = {"type": "tool_use", "id": key, "name": call[0], "input": call[1]}
        opening, delta = block | {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    usage = usage or dict.fromkeys(("input", "cached", "output"), 0)
    counts = {"input_tokens": usage["input"] - usage["cached"], "cache_read_input_tokens": usage["cached"]}
    message = {"id": f"msg_{key}", "type": "message", "role": "assistant", "usage": counts}
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    events: list[Json] = [
        {"type": "message_start", "message": message | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": opening},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": usage["output"]}},
        {"type": "message_stop"},
    ]
    return Reply({**message, **stop, "content": [block]}, events)


def chat(key: str, call: Call | None, text: str, usage: Usage | None = None) -> Reply:
    """Arguments that are text are sent as they are, so that they can be malformed."""
    message: Json = {"role": "assistant", "content": text}
    if call:
        function = {"name": call[0], "arguments": call[1] if isinstance(call[1], str) else json.dumps(call[1])}
        message["tool_calls"] = [{"index": 0, "id": key, "type": "function", "function": function}]
    choice: Json = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    common: Json = {"id": key}
    if usage:
        cached = {"prompt_tokens_details": {"cached_tokens": usage["cached"]}}
        common["usage"] = {"prompt_tokens": usage["input"], "completion_tokens": usage["output"]} | cached
    chunk = common | {"choices": [choice | {"delta": message}]}
    return Reply(common | {"choices": [choice | {"message": message}]}, [chunk])


def responses(key: str, call: Call | None, text: str, usage: Usage | None = None) -> Reply:
    """A tool's name may be `namespace.name`. The arguments of Codex's `exec` are JavaScript."""
    item: Json = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    if call and call[0] == "exec":
        item = {"type": "custom_tool_call", "call_id": key, "namespace": "functions", "name": "exec", "input": call[1]}
    elif call:
        namespace, _, name = call[0].rpartition(".")
        item = {"type": "function_call", "call_id": key, "name": name, "arguments": json.dumps(call[1])}
        item |= {"namespace": namespace} if namespace else {}
    item["id"] = f"item_{key}"
    whole: Json = {"id": f"resp_{key}", "object": "response", "output": [item]}
    if usage:
        total = usage["input"] + usage["output"]
        whole["usage"] = {"input_tokens": usage["input"], "output_tokens": usage["output"], "total_tokens": total}
    events: list[Json] = [
        {"type": "response.created", "response": {"id": whole["id"]}},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]
    return Reply(whole, events)


def gemini(key: str, call: Call | None, text: str, usage: Usage | None = None) -> Reply:
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": text}
    whole: Json = {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
    if usage:
        whole["usageMetadata"] = {"promptTokenCount": usage["input"]}
    return Reply(whole, [whole])


def event_stream(events: list[Json]) -> str:
    names = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
    return "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, events, strict=True))


class ModelHandler(BaseHTTPRequestHandler):
    """Replies in the API that the request's path shows. A subclass decides what the model says."""

    def respond(self, body: Json, size: int) -> None:
        raise NotImplementedError

    def do_POST(self) -> None:
        data = self.rfile.read(int(self.headers["Content-Length"]))
        self.respond(json.loads(data), len(data))

    def reply(self, body: Json, key: str, call: Call | None, text: str, usage: Usage | None) -> None:
        apis = {"/messages": anthropic, "/responses": responses, "enerateContent": gemini}
        api = next((api for sign, api in apis.items() if sign in self.path), chat)
        whole, events = api(key, call, text, usage)
        if body.get("stream") or "stream" in self.path:
            self.send(200, "text/event-stream", event_stream(events) + "data: [DONE]\n\n" * (api is chat))
        else:
            self.send(200, "application/json", json.dumps(whole))

    def send(self, status: int, kind: str, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: object) -> None:
        pass


def for_codex(call: Call, body: Json) -> Call:
    """Codex keeps a server's tools in a namespace. With its own models they are called from JavaScript."""
    if any(tool.get("name") == "exec" for group in tools_of(body) for tool in group.get("tools", [group])):
        return "exec", f"text(await tools.{call[0]}({json.dumps(call[1])}))"
    return re.sub(r"^(mcp__.+?)__", r"\1.", call[0]), call[1]


def tools_of(body: Json) -> list[Json]:
    items = (item for item in body.get("input", []) if isinstance(item, dict))
    return [tool for holder in (body, *items) for tool in holder.get("tools") or []]


def handler(script: list[Call], usages: list[Usage], *, reports: bool) -> type[BaseHTTPRequestHandler]:
    class Handler(ModelHandler):
        def respond(self, body: Json, size: int) -> None:
            call = script.pop(0) if script and tools_of(body) else None
            if call and "/responses" in self.path:
                call = for_codex(call, body)
            usages.append(usage := {"input": size // 4, "cached": size // 5, "output": 7 + len(usages)})
            self.reply(body, f"call_{len(usages)}", call, "" if call else "done", usage if reports else None)

    return Handler


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--script", type=json.loads, default=[], help="JSON: [[tool, arguments], ...]")
    parser.add_argument("--usage", type=Path, help="report made-up usage, and write it to this file")
    parser.add_argument("command", nargs="+")
    args = parser.parse_args()
    usages: list[Usage] = []
    with ThreadingHTTPServer(
        ("127.0.0.1", args.port), handler(args.script, usages, reports=bool(args.usage))
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        code = subprocess.run(args.command).returncode
        server.shutdown()
    if args.usage:
        args.usage.write_text(json.dumps(usages), "utf-8")
    return code


if __name__ == "__main__":
    raise SystemExit(main())
