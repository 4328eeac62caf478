"""The interface that each API implements, and editing JSON by path. No method changes its arguments."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from tooltare.jsondata import JsonObject, as_object, as_objects, as_string
from tooltare.models.fields import content
from tooltare.models.model import Model
from tooltare.models.prompt import Api, Role, ToolCall

type JsonPath = tuple[str | int, ...]

# Between the text of a hidden round, which a stream has already shown, and the text of the next round.
PARAGRAPH = "\n\n"
_NOT_FOR_QUESTIONS = (
    *("stream", "stream_options", "thinking", "reasoning", "reasoning_effort", "context_management"),
    *("stop", "stop_sequences", "mcp_servers", "plugins", "web_search_options"),
    *("tool_choice", "parallel_tool_calls", "toolConfig", "tool_config"),
)


@dataclass(frozen=True, slots=True)
class Slot:
    """A place in a message that may be read or replaced: a text, a call's arguments, or a tool's result."""

    kind: Literal["text", "call", "result"]
    path: JsonPath
    value: Any
    role: Role = "user"
    id: str = ""
    name: str = ""
    namespace: str = ""
    fixed: bool = False  # it is signed, or it loads tools, so it can't be cleared
    free_form: bool = False  # the arguments are plain text, and not JSON

    @property
    def tool(self) -> str:
        return tool_key(self.name, self.namespace)


@dataclass(frozen=True, slots=True)
class WireTool:
    """A tool as the request spells it."""

    definition: JsonObject
    group: JsonObject | None = None  # the namespace that holds it


@dataclass(frozen=True, slots=True)
class OwnResult:
    """The answer to a call of an own tool. `loads` names the deferred tools that the provider should now show."""

    call: Slot
    value: Any
    loads: tuple[str, ...] = ()


def tool_key(name: str, namespace: str) -> str:
    """What tells a tool from the others in its request."""
    return name if namespace in ("", "functions") else f"{namespace}.{name}"


def replaced(value: Any, path: JsonPath, new: object) -> Any:
    """A copy of `value` with `new` at `path`."""
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new) if path[1:] else new
    return copy


def without(value: JsonObject, *keys: str) -> JsonObject:
    return {key: entry for key, entry in value.items() if key not in keys}


def text_slots(value: object, path: JsonPath, role: Role) -> Iterator[Slot]:
    """The texts in a message's content, which is a string or a list of parts."""
    if isinstance(value, str):
        yield Slot("text", path, value, role)
    for at, part in enumerate(value if isinstance(value, list) else ()):
        if isinstance(text := as_object(part).get("text"), str) and not part.get("thought"):
            yield Slot("text", (*path, at, "text"), text, role)


class Splicer(ABC):
    """Joins the streamed replies of a turn's rounds into one stream, without the calls to own tools."""

    def __init__(self) -> None:
        self.own: Collection[str] = ()
        self.holds_end = False  # another round may follow, although this one calls no own tool
        self.ended = False  # the model has finished this round's reply
        self.complete = False  # no more events of this round will come
        self.closing: list[JsonObject] = []  # the events that end the reply, held while another round may follow

    def start_round(self, own: Collection[str]) -> None:
        self.own, self.ended, self.complete, self.closing = own, False, False, []

    @abstractmethod
    def feed(self, event: JsonObject) -> list[JsonObject]:
        """The events to forward now. One that needs no change is returned itself."""

    def add_call(self, call: ToolCall) -> None:
        """Have the reply, whose end is held, end with this call. For a dialect that `adds_calls`."""
        raise NotImplementedError

    @abstractmethod
    def close(self, note: str) -> list[JsonObject]:
        """End the stream, since no round follows. `note` is text to add, if there is no other call."""


class Dialect(ABC):
    """The edits that `fit` makes, as one API spells them."""

    api: ClassVar[Api]
    paths: ClassVar[tuple[str, ...]]  # how the paths of its requests end
    messages_key: ClassVar[str] = "messages"
    system_keys: ClassVar[tuple[str, ...]] = ()
    takes_system_text: ClassVar[bool] = False  # a plain string will do under its first system key
    names_events: ClassVar[bool] = False  # each event of a stream has an `event:` line
    adds_calls: ClassVar[bool] = False  # a call that the model wrote as text can be added to its reply
    lists_loaded_tools: ClassVar[bool] = True  # a tool that is loaded late stands in `tools`, and not in a message

    @abstractmethod
    def role(self, message: JsonObject) -> Role: ...

    @abstractmethod
    def slots(self, message: JsonObject) -> Iterator[Slot]:
        """In order. Calls that the provider runs itself, and their results, are left out."""

    def system_slots(self, system: object) -> Iterator[Slot]:
        return text_slots(system, (), "system")

    def result_text(self, value: object) -> str:
        return "\n".join(filter(None, (as_string(part.get("text")) for part in content(value))))

    def result_value(self, old: object, text: str) -> object:
        """What stands in place of the result `old` to say `text`."""
        return text

    def has_media(self, value: object) -> bool:
        return any("text" not in part for part in content(value))

    def wire_tools(self, tools: object) -> list[WireTool]:
        return [WireTool(tool) for tool in as_objects(tools)]

    def tool_list(self, tools: Sequence[WireTool], offered: Sequence[WireTool]) -> list[JsonObject]:
        """The value of `tools` that sends these tools. `offered` are all of the client's."""
        return [tool.definition for tool in tools]

    @abstractmethod
    def own_tool(self, name: str, description: str, schema: JsonObject) -> WireTool: ...

    def described(self, tool: WireTool, addition: str) -> WireTool:
        """The tool with more text in its description."""
        old = as_string(tool.definition.get("description"))
        return WireTool(tool.definition | {"description": f"{old}{PARAGRAPH}{addition}"}, tool.group)

    def chosen_tools(self, body: JsonObject) -> list[str]:
        """The names that `tool_choice` gives, which the request must define."""
        choice = as_object(body.get("tool_choice"))
        entries = [choice, *as_objects((as_object(choice.get("allowed_tools")) or choice).get("tools"))]
        return [as_string(as_object(e.get("function") or e.get("custom") or e).get("name")) for e in entries]

    def forbids_calls(self, body: JsonObject) -> bool:
        choice = body.get("tool_choice")
        return "none" in (choice, as_object(choice).get("type"))

    def user_message(self, text: str) -> JsonObject:
        return {"role": "user", "content": text}

    def model_message(self, text: str) -> JsonObject:
        return {"role": "assistant", "content": text}

    def question_options(self, body: JsonObject, model: Model, limit: int, *, logprobs: bool) -> JsonObject:
        """The top-level fields of a short request without tools, for one whole reply.

        The client's other fields stay, since they may say where a request may go and whether it may be stored.
        """
        kept = without(body, *_NOT_FOR_QUESTIONS)
        return kept | self.with_output_limit(kept, limit) | {"temperature": 0}

    def first_logprobs(self, reply: JsonObject) -> dict[str, float]:
        """The log probabilities of the likeliest first tokens of a whole reply, where it has them."""
        return {}

    def wants_several_replies(self, body: JsonObject) -> bool:
        return False

    @abstractmethod
    def with_output_limit(self, body: JsonObject, limit: int) -> JsonObject:
        """The top-level fields that change for the limit to be `limit`."""

    def can_defer(self, model: Model) -> bool:
        """Whether the provider can load a tool in the middle of a conversation, which keeps the prefix."""
        return False

    def loading_messages(self, tools: Sequence[WireTool], search: str, call_id: str) -> list[JsonObject]:
        """Messages that load deferred tools although the model did not ask. `search` names the search tool."""
        raise NotImplementedError

    def with_found_tools(self, result: Slot, tools: Sequence[WireTool], *, deferred: bool) -> object:
        """The result of the client's own tool search, with these held-back tools added."""
        return result.value

    @abstractmethod
    def result_messages(self, results: Sequence[OwnResult]) -> list[JsonObject]: ...

    def without_echo(self, message: JsonObject, said: Sequence[JsonObject]) -> JsonObject | None:
        """A message of the client less what it repeats of `said`, a hidden round that was partly streamed to it."""
        return message

    @abstractmethod
    def said(self, events: Sequence[JsonObject], *, streamed: bool) -> list[JsonObject]:
        """The messages that stand for a reply in the history. A reply that was not streamed is one event."""

    @abstractmethod
    def without_own_calls(self, reply: JsonObject, own: Collection[str], note: str) -> JsonObject:
        """A whole reply for the client. `note` is text to add, if there is no other call."""

    def with_call(self, reply: JsonObject, call: ToolCall) -> JsonObject:
        """A whole reply with this call in place of its text. For a dialect that `adds_calls`."""
        raise NotImplementedError

    @abstractmethod
    def splicer(self) -> Splicer: ...

    def error_event(self, error: JsonObject) -> JsonObject:
        """The event that ends an open stream with this error."""
        return {"error": error}
