"""Two small servers, `desk` and `mail`, whose answers a test sets."""

import json
import sys
from pathlib import Path

from tests.gateway.client import text, write_config

READ, WRITE = {"readOnlyHint": True}, {"destructiveHint": False}
TICKETS = [{"id": n, "subject": "SECRET-SUBJECT", "score": None if n == 70 else n} for n in range(100)]


def tool(name, description, hints, required=(), **types):
    schema = {"type": "object", "properties": {key: {"type": kind} for key, kind in types.items()}}
    return {
        "name": name,
        "description": description,
        "annotations": hints,
        "inputSchema": schema | {"required": [*required]},
    }


TOOLS = {
    "desk": [
        tool("list_tickets", "List support tickets.", READ, status="string", limit="integer"),
        tool("list_agents", "List the staff.", READ),
        tool("create_ticket", "Open a support ticket.", WRITE, ["title"], title="string", price="number"),
        tool("purge", "Erase everything.", {}),
    ],
    "mail": [tool("send_message", "Send an email.", WRITE, ["recipient"], recipient="string")],
}


def set_up(tools=TOOLS, **settings):
    servers = {}
    for name, listed in tools.items():
        Path(name).mkdir(exist_ok=True)
        Path(name, "tools.json").write_text(json.dumps(listed), "utf-8")
        program = Path(__file__).with_name("desk_server.py")
        servers[name] = {"command": sys.executable, "args": ["-S", str(program), str(Path(name).absolute())]}
    answer("list_tickets", {"tickets": TICKETS, "next_cursor": None})
    return write_config(servers, **settings)


def answer(name, value):
    Path("desk", f"{name}.txt").write_text(json.dumps(value), "utf-8")


def calls(server="desk"):
    file = Path(server, "calls")
    return file.read_text("utf-8").splitlines() if file.exists() else []


def script(client, code, through="destructive"):
    return text(client.tool(f"call_tool_{through}", code=code))
