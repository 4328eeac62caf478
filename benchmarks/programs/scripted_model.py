"""Run a command while a scripted model serves the Anthropic and Chat Completions APIs on loopback.

Each request that offers tools gets the script's next call, and "done" when there is none.
"""

import argparse
import json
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


def handler(script: list[Call], usages: list[Usage], *, reports: bool) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            data = self.rfile.read(int(self.headers["Content-Length"]))
            call = script.pop(0) if script and json.loads(data).get("tools") else None
            usages.append(usage := {"input": len(data) // 4, "cached": len(data) // 5, "output": 7 + len(usages)})
            events = (anthropic if "/messages" in self.path else chat)(len(usages), call, usage if reports else None)
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for event in events:
                self.wfile.write(f"event: {event.get('type', 'message')}\ndata: {json.dumps(event)}\n\n".encode())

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
