"""Transcripts with the structure that the real clients write. A step is `(tool, arguments)`, or `Step` for more."""

import json
import os
import sqlite3
import time
import uuid
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

DAY = 86400


class Step(NamedTuple):
    tool: str
    args: dict = {}
    result: object = "ok"
    failed: bool = False
    metadata: dict = {}


def ago(days):
    return time.time() - days * DAY


def stamp(when):
    return datetime.fromtimestamp(when, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def write_rows(path, rows, when=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    if when:
        os.utime(path, (when, when))
    return path


def claude_rows(steps, when, *, offered=None, typed=(), hooks=(), usage=None, tools=(), changing=False):
    """`offered` maps "tools", "skills" and "agents" to names. `tools` are the definitions that are sent in full."""
    common = {"cwd": str(Path.cwd()), "sessionId": "s", "timestamp": stamp(when), "isSidechain": False}
    prompts = [f"<command-name>/{name}</command-name>" for name in typed] or ["Go on."]
    rows = [common | {"type": "user", "message": {"role": "user", "content": text}} for text in prompts]
    notices = [{"type": "hook_success", "hookEvent": e, "command": c, "durationMs": ms} for e, c, ms in hooks]
    if offered is not None:
        notices += [
            {"type": "deferred_tools_delta", "addedNames": offered.get("tools", [])},
            {"type": "skill_listing", "names": offered.get("skills", [])},
            {"type": "agent_listing_delta", "addedTypes": offered.get("agents", [])},
        ]
    rows += [common | {"type": "attachment", "attachment": notice} for notice in notices]
    for number, step in enumerate(Step(*step) for step in steps):
        at, shape = when + 10 * number + 1, str(number if changing else 0)
        if tools:
            system = [{"type": "text", "text": "You are Claude Code."}, {"type": "text", "text": f"Shape {shape}."}]
            rows.append({"type": "api-request-shape", "shapeHash": shape, "shape": {"system": system, "tools": tools}})
            params = {"model": "claude-sonnet-4-6", "max_tokens": 1000}
            rows.append(
                {"type": "api-request", "id": f"r{number}", "shapeHash": shape, "params": params, "tail": ["x"]}
            )
        used = {"input_tokens": 5, "cache_read_input_tokens": 9000 + 50 * number, "cache_creation_input_tokens": 45}
        message = {"id": f"msg_{number}", "model": "claude-sonnet-4-6", "usage": used | (usage or {})}
        blocks = [
            {"type": "text", "text": "Next."},
            {"type": "tool_use", "id": f"toolu_{number}", "name": step.tool, "input": step.args},
        ]
        for index, block in enumerate(blocks):
            reply = message | {"content": [block], "usage": message["usage"] | {"output_tokens": 3 + 4 * index}}
            row = {"type": "assistant", "timestamp": stamp(at + index), "requestRef": f"r{number}", "message": reply}
            rows.append(common | row)
        result = {
            "type": "tool_result",
            "tool_use_id": f"toolu_{number}",
            "content": step.result,
            "is_error": step.failed,
        }
        rows.append(common | {"type": "user", "timestamp": stamp(at + 2), "message": {"content": [result]}})
    return rows


def claude(steps, when, name=None, **details):
    path = Path.home() / ".claude/projects/-project" / f"{name or uuid.uuid4()}.jsonl"
    return write_rows(path, claude_rows(steps, when, **details), when + 600)


def codex_rows(steps, when, thread, **meta):
    def row(kind, at, **payload):
        return {"timestamp": stamp(at), "type": kind, "payload": payload}

    rows = [row("session_meta", when, id=thread, cwd=str(Path.cwd()), **meta), row("turn_context", when, model="gpt-6")]
    for number, step in enumerate((Step(*step) for step in steps), 1):
        at, (server, _, tool) = when + 10 * number, step.tool.rpartition(".")
        rows.append(row("response_item", at, type="custom_tool_call", name="exec", call_id=f"call_{number}"))
        item = {"id": f"exec-{number}", "status": "failed" if step.failed else "completed"}
        if server:
            result = {"content": [{"type": "text", "text": step.result}]}
            item |= {"type": "McpToolCall", "server": server, "tool": tool, "arguments": step.args, "result": result}
        else:
            item |= {"type": "CommandExecution", "parsed_cmd": [step.args], "aggregated_output": step.result}
        rows.append(row("event_msg", at + 1, type="item_completed", item=item, started_at_ms=at * 1000))
        last = {"input_tokens": 1000, "cached_input_tokens": 800, "output_tokens": 7}
        counts = {"last_token_usage": last, "total_token_usage": {key: n * number for key, n in last.items()}}
        rows += [row("event_msg", at + 2, type="token_count", info=counts)] * 2
    return rows


def codex(steps, when, thread=None, **meta):
    thread = thread or str(uuid.uuid4())
    path = Path.home() / ".codex/sessions/2027/01/01" / f"rollout-{int(when)}-{thread}.jsonl"
    return write_rows(path, codex_rows(steps, when, thread, **meta), when + 600)


def gemini(steps, when, name=None):
    name, folder = name or str(uuid.uuid4()), Path.home() / ".gemini/tmp/project"
    rows = [{"sessionId": name, "startTime": stamp(when), "kind": "main"}]
    for number, step in enumerate(Step(*step) for step in steps):
        at, (server, _, tool) = when + 10 * number + 1, step.tool.rpartition(".")
        tokens = {"input": 1000, "cached": 800, "output": 5, "thoughts": 2}
        reply = {
            "id": f"{name}-{number}",
            "timestamp": stamp(at),
            "type": "gemini",
            "tokens": tokens,
            "model": "gemini-3",
        }
        call = {"id": f"c{number}", "name": tool, "args": step.args, "status": "scheduled", "timestamp": stamp(at + 1)}
        call |= {"name": f"mcp_{server}_{tool}", "displayName": f"{tool} ({server} MCP Server)"} if server else {}
        result = [{"functionResponse": {"response": {"output": step.result}}}]
        done = call | {"status": "error" if step.failed else "success", "result": result}
        rows += [
            reply,
            {"$set": {"lastUpdated": stamp(at)}},
            reply | {"toolCalls": [call]},
            reply | {"toolCalls": [done]},
        ]
    path = write_rows(folder / f"chats/session-{name}.jsonl", rows, when + 600)
    (folder / ".project_root").write_text(str(Path.cwd()), encoding="utf-8")
    return path


def opencode(steps, when, name=None, parent=None):
    name, path = name or str(uuid.uuid4()), Path.home() / ".local/share/opencode/opencode.db"
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(
            "PRAGMA synchronous=OFF;"
            "CREATE TABLE IF NOT EXISTS session (id, parent_id, directory, time_created, time_updated);"
            "CREATE TABLE IF NOT EXISTS message (id, session_id, time_created, data);"
            "CREATE TABLE IF NOT EXISTS part (message_id, session_id, time_created, data)"
        )
        row = (name, parent, str(Path.cwd()), when * 1000, when * 1000 + 600_000)
        database.execute("INSERT INTO session VALUES (?, ?, ?, ?, ?)", row)
        for number, step in enumerate(Step(*step) for step in steps):
            at, key = (when + 10 * number + 1) * 1000, f"{name}-{number}"
            tokens = {"input": 200, "output": 5, "reasoning": 2, "cache": {"read": 800, "write": 0}}
            message = {"role": "assistant", "modelID": "qwen3", "providerID": "own", "tokens": tokens}
            message |= {"time": {"created": at}}
            state = {"input": step.args, "time": {"start": at, "end": at + 1000}, "metadata": step.metadata}
            state |= (
                {"status": "error", "error": step.result}
                if step.failed
                else {"status": "completed", "output": step.result}
            )
            part = {"type": "tool", "tool": step.tool.replace(".", "_"), "callID": f"call_{number}", "state": state}
            database.execute("INSERT INTO message VALUES (?, ?, ?, ?)", (key, name, at, json.dumps(message)))
            database.execute("INSERT INTO part VALUES (?, ?, ?, ?)", (key, name, at, json.dumps(part)))
    return path
