"""A client's MCP servers with their tools, and tooltare's own config seen as one more client."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from tooltare import paths
from tooltare.adopt.load import user_settings
from tooltare.catalog.catalog import Catalog
from tooltare.catalog.names import RESERVED_SERVER, identifier
from tooltare.catalog.rules import Rules
from tooltare.catalog.tool import Listing, Tool
from tooltare.clients.context import Context, Switch
from tooltare.clients.registry import Client
from tooltare.clients.setup.model import Dialect, Entry, Setup
from tooltare.config.settings import Server, Settings
from tooltare.doctor.starts import Start
from tooltare.tokens.models import DEFAULT_MODEL

GATEWAY = Client(RESERVED_SERVER, "the gateway", "")


@dataclass(frozen=True)
class Served:
    entry: Entry
    tools: tuple[Tool, ...]  # those that no rule or filter removes
    pinned: frozenset[str]  # the names of those that are loaded even where the others are deferred
    instructions: str
    error: str | None
    seconds: float
    resources: int | None

    @property
    def name(self) -> str:
        return self.entry.name


def identity(server: Server) -> object:
    """Equal for two entries that reach the same server in the same way."""
    return server.command, server.args, server.env, server.url, server.headers


def served(setup: Setup, settings: Settings, starts: Mapping[str, Start]) -> Iterator[Served]:
    """`settings` holds the client's denies and pins. A server that was not started is left out."""
    denied, pins = Rules(settings.deny), Rules(settings.pin)
    for entry in setup.active:
        if (start := starts.get(entry.name)) and not denied.covers(entry.name, identifier(entry.name)):
            survey = start.survey
            listing = survey.listing or Listing(entry.name, ())
            every = Catalog.of([Listing(entry.name, listing.tools)], settings).tools
            tools = tuple(tool for tool in every if not denied.matches(tool.server, tool.name, tool.id))
            pinned = frozenset(t.name for t in tools if pins.matches(t.server, t.name, t.id) or _always_loaded(t))
            yield Served(entry, tools, pinned, listing.instructions, survey.error, survey.seconds, start.resources)


def gateway_setup(settings: Settings, config: Path | None) -> Setup:
    file = config or paths.config_file()
    own = user_settings().servers if settings.servers and not config else {}
    entries = tuple(
        Entry(name, file, "user" if own.get(name) == server else "named", ("servers", name), {}, server)
        for name, server in settings.servers.items()
    )
    dialect = Dialect(tool_prefix="{}__", defers=settings.mode == "search")
    return Setup(
        GATEWAY,
        dialect,
        Path.cwd().resolve(),
        entries,
        rules=(),
        hooks=(),
        files=(file,),
        sources=(),
        settings={},
        accepted=True,
        plugins={},
        projects=(),
        problems=(),
        doubts=(),
    )


class GatewayContext(Context):
    model = DEFAULT_MODEL

    def server_off(self, entry: Entry) -> Switch | None:
        return Switch(entry.file, (*entry.keys, "enabled"), "set", False) if entry.scope == "user" else None


def _always_loaded(tool: Tool) -> bool:
    extras = tool.definition.get("_meta")
    return isinstance(extras, dict) and extras.get("anthropic/alwaysLoad") is True
