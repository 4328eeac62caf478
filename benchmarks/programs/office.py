"""Seven small MCP servers of a made-up company, for trials with a real model: `office.py SERVER JOURNAL`.

The data is the same on every run. Each write is appended to the journal, which later reads and the checks replay.
Like most real servers, these don't describe their results, and each sends them in its own style.
"""

import inspect
import json
import random
import sys
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path
from typing import Any

type Row = dict[str, Any]

_chance = random.Random(2027)
_FIRST = ["Amara", "Bjørn", "Carlos", "Devi", "Elif", "Femi", "Greta", "Hiro", "Inès", "Jonas"]
_LAST = ["Adeyemi", "Brandt", "Costa", "Dubois", "Eriksen", "Fujita"]
_TRADES = ["Foods", "Freight", "Optics", "Textiles", "Dental"]
_PLACES = ["Harbor", "Juniper", "Kestrel", "Lumen", "Meridian", "Nimbus", "Orchard", "Pioneer"]
_PARTS = ["bracket", "cable", "gasket", "hinge", "sensor", "valve"]
_TROUBLES = ["Login fails", "Wrong total on invoice", "Late delivery", "Damaged parcel", "Export times out"]


def _day(offset: int) -> str:
    return str(date(2026, 1, 1) + timedelta(offset))


def _maybe(value: object, one_in: int) -> Any:
    return value if _chance.randrange(one_in) else None


EMPLOYEES: list[Row] = [
    {
        "employee_id": f"E{100 + n}",
        "full_name": f"{_FIRST[n % 10]} {_LAST[n // 10]}",
        "work_email": f"staff{100 + n}@example.com",
        "team": _chance.choice(["Support", "Finance", "Warehouse", "Engineering"]),
        "manager_id": f"E{100 + _chance.randrange(5)}" if n >= 5 else None,
        "start_date": _day(-_chance.randrange(2500)),
    }
    for n in range(60)
]
LEAVE: list[Row] = [
    {"employee_id": f"E{100 + _chance.randrange(60)}", "first_day": _day(_chance.randrange(300))}
    | {"days": _chance.randint(1, 10), "approved": bool(_chance.randrange(5))}
    for _ in range(400)
]
CUSTOMERS: list[Row] = [
    {"id": f"cus_{n + 1:03}", "company": f"{_PLACES[n % 8]} {_TRADES[n // 8]}"}
    | {"plan": _chance.choice(["basic", "plus", "enterprise"])}
    | {"contact": {"email": f"billing{n + 1}@example.org", "country": _chance.choice(["DE", "FR", "US", "JP"])}}
    for n in range(40)
]
INVOICES: list[Row] = [
    {"number": f"INV-{n + 1:05}", "customer": _chance.choice(CUSTOMERS)["id"]}
    | {"total_cents": _chance.randrange(2000, 900_000), "issued_on": _day(n // 10)}
    | {"paid_on": _maybe(_day(n // 10 + _chance.randrange(45)), 14)}
    for n in range(3000)
]
TICKETS: list[Row] = [
    {"id": 5000 + n, "subject": _chance.choice(_TROUBLES), "status": _chance.choice(["open", "pending", "solved"])}
    | {"priority": _chance.choice(["low", "normal", "normal", "high", "urgent"])}
    | {"customer_id": _chance.choice(CUSTOMERS)["id"], "assignee": _maybe(_chance.choice(EMPLOYEES)["employee_id"], 5)}
    | {"satisfaction": _maybe(_chance.randint(1, 5), 3), "opened": _day(n)}
    for n in range(260)
]
STOCK: list[Row] = [
    {"sku": f"{part[:3].upper()}-{size}", "title": f"{part} {size} mm", "unit_cost": _chance.randrange(50, 4000) / 100}
    | {"reorder_point": _chance.randrange(10, 60)}
    | {"locations": [{"site": site, "on_hand": _chance.randrange(90)} for site in ("Lyon", "Osaka")]}
    for part in _PARTS
    for size in range(10, 160, 10)
]
EVENTS: list[Row] = [
    {"uid": f"ev{n}", "summary": _chance.choice(["Stand-up", "Planning", "Customer call", "Interview"])}
    | {"start": f"{_day(60 + n // 4)}T{9 + 2 * (n % 4):02}:00:00Z", "minutes": _chance.choice([15, 30, 60, 90])}
    | {"attendees": [person["work_email"] for person in _chance.sample(EMPLOYEES, 3)]}
    for n in range(240)
]
PAGES = {
    "all-hands-minutes": "\n".join(
        f"{n}. {_chance.choice(EMPLOYEES)['full_name']} spoke about {_chance.choice(_TROUBLES).lower()}."
        for n in range(2500)
    ),
    "travel-policy": "# Travel\n\nHotels are refunded up to 140 EUR a night.\nMeals: 45 EUR a day.\n",
    "carrier-rates": "carrier,zone,eur_per_kg\n"
    + "".join(f"{c},{zone},{_chance.randrange(100, 999) / 100:.2f}\n" for c in _PLACES for zone in "ABCD"),
    "gateway-log": "\n".join(
        f"{_day(n // 40)} {_chance.choice(['GET', 'POST'])} /{_chance.choice(['cart', 'pay', 'login', 'search'])}"
        f" {_chance.choice([200, 200, 200, 200, 404, 502])} {_chance.randrange(900)}ms"
        for n in range(4000)
    ),
}

TOOLS: dict[str, dict[str, tuple[Callable[..., Any], bool]]] = {}
journal = Path()


def tool(server: str, *, writes: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        TOOLS.setdefault(server, {})[function.__name__] = (function, writes)
        return function

    return register


def read_journal(file: Path) -> list[Row]:
    """Each write so far, as `{"tool": ..., "args": ...}`."""
    return [json.loads(line) for line in file.read_bytes().splitlines()] if file.exists() else []


def _written(name: str) -> list[Row]:
    return [entry["args"] for entry in read_journal(journal) if entry["tool"] == name]


def _one(rows: list[Row], key: str, value: object) -> Row:
    for row in rows:
        if row[key] == value:
            return row
    raise ValueError(f"Not found: {value}")


def _tickets() -> list[Row]:
    changed = {row["id"]: dict(row) for row in TICKETS}
    for change in _written("update_ticket"):
        changed[change["ticket_id"]] |= {key: value for key, value in change.items() if key != "ticket_id"}
    return list(changed.values())


def _pages() -> dict[str, str]:
    return PAGES | {page["slug"]: page["body"] for page in _written("create_page")}


@tool("helpdesk")
def list_tickets(status: str = "", page: int = 1) -> Row:
    """List support tickets, 100 to a page. Status is open, pending or solved."""
    rows = [row for row in _tickets() if status in ("", row["status"])]
    return {"tickets": rows[100 * (page - 1) : 100 * page], "next_page": page + 1 if 100 * page < len(rows) else None}


@tool("helpdesk")
def get_ticket(ticket_id: int) -> Row:
    """Get one support ticket with its notes."""
    notes = [note["text"] for note in _written("add_note") if note["ticket_id"] == ticket_id]
    return {"ticket": _one(_tickets(), "id", ticket_id), "notes": notes}


@tool("helpdesk", writes=True)
def update_ticket(ticket_id: int, status: str = "", priority: str = "", assignee: str = "") -> Row:
    """Change a ticket's status, priority (low, normal, high, urgent) or assignee (an employee id)."""
    if assignee:
        _one(EMPLOYEES, "employee_id", assignee)
    return {"updated": _one(TICKETS, "id", ticket_id)["id"]}


@tool("helpdesk", writes=True)
def add_note(ticket_id: int, text: str) -> str:
    """Add an internal note to a ticket."""
    return f"Noted on ticket {_one(TICKETS, 'id', ticket_id)['id']}."


@tool("billing")
def list_customers() -> list[Row]:
    """List all customers."""
    return CUSTOMERS


@tool("billing")
def list_invoices(customer: str = "", cursor: str = "") -> Row:
    """List invoices, optionally of one customer id. Results are paginated."""
    rows, start = [row for row in INVOICES if customer in ("", row["customer"])], int(cursor or 0)
    return {
        "data": rows[start : start + 500],
        "meta": {"cursor": str(start + 500) if start + 500 < len(rows) else None},
    }


@tool("billing", writes=True)
def issue_credit(customer: str, cents: int, reason: str) -> Row:
    """Issue a credit note to a customer id."""
    return {"credit_note": f"CN-{len(_written('issue_credit')) + 1}", "to": _one(CUSTOMERS, "id", customer)["company"]}


@tool("people")
def list_employees(team: str = "") -> list[Row]:
    """List the employees in the staff directory."""
    return [row for row in EMPLOYEES if team.lower() in ("", row["team"].lower())]


@tool("people")
def list_leave(employee_id: str = "") -> Row:
    """List this year's time-off requests."""
    return {"requests": [row for row in LEAVE if employee_id in ("", row["employee_id"])]}


@tool("inventory")
def list_items() -> Row:
    """List every stocked item with its stock levels."""
    return {"count": len(STOCK), "items": STOCK}


@tool("inventory", writes=True)
def order_item(sku: str, quantity: int) -> Row:
    """Place a purchase order for an item."""
    return {"order": f"PO-{len(_written('order_item')) + 1}", "sku": _one(STOCK, "sku", sku)["sku"]}


@tool("wiki")
def list_pages() -> list[Row]:
    """List the wiki's pages."""
    return [{"slug": slug, "characters": len(body)} for slug, body in _pages().items()]


@tool("wiki")
def read_page(slug: str) -> Row:
    """Read a wiki page."""
    return _one([{"slug": name, "markdown": body} for name, body in _pages().items()], "slug", slug)


@tool("wiki", writes=True)
def create_page(slug: str, body: str) -> Row:
    """Create a wiki page."""
    return {"slug": slug, "characters": len(body)}


@tool("agenda")
def list_events(since: str, until: str) -> Row:
    """List the company calendar's events between two dates (YYYY-MM-DD), both included."""
    return {"events": [row for row in EVENTS if since <= row["start"][:10] <= until]}


@tool("mail", writes=True)
def send_mail(to: str, subject: str, body: str) -> str:
    """Send an email."""
    return f"Sent to {to}."


def _definition(function: Callable[..., Any], writes: bool) -> Row:
    parameters = inspect.signature(function).parameters.values()
    properties = {p.name: {"type": "integer" if p.annotation is int else "string"} for p in parameters}
    required = [p.name for p in parameters if p.default is p.empty]
    return {
        "name": function.__name__,
        "description": function.__doc__,
        "inputSchema": {"type": "object", "properties": properties, "required": required},
        "annotations": {"readOnlyHint": not writes, "destructiveHint": False},
    }


def _call(server: str, name: str, arguments: Row) -> Row:
    try:
        function, writes = TOOLS[server][name]
        value = function(**arguments)
    except (LookupError, TypeError, ValueError) as error:
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}
    if writes:
        with journal.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"tool": name, "args": arguments}) + "\n")
    result = {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}
    return (
        result | {"structuredContent": value}
        if server in ("helpdesk", "inventory") and isinstance(value, dict)
        else result
    )


def _reply(server: str, method: str, params: Row) -> Row:
    if method == "initialize":
        about = {"name": server, "version": "1"}
        return {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}}
    if method == "tools/list":
        return {"result": {"tools": [_definition(*entry) for entry in TOOLS[server].values()]}}
    if method == "tools/call":
        return {"result": _call(server, params["name"], params.get("arguments") or {})}
    return {"result": {}} if method == "ping" else {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    journal = Path(sys.argv[2])
    for message in map(json.loads, sys.stdin.buffer):
        if "id" in message and "method" in message:
            reply = _reply(sys.argv[1], message["method"], message.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
