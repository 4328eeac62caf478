"""Everything that `tooltare.toml` can say, as frozen values.

`${VAR}` references stay unexpanded here, so that settings can be written back without their secrets.
"""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

Mode = Literal["search", "direct"]
MaskKind = Literal["email", "phone", "card", "iban", "secret"]
Patterns = tuple[str, ...]
Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(gt=0)]
Seconds = Annotated[float, Meta(gt=0)]


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """One table of the file."""


class OAuth(Section, frozen=True):
    grant: Literal["browser", "client_credentials"] = "browser"
    client_id: str | None = None
    client_secret: str | None = None
    client_metadata_url: str | None = None
    issuer: str | None = None
    scope: str | None = None
    callback_port: Count = 0


class Server(Section, frozen=True):
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    unset_env: tuple[str, ...] = ()  # variables that it does not inherit
    cwd: str | None = None
    url: str | None = None
    transport: Literal["http", "sse"] | None = None
    headers: dict[str, str] = {}
    proxy: str | None = None
    ca_file: str | None = None
    oauth: OAuth | None = None
    enabled: bool = True
    project: str | None = None  # served only when the working folder is this one or below it
    start_timeout: Seconds = 60  # a first `npx` or `uvx` start downloads the server
    call_timeout: Seconds | None = None  # the client has its own, and its cancellation is relayed
    idle_timeout: Seconds | None = None  # a running server may hold state
    stateful: bool = False  # among replicas, a call is refused once if the last one went to another replica

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("A server needs either `command` or `url`")


class RiskRules(Section, frozen=True):
    read: Patterns = ()
    write: Patterns = ()
    destructive: Patterns = ()


class SearchSettings(Section, frozen=True):
    semantic: bool = True
    model: str | None = None  # a folder that holds the embedding model


class ScriptSettings(Section, frozen=True):
    enabled: bool = True
    timeout: Seconds = 30  # the script's own computing; waiting for a tool or the user is not counted
    memory_mb: Positive = 1024
    max_calls: Positive = 1000
    max_concurrent_calls: Positive = 16
    max_output_chars: Positive = 10_000_000


class ResultSettings(Section, frozen=True):
    max_chars: Count = 20_000
    keep_hours: Seconds = 24
    max_stored_mb: Positive = 1024


class PrivacySettings(Section, frozen=True):
    mask: tuple[MaskKind, ...] = ()


class HistorySettings(Section, frozen=True):
    keep_days: Positive = 90


class StoreSettings(Section, frozen=True):
    url: str | None = None  # of the Redis that replicas share; without it, all state is local


class FitSettings(Section, frozen=True):
    keep: Patterns = ()  # always sent, beside the client's file and shell tools
    clear_results: bool = True
    ask: bool = True  # ask a small model which tools its first message needs
    remind: bool = True  # ask an open model again when it leaves out a call


class AccessToken(Section, frozen=True):
    token: str
    lane: str | None = None


class HttpSettings(Section, frozen=True):
    tokens: dict[str, AccessToken] = {}
    roots: tuple[str, ...] = ()
    allowed_hosts: tuple[str, ...] = ()
    allowed_origins: tuple[str, ...] = ()


class Lane(Section, frozen=True):
    """A key that is left out keeps everything."""

    tools: Patterns | None = None
    pin: Patterns = ()
    builtins: tuple[str, ...] | None = None
    skills: tuple[str, ...] | None = None
    instructions: str | None = None
    mode: Mode | None = None
    results: ResultSettings | None = None


class Settings(Section, frozen=True):
    enabled: bool = True
    mode: Mode = "search"
    deny: Patterns = ()
    pin: Patterns = ()
    servers: dict[str, Server] = {}
    risk: RiskRules = RiskRules()
    descriptions: dict[str, str] = {}
    lanes: dict[str, Lane] = {}
    search: SearchSettings = SearchSettings()
    scripts: ScriptSettings = ScriptSettings()
    results: ResultSettings = ResultSettings()
    privacy: PrivacySettings = PrivacySettings()
    history: HistorySettings = HistorySettings()
    fit: FitSettings = FitSettings()
    http: HttpSettings = HttpSettings()
    store: StoreSettings = StoreSettings()
