"""Edits in the Gemini API, which takes each key of a request in camel case or in snake case."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Any, override

from tooltare.jsondata import JsonObject, as_count, as_object, as_objects, as_string, as_text, strings_at
from tooltare.models.model import Model
from tooltare.models.prompt import Role
from tooltare.proxy.fit.apis.base import (
    PARAGRAPH,
    Dialect,
    OwnResult,
    Slot,
    Splicer,
    WireTool,
    replaced,
    text_slots,
    without,
)

_SIGNATURE = "thoughtSignature"
# What Google documents for a call that no model signed.
_UNSIGNED = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")
_DECLARED: JsonObject = {}  # the group of every function; the provider's own tools have none


class GeminiDialect(Dialect):
    api = "gemini"
    paths = (":generateContent", ":streamGenerateContent")
    messages_key = "contents"
    system_keys = ("systemInstruction", "system_instruction")

    @override
    def role(self, message: JsonObject) -> Role:
        return "assistant" if message.get("role") == "model" else "user"

    @override
    def slots(self, message: JsonObject) -> Iterator[Slot]:
        for at, part in enumerate(message["parts"]):
            if call := part.get(key := _key(part, "functionCall")):
                signed = _get(part, _SIGNATURE) not in (None, *_UNSIGNED)
                call_id, path = as_string(call.get("id")), ("parts", at, key, "args")
                yield Slot("call", path, call.get("args"), id=call_id, name=call["name"], fixed=signed)
            elif result := part.get(key := _key(part, "functionResponse")):
                call_id, path = as_string(result.get("id")), ("parts", at, key, "response")
                yield Slot("result", path, result.get("response"), id=call_id, name=result["name"])
        yield from text_slots(message["parts"], ("parts",), self.role(message))

    @override
    def system_slots(self, system: object) -> Iterator[Slot]:
        return text_slots(as_object(system).get("parts"), ("parts",), "system")

    @override
    def result_text(self, value: object) -> str:
        response = as_object(value)
        return as_text(next(iter(response.values())) if len(response) == 1 else response)

    @override
    def result_value(self, old: object, text: str) -> object:
        return {"error" if as_object(old).get("error") else "output": text}

    @override
    def has_media(self, value: object) -> bool:
        return False  # attachments stand beside the response, and stay

    @override
    def wire_tools(self, tools: object) -> list[WireTool]:
        found = []
        for group in as_objects(tools):
            key = _key(group, "functionDeclarations")
            found += [WireTool(tool, _DECLARED) for tool in as_objects(group.get(key))]
            found += [WireTool({name: value}) for name, value in without(group, key).items()]
        return found

    @override
    def tool_list(self, tools: Sequence[WireTool], offered: Sequence[WireTool]) -> list[JsonObject]:
        functions = [tool.definition for tool in tools if tool.group is not None]
        hosted = [tool.definition for tool in tools if tool.group is None]
        return [*hosted, {"functionDeclarations": functions}] if functions else hosted

    @override
    def own_tool(self, name: str, description: str, schema: JsonObject) -> WireTool:
        return WireTool({"name": name, "description": description, "parameters": schema}, _DECLARED)

    @override
    def chosen_tools(self, body: JsonObject) -> list[str]:
        config = as_object(_get(_get(body, "toolConfig"), "functionCallingConfig"))
        return strings_at(config, _key(config, "allowedFunctionNames"))

    @override
    def forbids_calls(self, body: JsonObject) -> bool:
        return as_string(_get(_get(_get(body, "toolConfig"), "functionCallingConfig"), "mode")).upper() == "NONE"

    @override
    def user_message(self, text: str) -> JsonObject:
        return {"role": "user", "parts": [{"text": text}]}

    @override
    def model_message(self, text: str) -> JsonObject:
        return {"role": "model", "parts": [{"text": text}]}

    @override
    def question_options(self, body: JsonObject, model: Model, limit: int, *, logprobs: bool) -> JsonObject:
        options = without(super().question_options(body, model, limit, logprobs=logprobs), "temperature")
        key = _key(options, "generationConfig")
        return options | {key: options[key] | {"temperature": 0}}

    @override
    def wants_several_replies(self, body: JsonObject) -> bool:
        return as_count(_get(_get(body, "generationConfig"), "candidateCount")) > 1

    @override
    def with_output_limit(self, body: JsonObject, limit: int) -> JsonObject:
        key = _key(body, "generationConfig")
        config = as_object(body.get(key))
        return {key: config | {_key(config, "maxOutputTokens"): limit}}

    @override
    def result_messages(self, results: Sequence[OwnResult]) -> list[JsonObject]:
        def part(call: Slot, value: object) -> JsonObject:
            call_id = {"id": call.id} if call.id else {}
            return {"functionResponse": {**call_id, "name": call.name, "response": {"output": value}}}

        return [{"role": "user", "parts": [part(result.call, result.value) for result in results]}]

    @override
    def said(self, events: Sequence[JsonObject], *, streamed: bool) -> list[JsonObject]:
        """Streamed text is left out, since the client has it and will send it back."""
        parts = [part for event in events for part in _parts(event)]
        if streamed:
            parts = [part for part in parts if "functionCall" in part or _SIGNATURE in part]
        return [{"role": "model", "parts": parts}]

    @override
    def without_own_calls(self, reply: JsonObject, own: Collection[str], note: str) -> JsonObject:
        splicer = _GeminiSplicer()
        splicer.start_round(own)
        return _with(reply, splicer.visible(_parts(reply)) + ([{"text": note}] if note else []))

    @override
    def splicer(self) -> Splicer:
        return _GeminiSplicer()


@cache
def _snake(camel: str) -> str:
    return re.sub("[A-Z]", lambda found: f"_{found[0].lower()}", camel)


def _key(holder: JsonObject, camel: str) -> str:
    """The spelling of a key that `holder` uses."""
    return _snake(camel) if _snake(camel) in holder else camel


def _get(holder: object, camel: str) -> Any:
    return as_object(holder).get(_key(as_object(holder), camel))


def _response(event: JsonObject) -> JsonObject:
    return as_object(event.get("response")) or event  # Code Assist wraps each chunk


def _candidate(event: JsonObject) -> JsonObject:
    return next(iter(as_objects(_response(event).get("candidates"))), {})


def _parts(event: JsonObject) -> list[JsonObject]:
    return as_objects(as_object(_candidate(event).get("content")).get("parts"))


def _with(event: JsonObject, parts: list[JsonObject], *, ends: bool = True) -> JsonObject:
    candidate = _candidate(event) | {"content": {"role": "model", "parts": parts}}
    response = _response(event) | {"candidates": [candidate if ends else without(candidate, "finishReason")]}
    return as_object(replaced(event, ("response",) if "response" in event else (), response))


class _GeminiSplicer(Splicer):
    def __init__(self) -> None:
        super().__init__()
        self._showed_text = False

    @override
    def start_round(self, own: Collection[str]) -> None:
        super().start_round(own)
        self._hid = False
        self._signature = None
        self._gap = PARAGRAPH if self._showed_text else ""

    @override
    def feed(self, event: JsonObject) -> list[JsonObject]:
        parts, ends = _parts(event), "finishReason" in _candidate(event)
        self.ended |= ends
        shown = self.visible(parts)
        if not (self._hid or (self.holds_end and self.ended)):
            return [event if shown == parts else _with(event, shown)]
        if self.ended:
            self.closing.append(_with(event, [{"text": ""}]) if parts else event)
        return [_with(event, shown, ends=False)] if any(part != {"text": ""} for part in shown) else []

    def visible(self, parts: Sequence[JsonObject]) -> list[JsonObject]:
        """Only the first of several calls is signed, so its signature passes to the first that the client gets."""
        shown = []
        for part in parts:
            if as_object(part.get("functionCall")).get("name") in self.own:
                self._hid, self._signature = True, self._signature or part.get(_SIGNATURE)
            elif "functionCall" in part and self._signature:
                shown.append({_SIGNATURE: self._signature} | part)
                self._signature = None
            elif part.get("text") and not part.get("thought") and _SIGNATURE not in part:
                shown.append(part | {"text": self._gap + part["text"]})
                self._gap, self._showed_text = "", True
            else:
                shown.append(part)
        return shown

    @override
    def close(self, note: str) -> list[JsonObject]:
        if not (note and self.closing):
            return self.closing
        return [_with(self.closing[0], [{"text": self._gap + note}]), *self.closing[1:]]
