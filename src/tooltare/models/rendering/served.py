"""The rendering of a model whose server will apply its chat template on request, as llama.cpp does.

The template is measured once, on a few tiny conversations. What it makes of the tools is read once for each new set.
"""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, as_text
from tooltare.models.prompt import Definition, MessageStart, Prompt, ToolCall, ToolResult
from tooltare.models.rendering.template import Cost, Rendering

if TYPE_CHECKING:
    from tooltare.models.model import Model

# Only sums can be measured, since a template takes no message alone. These parts of them are fixed.
USER_FRAME = 5
RESULT_FRAME = 4
_MARK = "zqmark"
_MARKS = re.compile(rf"{_MARK}\d+")


@dataclass(frozen=True)
class Frames:
    """The tokens that a template adds around the text of each part of a request."""

    request: int
    system: int
    assistant: int
    tools: int  # once, before and after all of them
    call: int  # with the message that holds its result
    calls: int  # once for the calls of one message
    spaces_arguments: bool  # it writes a call's arguments again, with spaces


class ChatTemplate:
    """One server's template. `render` gives the prompt for messages and tools, and `count` that prompt's tokens."""

    def __init__(
        self, render: Callable[[list[JsonObject], list[JsonObject]], str], count: Callable[[str], int]
    ) -> None:
        self._render, self._count = render, count
        self._texts: dict[str, str] = {}
        self.between_tools = ""  # what each text of `text_of` has besides the tool

    @cached_property
    def frames(self) -> Frames | None:
        """None if the template refuses these conversations."""
        try:
            return self._measure()
        except TooltareError:
            return None

    def learn(self, tools: Sequence[Definition]) -> None:
        """Have the new tools rendered between numbered marks, and cut the prompt at the marks."""
        new = {_key(tool): tool for tool in tools if _key(tool) not in self._texts}
        if not new:
            return
        listed = [_marked(0), _marked(1)]
        for number, tool in enumerate(new.values(), 2):
            listed += [_function(tool.name, tool.description, tool.schema), _marked(number)]
        pieces = _MARKS.split(self._render([_said("user")], listed))[1:-1]
        if len(pieces) == len(new) + 1:
            self.between_tools = pieces[0]
            self._texts.update(zip(new, pieces[1:], strict=True))

    def text_of(self, tool: Definition) -> str | None:
        return self._texts.get(_key(tool))

    def _measure(self) -> Frames:
        def tokens(messages: list[JsonObject], tools: int = 0) -> int:
            if not (prompt := self._render(messages, [_marked(number) for number in range(tools)])):
                raise TooltareError("The model's server did not apply its template.")
            return self._count(prompt)

        user, system = _said("user"), _said("system")
        bare, with_system = tokens([user]), tokens([system, user])
        one_tool, two_tools = tokens([system, user], 1), tokens([system, user], 2)
        assistant = tokens([user, _said("assistant"), user]) - bare - 2 - USER_FRAME
        one_call, two_calls = (tokens([system, user, *_calls(count)], 1) for count in (1, 2))
        call = two_calls - one_call
        spaces = '"k": "v"' in self._render([user, *_calls(1)], [_marked(0)])
        call_text = f"{_MARK}0" + (json.dumps({"k": "v"}) if spaces else as_text({"k": "v"}))
        return Frames(
            request=bare - 1 - USER_FRAME,
            system=with_system - bare - 1,
            assistant=assistant,
            tools=one_tool - with_system - (two_tools - one_tool),
            call=call - (self._count(call_text) - self._count("")) - 1 - RESULT_FRAME,
            calls=one_call - one_tool - call - assistant,
            spaces_arguments=spaces,
        )


class ServedRendering(Rendering):
    def __init__(self, model: "Model", prompt: Prompt, template: ChatTemplate, frames: Frames) -> None:
        super().__init__(model, prompt)
        self._template, self._frames = template, frames
        template.learn(prompt.tools)

    @property
    def checked(self) -> bool:
        return all(self._template.text_of(tool) for tool in self.prompt.tools)

    def request(self) -> Cost:
        return Cost(frame=self._frames.request)

    def tool_preamble(self) -> Cost:
        return Cost(frame=self._frames.tools)

    def definition(self, tool: Definition) -> Cost:
        text = self._template.text_of(tool)
        return Cost(text, -self.model.count(self._template.between_tools)) if text else super().definition(tool)

    def turn(self, turn: MessageStart) -> Cost:
        if turn.role == "assistant":
            return Cost(frame=0 if turn.continues else self._frames.assistant)
        return Cost(frame={"user": USER_FRAME, "tool": 0}.get(turn.role, self._frames.system))

    def call(self, call: ToolCall) -> Cost:
        arguments = call.arguments
        if self._frames.spaces_arguments:
            with suppress(ValueError):
                arguments = json.dumps(json.loads(arguments), ensure_ascii=False)
        return Cost(call.name + arguments, self._frames.call + self._frames.calls // call.batch)

    def result(self, result: ToolResult) -> Cost:
        return Cost(result.text, RESULT_FRAME)


def _key(tool: Definition) -> str:
    return as_text([tool.name, tool.description, tool.schema])


def _function(name: str, description: str, schema: object) -> JsonObject:
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema or {}}}


def _marked(number: int) -> JsonObject:
    return _function(f"{_MARK}{number}", "a", {"type": "object", "properties": {"k": {"type": "string"}}})


def _said(role: str) -> JsonObject:
    """A message of one token."""
    return {"role": role, "content": "a"}


def _calls(count: int) -> list[JsonObject]:
    """A message with this many calls, and their results of one token each. Mistral takes only ids of nine letters."""
    ids = [f"call0000{number}" for number in range(count)]
    function = {"name": f"{_MARK}0", "arguments": as_text({"k": "v"})}
    calls = [{"id": call_id, "type": "function", "function": function} for call_id in ids]
    results = [_said("tool") | {"tool_call_id": call_id} for call_id in ids]
    return [{"role": "assistant", "content": "", "tool_calls": calls}, *results]
