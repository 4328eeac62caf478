"""Streamable HTTP without sessions: each request stands alone, and mirrors part of its body in headers."""

import asyncio
import base64
import importlib
import logging
import re

import msgspec

from tooltare.protocol import eras
from tooltare.protocol.channel import NeverRan, Receiver
from tooltare.protocol.messages import Json, Message, encode, table
from tooltare.protocol.result import Fields, raw
from tooltare.upstream.remote.endpoint import Endpoint
from tooltare.upstream.remote.faults import Dropped
from tooltare.upstream.remote.replies import Stream

log = logging.getLogger(__name__)

_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_PLAIN = re.compile(r"(?!=\?base64\?.*\?=\Z)[!-~]([ -~]*[!-~])?")
_ANNOTATION = re.compile(rb'"x-mcp-header"')


class Modern:
    def __init__(self, name: str, endpoint: Endpoint, receiver: Receiver) -> None:
        self._name, self._endpoint, self._receiver = name, endpoint, receiver
        # For each tool with `x-mcp-header`, the path of each mirrored argument and its header's name.
        self._mirrored: dict[str, dict[tuple[str, ...], str]] = {}

    async def request(self, message: Json) -> None:
        async with self._endpoint.open("POST", self._headers(message), encode(message)) as answer:
            reply = await Stream(self._receiver, message["id"]).reply(answer)
            if reply is None:
                raise Dropped
            if message["method"] == "tools/list" and reply.result:
                await self._learn(reply.result)
            rejected = answer.status == 400 and table(reply.error).get("code") == eras.HEADER_MISMATCH
            if rejected and message["method"] == "tools/call":
                # The tool's schema is not the one that we last saw. The owner lists anew before it tries again.
                self._receiver.received(Message(method="notifications/tools/list_changed"))
                raise NeverRan("rejected the call's `Mcp-*` headers: check that no proxy on the way removes them")
            self._receiver.received(reply)

    def _headers(self, message: Json) -> dict[str, str]:
        method, params = message["method"], message["params"]
        headers = {"mcp-protocol-version": params["_meta"][eras.VERSION], "mcp-method": method}
        if not isinstance(name := params.get(_NAMED_BY.get(method)), str):
            return headers
        headers["mcp-name"] = (
            name if _PLAIN.fullmatch(name) else f"=?base64?{base64.b64encode(name.encode()).decode()}?="
        )
        if method == "tools/call" and name in self._mirrored:
            from mcp.shared.inbound import mcp_param_headers

            mirrored = mcp_param_headers(self._mirrored[name], table(params.get("arguments")))
            headers |= {key.lower(): value for key, value in mirrored.items()}
        return headers

    async def _learn(self, result: Fields) -> None:
        """Note what each listed tool mirrors, and drop from `result` those whose annotations are invalid."""
        # Few servers annotate, and the SDK takes most of a second to import.
        if "tools" not in result or not (self._mirrored or _ANNOTATION.search(result["tools"])):
            return
        try:
            tools = msgspec.json.decode(result["tools"], type=list[msgspec.Raw])
        except msgspec.ValidationError:
            return
        await asyncio.to_thread(importlib.import_module, "mcp.shared.inbound")
        result["tools"] = raw([tool for tool in tools if self._accepts(table(msgspec.json.decode(tool)))])

    def _accepts(self, tool: Json) -> bool:
        from mcp.shared.inbound import find_invalid_x_mcp_header, x_mcp_header_map

        name, schema = str(tool.get("name")), tool.get("inputSchema")
        self._mirrored.pop(name, None)
        if problem := find_invalid_x_mcp_header(schema):
            log.warning("%s: left out the tool %r: %s.", self._name, name, problem)
            return False
        if mirrored := x_mcp_header_map(schema):
            self._mirrored[name] = mirrored
        return True
