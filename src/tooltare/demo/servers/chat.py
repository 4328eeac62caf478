"""A team chat."""

from typing import Annotated

from tooltare.demo.servers import Database, SampleServer, about, row, rows
from tooltare.jsondata import JsonObject
from tooltare.tools.tool import Risk

Channel = Annotated[str, about("The name of a channel, without the leading #.")]
Limit = Annotated[int, about("The most messages to return, newest first.")]
MessageId = Annotated[int, about("The id of a message, as read_channel gives it.")]


def _fill(database: Database) -> None:
    database.execute("CREATE TABLE channels (name TEXT PRIMARY KEY, topic TEXT)")
    database.execute("CREATE TABLE messages (id INTEGER PRIMARY KEY, channel TEXT, text TEXT, reply_to INT)")
    for name, topic in (("general", "Anything"), ("sales", "Deals and renewals"), ("incidents", "What is down")):
        database.execute("INSERT INTO channels VALUES (?, ?)", (name, topic))
        database.execute("INSERT INTO messages VALUES (NULL, ?, ?, NULL)", (name, f"Welcome to #{name}."))


server = SampleServer("chat", _fill)


@server.tool(Risk.READ)
def list_channels(database: Database) -> list[JsonObject]:
    """List the chat channels with their topics."""
    return rows(database, "SELECT * FROM channels")


@server.tool(Risk.READ)
def read_channel(database: Database, channel: Channel, limit: Limit = 50) -> list[JsonObject]:
    """Read the recent messages of a channel, replies included."""
    return rows(database, "SELECT * FROM messages WHERE channel = ? ORDER BY id DESC LIMIT ?", channel, limit)


@server.tool(Risk.READ)
def search_messages(
    database: Database, words: Annotated[str, about("Text to find, in any letter case.")], limit: Limit = 20
) -> list[JsonObject]:
    """Search the messages of every channel."""
    query = "SELECT * FROM messages WHERE instr(lower(text), lower(?)) ORDER BY id DESC LIMIT ?"
    return rows(database, query, words, limit)


@server.tool(Risk.WRITE)
def post_message(
    database: Database,
    channel: Channel,
    text: Annotated[str, about("What to say. Everyone in the channel will see it.")],
    reply_to: MessageId | None = None,
) -> JsonObject:
    """Send a message to a channel, or reply in a thread."""
    row(database, "SELECT name FROM channels WHERE name = ?", channel)
    return row(database, "INSERT INTO messages VALUES (NULL, ?, ?, ?) RETURNING id", channel, text, reply_to)


@server.tool(Risk.DESTRUCTIVE)
def delete_message(database: Database, message_id: MessageId) -> JsonObject:
    """Delete a message for everyone."""
    return row(database, "DELETE FROM messages WHERE id = ? RETURNING id", message_id)
