"""A copy of one request and its reply, as it crosses the pipe to the worker."""

import msgspec

from tooltare.clients.registry import terminal_clients
from tooltare.store.turns import FitFigures, RecordedTurn

# Providers refuse requests over 32 MB. A larger body is relayed, but no copy of it is kept.
MAX_BODY_BYTES = 64 * 2**20

# Each in order of preference.
SESSION_HEADERS = tuple(name for client in terminal_clients() for name in client.session_headers)
AGENT_HEADERS = tuple(name for client in terminal_clients() for name in client.agent_headers)
KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")


class Body(msgspec.Struct, frozen=True):
    data: bytes
    encoding: str = ""  # its `Content-Encoding`


class CapturedRound(msgspec.Struct, frozen=True):
    """A request and its reply that `fit` kept from the client."""

    request: Body
    reply: Body


class CapturedExchange(msgspec.Struct, frozen=True, kw_only=True):
    time: float
    path: str  # without the query, where Gemini allows a key
    session: str = ""
    agent: str = ""
    traceparent: str = ""  # the request's header, if it has one
    keys: tuple[str, ...] = ()  # to strike from kept bodies, where an error or a tool may have echoed them
    request: Body  # as the upstream got it
    status: int
    reply: Body
    original: Body | None = None  # under `fit`, the request as the client sent it
    rounds: tuple[CapturedRound, ...] = ()  # under `fit`, the rounds before this request
    ceiling: int | None = None  # under `fit`, the context window that it worked to
    unused: bool = False  # under `fit`, a reply to a question or a reminder that the client will not get


class Origin(msgspec.Struct, frozen=True, kw_only=True):
    """What is known of a recording before its first request."""

    client: str | None = None  # set when the client was started by `record`
    lane: str | None = None
    project: str | None = None
    servers: tuple[str, ...] = ()  # MCP servers' names, for clients whose tool names don't show where they end
    upstream: str = ""  # the model's base URL
    ceiling: int | None = None  # the context window that the user gave
    client_ceiling: int | None = None  # the one in the client's own config
    keep_bodies: bool = False
    keep_days: int


class WorkerNote(msgspec.Struct, frozen=True):
    """The worker's answer: a line about a turn that it stored, or about one that it could not."""

    stored: bool
    text: str
    fit: FitFigures | None = None
    turn: RecordedTurn | None = None  # for telemetry, without its items
