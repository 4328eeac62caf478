"""The OpenAI Chat Completions API, which most local servers and routers speak too."""

from collections.abc import Iterator
from dataclasses import replace

from tooltare.jsondata import JsonObject, as_count, as_object, as_objects, as_string, as_text
from tooltare.models import openai
from tooltare.models.fields import content
from tooltare.models.prompt import Block, MessageStart, Prompt, Reasoning, Reply, ToolCall, Usage


def read_prompt(body: JsonObject) -> Prompt:
    blocks: list[Block] = [*openai.definitions(body.get("tools")), *openai.definitions(body.get("functions"))]
    for message in as_objects(body["messages"]):
        blocks += _blocks(message)
    options = as_object(body.get("options"))  # Ollama's own settings
    limit = body.get("max_completion_tokens") or body.get("max_tokens") or options.get("num_predict")
    return Prompt(
        "chat",
        as_string(body.get("model")),
        tuple(blocks),
        max_output=as_count(limit) or None,
        context_window=as_count(options.get("num_ctx")) or None,
        forced=openai.forced(body),
        output_schema=as_object(body.get("response_format")).get("json_schema"),
        unmodelled=openai.unmodelled(body),
    )


def _blocks(message: JsonObject) -> Iterator[Block]:
    if message.get("role") in ("tool", "function"):
        name = message.get("name") or message.get("tool_name")
        yield MessageStart("tool")
        yield openai.result(message.get("tool_call_id"), message.get("content"), as_string(name))
        return
    role = openai.role_of(message)
    yield MessageStart(role)
    if thought := as_string(message.get("reasoning_content") or message.get("reasoning") or message.get("thinking")):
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
    model, usage, tier = "", None, ""
    said: list[str] = []
    calls: list[list[ToolCall]] = []
    open_calls: dict[tuple[int, int], list[ToolCall]] = {}
    for event in events:
        model = as_string(event.get("model")) or model
        tier = as_string(event.get("service_tier")) or tier
        usage = openai.read_usage(as_object(event.get("usage")), tier) or usage
        for choice in as_objects(event.get("choices")):
            message = as_object(choice.get("delta") or choice.get("message"))
            said += [as_string(part.get("text")) for part in content(message.get("content"))]
            for call in _calls(message):
                piece, key = _call(call), (as_count(choice.get("index")), as_count(call.get("index")))
                # Some servers give every call the same index, so a new id starts a new call too.
                if key not in open_calls or piece.id not in ("", open_calls[key][0].id):
                    calls.append([])
                    open_calls[key] = calls[-1]
                open_calls[key].append(piece)
    whole = (replace(pieces[0], arguments="".join(piece.arguments for piece in pieces)) for pieces in calls)
    return Reply(model, usage, tuple(whole), text="".join(said))


def read_ollama_reply(events: list[JsonObject]) -> Reply:
    """Ollama's own `/api/chat` takes nearly the same request, but answers with lines that each hold whole calls."""
    messages = [as_object(event.get("message")) for event in events]
    calls = tuple(_call(call) for message in messages for call in _calls(message))
    read, written = as_count(events[-1].get("prompt_eval_count")), as_count(events[-1].get("eval_count"))
    text = "".join(as_string(message.get("content")) for message in messages)
    return Reply(as_string(events[0].get("model")), Usage(read, output=written) if read else None, calls, text=text)
