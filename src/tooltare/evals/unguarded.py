"""Keeping writes from the servers that no guard stands before, such as remote ones and a client's connectors.

The client talks to those itself, so the last place to stop a call is the model's reply. The client is not given
that reply, and the trial ends there.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from tooltare.clients.labels import LISTING
from tooltare.clients.markers import Markers
from tooltare.evals.monitor import calls_in
from tooltare.gateway.trial import TrialCall, TrialGuard
from tooltare.jsondata import JsonObject
from tooltare.measure.itemise import itemise
from tooltare.models.prompt import Reply
from tooltare.settings import Settings
from tooltare.tools.catalog import Catalog, tools_of
from tooltare.tools.names import RESERVED_SERVER, identifier
from tooltare.tools.rules import Rules
from tooltare.tools.tool import Listing, Risk


@dataclass(frozen=True)
class ClientServers:
    """A client's servers in one launch, by the names of their entries."""

    names: Collection[str]
    wrapped: Collection[str]  # the launch puts these behind the guard
    gateways: Collection[str]  # these are tooltare's gateway, which applies the guard itself
    others: Catalog  # the tools of the rest, as far as they could be listed


@dataclass
class UnguardedCalls:
    """Decides whether a reply may reach the client. A server counts as guarded only once its guard has said so."""

    guard: TrialGuard
    markers: Markers
    servers: ClientServers
    lane: Rules  # the tools that the variant keeps
    held: list[TrialCall] = field(default_factory=list)  # the calls of the reply that was withheld
    needs_live: bool = False  # the agent was cut off in the middle of work that it could have gone on with

    def check(self, request: JsonObject, path: str, reply: Reply) -> str | None:
        """Why the reply must be withheld, or None."""
        if self.guard.live:
            return None
        if reply == Reply():
            self.needs_live = True
            return "a reply could not be read, so it might have held a write"
        calls = [c for call in reply.calls for c in calls_in(call, self.markers, self.servers.names, "held")]
        risky = [call for call in self.among(calls) if not self._is_read_only(call)]
        runs_any = any(map(self.markers.may_call_any, reply.calls))
        if not risky and not runs_any:
            return None
        offered = self._offered(request, path)
        if runs_any and (open_to := sorted(offered.keys() - self._guarded())):
            self.needs_live = True
            return f"its code could have called any tool of {open_to[0]}, which only --live allows"
        if not (risky := [call for call in risky if call.server in offered or not self._is_absent(call.server)]):
            return None
        self.held = [call for call in self.among(calls) if self._has_tool(call, offered)]
        if possible := [call for call in risky if call in self.held]:
            self.needs_live = True
            return f"it stopped at {possible[0].name}, which only --live makes, or `read` under [risk] if it only reads"
        return f"it called {risky[0].name}, which it does not have"

    def among(self, calls: Iterable[TrialCall]) -> list[TrialCall]:
        """Those of these calls that go to an unguarded server."""
        guarded = self._guarded()
        return [call for call in calls if call.server and call.server not in guarded]

    def _guarded(self) -> set[str]:
        announced = self.guard.guarded_servers()
        return announced | set(self.servers.gateways if RESERVED_SERVER in announced else ())

    def _is_read_only(self, call: TrialCall) -> bool:
        """A tool that could not be listed is read-only only if `[risk]` says so."""
        unlisted = Listing(call.server, ({"name": call.tool},))
        tools = self.servers.others.resolve(call.name) or tools_of(
            unlisted, identifier(call.server), Settings(risk=self.guard.risk)
        )
        return bool(tools) and all(tool.risk == Risk.READ for tool in tools)

    def _is_absent(self, server: str) -> bool:
        """Whether a server that the request does not show is surely not there, so that the client will say so.

        A wrapped server that never announced itself was not started. In a client that marks no tool as an MCP
        server's, any made-up name with `_` in it reads as an unknown server's.
        """
        return server in self.servers.wrapped or (not self.markers.prefix and server not in self.servers.names)

    def _offered(self, request: JsonObject, path: str) -> dict[str, set[str]]:
        """The tools that the client shows of each server. It may show only the server's name."""
        offered: dict[str, set[str]] = {}
        for item in itemise(request, path=path, servers=self.servers.names).items:
            if item.category in ("mcp_tools", "deferred_listing") and item.source != self.markers.client:
                offered.setdefault(item.source, set()).update({item.name} - {LISTING})
        return offered

    def _has_tool(self, call: TrialCall, offered: dict[str, set[str]]) -> bool:
        tools = offered.get(call.server)
        return call.tool in tools if tools else tools is not None and self.lane.matches(call.server, call.tool)


def behind_gateway(call: TrialCall) -> TrialCall:
    """The call that a remote gateway was asked to make, or else the call itself."""
    name, arguments = call.arguments.get("name"), call.arguments.get("args")
    if call.tool not in (risk.call_tool for risk in Risk) or not isinstance(name, str) or "." not in name:
        return call
    server, _, tool = name.partition(".")
    return replace(call, server=server, tool=tool, arguments=arguments if isinstance(arguments, dict) else {})
