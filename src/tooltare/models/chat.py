"""The OpenAI Chat Completions API, which most local servers and routers speak too."""

from collections.abc import Iterator
from dataclasses import replace

from tooltare.jsondata import JsonObject, as_count, as_object, as_objects, as_string, as_text
from tooltare.models import openai
from tooltare.models.prompt import Block, MessageStart, Prompt, Reasoning, Reply, ToolCall


def read_prompt(body: JsonObject) -> Prompt:
    blocks: list[Block] = [*openai.definitions(body.get("tools")), *openai.definitions(body.get("functions"))]
    for message in as_objects(body["messages"]):
        blocks += _blocks(message)
    return Prompt(
        "chat",
        as_string(body.get("model")),
        tuple(blocks),
        max_output=as_count(body.get("max_completion_tokens") or body.get("max_tokens")) or None,
        forced=openai.forced(body),
        output_schema=as_object(body.get("response_format")).get("json_schema"),
        unmodelled=openai.unmodelled(body),
    )


def _blocks(message: JsonObject) -> Iterator[Block]:
    if message.get("role") in ("tool", "function"):
        yield MessageStart("tool")
        yield openai.result(message.get("tool_call_id"), message.get("content"), as_string(message.get("name")))
        return
    role = openai.role_of(message)
    yield MessageStart(role)
    if thought := as_string(message.get("reasoning_content") or message.get("reasoning")):
        yield Reasoning(thought)
    yield from openai.said(message.get("content"), role)
    yield from map(_call, _calls(message))


def _calls(message: JsonObject) -> list[JsonObject]:
    old = message.get("function_call")
    return [{"function": old}] if old else as_objects(message.get("tool_calls"))


def _call(call: JsonObject) -> ToolCall:
    inner = as_object(call.get("function") or call.get("custom"))
    arguments = as_text(inner.get("arguments", inner.get("input")))
    return ToolCall(as_string(call.get("id")), as_string(inner.get("name")), arguments=arguments)


def read_reply(events: list[JsonObject]) -> Reply:
    model, usage = "", None
    calls: list[list[ToolCall]] = []
    open_calls: dict[tuple[int, int], list[ToolCall]] = {}
    for event in events:
        model = as_string(event.get("model")) or model
        usage = openai.read_usage(as_object(event.get("usage"))) or usage
        for choice in as_objects(event.get("choices")):
            for call in _calls(as_object(choice.get("delta") or choice.get("message"))):
                piece, key = _call(call), (as_count(choice.get("index")), as_count(call.get("index")))
                # Some servers give every call the same index, so a new id starts a new call too.
                if key not in open_calls or piece.id not in ("", open_calls[key][0].id):
                    calls.append([])
                    open_calls[key] = calls[-1]
                open_calls[key].append(piece)
    whole = (replace(pieces[0], arguments="".join(piece.arguments for piece in pieces)) for pieces in calls)
    return Reply(model, usage, tuple(whole))
