"""The Gemini API, which takes each key in camel case or in snake case."""

import re
from typing import Any

from tooltare.protocol.messages import Json, table
from tooltare.wire.fields import as_text, content, number, string, tables, unknown_part
from tooltare.wire.prompt import (
    Block,
    Definition,
    Media,
    Prompt,
    Reasoning,
    Reply,
    Role,
    Text,
    ToolCall,
    ToolResult,
    Turn,
    Usage,
)


def read_prompt(body: Json) -> Prompt:
    blocks: list[Block] = [d for group in content(body.get("tools")) for d in _definitions(_camel(group))]
    body = _camel(body)
    turns: list[tuple[Role, Json]] = [("system", turn) for turn in content(body.get("systemInstruction"))]
    turns += [("assistant" if turn.get("role") == "model" else "user", turn) for turn in content(body["contents"])]
    for role, turn in turns:
        blocks += [Turn(role), *(_block(_camel(part), role) for part in content(turn.get("parts", turn)))]
    config = _camel(body.get("generationConfig"))
    return Prompt(
        "gemini",
        string(body.get("model")).removeprefix("models/"),
        tuple(blocks),
        max_output=number(config.get("maxOutputTokens")) or None,
        forced=_camel(_camel(body.get("toolConfig")).get("functionCallingConfig")).get("mode") == "ANY",
        output_schema=config.get("responseJsonSchema") or config.get("responseSchema"),
        stored=bool(body.get("cachedContent")),
    )


def _camel(value: object) -> dict[str, Any]:
    return {re.sub(r"_(.)", lambda found: found[1].upper(), key): entry for key, entry in table(value).items()}


def _definitions(group: Json) -> list[Definition]:
    declared = [
        Definition(
            string(tool.get("name")),
            string(tool.get("description")),
            tool.get("parametersJsonSchema") or tool.get("parameters"),
        )
        for tool in map(_camel, tables(group.get("functionDeclarations")))
    ]
    return declared + [Definition(key, hosted=key) for key in group if key != "functionDeclarations"]


def _block(part: Json, role: Role) -> Block:
    if "text" in part:
        return Reasoning(string(part["text"])) if part.get("thought") else Text(role, string(part["text"]))
    if "functionCall" in part:
        return _call(table(part["functionCall"]))
    if "functionResponse" in part:
        answer = table(part["functionResponse"])
        response = table(answer.get("response"))
        return ToolResult(
            string(answer.get("id")),
            as_text(next(iter(response.values())) if len(response) == 1 else response),
            bool(response.get("error")),
            tuple(_media(_camel(inner)) for inner in tables(answer.get("parts"))),
            string(answer.get("name")),
        )
    return _media(part) if "inlineData" in part or "fileData" in part else Text(role, unknown_part(part))


def _media(part: Json) -> Media:
    blob = _camel(part.get("inlineData") or part.get("fileData"))
    kind, data = string(blob.get("mimeType")), string(blob.get("data") or blob.get("fileUri"))
    return Media("image" if kind.startswith("image") else "audio" if kind.startswith("audio") else "document", data)


def _call(call: Json) -> ToolCall:
    return ToolCall(string(call.get("id")), string(call.get("name")), arguments=as_text(call.get("args")))


def read_reply(events: list[Json]) -> Reply:
    model, usage = "", None
    calls: list[ToolCall] = []
    for event in events:
        response = table(event.get("response")) or event  # Code Assist wraps each chunk
        model = string(response.get("modelVersion")) or model
        counts = table(response.get("usageMetadata"))
        if total := number(counts.get("promptTokenCount")):
            output = number(counts.get("candidatesTokenCount")) + number(counts.get("thoughtsTokenCount"))
            usage = Usage(total, number(counts.get("cachedContentTokenCount")), 0, output)
        for candidate in tables(response.get("candidates")):
            parts = tables(table(candidate.get("content")).get("parts"))
            calls += [_call(table(part["functionCall"])) for part in parts if "functionCall" in part]
    return Reply(model, usage, tuple(calls))
