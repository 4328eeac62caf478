"""What a stretch of a prompt belongs to."""

from dataclasses import dataclass
from typing import Literal

type Category = Literal[
    "system",
    "builtin_tools",
    "mcp_tools",
    "deferred_listing",
    "mcp_instructions",
    "instructions",
    "skills",
    "agents",
    "scaffolding",
    "messages",
    "tool_results",
    "unattributed",
]

UNRECOGNISED = "(unrecognised)"
LISTING = "(listing)"  # the words around the entries of a list


@dataclass(frozen=True, slots=True)
class Label:
    category: Category
    source: str
    name: str


@dataclass(frozen=True, slots=True)
class Item:
    """One line of a bill: all the tokens of a request that have the same label."""

    category: Category
    source: str  # a server, a file's path, the client or a role
    name: str
    tokens: int


@dataclass(frozen=True, slots=True)
class Span:
    label: Label
    text: str
