"""What a tool's result is to a script: structured content, else parsed JSON, else text."""

import json
from typing import Any

import msgspec

from tooltare.gateway.protocol.result import ToolResult


def data_of(result: ToolResult) -> Any:
    """Several blocks give a list, unless they are all plain text. Media stay MCP blocks."""
    if result.structured is not None:
        return _with_media(_parsed(str(result.structured, "utf-8")), result)
    if "structuredContent" in result.fields and not result.content:
        return None
    values = [_block(block) for block in result.content]
    if len(values) == 1:
        return values[0]
    all_text = all(block.get("type") == "text" for block in result.content)
    return result.text if all_text and not any(isinstance(value, dict | list) for value in values) else values


def _with_media(value: Any, result: ToolResult) -> Any:
    """An image beside structured content would otherwise be out of the script's reach."""
    if b'"mimeType"' not in bytes(result.fields.get("content", b"")) or not isinstance(value, dict):
        return value
    structured = bytes(result.fields["structuredContent"])
    media = [b for b in result.content if isinstance(b.get("data"), str) and b["data"][:64].encode() not in structured]
    return {"media": media} | value if media else value


def _block(block: dict[str, Any]) -> Any:
    match block:
        case {"type": "text", "text": str(text)} | {"type": "resource", "resource": {"text": str(text)}}:
            return _parsed(text)
    return block


def _parsed(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        pass
    # Python servers write NaN, and JavaScript ones cut an emoji in half. Only the slower parser reads those.
    try:
        return json.loads(text) if text[:64].lstrip().startswith(("{", "[")) else text
    except (ValueError, RecursionError):
        return text
