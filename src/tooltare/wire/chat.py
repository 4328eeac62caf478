"""The OpenAI Chat Completions API, which most local servers and routers speak too."""

from collections.abc import Iterator
from dataclasses import replace

from tooltare.protocol.messages import Json, table
from tooltare.wire import openai
from tooltare.wire.fields import as_text, number, string, tables
from tooltare.wire.prompt import Block, Prompt, Reasoning, Reply, ToolCall, Turn


def read_prompt(body: Json) -> Prompt:
    blocks: list[Block] = [*openai.definitions(body.get("tools")), *openai.definitions(body.get("functions"))]
    for message in tables(body["messages"]):
        blocks += _blocks(message)
    return Prompt(
        "chat",
        string(body.get("model")),
        tuple(blocks),
        max_output=number(body.get("max_completion_tokens") or body.get("max_tokens")) or None,
        forced=openai.forced(body),
        output_schema=table(body.get("response_format")).get("json_schema"),
        unmodelled=openai.unmodelled(body),
    )


def _blocks(message: Json) -> Iterator[Block]:
    if message.get("role") in ("tool", "function"):
        yield Turn("tool")
        yield openai.result(message.get("tool_call_id"), message.get("content"), string(message.get("name")))
        return
    role = openai.role_of(message)
    yield Turn(role)
    if thought := string(message.get("reasoning_content") or message.get("reasoning")):
        yield Reasoning(thought)
    yield from openai.said(message.get("content"), role)
    yield from map(_call, _calls(message))


def _calls(message: Json) -> list[Json]:
    old = message.get("function_call")
    return [{"function": old}] if old else tables(message.get("tool_calls"))


def _call(call: Json) -> ToolCall:
    inner = table(call.get("function") or call.get("custom"))
    arguments = as_text(inner.get("arguments", inner.get("input")))
    return ToolCall(string(call.get("id")), string(inner.get("name")), arguments=arguments)


def read_reply(events: list[Json]) -> Reply:
    model, usage = "", None
    calls: list[list[ToolCall]] = []
    open_calls: dict[tuple[int, int], list[ToolCall]] = {}
    for event in events:
        model = string(event.get("model")) or model
        usage = openai.read_usage(table(event.get("usage"))) or usage
        for choice in tables(event.get("choices")):
            for call in _calls(table(choice.get("delta") or choice.get("message"))):
                piece, key = _call(call), (number(choice.get("index")), number(call.get("index")))
                # Some servers give every call the same index, so a new id starts a new call too.
                if key not in open_calls or piece.id not in ("", open_calls[key][0].id):
                    calls.append([])
                    open_calls[key] = calls[-1]
                open_calls[key].append(piece)
    whole = (replace(pieces[0], arguments="".join(piece.arguments for piece in pieces)) for pieces in calls)
    return Reply(model, usage, tuple(whole))
