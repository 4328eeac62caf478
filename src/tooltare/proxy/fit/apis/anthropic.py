"""Edits in the Anthropic Messages API."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import override

from tooltare.jsondata import JsonObject, as_count, as_object, as_objects, as_string, object_at
from tooltare.models import anthropic
from tooltare.models.fields import content
from tooltare.models.model import Model
from tooltare.models.prompt import Role
from tooltare.proxy.fit.apis.base import Dialect, OwnResult, Slot, Splicer, WireTool, text_slots, without

DEFERRAL_BETA = "advanced-tool-use-2025-11-20"
BINDING_BETA = "thinking-binding-controls-2026-08-01"
LONG_CONTEXT_BETA = "context-1m"  # with it, a model has the window that its name with `[1m]` stands for
# From this version on, a thinking block is valid only behind the very prefix that it was written behind.
BINDS_THINKING = (5, 1)
BINDING_ERROR = re.compile(r"bound to a different|prefix_mismatch|block_binding")
_DEFERS = (4, 5)
_THINKING = ("thinking", "redacted_thinking")
_MIN_THINKING_BUDGET = 1024
# Each kind of delta that adds text, and the field of the block that it adds to.
_DELTAS = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}


def dropping_stale_thinking(body: JsonObject) -> JsonObject:
    """The `thinking` with which the provider drops the blocks whose prefix has changed, instead of refusing them."""
    thinking = as_object(body.get("thinking")) or {"type": "adaptive"}
    if thinking.get("type") == "disabled":
        return thinking
    return thinking | {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}


class AnthropicDialect(Dialect):
    api = "anthropic"
    paths = ("/messages", ":rawPredict", ":streamRawPredict")
    system_keys = ("system",)
    takes_system_text = True
    names_events = True

    @override
    def role(self, message: JsonObject) -> Role:
        return anthropic.ROLES.get(as_string(message.get("role")), "user")

    @override
    def slots(self, message: JsonObject) -> Iterator[Slot]:
        parts = message.get("content")
        for at, part in enumerate(parts if isinstance(parts, list) else ()):
            if part.get("type") == "tool_use":
                yield Slot("call", ("content", at, "input"), part.get("input"), id=part["id"], name=part["name"])
            elif part.get("type") == "tool_result":
                value = part.get("content")
                loads = any(inner.get("type") == "tool_reference" for inner in content(value))
                yield Slot("result", ("content", at, "content"), value, id=part["tool_use_id"], fixed=loads)
        yield from text_slots(parts, ("content",), self.role(message))

    @override
    def tool_list(self, tools: Sequence[WireTool], offered: Sequence[WireTool]) -> list[JsonObject]:
        """The cache's marker moves from a tool that is held back to the last one that can carry it."""
        listed = [tool.definition for tool in tools]
        marker = next(
            (tool.definition["cache_control"] for tool in offered if "cache_control" in tool.definition), None
        )
        plain = [at for at, tool in enumerate(listed) if not tool.get("defer_loading")]
        if marker and plain and not any("cache_control" in listed[at] for at in plain):
            listed[plain[-1]] = listed[plain[-1]] | {"cache_control": marker}
        return [without(tool, "cache_control") if tool.get("defer_loading") else tool for tool in listed]

    @override
    def own_tool(self, name: str, description: str, schema: JsonObject) -> WireTool:
        return WireTool({"name": name, "description": description, "input_schema": schema})

    @override
    def with_output_limit(self, body: JsonObject, limit: int) -> JsonObject:
        thinking = as_object(body.get("thinking"))
        if as_count(thinking.get("budget_tokens")) < limit:
            return {"max_tokens": limit}
        budget = max(limit // 2, _MIN_THINKING_BUDGET)
        return {"max_tokens": max(limit, budget + 1), "thinking": thinking | {"budget_tokens": budget}}

    @override
    def can_defer(self, model: Model) -> bool:
        return model.family == "claude" and model.version >= _DEFERS

    @override
    def loading_messages(self, tools: Sequence[WireTool], search: str, call_id: str) -> list[JsonObject]:
        names = tuple(tool.definition["name"] for tool in tools)
        call = {"type": "tool_use", "id": call_id, "name": search, "input": {"query": f"select:{','.join(names)}"}}
        result = OwnResult(Slot("call", (), None, id=call_id), "", names)
        return [{"role": "assistant", "content": [call]}, *self.result_messages([result])]

    @override
    def with_found_tools(self, result: Slot, tools: Sequence[WireTool], *, deferred: bool) -> object:
        names = [tool.definition["name"] for tool in tools]
        if not (deferred or result.fixed):
            return f"These tools are now loaded: {', '.join(names)}."
        # Any other text says that nothing was found, and references can't stand beside text.
        found = [part for part in content(result.value) if part.get("type") == "tool_reference"]
        return found + _references([name for name in names if all(part["tool_name"] != name for part in found)])

    @override
    def result_messages(self, results: Sequence[OwnResult]) -> list[JsonObject]:
        blocks = [
            {"type": "tool_result", "tool_use_id": result.call.id, "content": _references(result.loads) or result.value}
            for result in results
        ]
        return [{"role": "user", "content": blocks}]

    @override
    def without_echo(self, message: JsonObject, said: Sequence[JsonObject]) -> JsonObject | None:
        shown = [_identity(block) for block in said[0]["content"]]
        blocks = content(message.get("content"))
        while len(blocks) > 1 and _identity(blocks[0]) in shown:
            shown.remove(_identity(blocks.pop(0)))
        return message | {"content": blocks}

    @override
    def said(self, events: Sequence[JsonObject], *, streamed: bool) -> list[JsonObject]:
        blocks = _assembled(events) if streamed else as_objects(events[0].get("content"))
        # The API writes blank text blocks, but does not take them back.
        return [{"role": "assistant", "content": [b for b in blocks if b["type"] != "text" or b["text"].strip()]}]

    @override
    def without_own_calls(self, reply: JsonObject, own: Collection[str], note: str) -> JsonObject:
        blocks = [block for block in reply["content"] if not _calls(block, own)]
        if note:
            return reply | {"content": [*blocks, {"type": "text", "text": note}], "stop_reason": "end_turn"}
        return reply | {"content": blocks}

    @override
    def splicer(self) -> Splicer:
        return _AnthropicSplicer()

    @override
    def error_event(self, error: JsonObject) -> JsonObject:
        return {"type": "error", "error": {"type": "api_error"} | error}


def _references(names: Sequence[str]) -> list[JsonObject]:
    return [{"type": "tool_reference", "tool_name": name} for name in names]


def _calls(block: JsonObject, own: Collection[str]) -> bool:
    return block.get("type") == "tool_use" and block.get("name") in own


def _identity(block: JsonObject) -> str:
    """What is the same in a block and in the client's copy of it."""
    keys = ("signature", "data", "id", "tool_use_id", "text", "thinking")
    return next((f"{block.get('type')} {block[key].strip()}" for key in keys if as_string(block.get(key))), "")


def _assembled(events: Sequence[JsonObject]) -> list[JsonObject]:
    blocks: dict[int, JsonObject] = {}
    inputs: dict[int, str] = {}
    for event in events:
        index, delta = as_count(event.get("index")), as_object(event.get("delta"))
        if event.get("type") == "content_block_start":
            blocks[index] = dict(event["content_block"])
        elif key := _DELTAS.get(as_string(delta.get("type"))):
            blocks[index][key] = as_string(blocks[index].get(key)) + delta[key]
        elif "partial_json" in delta:
            inputs[index] = inputs.get(index, "") + delta["partial_json"]
    for index, text in inputs.items():
        with suppress(ValueError):  # the output limit cut it off
            blocks[index]["input"] = json.loads(text)
    return list(blocks.values())


class _AnthropicSplicer(Splicer):
    """Thinking waits for the block after it, so that the client does not get that of a hidden round."""

    def __init__(self) -> None:
        super().__init__()
        self._started = False
        self._blocks = 0  # that the client has

    @override
    def start_round(self, own: Collection[str]) -> None:
        super().start_round(own)
        self._places: dict[int, int] = {}  # from a block's index in this round to its index for the client
        self._hidden: set[int] = set()
        self._thinking: list[JsonObject] = []
        self._usage: JsonObject = {}

    @override
    def feed(self, event: JsonObject) -> list[JsonObject]:
        kind, index = event.get("type"), as_count(event.get("index"))
        if kind == "message_start":
            if self._started:
                self._usage = object_at(event, "message", "usage")
                return []
            self._started = True
        elif kind in ("message_delta", "message_stop"):
            return self._end(event)
        elif kind == "content_block_start":
            return self._start_block(event, index)
        elif kind in ("content_block_delta", "content_block_stop"):
            if index in self._places:
                return [self._placed(event)]
            if index not in self._hidden:
                self._thinking.append(event)
            return []
        return [event]

    def _start_block(self, event: JsonObject, index: int) -> list[JsonObject]:
        block = as_object(event.get("content_block"))
        if _calls(block, self.own):
            self._hidden.add(index)
            return []
        self._thinking.append(event)
        return [] if block.get("type") in _THINKING else self._released()

    def _end(self, event: JsonObject) -> list[JsonObject]:
        self.ended, self.complete = True, event["type"] == "message_stop"
        if self._usage and not self.complete:  # the client has the first round's count, and needs the last one's
            event = event | {"usage": self._usage | {k: v for k, v in as_object(event.get("usage")).items() if v}}
        if self._hidden or self.holds_end:
            self.closing.append(event)
            return []
        return [*self._released(), event]

    def _released(self) -> list[JsonObject]:
        events, self._thinking = self._thinking, []
        return [self._placed(event) for event in events]

    def _placed(self, event: JsonObject) -> JsonObject:
        index = as_count(event.get("index"))
        if index not in self._places:
            self._places[index] = self._blocks
            self._blocks += 1
        return event if self._places[index] == index else event | {"index": self._places[index]}

    @override
    def close(self, note: str) -> list[JsonObject]:
        events = self._released()
        if not note:
            return events + self.closing
        place = {"index": self._blocks}
        return [
            *events,
            {"type": "content_block_start", **place, "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", **place, "delta": {"type": "text_delta", "text": note}},
            {"type": "content_block_stop", **place},
            *(e | {"delta": e["delta"] | {"stop_reason": "end_turn"}} if "delta" in e else e for e in self.closing),
        ]
