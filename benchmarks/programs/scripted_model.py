"""Run a command while a scripted model serves the Anthropic, OpenAI and Gemini APIs on loopback.

Each request that offers tools gets the script's next call, and "done" when there is none.
"""

import argparse
import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

type Json = dict[str, Any]
type Call = list[Any]  # a tool and its arguments
type Usage = dict[str, int]


def anthropic(number: int, call: Call | None, usage: Usage | None) -> list[Json]:
    block: Json = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": "done"}
    if call:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    usage = usage or dict.fromkeys(("input", "cached", "output"), 0)
    counts = {"input_tokens": usage["input"] - usage["cached"], "cache_read_input_tokens": usage["cached"]}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "content": [], "usage": counts}
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": usage["output"]}},
        {"type": "message_stop"},
    ]


def chat(number: int, call: Call | None, usage: Usage | None) -> list[Json]:
    delta: Json = {"content": "done"}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        delta = {"tool_calls": [{"index": 0, "id": f"call_{number}", "type": "function", "function": function}]}
    chunk: Json = {"choices": [{"index": 0, "delta": delta, "finish_reason": "tool_calls" if call else "stop"}]}
    if usage:
        cached = {"prompt_tokens_details": {"cached_tokens": usage["cached"]}}
        chunk["usage"] = {"prompt_tokens": usage["input"], "completion_tokens": usage["output"]} | cached
    return [chunk]


def responses(number: int, call: Call | None, body: Json) -> list[Json]:
    """Codex keeps a server's tools in a namespace. With its own models they are called from JavaScript."""
    item: Json = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]}
    if call and any(tool.get("name") == "exec" for group in tools_of(body) for tool in group.get("tools", [group])):
        code = f"text(await tools.{call[0]}({json.dumps(call[1])}))"
        item = {"type": "custom_tool_call", "call_id": f"call_{number}", "name": "exec", "input": code}
    elif call:
        namespace, name = re.findall(r"(?:(mcp__.+?)__)?(.+)", call[0])[0]
        item = {"type": "function_call", "call_id": f"call_{number}", "name": name, "arguments": json.dumps(call[1])}
        item |= {"namespace": namespace} if namespace else {}
    return [
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"resp_{number}"}},
    ]


def gemini(call: Call | None) -> list[Json]:
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": "done"}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


def tools_of(body: Json) -> list[Json]:
    items = (item for item in body.get("input", []) if isinstance(item, dict))
    return [tool for holder in (body, *items) for tool in holder.get("tools") or []]


def handler(script: list[Call], usages: list[Usage], *, reports: bool) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            data = self.rfile.read(int(self.headers["Content-Length"]))
            body = json.loads(data)
            call = script.pop(0) if script and tools_of(body) else None
            usages.append(usage := {"input": len(data) // 4, "cached": len(data) // 5, "output": 7 + len(usages)})
            if "/responses" in self.path:
                events = responses(len(usages), call, body)
            elif ":streamGenerateContent" in self.path:
                events = gemini(call)
            else:
                reply = anthropic if "/messages" in self.path else chat
                events = reply(len(usages), call, usage if reports else None)
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for event in events:
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

        def log_message(self, *_: object) -> None:
            pass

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
