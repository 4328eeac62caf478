"""Who the servers are serving, for what they ask and tell outside any one call."""

from dataclasses import dataclass, field

from tooltare.gateway.protocol.caller import Caller
from tooltare.jsondata import JsonObject

_ANY_CLIENT: JsonObject = {"elicitation": {"form": {}, "url": {}}, "sampling": {}}


@dataclass
class ClientContext:
    client: Caller = field(default_factory=Caller)  # the only client, or one that hears nothing
    owner: str = ""  # whose servers these are, where one process serves several
    # Set where many clients share the servers. A client's roots would widen what a local server lets everyone reach.
    fixed_roots: list[JsonObject] | None = None
    learned_roots: JsonObject | None = None  # a modern client's answer, kept for legacy servers

    @property
    def capabilities(self) -> JsonObject:
        """What a legacy server is told once, at its start."""
        offered = self.client.peer.capabilities if self.fixed_roots is None else _ANY_CLIENT
        return offered | ({"roots": {"listChanged": True}} if self.fixed_roots or "roots" in offered else {})
