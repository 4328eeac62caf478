"""A client's request, read into messages and tools that keep their own bytes.

A client sends nearly the same request every turn, so each message and each list of tools is read once and remembered.
"""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec
from cachetools import LRUCache
from msgspec import Raw

from tooltare.clients.labels import Span
from tooltare.clients.markers import Markers, markers_for
from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, as_string, as_text, mend
from tooltare.models.prompt import Block, Definition, Prompt, Role, Text
from tooltare.models.request import READERS, read_prompt
from tooltare.proxy.fit.apis.base import Dialect, Slot, WireTool, tool_key, without

CACHED_BYTES = 2**26  # of messages; their parsed forms take about three times as much
CACHED_TOOL_LISTS = 16
OPENING_MESSAGES = 8  # that may show which client this is

_FIELDS = msgspec.json.Decoder(dict[str, Raw])
_LIST = msgspec.json.Decoder(list[Raw] | str)


@dataclass(eq=False)
class Message:
    """One message, or the system prompt. `memo` holds what has been worked out from it."""

    raw: bytes
    value: Any
    role: Role
    slots: tuple[Slot, ...]
    blocks: tuple[Block, ...]
    memo: dict[object, Any] = field(default_factory=dict)

    @cached_property
    def pieces(self) -> tuple[Slot, ...]:
        return tuple(slot for slot in self.slots if slot.kind != "text")

    @cached_property
    def texts(self) -> tuple[Slot, ...]:
        return tuple(slot for slot in self.slots if slot.kind == "text")


@dataclass(frozen=True, slots=True)
class OfferedTool:
    key: str
    definition: Definition
    wire: WireTool
    size: int  # in bytes


@dataclass(eq=False)
class ToolList:
    """The tools of a request, by key, in the client's order."""

    raw: bytes
    tools: dict[str, OfferedTool]


@dataclass(frozen=True, slots=True)
class Piece:
    """A call's arguments or a tool's result. Its number is its place among all pieces of the conversation, from 1."""

    number: int
    slot: Slot
    message: int
    call: Slot | None  # the call itself, or the one that a result answers


@dataclass(frozen=True)
class Speaker:
    """The client that wrote a request, as far as its opening shows."""

    markers: Markers
    servers: frozenset[str]
    listed_servers: frozenset[str]  # those whose tools the request shows, if only by name

    def spans(self, message: Message) -> list[list[Span]]:
        """Each text of a message, split by where its parts came from."""
        key = ("spans", self.markers.client, self.servers)
        if key not in message.memo:
            message.memo[key] = [
                self.markers.split(Text(slot.role, slot.value), self.servers) for slot in message.texts
            ]
        spans: list[list[Span]] = message.memo[key]
        return spans

    def words(self, message: Message) -> str:
        """What the user wrote in a message, without what the client put around it."""
        if message.role != "user" or (message.pieces and self.markers.client != Markers.client):
            return ""
        key = ("words", self.markers.client)
        if key not in message.memo:
            message.memo[key] = "\n".join(filter(None, map(self.markers.user_words, self.spans(message))))
        return as_string(message.memo[key])


@dataclass
class ClientRequest:
    dialect: Dialect
    body: bytes
    envelope: dict[str, Raw] | None  # what Gemini's Code Assist puts around the request
    fields: dict[str, Raw]
    options: JsonObject  # the fields but for the messages, the system prompt and the tools
    prompt: Prompt  # of the options alone
    system_key: str
    system: Message | None
    messages: list[Message]
    offered: ToolList
    speaker: Speaker

    @cached_property
    def pieces(self) -> list[Piece]:
        pieces: list[Piece] = []
        calls: dict[str, Slot] = {}
        for at, message in enumerate(self.messages):
            for slot in message.pieces:
                if slot.kind == "call":
                    calls[slot.id or slot.name] = slot
                pieces.append(Piece(len(pieces) + 1, slot, at, calls.get(slot.id or slot.name)))
        return pieces

    def digests(self, seed: bytes) -> list[bytes]:
        """A digest of the conversation up to each message.

        It covers only what clients send again unchanged: they move cache markers, reword reminders and prune results.
        """
        chain, running = [], hashlib.blake2b(seed, digest_size=32)
        for message in self.messages:
            key = ("outline", self.speaker.markers.client)
            if key not in message.memo:
                said = [slot.value for slot in message.texts if message.role == "assistant"]
                calls = [(slot.kind, slot.id, slot.name) for slot in message.pieces]
                outline = msgspec.json.encode([message.role, self.speaker.words(message), said, calls])
                message.memo[key] = hashlib.blake2b(outline, digest_size=16).digest()
            running.update(message.memo[key])
            chain.append(running.digest())
        return chain

    def encoded(self, changes: JsonObject) -> bytes:
        """The body with these fields changed. All else keeps its bytes, and with no change so does the whole."""
        if not changes:
            return self.body
        return self.beside(self.fields | changes)

    def beside(self, fields: JsonObject) -> bytes:
        """The body of another request to the same URL."""
        if self.envelope and "model" not in self.fields:
            fields = without(fields, "model")
        return msgspec.json.encode(fields if self.envelope is None else self.envelope | {"request": fields})


class RequestReader:
    """Reads requests. Raises an error of any kind for a body whose shape is not known."""

    def __init__(self, known_servers: Collection[str]) -> None:
        self._known_servers = tuple(known_servers)
        self._messages: LRUCache[tuple[str, bytes], Message] = LRUCache(CACHED_BYTES, lambda m: len(m.raw) + 200)
        self._tool_lists: LRUCache[tuple[str, bytes], ToolList] = LRUCache(CACHED_TOOL_LISTS)
        self._speakers: LRUCache[object, Speaker] = LRUCache(4 * CACHED_TOOL_LISTS)

    def read(self, dialect: Dialect, body: bytes, path: str) -> ClientRequest:
        try:
            fields = _FIELDS.decode(body)
        except (msgspec.DecodeError, UnicodeError):
            fields = _FIELDS.decode(mend(body))  # clients written in JavaScript cut emoji in half
        envelope = None
        if "request" in fields and "contents" not in fields and dialect.api == "gemini":
            envelope, fields = fields, _FIELDS.decode(fields["request"])
        if (key := dialect.messages_key) not in fields:
            raise TooltareError(f"it has no `{key}`")
        system_key = next((key for key in dialect.system_keys if key in fields), "")
        options = {k: msgspec.json.decode(v) for k, v in fields.items() if k not in (key, system_key, "tools")}
        if envelope and "model" in envelope:
            options["model"] = msgspec.json.decode(envelope["model"])
        listed = _LIST.decode(fields[key])
        if isinstance(listed, str) and dialect.api != "responses":
            raise TooltareError(f"its `{key}` is not a list")
        raws = [msgspec.json.encode({"role": "user", "content": listed})] if isinstance(listed, str) else listed
        messages = [self.message(dialect, bytes(raw)) for raw in raws]
        system = self.system(dialect, bytes(fields[system_key])) if system_key else None
        offered = self.tools(dialect, bytes(fields.get("tools", b"[]")))
        prompt = read_prompt({"model": "", **options, key: []}, path)
        speaker = self._speaker(dialect, offered, [*filter(None, [system]), *messages[:OPENING_MESSAGES]])
        parts = (system_key, system, messages, offered, speaker)
        return ClientRequest(dialect, body, envelope, fields, options, prompt, *parts)

    def message(self, dialect: Dialect, raw: bytes) -> Message:
        if (message := self._messages.get((dialect.api, raw))) is None:
            value = msgspec.json.decode(raw, type=dict)
            blocks = _blocks(dialect, {dialect.messages_key: [value]})
            message = Message(raw, value, dialect.role(value), tuple(dialect.slots(value)), blocks)
            self._remember(dialect.api, message)
        return message

    def system(self, dialect: Dialect, raw: bytes) -> Message:
        if (message := self._messages.get((f"{dialect.api} system", raw))) is None:
            value = msgspec.json.decode(raw)
            blocks = _blocks(dialect, {dialect.system_keys[0]: value})
            message = Message(raw, value, "system", tuple(dialect.system_slots(value)), blocks)
            self._remember(f"{dialect.api} system", message)
        return message

    def tools(self, dialect: Dialect, raw: bytes) -> ToolList:
        if (found := self._tool_lists.get((dialect.api, raw))) is None:
            tools: dict[str, OfferedTool] = {}
            for wire in dialect.wire_tools(msgspec.json.decode(raw, type=list[JsonObject] | None)):
                blocks = _blocks(dialect, {"tools": dialect.tool_list([wire], ())})
                [definition] = [block for block in blocks if isinstance(block, Definition)]
                key = tool_key(definition.name, definition.namespace)
                if key in tools:
                    raise TooltareError(f"it has two tools named {key}")
                tools[key] = OfferedTool(key, definition, wire, len(as_text(wire.definition)))
            found = self._tool_lists[dialect.api, raw] = ToolList(raw, tools)
        return found

    def _remember(self, kind: str, message: Message) -> None:
        if len(message.raw) < CACHED_BYTES // 2:
            self._messages[kind, message.raw] = message

    def _speaker(self, dialect: Dialect, offered: ToolList, messages: Iterable[Message]) -> Speaker:
        opening: list[Block] = []
        for message in messages:
            if message.role == "assistant":
                break
            opening += (block for block in message.blocks if isinstance(block, Text))
        if (speaker := self._speakers.get(key := (offered, *opening))) is None:
            prompt = Prompt(dialect.api, "", (*(tool.definition for tool in offered.tools.values()), *opening))
            markers = markers_for(prompt)
            servers = markers.servers(prompt, self._known_servers)
            speaker = self._speakers[key] = Speaker(markers, servers, markers.servers(prompt))
        return speaker


def _blocks(dialect: Dialect, fields: JsonObject) -> tuple[Block, ...]:
    return READERS[dialect.api]({dialect.messages_key: [], **fields}).blocks
