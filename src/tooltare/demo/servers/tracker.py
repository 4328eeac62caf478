"""An issue tracker."""

from itertools import product
from typing import Annotated, Literal

from tooltare.demo.servers import Database, SampleServer, about, row, rows
from tooltare.jsondata import JsonObject
from tooltare.tools.tool import Risk

Status = Literal["open", "in_progress", "closed"]
Priority = Literal["low", "normal", "urgent"]
IssueId = Annotated[int, about("The number of an issue.")]
Title = Annotated[str, about("One line that says what is wrong or wanted.")]


def _fill(database: Database) -> None:
    database.execute("CREATE TABLE issues (id INTEGER PRIMARY KEY, title TEXT, body TEXT, status TEXT, priority TEXT)")
    database.execute("CREATE TABLE comments (id INTEGER PRIMARY KEY, issue INT, text TEXT)")
    for part, fault in product(("Login", "Export", "Billing", "Search"), ("is slow", "fails on Safari", "needs docs")):
        database.execute("INSERT INTO issues VALUES (NULL, ?, '', 'open', 'normal')", (f"{part} {fault}",))


server = SampleServer("tracker", _fill)


@server.tool(Risk.READ)
def list_issues(
    database: Database,
    status: Annotated[Status | None, about("Only the issues with this status.")] = None,
    words: Annotated[str, about("Only the issues whose title contains this text.")] = "",
    limit: Annotated[int, about("The most issues to return, newest first.")] = 50,
) -> list[JsonObject]:
    """List or search issues and bug reports, without their comments."""
    query = "SELECT * FROM issues WHERE status = coalesce(?, status) AND instr(lower(title), lower(?))"
    return rows(database, f"{query} ORDER BY id DESC LIMIT ?", status, words, limit)


@server.tool(Risk.READ)
def get_issue(database: Database, issue_id: IssueId) -> JsonObject:
    """Get one issue with all its comments, oldest first."""
    comments = rows(database, "SELECT id, text FROM comments WHERE issue = ?", issue_id)
    return row(database, "SELECT * FROM issues WHERE id = ?", issue_id) | {"comments": comments}


@server.tool(Risk.WRITE)
def create_issue(
    database: Database,
    title: Title,
    body: Annotated[str, about("Steps to reproduce, and anything else that helps, in Markdown.")] = "",
    priority: Annotated[Priority, about("How soon it must be looked at.")] = "normal",
) -> JsonObject:
    """File a new issue: a bug report or a feature request."""
    return row(database, "INSERT INTO issues VALUES (NULL, ?, ?, 'open', ?) RETURNING *", title, body, priority)


@server.tool(Risk.WRITE)
def update_issue(
    database: Database,
    issue_id: IssueId,
    title: Title | None = None,
    status: Annotated[Status | None, about("The new status. Use 'closed' to resolve the issue.")] = None,
    priority: Annotated[Priority | None, about("The new priority.")] = None,
) -> JsonObject:
    """Rename, close, reopen or reprioritise an issue. What is left out stays as it is."""
    change = "title = coalesce(?, title), status = coalesce(?, status), priority = coalesce(?, priority)"
    return row(database, f"UPDATE issues SET {change} WHERE id = ? RETURNING *", title, status, priority, issue_id)


@server.tool(Risk.WRITE)
def add_comment(
    database: Database, issue_id: IssueId, text: Annotated[str, about("The comment, in Markdown.")]
) -> JsonObject:
    """Add a comment to an issue."""
    row(database, "SELECT id FROM issues WHERE id = ?", issue_id)
    return row(database, "INSERT INTO comments VALUES (NULL, ?, ?) RETURNING id", issue_id, text)


@server.tool(Risk.DESTRUCTIVE)
def delete_issue(database: Database, issue_id: IssueId) -> JsonObject:
    """Delete an issue for good. To keep its history, close it instead."""
    return row(database, "DELETE FROM issues WHERE id = ? RETURNING id", issue_id)
