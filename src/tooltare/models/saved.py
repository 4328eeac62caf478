"""A request as a log holds it: bare, or somewhere inside a row that says more about it."""

import json
from dataclasses import dataclass, replace

from tooltare.jsondata import JsonObject, as_object, as_string
from tooltare.models import anthropic, openai
from tooltare.models.prompt import Usage
from tooltare.models.reply import read_reply, reply_of
from tooltare.models.request import api_of

# A row that has one of these and `messages` too holds the whole request here, and only a summary beside it.
WRAPPERS = ("body", "request", "request_body", "requestBody", "proxy_server_request")
REPLIES = ("response", "response_body", "responseBody")
MAX_DEPTH = 4


@dataclass(frozen=True)
class SavedRequest:
    body: JsonObject
    path: str = ""
    reported: int | None = None  # the provider's count, where its reply was saved too
    notes: tuple[str, ...] = ()
    partial: bool = False  # the log kept only a part of what was sent
    origin: str = ""  # the file, and the place in it


def saved_in(value: object, path: str = "", depth: int = 0) -> SavedRequest | None:
    row = _opened(value)
    if not row or depth > MAX_DEPTH:
        return None
    path = as_string(row.get("path") or row.get("url") or row.get("uri")) or path
    found = _first([row.get(key) for key in WRAPPERS], path, depth)
    if not found and api_of(row, path):
        found = SavedRequest(row, path)
    found = found or _first([row[key] for key in row if key not in (*WRAPPERS, *REPLIES)], path, depth)
    if not found:
        return None
    usage = _usage(row)
    body = found.body if found.body.get("model") or not row.get("model") else found.body | {"model": row["model"]}
    return replace(found, body=body, reported=usage.input if usage else found.reported)


def _first(values: list[object], path: str, depth: int) -> SavedRequest | None:
    return next(filter(None, (saved_in(value, path, depth + 1) for value in values)), None)


def _opened(value: object) -> JsonObject:
    """An object, also when it was logged as a string of JSON."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        try:
            return as_object(json.loads(value))
        except (ValueError, RecursionError):
            return {}
    return as_object(value)


def _usage(row: JsonObject) -> Usage | None:
    for reply in filter(None, map(row.get, REPLIES)):
        reply = as_object(reply).get("body", reply)
        if usage := (
            read_reply(reply.encode(errors="replace")) if isinstance(reply, str) else reply_of([as_object(reply)])
        ).usage:
            return usage
    counts = as_object(row.get("usage"))
    return openai.read_usage(counts) if "prompt_tokens" in counts else anthropic.read_usage(counts)
