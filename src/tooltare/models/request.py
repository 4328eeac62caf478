"""Which API a request body speaks, and its prompt."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from urllib.parse import unquote

from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, as_object, as_objects, as_string
from tooltare.models import anthropic, chat, gemini, responses
from tooltare.models.fields import content
from tooltare.models.prompt import Api, Block, MessageStart, Prompt, Reasoning, ToolCall, ToolResult

READERS: dict[Api, Callable[[JsonObject], Prompt]] = {
    "anthropic": anthropic.read_prompt,
    "chat": chat.read_prompt,
    "responses": responses.read_prompt,
    "gemini": gemini.read_prompt,
}
APIS = "Anthropic Messages, OpenAI Chat Completions, OpenAI Responses or Gemini"
_ANTHROPIC_PARTS = ("tool_use", "tool_result", "image", "document", "thinking", "redacted_thinking")
_NO_CONVERSATION = re.compile(r"embed|moderation|speech|rerank")
_ONLY_COUNTS = re.compile(
    r"(?:count[-_]?tokens(?::rawPredict)?|compute[-_]?tokens|input_tokens|tokenize|apply-template|token_counter)/?$",
    re.I,
)
_MODEL_IN_PATH = re.compile(r"/(?:models?|deployments)/(.+?)(?::[a-z][A-Za-z]+|/[a-z/-]+)(?:\?|$)")


def api_of(body: object, path: str = "") -> Api | None:
    """The API of a request body, or None when it is no request to a model."""
    body = _unwrapped(as_object(body))
    if _holds_turns(body.get("contents"), "parts") or "parts" in as_object(body.get("contents")):
        return "gemini"
    if _holds_turns(body.get("messages"), "role"):
        if "toolConfig" in body or "inferenceConfig" in body:
            return None  # Bedrock's Converse looks alike, but its tools would be missed
        return "anthropic" if _is_anthropic(body, path) else "chat"
    continues = "instructions" in body or "previous_response_id" in body
    if isinstance(body.get("input"), list | str) and ("model" in body or "tools" in body or continues):
        return None if _NO_CONVERSATION.search(f"{path} {body.get('model')}") else "responses"
    return None


def only_counts(path: str) -> bool:
    """Whether a request to this path is only counted or rendered, so that no model reads it."""
    return bool(_ONLY_COUNTS.search(unquote(path)))


def read_prompt(body: object, path: str = "") -> Prompt:
    """`path` is the request's URL or path, which names the model where the body does not."""
    api = api_of(body, path)
    if api is None:
        raise TooltareError(f"This is not a request to a model: it must be the body of {APIS}.")
    prompt = READERS[api](_unwrapped(as_object(body)))
    in_path = _MODEL_IN_PATH.search(unquote(path))
    model = prompt.model or (in_path[1] if in_path else "")
    blocks = _linked(prompt.blocks if prompt.keeps_reasoning else _with_spent_reasoning(prompt.blocks))
    return replace(prompt, model=model, blocks=tuple(blocks))


def _holds_turns(value: object, key: str) -> bool:
    """Whether this is a list of messages. Other programs' JSON has lists under the same keys."""
    return value == [] or any(key in turn for turn in as_objects(value))


def _unwrapped(body: JsonObject) -> JsonObject:
    """Gemini's Code Assist and token-counting endpoints hold the request one level down."""
    inner = as_object(body.get("request") or body.get("generateContentRequest"))
    return {"model": body.get("model"), **inner} if "contents" in inner else body


def _is_anthropic(body: JsonObject, path: str) -> bool:
    """Both APIs have `messages`, so the first thing that only one of them has decides."""
    if "/messages" in path or "/chat/completions" in path:
        return "/messages" in path
    if "system" in body or "anthropic_version" in body:
        return True
    if tools := as_objects(body.get("tools")):
        return not any("function" in tool or "custom" in tool for tool in tools)
    for message in as_objects(body["messages"]):
        kinds = [part.get("type") for part in content(message.get("content"))]
        if message.get("role") in ("tool", "developer") or "tool_calls" in message or "image_url" in kinds:
            return False
        if any(kind in _ANTHROPIC_PARTS for kind in kinds):
            return True
    return as_string(body.get("model")).startswith("claude")


def _with_spent_reasoning(blocks: tuple[Block, ...]) -> tuple[Block, ...]:
    """A user's message ends the reasoning before it, unless it opens with a tool's result."""
    pairs = enumerate(pairwise(blocks))
    asked = max((at for at, (a, b) in pairs if a == MessageStart("user") and not isinstance(b, ToolResult)), default=0)
    return tuple(
        replace(b, spent=True) if at < asked and isinstance(b, Reasoning) else b for at, b in enumerate(blocks)
    )


def _linked(blocks: tuple[Block, ...]) -> list[Block]:
    """Fill in what depends on other blocks: a result's tool, a call's batch, and whether a message continues."""
    linked = list(blocks)
    calls: dict[str, ToolCall] = {}
    batches: list[list[tuple[int, ToolCall]]] = [[]]
    role = None
    for at, block in enumerate(blocks):
        if isinstance(block, MessageStart):
            linked[at] = MessageStart(block.role, continues=block.role == role)
            batches += [] if block.role == role else [[]]
            role = block.role
        elif isinstance(block, ToolCall):
            calls[block.id] = block
            batches[-1].append((at, block))
        elif isinstance(block, ToolResult) and block.id and (call := calls.get(block.id)):
            linked[at] = replace(block, name=call.name, namespace=call.namespace)
    for batch in batches:
        for at, call in batch if len(batch) > 1 else ():
            linked[at] = replace(call, batch=len(batch))
    return linked
