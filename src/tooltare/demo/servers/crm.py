"""A CRM with 4,000 deals."""

import hashlib
import random
from typing import Annotated, Literal, get_args

from tooltare.demo.servers import Database, SampleServer, about, row, rows
from tooltare.jsondata import JsonObject
from tooltare.tools.tool import Risk

DEALS = 4000
ACCOUNTS = 200
Stage = Literal["lead", "proposal", "negotiation", "won", "lost"]
Region = Literal["americas", "europe", "asia"]
AccountId = Annotated[int, about("The id of a customer account.")]
DealId = Annotated[int, about("The id of a deal, as list_deals gives it.")]
Amount = Annotated[int, about("The value of the deal, in whole dollars.")]


def _fill(database: Database) -> None:
    chance = random.Random(2)
    database.execute("CREATE TABLE accounts (id INTEGER PRIMARY KEY, name TEXT, region TEXT)")
    database.execute("CREATE TABLE deals (id INTEGER PRIMARY KEY, account INT, stage TEXT, amount INT, closes TEXT)")
    database.execute("CREATE TABLE notes (id INTEGER PRIMARY KEY, account INT, text TEXT)")
    for number in range(1, ACCOUNTS + 1):
        database.execute(
            "INSERT INTO accounts VALUES (?, ?, ?)", (number, f"Account {number}", chance.choice(get_args(Region)))
        )
    for _ in range(DEALS):
        closes = f"2026-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}"
        deal = (chance.randint(1, ACCOUNTS), chance.choice(get_args(Stage)), chance.randint(5, 900) * 100, closes)
        database.execute("INSERT INTO deals VALUES (NULL, ?, ?, ?, ?)", deal)


server = SampleServer("crm", _fill)


@server.tool(Risk.READ)
def list_deals(
    database: Database,
    stage: Annotated[Stage | None, about("Only the deals at this stage of the pipeline.")] = None,
    account_id: AccountId | None = None,
) -> list[JsonObject]:
    """List sales deals, unpaged. Each is {id, account, stage, amount, closes}."""
    query = "SELECT * FROM deals WHERE stage = coalesce(?, stage) AND account = coalesce(?, account)"
    return rows(database, query, stage, account_id)


@server.tool(Risk.READ)
def list_accounts(
    database: Database, region: Annotated[Region | None, about("Only the accounts in this sales region.")] = None
) -> list[JsonObject]:
    """List customer accounts. Each is {id, name, region}."""
    return rows(database, "SELECT * FROM accounts WHERE region = coalesce(?, region)", region)


@server.tool(Risk.READ)
def get_account(database: Database, account_id: AccountId) -> JsonObject:
    """Get one customer account, with the notes that are attached to it."""
    notes = rows(database, "SELECT id, text FROM notes WHERE account = ?", account_id)
    return row(database, "SELECT * FROM accounts WHERE id = ?", account_id) | {"notes": notes}


@server.tool(Risk.WRITE)
def add_note(
    database: Database, account_id: AccountId, text: Annotated[str, about("The note, of any length.")]
) -> JsonObject:
    """Attach a note to a customer account. Returns {id, sha256}, the digest being that of the stored text."""
    row(database, "SELECT id FROM accounts WHERE id = ?", account_id)
    note = row(database, "INSERT INTO notes VALUES (NULL, ?, ?) RETURNING id, text", account_id, text)
    return {"id": note["id"], "sha256": hashlib.sha256(note["text"].encode()).hexdigest()}


@server.tool(Risk.WRITE)
def create_deal(
    database: Database,
    account_id: AccountId,
    amount: Amount,
    closes: Annotated[str, about("The day on which it is expected to close, as YYYY-MM-DD.")],
    stage: Annotated[Stage, about("Where in the pipeline it starts.")] = "lead",
) -> JsonObject:
    """Open a new sales deal for an account."""
    return row(database, "INSERT INTO deals VALUES (NULL, ?, ?, ?, ?) RETURNING *", account_id, stage, amount, closes)


@server.tool(Risk.WRITE)
def update_deal(
    database: Database,
    deal_id: DealId,
    stage: Annotated[Stage | None, about("The stage to move it to.")] = None,
    amount: Amount | None = None,
) -> JsonObject:
    """Change the stage or the amount of a deal. What is left out stays as it is."""
    change = "UPDATE deals SET stage = coalesce(?, stage), amount = coalesce(?, amount) WHERE id = ? RETURNING *"
    return row(database, change, stage, amount, deal_id)


@server.tool(Risk.DESTRUCTIVE)
def delete_deal(database: Database, deal_id: DealId) -> JsonObject:
    """Delete a deal and its history. To record a loss, move it to the stage 'lost' instead."""
    return row(database, "DELETE FROM deals WHERE id = ? RETURNING id", deal_id)
