"""Made-up pasts of any size: a request and its reply, and a store of recorded turns and logged calls."""

import json
import random
import time
from pathlib import Path

from benchmarks.kit.catalogues import Catalogues
from benchmarks.programs.server import prose
from tooltare.jsondata import JsonObject
from tooltare.models.prompt import Usage
from tooltare.store import calls, turns
from tooltare.store.database import open_store

TURNS_PER_SESSION = 50
TOOLS = [(f"server{server}", f"tool_{tool}") for server in range(14) for tool in range(13)]
REPLY: JsonObject = {
    "type": "message",
    "role": "assistant",
    "content": [{"type": "text", "text": "Done."}],
    "stop_reason": "end_turn",
}


def request_with(catalogues: Catalogues, model: str) -> JsonObject:
    """An Anthropic request with these tools, and a turn of conversation for every five."""
    tools = [
        {
            "name": f"mcp__{listing.server}__{tool.get('name')}",
            "description": tool.get("description") or "",
            "input_schema": tool.get("inputSchema"),
        }
        for listing in catalogues
        for tool in listing.tools
    ]
    said = [{"role": ("user", "assistant")[at % 2], "content": prose(1000 + at)} for at in range(len(tools) // 5 | 1)]
    return {"model": model, "max_tokens": 4096, "system": prose(10_000), "tools": tools, "messages": said}


def fill_store(path: Path, turn_count: int, call_count: int) -> None:
    """Each turn makes one gateway call that the recording also saw. The other calls are in the log alone."""
    draw, now = random.Random(0), time.time()
    definitions = [
        {"name": "__".join(name), "description": f"Runs {name[1]}. " * 20, "inputSchema": {}} for name in TOOLS
    ]
    with open_store(path) as store:
        calls.put_tool_list(store, "listed", json.dumps(definitions[:4]).encode())
        calls.put_tool_list(store, "served", json.dumps(definitions).encode())

        def logged(session: str, when: float) -> calls.Call:
            outcome: calls.Outcome = "ok" if draw.randrange(20) else "tool_error"
            size = draw.randrange(100, 8000)
            return calls.Call(session, when, "call", *draw.choice(TOOLS), outcome, 0.1, 80, size, size)

        def gateway(name: str, client: str) -> float:
            start = now - draw.uniform(1, 80) * 86_400
            calls.put_session(
                store, calls.GatewaySession(name, start, client, None, "search", "/p", "listed", "served")
            )
            return start

        for number in range(turn_count // TURNS_PER_SESSION):
            name = f"recorded{number}"
            start = gateway(name, "opencode")
            turns.put_session(store, turns.RecordedSession(name, start, "opencode", None, "/p"))
            base = turns.put_base(store, [("mcp_tools", *tool, 100 + number) for tool in TOOLS])
            for at in range(TURNS_PER_SESSION):
                when, total = start + 20 * at, 30_000 + 1500 * at
                call = logged(name, when + 5)
                rest = tuple(("tool_results", *tool, 1500) for tool in TOOLS[: min(at, 20)])
                sizes: JsonObject = {"total_tokens": total, "base_tokens": 30_000, "base_digest": base, "rest": rest}
                usage = Usage(total, total - 1600, 1500, output=200)
                known: JsonObject = {
                    "model": "claude-sonnet-4-5",
                    "status": 200,
                    "basis": "reported",
                    "ceiling": 200_000,
                }
                turns.add_turn(
                    store, turns.RecordedTurn(session=name, thread="t", time=when, reported=usage, **sizes, **known)
                )
                names = ("tooltare_call_tool_read", "tooltare", "call_tool_read")
                subject = f"{call.server}.{call.tool}"
                turns.put_calls(store, [turns.TurnCall(name, str(at), when, *names, "ok", 900, subject)])
                calls.add_calls(store, [call])
        for number in range((call_count - turn_count) // 100):
            start = gateway(f"logged{number}", "an agent")
            calls.add_calls(store, (logged(f"logged{number}", start + at) for at in range(100)))
