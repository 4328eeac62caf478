"""What the gateway and a worker say to each other."""

from typing import Literal

import msgspec


class Tagged(msgspec.Struct, frozen=True, tag=True):
    pass


class RunScript(Tagged, frozen=True):
    code: str
    tools: dict[str, list[str]]  # by server
    literals: dict[str, str]  # text to replace in the script's strings
    aliases: dict[str, str]  # names in the code that spell a tool as a client does, and the tools' ids
    arguments: str  # JSON, for the function of a saved script
    may_write: bool  # if so, background jobs are given time to finish


class CallReply(Tagged, frozen=True):
    number: int
    fields: dict[str, memoryview]  # those of a ToolResult, still as JSON
    as_text: bool = False


class Verdict(Tagged, frozen=True):
    """The answer to `Planned`."""

    may_run: bool


type WorkerInput = RunScript | Verdict | CallReply


class ScriptEnd(msgspec.Struct, frozen=True):
    cause: Literal["done", "time", "output", "engine"]
    detail: str = ""


class WorkerOutput(Tagged, frozen=True):
    """All that happened in the worker since its last report."""

    events: str  # a JSON array of `GuestEvent`, written by code that a script can tamper with
    stdout: str
    stderr: str
    ending: ScriptEnd | None


class ToolUse(msgspec.Struct, frozen=True):
    """A tool's call or import, as it is written in the source."""

    line: int
    tool: str
    certain: bool  # it will be reached, and an error in it would end the script
    looped: bool = False  # that holds only if a loop around it has items
    awaited: bool = False
    keywords: list[str] = []
    complete: bool = False  # it has no other arguments than those
    dropped: bool = False  # nothing is done with its coroutine


class Planned(Tagged, frozen=True):
    uses: list[ToolUse]


class CallRequest(Tagged, frozen=True):
    number: int
    tool: str
    arguments: msgspec.Raw  # [positional, keywords], left as JSON so that its numbers keep their digits
    as_text: bool  # the script asked for the result's exact text
    sources: tuple[int, ...] = ()  # the numbers of the calls whose results are among the arguments, in their order


class CancelRequest(Tagged, frozen=True):
    number: int


class MediaBlock(msgspec.Struct, frozen=True, rename="camel"):
    type: Literal["image", "audio"]
    data: str
    mime_type: str


class Finished(Tagged, frozen=True):
    value: str
    media: list[MediaBlock]
    cut_off: list[int]  # the line that each unfinished background job had reached
    failed_jobs: "list[Raised]"


class Raised(Tagged, frozen=True):
    text: str
    lines: list[int]  # innermost first
    tool: str  # whose error it is, if any
    cut_off: list[int] = []  # as in `Finished`


type GuestEvent = Planned | CallRequest | CancelRequest | Finished | Raised
