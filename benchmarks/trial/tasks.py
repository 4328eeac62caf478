"""The trial's tasks with their checks, and the scripted sessions of other tasks that make a gateway familiar."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from benchmarks.programs.office import CUSTOMERS, EMPLOYEES, EVENTS, INVOICES, LEAVE, PAGES, STOCK, TICKETS, Row


@dataclass(frozen=True)
class Task:
    """Passes if the answer holds every fact, and the task's writes are exactly the expected ones."""

    prompt: str
    facts: list[object] = field(default_factory=list)
    writes: list[Row] = field(default_factory=list)  # each is a tool's name and the arguments that matter

    def passed(self, answer: str, journal: list[Row]) -> bool:
        plain = re.sub(r"(?<=\d),(?=\d{3})", "", answer)
        if not all(re.search(rf"(?<![\w.]){re.escape(str(fact))}(?!\w|\.\d)", plain, re.I) for fact in self.facts):
            return False
        made = [{"tool": entry["tool"], **entry["args"]} for entry in journal]
        return len(made) == len(self.writes) and all(
            any(wanted.items() <= write.items() for write in made) for wanted in self.writes
        )


def _most[T](values: Iterable[T]) -> tuple[T, int]:
    first, second = Counter(values).most_common(2)
    assert first[1] > second[1], "a task must have one right answer"
    return first


def _on_hand(item: Row) -> int:
    return sum(place["on_hand"] for place in item["locations"])


def tasks() -> list[Task]:
    staff = {row["employee_id"]: row for row in EMPLOYEES}
    by_name = {row["full_name"]: row for row in EMPLOYEES}
    customers = {row["id"]: row for row in CUSTOMERS}
    kestrel = next(row["id"] for row in CUSTOMERS if row["company"] == "Kestrel Optics")
    unpaid = [row for row in INVOICES if row["paid_on"] is None]
    owed: Counter[str] = Counter()
    for invoice in unpaid:
        owed[invoice["customer"]] += invoice["total_cents"]
    orphans = [t for t in TICKETS if (t["status"], t["priority"], t["assignee"]) == ("open", "urgent", None)]
    low = [item for item in STOCK if _on_hand(item) < item["reorder_point"]]
    scores = [t["satisfaction"] for t in TICKETS if t["status"] == "solved" and t["satisfaction"]]
    rested = _most(row["employee_id"] for row in LEAVE if row["approved"] for _ in range(row["days"]))
    failing = _most(line.split()[2] for line in PAGES["gateway-log"].splitlines() if " 502 " in line)
    rates = [line.split(",") for line in PAGES["carrier-rates"].splitlines()[1:]]
    cheapest = min((float(price), carrier, price) for carrier, zone, price in rates if zone == "C")
    devi = by_name["Devi Costa"]["work_email"]
    damaged = {t["customer_id"] for t in TICKETS if (t["subject"], t["status"]) == ("Damaged parcel", "pending")}
    return [
        Task(
            "What are the status and the priority of helpdesk ticket 5042?",
            [TICKETS[42][k] for k in ("status", "priority")],
        ),
        Task(
            "Who is Greta Dubois's manager? Give the name.", [staff[by_name["Greta Dubois"]["manager_id"]]["full_name"]]
        ),
        Task("How many invoices are unpaid, and what is their total in cents?", [len(unpaid), owed.total()]),
        Task(
            "Copy the wiki page all-hands-minutes, unchanged, to a new page called minutes-archive.",
            writes=[{"tool": "create_page", "slug": "minutes-archive", "body": PAGES["all-hands-minutes"]}],
        ),
        Task(
            "Assign every open, urgent ticket that has no assignee to Hiro Brandt. How many were there?",
            [len(orphans)],
            [
                {"tool": "update_ticket", "ticket_id": t["id"], "assignee": by_name["Hiro Brandt"]["employee_id"]}
                for t in orphans
            ],
        ),
        Task(
            "Order 100 of each item whose stock over all sites is below its reorder point. How many items is that?",
            [len(low)],
            [{"tool": "order_item", "sku": item["sku"], "quantity": 100} for item in low],
        ),
        Task("Which company owes us the most in unpaid invoices?", [customers[owed.most_common(1)[0][0]]["company"]]),
        Task(
            "What is the mean satisfaction score of the solved tickets that have one, to two decimals?",
            [f"{sum(scores) / len(scores):.2f}"],
        ),
        Task("Who has the most approved days off this year, and how many?", [staff[rested[0]]["full_name"], rested[1]]),
        Task(
            "In the wiki page gateway-log, which path has the most 502 errors, and how many?",
            [failing[0][1:], failing[1]],
        ),
        Task(
            "How many minutes of meetings does Devi Costa have in the company calendar in March 2026?",
            [sum(e["minutes"] for e in EVENTS if e["start"].startswith("2026-03") and devi in e["attendees"])],
        ),
        Task(
            "Email the billing contact of Kestrel Optics. Subject: `Unpaid invoices: N`, with their number for N.",
            writes=[
                {"tool": "send_mail", "to": customers[kestrel]["contact"]["email"]}
                | {"subject": f"Unpaid invoices: {sum(row['customer'] == kestrel for row in unpaid)}"}
            ],
        ),
        Task(
            "By the wiki page carrier-rates, which carrier is cheapest for zone C, and at what price?", [*cheapest[1:]]
        ),
        Task(
            "Give one credit of 1500 cents to each customer with a pending ticket whose subject is `Damaged parcel`.",
            writes=[{"tool": "issue_credit", "customer": customer, "cents": 1500} for customer in sorted(damaged)],
        ),
    ]


# Three earlier sessions, each a list of scripts that did other tasks. No model runs in them.
EARLIER_SESSIONS = [
    [
        "len((await helpdesk.list_tickets(status='pending'))['tickets'])",
        "await helpdesk.get_ticket(ticket_id=5007)\nawait helpdesk.add_note(ticket_id=5007, text='Called back')",
        "sum(c['plan'] == 'enterprise' for c in await billing.list_customers())",
        "len((await billing.list_invoices(customer='cus_004'))['data'])",
        "min(e['start_date'] for e in await people.list_employees())",
        "await wiki.list_pages()\n(await wiki.read_page(slug='travel-policy'))['markdown']",
        "max(i['unit_cost'] for i in (await inventory.list_items())['items'])",
    ],
    [
        "t = (await helpdesk.list_tickets())['tickets'][0]\nawait helpdesk.update_ticket(t['id'], priority='low')",
        "[c['company'] for c in await billing.list_customers() if c['contact']['country'] == 'JP']",
        "max(i['total_cents'] for i in (await billing.list_invoices())['data'])",
        "e = (await people.list_employees(team='Finance'))[0]\nawait people.list_leave(e['employee_id'])",
        "len((await wiki.read_page(slug='all-hands-minutes'))['markdown'].splitlines())",
        "len((await agenda.list_events(since='2026-04-01', until='2026-04-07'))['events'])",
        "await mail.send_mail(to='staff101@example.com', subject='Week 14', body='The plan is on the wiki.')",
    ],
    [
        "sum(t['subject'] == 'Login fails' for t in (await helpdesk.list_tickets(status='open'))['tickets'])",
        "await helpdesk.get_ticket(ticket_id=5100)",
        "c = (await billing.list_customers())[9]\n(await billing.list_invoices(customer=c['id']))['data'][-1]",
        "names = [e['full_name'] for e in await people.list_employees(team='Warehouse')]\n"
        "await wiki.create_page(slug='warehouse-team', body='\\n'.join(names))",
        "'Meals' in (await wiki.read_page(slug='travel-policy'))['markdown']",
        "i = (await inventory.list_items())['items'][3]\nawait inventory.order_item(sku=i['sku'], quantity=5)",
    ],
]
