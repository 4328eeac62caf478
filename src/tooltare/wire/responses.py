"""The OpenAI Responses API."""

from collections.abc import Iterator

from tooltare.protocol.messages import Json, table
from tooltare.wire import openai
from tooltare.wire.fields import as_text, error_of, number, string, tables
from tooltare.wire.prompt import Block, Prompt, Reasoning, Reply, Text, ToolCall, Turn

STORED_KEYS = ("previous_response_id", "conversation", "prompt")
STORED_ITEMS = ("compaction", "item_reference")


def read_prompt(body: Json) -> Prompt:
    blocks: list[Block] = list(openai.definitions(body.get("tools")))
    if instructions := string(body.get("instructions")):
        blocks += [Turn("system"), Text("system", instructions)]
    items = body.get("input")
    for item in [{"content": items}] if isinstance(items, str) else tables(items):
        blocks += _blocks(item)
    output = table(table(body.get("text")).get("format"))
    return Prompt(
        "responses",
        string(body.get("model")),
        tuple(blocks),
        max_output=number(body.get("max_output_tokens")) or None,
        forced=openai.forced(body),
        output_schema=output if "schema" in output else None,
        keeps_reasoning=table(body.get("reasoning")).get("context") == "all_turns",
        unmodelled=openai.unmodelled(body),
        stored=any(body.get(key) for key in STORED_KEYS)
        or any(item.get("type") in STORED_ITEMS for item in tables(items)),
    )


def _blocks(item: Json) -> Iterator[Block]:
    kind = string(item.get("type")) or "message"
    if kind == "message":
        yield Turn(openai.role_of(item))
        yield from openai.said(item.get("content"), openai.role_of(item))
    elif kind == "additional_tools":
        yield from openai.definitions(item.get("tools"))
    elif kind == "tool_search_output":
        yield Turn("tool")
        yield openai.result(item.get("call_id"), None)
        yield from openai.definitions(item.get("tools"), loaded=True)
    elif kind.endswith("_output"):
        yield Turn("tool")
        yield openai.result(item.get("call_id"), item.get("output"))
    elif kind.endswith("_call"):
        yield Turn("assistant")
        yield _call(item)
        if item.get("output") or item.get("error"):  # a call that the provider ran holds its own result
            yield openai.result(item.get("id"), item.get("output") or as_text(item["error"]))
    elif kind == "reasoning":
        text = "\n".join(string(part.get("text")) for part in tables(item.get("content")))
        yield Reasoning(text)
    elif kind not in STORED_ITEMS:
        yield from openai.said(item, "user")


def _call(item: Json) -> ToolCall:
    return ToolCall(
        string(item.get("call_id") or item.get("id")),
        string(item.get("name")) or string(item.get("type")).removesuffix("_call"),
        string(item.get("namespace")),
        as_text(item.get("arguments") or item.get("input") or item.get("action") or item.get("operation")),
    )


def read_reply(events: list[Json]) -> Reply:
    model, usage, error = "", None, None
    calls: dict[str, ToolCall] = {}
    for event in events:
        response = table(event.get("response")) or event
        model = string(response.get("model")) or model
        usage = openai.read_usage(table(response.get("usage"))) or usage
        error = error_of(response) or (string(event.get("message")) if event.get("type") == "error" else error)
        for item in [*tables(response.get("output")), table(event.get("item"))]:
            if string(item.get("type")).endswith("_call"):
                call = _call(item)
                calls[call.id] = call
    return Reply(model, usage, tuple(calls.values()), error)
