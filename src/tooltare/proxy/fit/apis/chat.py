"""Edits in the OpenAI Chat Completions API."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import override

from tooltare.jsondata import JsonObject, as_count, as_object, as_objects, as_string, as_text, object_at, value_at
from tooltare.models import openai
from tooltare.models.model import Model
from tooltare.models.prompt import Role, ToolCall
from tooltare.proxy.fit.apis.base import PARAGRAPH, Dialect, OwnResult, Slot, Splicer, WireTool, text_slots, without

# Models that think between calls want this text back.
_REASONING = ("reasoning_content", "reasoning")
_TOP_LOGPROBS = 8


class ChatDialect(Dialect):
    api = "chat"
    paths = ("/chat/completions",)
    adds_calls = True

    @override
    def role(self, message: JsonObject) -> Role:
        return "tool" if message.get("role") in ("tool", "function") else openai.role_of(message)

    @override
    def slots(self, message: JsonObject) -> Iterator[Slot]:
        role = self.role(message)
        if role == "tool":
            call_id, name = as_string(message.get("tool_call_id")), as_string(message.get("name"))
            yield Slot("result", ("content",), message.get("content"), id=call_id, name=name)
            return
        yield from text_slots(message.get("content"), ("content",), role)
        for at, call in enumerate(message.get("tool_calls") or ()):
            kind, key = ("custom", "input") if call.get("custom") else ("function", "arguments")
            yield Slot(
                "call",
                ("tool_calls", at, kind, key),
                call[kind].get(key),
                id=as_string(call.get("id")),
                name=as_string(call[kind].get("name")),
                fixed="extra_content" in call,  # where Gemini puts a call's signature
                free_form=kind == "custom",
            )

    @override
    def own_tool(self, name: str, description: str, schema: JsonObject) -> WireTool:
        return WireTool(
            {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}
        )

    @override
    def described(self, tool: WireTool, addition: str) -> WireTool:
        inner = super().described(WireTool(as_object(tool.definition.get("function"))), addition)
        return WireTool(tool.definition | {"function": inner.definition})

    @override
    def wants_several_replies(self, body: JsonObject) -> bool:
        return as_count(body.get("n")) > 1

    @override
    def with_output_limit(self, body: JsonObject, limit: int) -> JsonObject:
        return {key: limit for key in ("max_completion_tokens", "max_tokens") if body.get(key)} or {"max_tokens": limit}

    @override
    def question_options(self, body: JsonObject, model: Model, limit: int, *, logprobs: bool) -> JsonObject:
        options = super().question_options(body, model, limit, logprobs=logprobs)
        if model.server and model.server.template:  # llama.cpp, where a thinking model would use up the limit
            options["chat_template_kwargs"] = as_object(body.get("chat_template_kwargs")) | {"enable_thinking": False}
        return options | {"logprobs": True, "top_logprobs": _TOP_LOGPROBS} if logprobs else options

    @override
    def first_logprobs(self, reply: JsonObject) -> dict[str, float]:
        tokens = as_objects(value_at(_choice(reply), "logprobs", "content"))
        entries = as_objects(tokens[0].get("top_logprobs")) if tokens else []
        return {as_string(e.get("token")): e["logprob"] for e in entries if isinstance(e.get("logprob"), int | float)}

    @override
    def result_messages(self, results: Sequence[OwnResult]) -> list[JsonObject]:
        return [{"role": "tool", "tool_call_id": result.call.id, "content": result.value} for result in results]

    @override
    def said(self, events: Sequence[JsonObject], *, streamed: bool) -> list[JsonObject]:
        """Streamed text is left out, since the client has it and will send it back."""
        deltas = [as_object(choice.get("delta") or choice.get("message")) for choice in map(_choice, events)]
        message: JsonObject = {"role": "assistant", "content": "" if streamed else deltas[0].get("content") or ""}
        for key in _REASONING:
            if thought := "".join(as_string(delta.get(key)) for delta in deltas):
                message[key] = thought
        if details := [entry for delta in deltas for entry in as_objects(delta.get("reasoning_details"))]:
            message["reasoning_details"] = details
        calls = _Calls()
        for delta in deltas:
            for at, piece in enumerate(as_objects(delta.get("tool_calls"))):
                calls.add(piece if streamed else piece | {"index": at})
        return [message | {"tool_calls": [call.whole(at) for at, call in enumerate(calls.all)]}]

    @override
    def without_own_calls(self, reply: JsonObject, own: Collection[str], note: str) -> JsonObject:
        choice = _choice(reply)
        calls = [call for call in choice["message"]["tool_calls"] if _name(call) not in own]
        if calls:
            return reply | {"choices": [choice | {"message": choice["message"] | {"tool_calls": calls}}]}
        message = without(choice["message"], "tool_calls") | {"content": note}
        return reply | {"choices": [choice | {"message": message, "finish_reason": "stop"}]}

    @override
    def with_call(self, reply: JsonObject, call: ToolCall) -> JsonObject:
        choice = _choice(reply)
        message = choice["message"] | {"content": "", "tool_calls": [_spelled(call)]}
        return reply | {"choices": [choice | {"message": message, "finish_reason": "tool_calls"}]}

    @override
    def splicer(self) -> Splicer:
        return _ChatSplicer()


def _choice(event: JsonObject) -> JsonObject:
    return next(iter(as_objects(event.get("choices"))), {})


def _spelled(call: ToolCall) -> JsonObject:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def _name(call: JsonObject) -> str:
    return as_string(as_object(call.get("function") or call.get("custom")).get("name"))


@dataclass(eq=False)
class _Call:
    """One call of a stream, which arrives in pieces."""

    pieces: list[JsonObject] = field(default_factory=list)
    name: str = ""
    passed: int = 0  # how many of the pieces have been forwarded or dropped

    def whole(self, position: int) -> JsonObject:
        arguments = "".join(as_text(object_at(piece, "function").get("arguments")) for piece in self.pieces)
        extras = {key: piece[key] for piece in self.pieces for key in ("extra_content",) if piece.get(key)}
        call_id = self.pieces[0].get("id") or f"call{position:05}"
        return {"id": call_id, "type": "function", "function": {"name": self.name, "arguments": arguments}, **extras}


class _Calls:
    def __init__(self) -> None:
        self.all: list[_Call] = []
        self._open: dict[int, _Call] = {}

    def add(self, piece: JsonObject) -> _Call:
        index = as_count(piece.get("index"))
        call = self._open.get(index)
        # Some servers give every call the same index, so a new id starts a new call too.
        if call is None or piece.get("id") not in (None, "", call.pieces[0].get("id")):
            call = self._open[index] = _Call()
            self.all.append(call)
        call.pieces.append(piece)
        if _name(piece) != call.name:  # some servers repeat the whole name in every piece
            call.name += _name(piece)
        return call


class _ChatSplicer(Splicer):
    def __init__(self) -> None:
        super().__init__()
        self._first: JsonObject = {}
        self._showed_text = False

    @override
    def start_round(self, own: Collection[str]) -> None:
        super().start_round(own)
        self._calls = _Calls()
        self._shown: list[_Call] = []
        self._hid = False
        self._gap = PARAGRAPH if self._showed_text else ""

    @override
    def feed(self, event: JsonObject) -> list[JsonObject]:
        choice = _choice(event)
        delta, ends = as_object(choice.get("delta")), bool(choice.get("finish_reason"))
        self.ended |= ends
        self._first = self._first or (event if choice else {})
        if self._first.get("id") and event.get("id", self._first["id"]) != self._first["id"]:
            event = event | {"id": self._first["id"]}
        shown = self._visible(delta, ends)
        if (self._hid or self.holds_end) and (ends or (self.ended and not choice)):
            self.closing.append(event | {"choices": [choice | {"delta": {}}]} if choice else event)
            event, choice = without(event, "usage"), choice | {"finish_reason": None}
        elif shown == delta:
            return [event]
        return [event | {"choices": [choice | {"delta": shown}]}] if any(shown.values()) else []

    def _visible(self, delta: JsonObject, ends: bool) -> JsonObject:
        for piece in as_objects(delta.get("tool_calls")):
            self._calls.add(piece)
        pieces = [piece for call in self._calls.all for piece in self._release(call, ends)]
        shown = delta
        if pieces or delta.get("tool_calls"):
            shown = delta | {"tool_calls": pieces} if pieces else without(delta, "tool_calls")
        if as_string(delta.get("content")).strip():
            shown, self._gap, self._showed_text = shown | {"content": self._gap + delta["content"]}, "", True
        return shown

    def _release(self, call: _Call, ends: bool) -> list[JsonObject]:
        """A call's new pieces, once enough of its name has come to tell whose tool it is."""
        waiting = call.pieces[call.passed :]
        named = ends or call.passed or any(object_at(piece, "function").get("arguments") for piece in waiting)
        if not waiting or (not named and any(name.startswith(call.name) for name in self.own)):
            return []
        call.passed = len(call.pieces)
        if call.name in self.own:
            self._hid = True
            return []
        if call not in self._shown:
            self._shown.append(call)
        return [piece | {"index": self._shown.index(call)} for piece in waiting] if self._hid else waiting

    @override
    def add_call(self, call: ToolCall) -> None:
        choice = {"index": 0, "delta": {"tool_calls": [_spelled(call) | {"index": 0}]}, "finish_reason": None}
        last = choice | {"delta": {}, "finish_reason": "tool_calls"}
        ends = [event | {"choices": [last]} if _choice(event) else event for event in self.closing]
        self.closing = [without(self._first, "usage") | {"choices": [choice]}, *ends]

    @override
    def close(self, note: str) -> list[JsonObject]:
        if self._shown or not note:
            return self.closing
        choice = {"index": 0, "delta": {"content": self._gap + note}, "finish_reason": "stop"}
        return [self._first | {"choices": [choice]}, *(event for event in self.closing if not _choice(event))]
