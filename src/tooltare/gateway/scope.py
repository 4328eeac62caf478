"""What one gateway serves, decided from the settings alone: its servers, its mode, and which tools are in."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import msgspec

from tooltare.config.load import choose_lane, switched_off
from tooltare.config.saved_scripts import SERVER as SAVED
from tooltare.errors import TooltareError
from tooltare.settings import Lane, Mode, ResultSettings, Settings
from tooltare.tools.names import RESERVED_SERVER, identifiers
from tooltare.tools.rules import Rules
from tooltare.tools.tool import Risk, Tool


class Scope:
    """The servers, mode and tools of one lane.

    `lane` is a known lane or None. `TOOLTARE=off` drops the lane, unless an access token is `confined` to it.
    """

    def __init__(
        self,
        settings: Settings,
        lane: str | None = None,
        mode: Mode | None = None,
        *,
        prefix: bool = True,
        confined: bool = False,
    ) -> None:
        off = switched_off(settings)
        self.lane = None if off and not confined else lane
        self._lane = Lane() if self.lane is None else settings.lanes[self.lane]
        self.settings = msgspec.structs.replace(settings, descriptions={}) if off else settings
        self.mode: Mode = "direct" if off else mode or self._lane.mode or settings.mode
        self.results = ResultSettings(max_chars=0) if off else self._lane.results or settings.results
        self.prefix = prefix
        self.deny = Rules(settings.deny)
        # Only a rule that names the reserved server reaches it, or `*.read_*` would cut the model off from its results.
        own = [rule for rule in settings.deny if rule.strip().startswith(RESERVED_SERVER)]
        self.deny_builtin = Rules(own + [rule for rule in settings.deny if own and rule.strip().startswith("!")])
        self._tools = Rules(("*",) if self._lane.tools is None else self._lane.tools)
        self._lane_pins, self._pins = Rules(self._lane.pin), Rules(settings.pin)
        self.all_aliases = identifiers(sorted(name for name, server in settings.servers.items() if server.enabled))
        if RESERVED_SERVER in self.all_aliases.values():
            raise TooltareError(f"The server name {RESERVED_SERVER!r} is reserved. Give that server another name.")
        # Each server in scope, and its name as the model writes it.
        self.server_aliases = {
            name: alias
            for name, alias in self.all_aliases.items()
            if not self.deny.covers(name, alias)
            and (self._tools.may_match(name, alias) or self._lane_pins.may_match(name, alias))
        }

    @classmethod
    def chosen(cls, settings: Settings, lane: str | None, mode: Mode | None = None, *, prefix: bool = True) -> "Scope":
        """For the lane that a user asked for, by option or by `TOOLTARE_LANE`."""
        return cls(settings, choose_lane(settings, lane), mode, prefix=prefix)

    def admits(self, tool: Tool) -> bool:
        names = (tool.server, tool.name, tool.id)
        in_lane = self._lane.tools is None or self._tools.matches(*names) or self._lane_pins.matches(*names)
        return in_lane and not self.deny.matches(*names)

    def lists(self, tool: Tool) -> bool:
        """Whether an admitted tool is listed directly."""
        names = (tool.server, tool.name, tool.id)
        return self.mode == "direct" or self._pins.matches(*names) or self._lane_pins.matches(*names)

    @property
    def pins_saved(self) -> bool:
        """Whether a pin names the saved scripts."""
        return any(pattern.strip().startswith(SAVED) for pattern in (*self.settings.pin, *self._lane.pin))

    def may_list(self, server: str) -> bool:
        pins = (self._pins, self._lane_pins)
        return self.mode == "direct" or any(rules.may_match(server, self.server_aliases[server]) for rules in pins)

    def unmatched(self, tools: Mapping[str, Sequence[Tool]], derived: Collection[str]) -> Iterator[str]:
        """A sentence for each pattern of the user's that matches nothing. A server missing from `tools` may match."""
        for place, patterns in self._patterns(derived).items():
            for pattern in (p for p in patterns if p.strip(" !").partition(".")[0] != SAVED or SAVED in tools):
                rules = Rules([pattern.strip().removeprefix("!")])
                servers = [name for name, alias in self.all_aliases.items() if rules.may_match(name, alias)]
                if not any(
                    name not in tools or any(rules.matches(name, tool.name, tool.id) for tool in tools[name])
                    for name in servers
                ):
                    yield f"The pattern {pattern!r} in {place} matches no tool. Patterns are `server.tool`, with `*`."

    def _patterns(self, derived: Collection[str]) -> dict[str, Sequence[str]]:
        settings = self.settings
        return {
            f"lane {self.lane!r}": (*(self._lane.tools or ()), *self._lane.pin),
            "`deny`": [p for p in settings.deny if p not in derived and not p.startswith(f"{RESERVED_SERVER}.")],
            "`pin`": settings.pin,
            "[risk]": [pattern for risk in Risk for pattern in getattr(settings.risk, risk.label)],
            "[descriptions]": list(settings.descriptions),
        }
