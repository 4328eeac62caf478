"""A document store that holds one very long meeting transcript."""

import hashlib
import random
from typing import Annotated, Literal

from tooltare.demo.servers import Database, SampleServer, about, row, rows
from tooltare.jsondata import JsonObject
from tooltare.tools.tool import Risk

TRANSCRIPT_CHARS = 200_000
DocumentId = Annotated[str, about("The id of a document, as list_documents and search_documents give it.")]
Folder = Annotated[str, about("A folder's name, such as 'meetings'. Empty stands for every folder.")]
Limit = Annotated[int, about("The most entries to return.")]
_SUMMARY = "SELECT id, title, folder, length(text) AS characters FROM documents"


def _transcript() -> str:
    chance = random.Random(1)
    roles = ("Sales", "Support", "Engineering", "Finance", "Customer")
    topics = ("the renewal", "single sign-on", "the data export", "seat pricing", "the audit log", "the rollout")
    remarks = ("We need a date for {}.", "I have a question about {}.", "Who owns {} now?", "Let's close {} this week.")
    said = (chance.choice(remarks).format(chance.choice(topics)) for _ in range(TRANSCRIPT_CHARS // 30))
    lines = (f"{turn // 12:03}:{turn % 12 * 5:02} {chance.choice(roles)}: {words}" for turn, words in enumerate(said))
    return "\n".join(lines)[:TRANSCRIPT_CHARS]


def _fill(database: Database) -> None:
    database.execute("CREATE TABLE documents (id TEXT PRIMARY KEY, title TEXT, folder TEXT, text TEXT)")
    database.execute("CREATE TABLE shares (document TEXT, team TEXT, role TEXT, PRIMARY KEY (document, team))")
    documents = [
        ("transcript", "Quarterly review, full transcript", "meetings", _transcript()),
        ("pricing", "Price list", "sales", "Starter: 12 a seat. Team: 30 a seat. Enterprise: on request."),
        (
            "on-call",
            "On-call guide",
            "engineering",
            "Acknowledge within five minutes, then post in the incidents channel.",
        ),
    ]
    database.executemany("INSERT INTO documents VALUES (?, ?, ?, ?)", documents)


server = SampleServer("documents", _fill)


@server.tool(Risk.READ)
def list_documents(database: Database, folder: Folder = "", limit: Limit = 50) -> list[JsonObject]:
    """List documents with their id, title, folder and length. Their text is not included."""
    return rows(database, f"{_SUMMARY} WHERE ?1 IN ('', folder) LIMIT ?2", folder, limit)


@server.tool(Risk.READ)
def search_documents(
    database: Database, words: Annotated[str, about("Text to find in a title or a body.")], limit: Limit = 20
) -> list[JsonObject]:
    """Find the documents whose title or text contains some words, in any letter case."""
    return rows(database, f"{_SUMMARY} WHERE instr(lower(title || ' ' || text), lower(?)) LIMIT ?", words, limit)


@server.tool(Risk.READ)
def read_document(database: Database, document_id: DocumentId) -> JsonObject:
    """Read the whole text of a document, such as a meeting transcript. Returns {title, text, sha256}."""
    document = row(database, "SELECT title, text FROM documents WHERE id = ?", document_id)
    return document | {"sha256": hashlib.sha256(document["text"].encode()).hexdigest()}


@server.tool(Risk.WRITE)
def create_document(
    database: Database,
    document_id: Annotated[str, about("A short, unused id for the new document.")],
    title: Annotated[str, about("The title that lists and searches show.")],
    text: Annotated[str, about("The body, as plain text or Markdown.")],
    folder: Annotated[str, about("The folder to file it in.")] = "drafts",
) -> JsonObject:
    """Create a new document. Fails if the id is taken."""
    return row(database, "INSERT INTO documents VALUES (?, ?, ?, ?) RETURNING id", document_id, title, folder, text)


@server.tool(Risk.WRITE)
def share_document(
    database: Database,
    document_id: DocumentId,
    team: Annotated[str, about("The team that gets access.")],
    role: Annotated[Literal["viewer", "commenter", "editor"], about("What the team may do.")] = "viewer",
) -> JsonObject:
    """Give a team access to a document, or change the access that it has."""
    row(database, "SELECT id FROM documents WHERE id = ?", document_id)
    return row(database, "INSERT OR REPLACE INTO shares VALUES (?, ?, ?) RETURNING *", document_id, team, role)


@server.tool(Risk.DESTRUCTIVE)
def delete_document(database: Database, document_id: DocumentId) -> JsonObject:
    """Delete a document for good. There is no bin to restore it from."""
    return row(database, "DELETE FROM documents WHERE id = ? RETURNING id", document_id)
