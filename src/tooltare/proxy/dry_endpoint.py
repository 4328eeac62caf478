"""A loopback endpoint that stands in for a model. It keeps request bodies in memory, and never a header."""

import asyncio
import json
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Self
from urllib.parse import unquote

import msgspec
from aiohttp import web

from tooltare.errors import TooltareError
from tooltare.files import MAX_FILE_BYTES
from tooltare.jsondata import JsonObject
from tooltare.models.request import api_of, only_counts, read_prompt

_TEXT = "done"
# Gemini CLI asks a small model how hard the task is. A high score selects the model that real work gets.
_ROUTING = json.dumps({"complexity_reasoning": "dry run", "complexity_score": 90})


@dataclass(frozen=True)
class CannedReply:
    """The shortest reply that an API's clients accept."""

    whole: JsonObject  # for a request that is not streamed
    events: list[JsonObject | str]

    def stream(self) -> str:
        return "".join(map(_event, self.events))


def _reply_builder(path: str) -> Callable[[JsonObject], CannedReply] | None:
    """The function that builds a reply for this path, or None if the path is not a model API's."""
    return next((answer for endings, answer in _APIS if path.endswith(endings)), None)


def anthropic(body: JsonObject, call: tuple[str, JsonObject] | None = None) -> CannedReply:
    """A reply in Anthropic's API. With `call`, a tool's name and arguments, the reply calls that tool."""
    block: JsonObject
    opening: JsonObject
    if call:
        block = {"type": "tool_use", "id": "toolu_dry_run", "name": call[0], "input": call[1]}
        opening, delta = block | {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    else:
        block = {"type": "text", "text": _TEXT}
        opening, delta = block | {"text": ""}, {"type": "text_delta", "text": _TEXT}
    usage = {"input_tokens": 0, "output_tokens": 0}
    message = {"id": "msg_dry_run", "type": "message", "role": "assistant", "model": body.get("model"), "usage": usage}
    stop = {"stop_reason": "tool_use" if call else "end_turn", "stop_sequence": None}
    return CannedReply(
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


def _responses(body: JsonObject) -> CannedReply:
    content = [{"type": "output_text", "text": _TEXT, "annotations": []}]
    item = {"id": "msg_dry_run", "type": "message", "role": "assistant", "status": "completed", "content": content}
    opened: JsonObject = {
        "id": "resp_dry_run",
        "object": "response",
        "created_at": 0,
        "model": body.get("model"),
        "output": [],
    }
    usage = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}
    whole = opened | {"status": "completed", "output": [item], "usage": usage}
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    return CannedReply(
        whole,
        [
            {"type": "response.created", "response": opened},
            {"type": "response.output_item.added", "output_index": 0, "item": item | {"content": []}},
            {"type": "response.content_part.added", **place, "part": content[0] | {"text": ""}},
            {"type": "response.output_text.delta", **place, "delta": _TEXT},
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {"type": "response.completed", "response": whole},
        ],
    )


def _chat(body: JsonObject) -> CannedReply:
    usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    common = {"id": "chatcmpl-dry-run", "created": 0, "model": body.get("model"), "usage": usage}
    choice, message = {"index": 0, "finish_reason": "stop"}, {"role": "assistant", "content": _TEXT}
    return CannedReply(
        common | {"object": "chat.completion", "choices": [choice | {"message": message}]},
        [common | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}, "[DONE]"],
    )


def _gemini(body: JsonObject) -> CannedReply:
    text = _ROUTING if "complexity_score" in json.dumps(body.get("generationConfig")) else _TEXT
    whole = {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}]}
    return CannedReply(whole, [whole])


def _event(event: JsonObject | str) -> str:
    if isinstance(event, str):
        return f"data: {event}\n\n"
    return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"


_APIS: tuple[tuple[tuple[str, ...], Callable[[JsonObject], CannedReply]], ...] = (
    # Vertex AI and Bedrock serve Anthropic's API under paths of their own.
    (("/messages", ":rawPredict", ":streamRawPredict", "/invoke", "/invoke-with-response-stream"), anthropic),
    (("/responses",), _responses),
    (("/chat/completions",), _chat),
    ((":generateContent", ":streamGenerateContent"), _gemini),
)


@dataclass(frozen=True)
class CapturedRequest:
    """A request to a model that the dry endpoint received."""

    path: str
    body: JsonObject
    size: int
    offers_tools: bool

    @property
    def streamed(self) -> bool:
        return bool(self.body.get("stream")) or self.path.endswith(":streamGenerateContent")


def main_request(requests: Sequence[CapturedRequest]) -> CapturedRequest | None:
    """The agent's first turn. Title and routing requests may come before it, but they offer no tools."""
    with_tools = (request for request in requests if request.offers_tools)
    return next(with_tools, None) or max(requests, key=lambda request: (request.streamed, request.size), default=None)


class DryEndpoint:
    """Answers every request to a model with a canned reply, and keeps the request."""

    def __init__(self, script: Callable[[CapturedRequest], CannedReply | None] = lambda _: None) -> None:
        """`script` may return a reply to send in place of the word "done"."""
        self.requests: list[CapturedRequest] = []
        self.strays: list[str] = []  # paths of the requests that were not understood
        self.answered = asyncio.Event()  # the agent's first turn has arrived
        self._script = script
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        app = web.Application(client_max_size=MAX_FILE_BYTES)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.SockSite(runner, self._socket).start()
            yield
        finally:
            await runner.cleanup()

    async def _handle(self, incoming: web.Request) -> web.Response:
        if "upgrade" in incoming.headers and incoming.method == "GET":
            return web.Response(status=426)  # Codex then drops WebSocket for HTTP at once
        path, data = unquote(incoming.rel_url.raw_path), await incoming.read()
        try:
            body = msgspec.json.decode(data, type=dict)
        except (msgspec.DecodeError, UnicodeError):
            body = {}
        if only_counts(path):
            return _count(body, path)
        answer = _reply_builder(path)
        if answer is None or api_of(body, path) is None:
            if incoming.method == "POST":
                self.strays.append(path)
            return web.Response(status=404)
        request = CapturedRequest(path, body, len(data), bool(read_prompt(body, path).tools))
        self.requests.append(request)
        if request.offers_tools:
            self.answered.set()
        reply = self._script(request) or answer(body)
        if request.streamed:
            return web.Response(text=reply.stream(), content_type="text/event-stream")
        return web.json_response(reply.whole)


def _count(body: JsonObject, path: str) -> web.Response:
    """Claude Code may decide from this figure whether to defer tools, so it is a real count."""
    from tooltare.measure.itemise import itemise

    try:
        tokens = itemise(body, path=path).total_tokens
    except TooltareError:
        return web.Response(status=404)
    return web.json_response({"input_tokens": tokens, "totalTokens": tokens})
