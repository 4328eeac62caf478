"""The Gemini API, which takes each key in camel case or in snake case."""

import re
from typing import Any

from tooltare.jsondata import JsonObject, as_count, as_object, as_objects, as_string, as_text
from tooltare.models.fields import content, unknown_part
from tooltare.models.prompt import (
    Block,
    Definition,
    Media,
    MessageStart,
    Prompt,
    Reasoning,
    Reply,
    Role,
    Text,
    ToolCall,
    ToolResult,
    Usage,
)


def read_prompt(body: JsonObject) -> Prompt:
    blocks: list[Block] = [d for group in content(body.get("tools")) for d in _definitions(_camel(group))]
    body = _camel(body)
    turns: list[tuple[Role, JsonObject]] = [("system", turn) for turn in content(body.get("systemInstruction"))]
    turns += [("assistant" if turn.get("role") == "model" else "user", turn) for turn in content(body["contents"])]
    for role, turn in turns:
        blocks += [MessageStart(role), *(_block(_camel(part), role) for part in content(turn.get("parts", turn)))]
    config = _camel(body.get("generationConfig"))
    return Prompt(
        "gemini",
        as_string(body.get("model")).removeprefix("models/"),
        tuple(blocks),
        max_output=as_count(config.get("maxOutputTokens")) or None,
        forced=_camel(_camel(body.get("toolConfig")).get("functionCallingConfig")).get("mode") == "ANY",
        output_schema=config.get("responseJsonSchema") or config.get("responseSchema"),
        stored=bool(body.get("cachedContent")),
    )


def _camel(value: object) -> dict[str, Any]:
    return {re.sub(r"_(.)", lambda found: found[1].upper(), key): entry for key, entry in as_object(value).items()}


def _definitions(group: JsonObject) -> list[Definition]:
    declared = [
        Definition(
            as_string(tool.get("name")),
            as_string(tool.get("description")),
            tool.get("parametersJsonSchema") or tool.get("parameters"),
        )
        for tool in map(_camel, as_objects(group.get("functionDeclarations")))
    ]
    return declared + [Definition(key, hosted=key) for key in group if key != "functionDeclarations"]


def _block(part: JsonObject, role: Role) -> Block:
    if "text" in part:
        return Reasoning(as_string(part["text"])) if part.get("thought") else Text(role, as_string(part["text"]))
    if "functionCall" in part:
        return _call(as_object(part["functionCall"]))
    if "functionResponse" in part:
        answer = as_object(part["functionResponse"])
        response = as_object(answer.get("response"))
        return ToolResult(
            as_string(answer.get("id")),
            as_text(next(iter(response.values())) if len(response) == 1 else response),
            bool(response.get("error")),
            tuple(_media(_camel(inner)) for inner in as_objects(answer.get("parts"))),
            as_string(answer.get("name")),
        )
    return _media(part) if "inlineData" in part or "fileData" in part else Text(role, unknown_part(part))


def _media(part: JsonObject) -> Media:
    blob = _camel(part.get("inlineData") or part.get("fileData"))
    kind, data = as_string(blob.get("mimeType")), as_string(blob.get("data") or blob.get("fileUri"))
    return Media("image" if kind.startswith("image") else "audio" if kind.startswith("audio") else "document", data)


def _call(call: JsonObject) -> ToolCall:
    return ToolCall(as_string(call.get("id")), as_string(call.get("name")), arguments=as_text(call.get("args")))


def read_reply(events: list[JsonObject]) -> Reply:
    model, usage = "", None
    calls: list[ToolCall] = []
    said: list[str] = []
    for event in events:
        response = as_object(event.get("response")) or event  # Code Assist wraps each chunk
        model = as_string(response.get("modelVersion")) or model
        counts = as_object(response.get("usageMetadata"))
        if total := as_count(counts.get("promptTokenCount")):
            output = as_count(counts.get("candidatesTokenCount")) + as_count(counts.get("thoughtsTokenCount"))
            usage = Usage(total, as_count(counts.get("cachedContentTokenCount")), 0, output, tier=_tier(counts))
        for candidate in as_objects(response.get("candidates")):
            parts = as_objects(as_object(candidate.get("content")).get("parts"))
            calls += [_call(as_object(part["functionCall"])) for part in parts if "functionCall" in part]
            said += [as_string(part.get("text")) for part in parts if not part.get("thought")]
    return Reply(model, usage, tuple(calls), text="".join(said))


def _tier(counts: JsonObject) -> str:
    """The Gemini API names the tier, and Vertex AI the traffic type, such as `ON_DEMAND_PRIORITY`."""
    named = as_string(counts.get("serviceTier") or counts.get("trafficType")).lower()
    return next((tier for tier in ("priority", "flex") if tier in named), "")
