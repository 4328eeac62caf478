"""The OpenAI Responses API."""

from collections.abc import Iterator

from tooltare.jsondata import JsonObject, as_count, as_object, as_objects, as_string, as_text
from tooltare.models import openai
from tooltare.models.fields import error_of
from tooltare.models.prompt import Block, MessageStart, Prompt, Reasoning, Reply, Text, ToolCall

STORED_KEYS = ("previous_response_id", "conversation", "prompt")
STORED_ITEMS = ("compaction", "item_reference")


def read_prompt(body: JsonObject) -> Prompt:
    blocks: list[Block] = list(openai.definitions(body.get("tools")))
    if instructions := as_string(body.get("instructions")):
        blocks += [MessageStart("system"), Text("system", instructions)]
    items = body.get("input")
    for item in [{"content": items}] if isinstance(items, str) else as_objects(items):
        blocks += _blocks(item)
    output = as_object(as_object(body.get("text")).get("format"))
    return Prompt(
        "responses",
        as_string(body.get("model")),
        tuple(blocks),
        max_output=as_count(body.get("max_output_tokens")) or None,
        forced=openai.forced(body),
        output_schema=output if "schema" in output else None,
        keeps_reasoning=as_object(body.get("reasoning")).get("context") == "all_turns",
        unmodelled=openai.unmodelled(body),
        stored=any(body.get(key) for key in STORED_KEYS)
        or any(item.get("type") in STORED_ITEMS for item in as_objects(items)),
    )


def _blocks(item: JsonObject) -> Iterator[Block]:
    kind = as_string(item.get("type")) or "message"
    if kind == "message":
        yield MessageStart(openai.role_of(item))
        yield from openai.said(item.get("content"), openai.role_of(item))
    elif kind == "additional_tools":
        yield from openai.definitions(item.get("tools"))
    elif kind == "tool_search_output":
        yield MessageStart("tool")
        yield openai.result(item.get("call_id"), None)
        yield from openai.definitions(item.get("tools"), loaded=True)
    elif kind.endswith("_output"):
        yield MessageStart("tool")
        yield openai.result(item.get("call_id"), item.get("output"))
    elif kind.endswith("_call"):
        yield MessageStart("assistant")
        yield _call(item)
        if item.get("output") or item.get("error"):  # a call that the provider ran holds its own result
            yield openai.result(item.get("id"), item.get("output") or as_text(item["error"]))
    elif kind == "reasoning":
        text = "\n".join(as_string(part.get("text")) for part in as_objects(item.get("content")))
        yield Reasoning(text)
    elif kind not in STORED_ITEMS:
        yield from openai.said(item, "user")


def _call(item: JsonObject) -> ToolCall:
    return ToolCall(
        as_string(item.get("call_id") or item.get("id")),
        as_string(item.get("name")) or as_string(item.get("type")).removesuffix("_call"),
        as_string(item.get("namespace")),
        as_text(item.get("arguments") or item.get("input") or item.get("action") or item.get("operation")),
    )


def read_reply(events: list[JsonObject]) -> Reply:
    model, usage, error = "", None, None
    calls: dict[str, ToolCall] = {}
    said: dict[str, str] = {}
    for event in events:
        response = as_object(event.get("response")) or event
        model = as_string(response.get("model")) or model
        usage = openai.read_usage(as_object(response.get("usage")), as_string(response.get("service_tier"))) or usage
        error = error_of(response) or (as_string(event.get("message")) if event.get("type") == "error" else error)
        for item in [*as_objects(response.get("output")), as_object(event.get("item"))]:
            if as_string(item.get("type")).endswith("_call"):
                call = _call(item)
                calls[call.id] = call
            elif item.get("type") == "message":
                parts = as_objects(item.get("content"))
                said[as_string(item.get("id"))] = "".join(as_string(part.get("text")) for part in parts)
    return Reply(model, usage, tuple(calls.values()), error, "".join(said.values()))
