"""The first request of a Codex session, rebuilt from its rollout file."""

from collections.abc import Iterable

from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, as_count, as_object
from tooltare.models.saved import SavedRequest

NO_TOOLS = "Codex doesn't write this model's tools to its transcript. `tooltare measure -- codex` shows them."


def is_transcript(row: JsonObject) -> bool:
    return row.get("type") == "session_meta" and "payload" in row


def first_request(rows: Iterable[JsonObject]) -> SavedRequest:
    items: list[JsonObject] = []
    model = instructions = None
    reported, answered = 0, False
    for row in rows:
        kind, payload = row.get("type"), as_object(row.get("payload"))
        if kind == "session_meta":
            instructions = as_object(payload.get("base_instructions")).get("text")
        elif kind == "turn_context":
            model = payload.get("model")
        elif kind == "response_item":
            answered = answered or payload.get("role") not in ("system", "developer", "user")
            items += [] if answered else [payload]
        counts = as_object(payload.get("usage") or as_object(payload.get("info")).get("last_token_usage"))
        if reported := as_count(counts.get("input_tokens")):
            break
    if not items:
        raise TooltareError("this Codex transcript ends before its first request. Run `tooltare measure -- codex`.")
    # Where the tools are an item, so are the instructions.
    whole = any(item.get("type") == "additional_tools" for item in items)
    body = {"model": model, "input": items, "instructions": None if whole else instructions}
    return SavedRequest(body, "/v1/responses", reported or None, () if whole else (NO_TOOLS,), partial=not whole)
