"""The least change that lets one client accept a tool list or a result that is valid for others."""

import msgspec

from tooltare.clients.registry import CLIENTS
from tooltare.protocol.eras import Peer
from tooltare.protocol.messages import Json
from tooltare.protocol.result import Fields, ToolResult

_REJECT_BARE_JSON = frozenset(client.mcp_name for client in CLIENTS if client.rejects_bare_json)
_OBJECT = ord("{")


def tools(definitions: list[Json], peer: Peer) -> list[Json]:
    """In the legacy era an output schema must describe an object."""
    if peer.modern:
        return definitions
    return [
        {key: value for key, value in entry.items() if key != "outputSchema" or value.get("type") == "object"}
        for entry in definitions
    ]


def result(given: ToolResult, peer: Peer) -> Fields:
    if "content" not in given.fields and not given.asks:
        given = given.replace(content=[])
    if peer.modern:
        return given.fields
    structured = given.fields.get("structuredContent")
    if structured is not None and memoryview(structured)[0] != _OBJECT:  # the legacy era allows only an object
        as_text = (
            [] if given.text or given.structured is None else [{"type": "text", "text": bytes(structured).decode()}]
        )
        given = given.replace(structuredContent=None, content=[*given.content, *as_text])
    if peer.name in _REJECT_BARE_JSON and given.structured is None and _starts_with_bare_json(given):
        given = given.replace(structuredContent={})
    return given.fields


def _starts_with_bare_json(given: ToolResult) -> bool:
    text = given.content[0].get("text") if given.content else None
    if not isinstance(text, str) or text.lstrip().startswith("{"):
        return False
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return False
    return True
