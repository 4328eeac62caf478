"""One tool of one server, and how much harm it can do."""

import enum
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from tooltare.jsondata import JsonObject, as_object


class Risk(enum.IntEnum):
    """How much harm a tool can do. Each class has its own call tool, which also runs the classes below it."""

    READ = 0
    WRITE = 1
    DESTRUCTIVE = 2

    @property
    def label(self) -> str:
        return self.name.lower()

    @property
    def call_tool(self) -> str:
        """The gateway tool whose ceiling this is."""
        return f"call_tool_{self.label}"

    @classmethod
    def claimed(cls, definition: Mapping[str, Any]) -> "Risk":
        """What a server's annotations say, with the specification's defaults: destructive unless stated."""
        hints = definition.get("annotations")
        if not isinstance(hints, dict):
            return cls.DESTRUCTIVE
        if hints.get("readOnlyHint") is True:
            return cls.READ
        return cls.WRITE if hints.get("destructiveHint") is False else cls.DESTRUCTIVE


@dataclass(frozen=True, eq=False)
class Tool:
    """One tool that a server lists, with its id for the model and its risk class. Compared by identity."""

    server: str  # as the config spells it
    name: str  # as the server spells it
    id: str  # `server.tool` in Python identifiers: what the model writes
    risk: Risk
    definition: JsonObject  # the server's `tools/list` entry, with any `[descriptions]` text in place

    @property
    def module(self) -> str:
        """The server's name as the model writes it."""
        return self.id.partition(".")[0]

    @property
    def function(self) -> str:
        """The tool's own name as the model writes it."""
        return self.id.partition(".")[2]

    @property
    def description(self) -> str:
        text = self.definition.get("description")
        return text if isinstance(text, str) else ""

    @property
    def input_schema(self) -> JsonObject:
        schema = self.definition.get("inputSchema")
        return schema if isinstance(schema, dict) else {"type": "object"}

    @property
    def output_schema(self) -> JsonObject | None:
        schema = self.definition.get("outputSchema")
        return schema if isinstance(schema, dict) else None

    @cached_property
    def digest(self) -> str:
        """Changes whenever the tool's server, name or definition does."""
        return hashlib.blake2b(msgspec.json.encode([self.server, self.definition]), digest_size=16).hexdigest()


def names_with_default(schema: JsonObject) -> set[str]:
    """The properties that a server fills in when they are left out, even if it lists them as required."""
    return {name for name, field in as_object(schema.get("properties")).items() if "default" in as_object(field)}


def definition_hash(definition: JsonObject) -> str:
    """The same for any order of keys, since some servers shuffle them at each start."""
    return hashlib.blake2b(msgspec.json.encode(definition, order="sorted"), digest_size=16).hexdigest()


class ToolChange(msgspec.Struct, frozen=True):
    """A tool whose definition is not the one that was first seen, or that the user last accepted."""

    tool: str  # as the server spells it
    was: Risk
    now: Risk  # what the server claims now; never above `was`, since a rise needs no consent

    def is_held(self, risk: Risk | None) -> bool:
        """Whether the tool, whose class is `risk`, is kept above its claim by this change and not by `[risk]`."""
        return risk == self.was > self.now

    def __str__(self) -> str:
        return f"{self.tool} ({self.was.label} to {self.now.label})"


@dataclass(frozen=True)
class Listing:
    """One server's tool definitions and instructions."""

    server: str
    tools: tuple[JsonObject, ...]
    instructions: str = ""
    changes: tuple[ToolChange, ...] = ()  # no tool's class drops below its `was`
