"""Edits in the OpenAI Responses API, where each item of `input` counts as a message."""

from collections.abc import Collection, Iterator, Sequence
from typing import override

from tooltare.jsondata import JsonObject, as_object, as_objects, as_string, as_text
from tooltare.models import openai
from tooltare.models.fields import content
from tooltare.models.model import Model
from tooltare.models.prompt import Role
from tooltare.proxy.fit.apis.base import Dialect, OwnResult, Slot, Splicer, WireTool, text_slots, tool_key, without

_DEFERS = (5, 4)
_RESULTS = ("function_call_output", "custom_tool_call_output")
_OPENING = ("response.created", "response.in_progress", "response.queued")
_CLOSING = ("response.completed", "response.incomplete")
# Calls that the client runs, but whose arguments have a fixed form.
_OTHER_CALLS = ("tool_search_call", "local_shell_call", "shell_call", "apply_patch_call", "computer_call")


class ResponsesDialect(Dialect):
    api = "responses"
    paths = ("/responses",)
    messages_key = "input"
    system_keys = ("instructions",)
    takes_system_text = True
    names_events = True
    lists_loaded_tools = False

    @override
    def role(self, message: JsonObject) -> Role:
        kind = as_string(message.get("type"))
        if kind.endswith("_output"):
            return "tool"
        return "assistant" if kind.endswith("_call") or kind == "reasoning" else openai.role_of(message)

    @override
    def slots(self, message: JsonObject) -> Iterator[Slot]:
        kind, call_id = message.get("type", "message"), as_string(message.get("call_id"))
        if kind == "message":
            yield from text_slots(message.get("content"), ("content",), self.role(message))
        elif kind in ("function_call", "custom_tool_call"):
            key = "arguments" if kind == "function_call" else "input"
            name, namespace = message["name"], as_string(message.get("namespace"))
            yield Slot(
                "call", (key,), message.get(key), "assistant", call_id, name, namespace, free_form=key == "input"
            )
        elif kind in _OTHER_CALLS and message.get("execution") != "server":
            name = kind.removesuffix("_call")
            yield Slot("call", ("arguments",), message.get("arguments"), id=call_id, name=name, fixed=True)
        elif kind in _RESULTS:
            yield Slot("result", ("output",), message.get("output"), id=call_id)
        elif kind == "tool_search_output":
            yield Slot("result", ("tools",), as_objects(message.get("tools")), id=call_id, fixed=True)

    @override
    def wire_tools(self, tools: object) -> list[WireTool]:
        found = []
        for tool in as_objects(tools):
            if tool.get("type") == "namespace":
                group = without(tool, "tools")
                found += [WireTool(inner, group) for inner in as_objects(tool.get("tools"))]
            else:
                found.append(WireTool(tool))
        return found

    @override
    def tool_list(self, tools: Sequence[WireTool], offered: Sequence[WireTool]) -> list[JsonObject]:
        listed: list[JsonObject] = []
        members: dict[str, list[JsonObject]] = {}
        for tool in tools:
            if tool.group is None:
                listed.append(tool.definition)
                continue
            if tool.group["name"] not in members:
                listed.append(tool.group | {"tools": members.setdefault(tool.group["name"], [])})
            members[tool.group["name"]].append(tool.definition)
        return listed

    @override
    def own_tool(self, name: str, description: str, schema: JsonObject) -> WireTool:
        return WireTool(
            {"type": "function", "name": name, "description": description, "parameters": schema, "strict": False}
        )

    @override
    def with_output_limit(self, body: JsonObject, limit: int) -> JsonObject:
        return {"max_output_tokens": limit}

    @override
    def can_defer(self, model: Model) -> bool:
        return model.family == "openai" and not model.is_open and model.version >= _DEFERS and "nano" not in model.name

    @override
    def loading_messages(self, tools: Sequence[WireTool], search: str, call_id: str) -> list[JsonObject]:
        return [{"type": "additional_tools", "role": "developer", "tools": self.tool_list(tools, ())}]

    @override
    def with_found_tools(self, result: Slot, tools: Sequence[WireTool], *, deferred: bool) -> object:
        if not deferred:
            return result.value
        added = [WireTool(tool.definition | {"defer_loading": True}, tool.group) for tool in tools]
        return self.tool_list([*self.wire_tools(result.value), *added], ())

    @override
    def result_messages(self, results: Sequence[OwnResult]) -> list[JsonObject]:
        return [{"type": "function_call_output", "call_id": r.call.id, "output": r.value} for r in results]

    @override
    def without_echo(self, message: JsonObject, said: Sequence[JsonObject]) -> JsonObject | None:
        return None if any(_same_item(message, item) for item in said) else message

    @override
    def said(self, events: Sequence[JsonObject], *, streamed: bool) -> list[JsonObject]:
        done = [as_object(event.get("item")) for event in events if event.get("type") == "response.output_item.done"]
        return done or as_objects((as_object(events[-1].get("response")) or events[-1]).get("output"))

    @override
    def without_own_calls(self, reply: JsonObject, own: Collection[str], note: str) -> JsonObject:
        output = [item for item in reply["output"] if not _calls(item, own)]
        return reply | {"output": [*output, _message(note)] if note else output}

    @override
    def splicer(self) -> Splicer:
        return _ResponsesSplicer()

    @override
    def error_event(self, error: JsonObject) -> JsonObject:
        return {"type": "response.failed", "response": {"status": "failed", "output": [], "error": error}}


def _calls(item: JsonObject, own: Collection[str]) -> bool:
    key = tool_key(as_string(item.get("name")), as_string(item.get("namespace")))
    return item.get("type") == "function_call" and key in own


def _same_item(copy: JsonObject, item: JsonObject) -> bool:
    """Whether the client's `copy` stands for `item`. Clients may drop an item's id."""
    if copy.get("type", "message") != item.get("type") or item.get("type") == "function_call":
        return False
    for key in ("encrypted_content", "id"):
        if copy.get(key) and item.get(key):
            return bool(copy[key] == item[key])
    return _text(copy) == _text(item)


def _text(item: JsonObject) -> str:
    return "".join(as_text(part.get("text")) for key in ("summary", "content") for part in content(item.get(key)))


def _message(text: str) -> JsonObject:
    parts = [{"type": "output_text", "text": text, "annotations": []}]
    return {"id": "msg_tooltare", "type": "message", "role": "assistant", "status": "completed", "content": parts}


class _ResponsesSplicer(Splicer):
    def __init__(self) -> None:
        super().__init__()
        self._opened = False  # an earlier round has opened the client's stream
        self._fed = False
        self._sequence = 0
        self._items = 0  # that the client has been told of
        self._done: list[JsonObject] = []

    @override
    def start_round(self, own: Collection[str]) -> None:
        super().start_round(own)
        self._opened = self._fed
        self._earlier = list(self._done)
        self._places: dict[object, int] = {}  # from an item's index in this round to its index for the client
        self._hidden: set[object] = set()  # the ids of the calls to own tools
        self._hidden_places: set[object] = set()

    @override
    def feed(self, event: JsonObject) -> list[JsonObject]:
        kind, item, index = event.get("type"), as_object(event.get("item")), event.get("output_index")
        self._fed = True
        if kind in _OPENING and self._opened:
            return []
        if kind in _CLOSING:
            return self._end(event)
        if _calls(item, self.own):
            self._hidden |= {item.get("id"), item.get("call_id")}
            self._hidden_places.add(index)
            return []
        if "item_id" in event and event["item_id"] in self._hidden:
            return []
        if kind == "response.output_item.done":
            self._done.append(item)
        if index is not None:
            if not item and "item_id" not in event and index in self._hidden_places:
                return []
            if index not in self._places:
                self._places[index] = self._items
                self._items += 1
            event = event if self._places[index] == index else event | {"output_index": self._places[index]}
        return [self._numbered(event)]

    def _end(self, event: JsonObject) -> list[JsonObject]:
        self.ended = self.complete = True
        response = as_object(event.get("response"))
        output = as_objects(response.get("output"))
        visible = [item for item in output if not _calls(item, self.own)]
        if "output" in response and self._earlier + visible != output:
            event = event | {"response": response | {"output": self._earlier + visible}}
        if self._hidden or self.holds_end or visible != output:
            self.closing.append(event)
            return []
        return [self._numbered(event)]

    def _numbered(self, event: JsonObject) -> JsonObject:
        if "sequence_number" not in event:
            return event
        self._sequence += 1
        spliced = self._hidden or self._opened
        return event | {"sequence_number": self._sequence - 1} if spliced else event

    @override
    def close(self, note: str) -> list[JsonObject]:
        if not note:
            return [self._numbered(event) for event in self.closing]
        item, place = _message(note), {"output_index": self._items, "sequence_number": 0}
        within = place | {"item_id": item["id"], "content_index": 0}
        events = [
            {"type": "response.output_item.added", **place, "item": item | {"content": []}},
            {"type": "response.content_part.added", **within, "part": item["content"][0] | {"text": ""}},
            {"type": "response.output_text.delta", **within, "delta": note},
            {"type": "response.output_item.done", **place, "item": item},
            *(event | {"response": event["response"] | {"output": [*self._done, item]}} for event in self.closing),
        ]
        return [self._numbered(event) for event in events]
