"""What differs between the two eras of MCP.

A legacy connection opens with `initialize`, and its server may send requests. A modern request carries its version
and capabilities in `_meta`, and its server asks questions by answering `input_required`.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

from tooltare.errors import INTERNAL_ERROR, RpcError
from tooltare.gateway.protocol.messages import INVALID_PARAMS
from tooltare.gateway.protocol.result import raw
from tooltare.jsondata import JsonObject, as_object

MODERN = "2026-07-28"
LEGACY = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")

_PREFIX = "io.modelcontextprotocol/"
VERSION = _PREFIX + "protocolVersion"
CAPABILITIES = _PREFIX + "clientCapabilities"
CLIENT_INFO = _PREFIX + "clientInfo"
SERVER_INFO = _PREFIX + "serverInfo"
LOG_LEVEL = _PREFIX + "logLevel"
SUBSCRIPTION = _PREFIX + "subscriptionId"
ENVELOPE = frozenset({VERSION, CAPABILITIES, CLIENT_INFO, LOG_LEVEL, "progressToken"})

RESOURCE_NOT_FOUND = -32002  # legacy only
URL_ELICITATION_REQUIRED = -32042  # legacy only
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022
MODERN_ERRORS = (HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION)

LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
# Each question that a server may ask, and the capability that a client needs for it.
QUESTIONS = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots"}
# Each list-change notification, and its key in a `subscriptions/listen` filter.
LIST_CHANGES = {
    f"notifications/{kind}/list_changed": f"{kind}ListChanged" for kind in ("tools", "prompts", "resources")
}
RESOURCE_UPDATED = "notifications/resources/updated"

_COMPLETE = {"resultType": raw("complete")}
_CACHEABLE = _COMPLETE | {"ttlMs": 0, "cacheScope": "private"}
_CACHEABLE_METHODS = frozenset(
    {"server/discover", "tools/list", "prompts/list", "resources/list", "resources/templates/list", "resources/read"}
)


class Peer(msgspec.Struct, frozen=True, gc=False):
    """What a client says of itself."""

    name: str = ""
    modern: bool = False
    capabilities: JsonObject = {}  # only those that can be relayed

    @classmethod
    def of(cls, info: object, capabilities: object, *, modern: bool) -> "Peer":
        relayed = {key: value for key, value in as_object(capabilities).items() if key in QUESTIONS.values()}
        return cls(str(as_object(info).get("name", ""))[:200], modern, relayed)

    def can_answer(self, question: JsonObject) -> bool:
        capability = self.capabilities.get(QUESTIONS.get(str(question.get("method")), ""))
        if question.get("method") == "elicitation/create" and capability is not None:
            return str(as_object(question.get("params")).get("mode", "form")) in (as_object(capability) or {"form"})
        return capability is not None


def modern_peer(meta: JsonObject) -> Peer:
    version = meta.get(VERSION)
    if not isinstance(version, str) or CAPABILITIES not in meta:
        raise RpcError(INVALID_PARAMS, f"`_meta` needs {VERSION} and {CAPABILITIES}.")
    if version != MODERN:
        versions = {"supported": [MODERN], "requested": version}
        raise RpcError(UNSUPPORTED_VERSION, "Unsupported protocol version", versions)
    return Peer.of(meta.get(CLIENT_INFO), meta[CAPABILITIES], modern=True)


def result_for(peer: Peer, method: str, result: Mapping[str, Any]) -> Mapping[str, Any]:
    """A result from either era, as this client's era words it."""
    if peer.modern:
        return {**(_CACHEABLE if method in _CACHEABLE_METHODS else _COMPLETE), **result}
    if "resultType" in result:
        return {key: value for key, value in result.items() if key not in _CACHEABLE}
    return result


def error_for(peer: Peer, error: RpcError) -> RpcError:
    """An error from either era, without the codes that this client's era lacks."""
    if peer.modern and error.code in (RESOURCE_NOT_FOUND, URL_ELICITATION_REQUIRED):
        code = INVALID_PARAMS if error.code == RESOURCE_NOT_FOUND else INTERNAL_ERROR
        return RpcError(code, error.message, error.data)
    if not peer.modern and error.code in MODERN_ERRORS:
        return RpcError(INTERNAL_ERROR, error.message, error.data)
    return error


def loud_enough(level: object, threshold: str) -> bool:
    return level not in LOG_LEVELS or LOG_LEVELS.index(str(level)) >= LOG_LEVELS.index(threshold)
