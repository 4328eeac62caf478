"""The shortest replies that each model API's clients accept."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from tooltare.protocol.messages import Json

TEXT = "done"
# Gemini CLI asks a small model how hard the task is. A high score selects the model that real work gets.
ROUTING = json.dumps({"complexity_reasoning": "dry run", "complexity_score": 90})


@dataclass(frozen=True)
class Answer:
    whole: Json  # for a request that is not streamed
    events: list[Json | str]

    def stream(self) -> str:
        return "".join(map(_event, self.events))


def answerer(path: str) -> Callable[[Json], Answer] | None:
    """What answers a request to this path, or None if it is not a request to a model."""
    return next((answer for endings, answer in _APIS if path.endswith(endings)), None)


def anthropic(body: Json, call: tuple[str, Json] | None = None) -> Answer:
    """With `call`, a tool's name and arguments, the model seems to ask for that tool."""
    block: Json
    opening: Json
    if call:
        block = {"type": "tool_use", "id": "toolu_dry_run", "name": call[0], "input": call[1]}
        opening, delta = block | {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    else:
        block = {"type": "text", "text": TEXT}
        opening, delta = block | {"text": ""}, {"type": "text_delta", "text": TEXT}
    usage = {"input_tokens": 0, "output_tokens": 0}
    message = {"id": "msg_dry_run", "type": "message", "role": "assistant", "model": body.get("model"), "usage": usage}
    stop = {"stop_reason": "tool_use" if call else "end_turn", "stop_sequence": None}
    return Answer(
        message | stop | {"content": [block]},
        [
            {"type": "message_start", "message": message | {"content": []}},
            {"type": "content_block_start", "index": 0, "content_block": opening},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": usage},
            {"type": "message_stop"},
        ],
    )


def _responses(body: Json) -> Answer:
    content = [{"type": "output_text", "text": TEXT, "annotations": []}]
    item = {"id": "msg_dry_run", "type": "message", "role": "assistant", "status": "completed", "content": content}
    opened: Json = {
        "id": "resp_dry_run",
        "object": "response",
        "created_at": 0,
        "model": body.get("model"),
        "output": [],
    }
    usage = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}
    whole = opened | {"status": "completed", "output": [item], "usage": usage}
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    return Answer(
        whole,
        [
            {"type": "response.created", "response": opened},
            {"type": "response.output_item.added", "output_index": 0, "item": item | {"content": []}},
            {"type": "response.content_part.added", **place, "part": content[0] | {"text": ""}},
            {"type": "response.output_text.delta", **place, "delta": TEXT},
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {"type": "response.completed", "response": whole},
        ],
    )


def _chat(body: Json) -> Answer:
    usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    common = {"id": "chatcmpl-dry-run", "created": 0, "model": body.get("model"), "usage": usage}
    choice, message = {"index": 0, "finish_reason": "stop"}, {"role": "assistant", "content": TEXT}
    return Answer(
        common | {"object": "chat.completion", "choices": [choice | {"message": message}]},
        [common | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}, "[DONE]"],
    )


def _gemini(body: Json) -> Answer:
    text = ROUTING if "complexity_score" in json.dumps(body.get("generationConfig")) else TEXT
    whole = {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}]}
    return Answer(whole, [whole])


def _event(event: Json | str) -> str:
    if isinstance(event, str):
        return f"data: {event}\n\n"
    return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"


_APIS: tuple[tuple[tuple[str, ...], Callable[[Json], Answer]], ...] = (
    # Vertex AI and Bedrock serve Anthropic's API under paths of their own.
    (("/messages", ":rawPredict", ":streamRawPredict", "/invoke", "/invoke-with-response-stream"), anthropic),
    (("/responses",), _responses),
    (("/chat/completions",), _chat),
    ((":generateContent", ":streamGenerateContent"), _gemini),
)
