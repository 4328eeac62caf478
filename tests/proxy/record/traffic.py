"""Requests and replies of a small agent on the Anthropic API."""

import json
import time

from tooltare.proxy.record.exchange import Body, CapturedExchange, Origin
from tooltare.proxy.record.writer import TurnWriter
from tooltare.store import turns
from tooltare.store.database import open_store

MODEL = "claude-sonnet-4-5"


def tool(name, description="Does one thing."):
    return {"name": name, "description": description, "input_schema": {"type": "object"}}


TOOLS = (tool("Read"), tool("mcp__crm__find"), tool("mcp__crm__merge"))


def request(*messages, tools=TOOLS, system="You are a careful agent.", model=MODEL):
    """Messages alternate from the user's. Each is a string, or one block."""
    said = [
        {"role": "assistant" if at % 2 else "user", "content": content if isinstance(content, str) else [content]}
        for at, content in enumerate(messages)
    ]
    return {"model": model, "max_tokens": 4000, "system": system, "tools": list(tools), "messages": said}


def use(id, name, /, **arguments):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}


def result(id, content, error=False):
    return {"type": "tool_result", "tool_use_id": id, "content": content, "is_error": error}


def reply(*blocks, fresh=100, read=0, write=0, output=5):
    usage = {"input_tokens": fresh, "cache_read_input_tokens": read, "cache_creation_input_tokens": write}
    events = [
        {"type": "message_start", "message": {"model": MODEL, "content": [], "usage": usage}},
        *({"type": "content_block_start", "index": at, "content_block": block} for at, block in enumerate(blocks)),
        {"type": "message_delta", "usage": {"output_tokens": output}},
    ]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode()


def exchange(body, answer=None, **fields):
    given = {"time": time.time(), "path": "/v1/messages", "session": "s1", "status": 200}
    given |= {"request": Body(json.dumps(body).encode()), "reply": Body(reply() if answer is None else answer)}
    return CapturedExchange(**given | fields)


def turn_writer(**origin):
    return TurnWriter(Origin(keep_days=90, **origin))


def stored(read=turns.read_turns):
    with open_store() as store:
        return read(store)
