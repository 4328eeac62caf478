"""A past, written straight into the store."""

import json
import time

from tooltare.history.selection import Selection
from tooltare.history.summary import summarise
from tooltare.models.prompt import Usage
from tooltare.store import calls, turns
from tooltare.store.database import open_store

START = float(int(time.time()) - 5 * 86_400)
MODEL = "claude-sonnet-4-5"
BASE = (
    ("system", "opencode", "system prompt", 600),
    ("builtin_tools", "opencode", "read", 100),
    ("builtin_tools", "opencode", "edit", 50),
    ("mcp_tools", "my-crm", "find", 200),
    ("mcp_tools", "my-crm", "merge", 300),
)


def definition(name, words=100):
    return {"name": name, "description": "word " * words, "inputSchema": {"type": "object"}}


LISTED = [definition("retrieve_tools"), definition("call_tool_read")]
SERVED = [definition(f"crm__tool{number}") for number in range(10)]


class Session:
    """Each turn comes a minute after the last, and each call a second after the last thing."""

    def __init__(self, name="s", client="opencode", *, lane=None, project="/work", start=START, base=BASE):
        self.name, self.client, self.lane, self.project, self.base = name, client, lane, project, base
        self.started = self.turn_time = self.clock = start

    def turn(self, tokens, *, read=0, write=0, output=10, base=None, **fields):
        self.turn_time = self.clock = self.turn_time + 60
        items = self.base if base is None else base
        weight = sum(tokens for *_, tokens in items)
        with open_store() as store:
            turns.put_session(
                store, turns.RecordedSession(self.name, self.started, self.client, self.lane, self.project)
            )
            known = {"session": self.name, "thread": "main", "time": self.clock, "model": MODEL, "status": 200}
            known |= {"basis": "reported", "total_tokens": tokens, "base_tokens": weight, "ceiling": 200_000}
            known |= {
                "base_digest": turns.put_base(store, items),
                "reported": Usage(tokens, read, write, output=output),
            }
            known |= {"rest": (("messages", "user", "text", tokens - weight),)}
            turns.add_turn(store, turns.RecordedTurn(**known | fields))
        return self

    def call(self, server, tool, outcome="ok", tokens=10, subject=""):
        self.clock += 1
        call = turns.TurnCall(self.name, str(self.clock), self.turn_time, tool, server, tool, outcome, tokens, subject)
        with open_store() as store:
            turns.put_calls(store, [call])
        return self

    def gateway(self, mode="search", listed=LISTED):
        said = {"claude": "claude-code", "cursor": "cursor-vscode"}.get(self.client, self.client)
        session = calls.GatewaySession(
            f"g{self.name}", self.started, said, self.lane, mode, self.project, mode, "served"
        )
        with open_store() as store:
            calls.put_tool_list(store, mode, json.dumps(listed).encode())
            calls.put_tool_list(store, "served", json.dumps(SERVED).encode())
            calls.put_session(store, session)
        return self

    def logged(self, kind="call", name="crm.tool0", outcome="ok", *, sent=0, result=400, shown=400, script=None):
        """A call in the gateway's log, and in the recording too once that has a turn."""
        door = "retrieve_tools" if kind == "search" else "call_tool_read"
        if self.turn_time > self.started and not (script and kind == "call"):
            self.call("tooltare", door, tokens=shown // 4, subject=name if kind == "call" else "")
        self.clock += 1
        server, tool = name.split(".") if kind == "call" else ("", door)
        row = calls.Call(f"g{self.name}", self.clock, kind, server, tool, outcome, 0.1, sent, result, shown, script)
        with open_store() as store:
            calls.add_calls(store, [row])
        return self


def summary(*sides, ceiling=None, **selection):
    return summarise(Selection(**selection), sides, ceiling)
