"""What the gateway and a worker say to each other."""

from typing import Any, Literal

import msgspec


class Message(msgspec.Struct, frozen=True, tag=True):
    pass


class Job(Message, frozen=True):
    code: str
    tools: dict[str, list[str]]  # by server
    literals: dict[str, str]  # text to replace in the script's strings


class CallReply(Message, frozen=True):
    number: int
    fields: dict[str, memoryview]  # those of a ToolResult, still as JSON


class Verdict(Message, frozen=True):
    """The answer to `Planned`."""

    may_run: bool


type Order = Job | Verdict | CallReply


class Ending(msgspec.Struct, frozen=True):
    cause: Literal["done", "time", "output", "engine"]
    detail: str = ""


class Report(Message, frozen=True):
    """All that happened in the worker since its last report."""

    events: str  # a JSON array of `Event`, written by code that a script can tamper with
    stdout: str
    stderr: str
    ending: Ending | None


class Use(msgspec.Struct, frozen=True):
    """A tool's call or import, as it is written in the source."""

    line: int
    tool: str
    certain: bool  # it will be reached, and an error in it would end the script
    looped: bool = False  # that holds only if a loop around it has items
    awaited: bool = False
    keywords: list[str] = []
    complete: bool = False  # it has no other arguments than those
    dropped: bool = False  # nothing is done with its coroutine


class Planned(Message, frozen=True):
    uses: list[Use]


class Call(Message, frozen=True):
    number: int
    tool: str
    positional: list[Any]
    keywords: dict[str, Any]


class Cancel(Message, frozen=True):
    number: int


class Media(msgspec.Struct, frozen=True, rename="camel"):
    type: Literal["image", "audio"]
    data: str
    mime_type: str


class Finished(Message, frozen=True):
    value: str
    media: list[Media]


class Raised(Message, frozen=True):
    text: str
    lines: list[int]  # innermost first
    tool: str  # whose error it is, if any


type Event = Planned | Call | Cancel | Finished | Raised
