"""The example agents, with the providers' own SDKs, against a local model that searches, calls and answers."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.gateway.client import journal, write_config

EXAMPLES = Path(__file__).parents[2] / "examples"
SEARCH = ("retrieve_tools", '{"query": "save a note"}')
THROUGH = ("call_tool_write", '{"name": "a.save_note", "args": {"text": "hello"}}')
DIRECT = ("a__save_note", '{"text": "hello"}')


def reply(path, step):
    if path.endswith("messages"):
        block = {"type": "tool_use", "id": "t", "name": step[0], "input": json.loads(step[1])} if step else None
        return {"type": "message", "role": "assistant", "content": [block or {"type": "text", "text": "Saved."}]}
    words = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Saved."}]}
    return {
        "output": [{"type": "function_call", "call_id": "c", "name": step[0], "arguments": step[1]} if step else words]
    }


@pytest.mark.parametrize(
    ("words", "call", "found"),
    [
        (["anthropic_agent.py"], THROUGH, "a.save_note(text: str"),
        (["anthropic_agent.py", "--defer"], DIRECT, "tool_reference"),
        (["openai_agent.py"], THROUGH, "a.save_note(text: str"),
    ],
)
async def test_an_example_agent_finds_and_calls_a_tool(words, call, found):
    steps, requests = [SEARCH, call, None], []

    async def model(request):
        requests.append(await request.text())
        return web.json_response(reply(request.path, steps.pop(0)))

    application = web.Application()
    application.router.add_post("/{path:.*}", model)
    async with TestServer(application, host="127.0.0.1") as mock:
        settings = {"BASE_URL": str(mock.make_url("")), "API_KEY": "dummy"}
        env = {f"{provider}_{key}": value for provider in ("ANTHROPIC", "OPENAI") for key, value in settings.items()}
        command = [sys.executable, EXAMPLES / words[0], write_config(), "Save hello.", *words[1:]]
        printed = await asyncio.to_thread(subprocess.check_output, command, env=os.environ | env, text=True)
    assert printed == "Saved.\n"
    assert found in requests[1]
    assert [event["params"]["arguments"] for event in journal("a", "tools/call")] == [{"text": "hello"}]
