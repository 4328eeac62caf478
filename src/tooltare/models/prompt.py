"""A request of any model API as one neutral value: what reaches the model, in the order it reads it."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

type Api = Literal["anthropic", "chat", "responses", "gemini"]
# `developer` text has the authority of `system`, but is one of the messages.
type Role = Literal["system", "developer", "user", "assistant", "tool"]

TOOL_NAME = re.compile(r"[\w.:-]{1,128}")
MALFORMED = "(malformed name)"


@dataclass(frozen=True, slots=True)
class Definition:
    """A tool that the request offers."""

    name: str
    description: str = ""
    schema: Any = None
    namespace: str = ""
    deferred: bool = False  # sent, but kept from the model until a search loads it
    hosted: str = ""  # the type of a tool that the provider defines, whose text is not in the request
    grammar: str = ""  # a free-form tool's input format


@dataclass(frozen=True, slots=True)
class Namespace:
    """The heading of a group of tools."""

    name: str
    description: str = ""


@dataclass(frozen=True, slots=True)
class MessageStart:
    """The start of a message."""

    role: Role
    continues: bool = False  # the message before it has the same role


@dataclass(frozen=True, slots=True)
class Text:
    role: Role
    text: str


@dataclass(frozen=True, slots=True)
class Reasoning:
    text: str  # often a summary or nothing, beside an encrypted form that the provider opens
    spent: bool = False  # the user has spoken since, which is when most models drop it


@dataclass(frozen=True, slots=True)
class Media:
    """An image, document or sound. Its base64 is never text to the model."""

    kind: Literal["image", "document", "audio"]
    data: str = field(default="", repr=False)  # base64, or the address of a file held elsewhere
    low_detail: bool = False


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    namespace: str = ""
    arguments: str = ""  # JSON, or a free-form tool's text
    batch: int = 1  # how many calls were made side by side


@dataclass(frozen=True, slots=True)
class ToolResult:
    id: str
    text: str
    error: bool = False
    media: tuple[Media, ...] = ()
    name: str = ""  # of the call that it answers, where the request holds that call
    namespace: str = ""


type Block = Definition | Namespace | MessageStart | Text | Reasoning | Media | ToolCall | ToolResult


@dataclass(frozen=True)
class Prompt:
    """All that a request gives the model to read, and the settings that change how much that is."""

    api: Api
    model: str
    blocks: tuple[Block, ...]
    max_output: int | None = None
    context_window: int | None = None  # where the request chooses one, as Ollama's can
    forced: bool = False  # the model must call a tool
    thinking: str = ""  # the kind of extended thinking that is on
    keeps_reasoning: bool = False  # the request asks that none be dropped
    output_schema: Any = None
    stored: bool = False  # it continues from a history or cache that the provider holds
    unmodelled: tuple[str, ...] = ()  # its settings that change the provider's own text, by an amount not known here

    @property
    def tools(self) -> list[Definition]:
        return [block for block in self.blocks if isinstance(block, Definition)]

    @property
    def calls(self) -> list[ToolCall]:
        return [block for block in self.blocks if isinstance(block, ToolCall)]

    @property
    def results(self) -> list[ToolResult]:
        return [block for block in self.blocks if isinstance(block, ToolResult)]

    def name_of(self, call: ToolCall) -> str:
        """The call's name, if it is safe to store: a model that garbles a call can put its arguments in the name."""
        sound = not call.name or TOOL_NAME.fullmatch(call.name) or any(tool.name == call.name for tool in self.tools)
        return call.name if sound else MALFORMED

    def said_by(self, *roles: Role) -> list[str]:
        return [block.text for block in self.blocks if isinstance(block, Text) and block.role in roles]


@dataclass(frozen=True)
class Usage:
    """The provider's own figures for one request."""

    input: int  # the whole prompt, cached or not
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    cache_write_1h: int = 0  # the part of `cache_write` that is kept for an hour, at a higher price
    tier: str = ""  # the speed or service tier as the provider names it, such as `fast`, `priority` or `flex`
    others: "tuple[BilledRequest, ...]" = ()


@dataclass(frozen=True)
class BilledRequest:
    """A request that was billed with a turn but is not its window: an advisor's, a compaction, or an earlier round."""

    model: str  # empty for the turn's own
    usage: Usage


@dataclass(frozen=True)
class Reply:
    """What the provider answered to one request."""

    model: str = ""
    usage: Usage | None = None
    calls: tuple[ToolCall, ...] = ()
    error: str | None = None
    text: str = ""  # what the model said, without its reasoning
