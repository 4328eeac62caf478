"""MCP tool definitions, calls and results in the formats of the model APIs, for an agent in this process."""

import json
from dataclasses import dataclass
from typing import Any

import msgspec

from tooltare.errors import TooltareError
from tooltare.gateway.protocol.result import ToolResult
from tooltare.jsondata import JsonObject, as_object, mend
from tooltare.models.prompt import Api

# The names that users give the APIs, which follow the SDKs.
_APIS: dict[str, Api] = {"anthropic": "anthropic", "openai": "chat", "openai-responses": "responses"}
ENDPOINTS: dict[Api, str] = {"chat": "/chat/completions", "anthropic": "/messages", "responses": "/responses"}
# The image types that both providers take.
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


@dataclass(frozen=True)
class Result:
    """A tool's result as a model is to be shown it."""

    text: str
    is_error: bool
    content: tuple[dict[str, Any], ...]  # MCP content blocks, images included
    structured: Any = None

    @classmethod
    def of(cls, result: ToolResult) -> "Result":
        structured = None if result.structured is None else msgspec.json.decode(result.structured)
        text = "\n".join(filter(None, map(_text_of, result.content)))
        if not result.text and result.structured is not None:
            text = "\n".join(filter(None, (bytes(result.structured).decode(), text)))
        return cls(text, result.is_error, tuple(result.content), structured)

    @property
    def images(self) -> list[dict[str, Any]]:
        return [block for block in self.content if _is_image(block)]


@dataclass(frozen=True)
class ModelCall:
    """A tool call that a model made, with the API whose shape its answer must have."""

    api: Api
    id: str
    name: str
    arguments: object  # an object, or JSON text

    @classmethod
    def of(cls, call: object) -> "ModelCall":
        match as_json(call):
            case {"type": "tool_use", "id": str(call_id), "name": str(name), **rest}:
                return cls("anthropic", call_id, name, rest.get("input"))
            case {"type": "function_call", "call_id": str(call_id), "name": str(name), **rest}:
                return cls("responses", call_id, name, rest.get("arguments"))
            case {"id": str(call_id), "function": {"name": str(name), **rest}}:
                return cls("chat", call_id, name, rest.get("arguments"))
        raise TooltareError("This is no tool call. Pass a `tool_use` block, a `tool_calls` entry or a `function_call`.")

    def answer(self, result: Result) -> JsonObject:
        if self.api == "anthropic":
            sources = [{"type": "base64", "media_type": i["mimeType"], "data": i.get("data")} for i in result.images]
            texts = [{"type": "text", "text": result.text}] if result.text.strip() else []
            content = [*texts, *({"type": "image", "source": source} for source in sources)]
            return {"type": "tool_result", "tool_use_id": self.id, "content": content, "is_error": result.is_error}
        text = f"Error: {result.text}" if result.is_error else result.text  # these APIs have no error flag
        if self.api == "chat":
            left_out = "\n[An image is left out: this API takes none in a tool's result.]" * len(result.images)
            return {"role": "tool", "tool_call_id": self.id, "content": (text + left_out).lstrip("\n")}
        urls = [f"data:{image['mimeType']};base64,{image.get('data')}" for image in result.images]
        parts = [{"type": "input_text", "text": text}, *({"type": "input_image", "image_url": url} for url in urls)]
        return {"type": "function_call_output", "call_id": self.id, "output": parts if urls else text}


def api_named(name: str) -> Api:
    if name not in _APIS:
        raise TooltareError(f"Unknown API {name!r}. Choose anthropic, openai or openai-responses.")
    return _APIS[name]


def definition(tool: JsonObject, api: Api) -> JsonObject:
    """An MCP tool as an entry of a request's `tools`."""
    named = {"name": tool["name"], "description": tool.get("description", "")}
    if api == "anthropic":
        return named | {"input_schema": tool["inputSchema"]}
    function = named | {"parameters": {"properties": {}} | tool["inputSchema"]}
    if api == "chat":
        return {"type": "function", "function": function}
    return {"type": "function", **function, "strict": False}  # strict mode would close the open `args` object


def as_json(value: object) -> JsonObject:
    """A copy in plain types, of a dict or of an SDK's own object, at any depth."""

    def dump(item: Any) -> object:
        if not hasattr(item, "model_dump"):
            raise TooltareError(f"Can't read a {type(item).__name__} as JSON. Pass dicts, or an SDK's own objects.")
        return item.model_dump(mode="json", by_alias=True, exclude_none=True)

    return as_object(msgspec.to_builtins(value, enc_hook=dump) if not isinstance(value, str) else None)


def sendable(arguments: object) -> JsonObject:
    """The arguments with lone surrogates replaced: an SDK keeps half an emoji, which can't be sent as UTF-8."""
    return as_object(json.loads(mend(json.dumps(as_json(arguments)).encode())))


def _is_image(block: JsonObject) -> bool:
    return block.get("type") == "image" and block.get("mimeType") in _IMAGE_TYPES


def _text_of(block: JsonObject) -> str:
    """A block as text. Binary data is named, and never written out as base64."""
    resource = as_object(block.get("resource"))
    if isinstance(text := block.get("text", resource.get("text")), str):
        return text
    about = resource.get("uri") or block.get("uri") or block.get("mimeType")
    return "" if _is_image(block) else f"[{block.get('type')}: {about}]"
