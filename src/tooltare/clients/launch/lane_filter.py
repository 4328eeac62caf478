"""What a lane leaves out, in terms that are the same for every client."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches

from tooltare.clients.config.model import ServerEntry
from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject

GROUPS = ("files", "shell", "web", "agents", "planning")
_TYPO = 0.75  # `fiels` is this like a group; the real tools `skill` and `list_agents` are not


@dataclass(frozen=True)
class KeptServer:
    """A server that stays on its own entry, under its own name, so that the user's rules still match it."""

    entry: ServerEntry
    tools: tuple[str, ...] = ()  # those in the lane, as the server spells them
    removed: tuple[str, ...] = ()  # empty when it is kept whole


@dataclass(frozen=True)
class ServerCuts:
    """What a lane does with each of the client's servers."""

    kept: tuple[KeptServer, ...]
    dropped: tuple[ServerEntry, ...]  # outside the lane, or behind the gateway
    gateway: JsonObject | None  # its entry, in the client's format
    patterns: tuple[str, ...] | None  # the lane's `tools`
    defers: bool  # more is left than the gateway's four tools, for a client that defers tools

    def may_want(self, prefix: str) -> bool:
        """Whether the lane could take in servers that come with the user's account, and so are in no file."""
        named = [pattern for pattern in self.patterns or () if not pattern.startswith("!")]
        everything = self.patterns is None or (bool(self.patterns) and not named)
        return everything or any(pattern.startswith((prefix, "*")) for pattern in named)


@dataclass(frozen=True)
class LaneFilter:
    """The cuts that a launch builder must make. A field that is None leaves that part as it is."""

    servers: ServerCuts
    builtins: tuple[str, ...] | None
    skills: tuple[str, ...] | None
    has_skills: bool  # the user has some of their own on disk
    other_skills: tuple[str, ...]  # those of them that the lane leaves out
    bundled_skills: bool  # the lane's `skills` may mean some of the client's own, which are not on disk
    instructions: str | None  # the text


def kept_builtins(wanted: Collection[str], groups: Mapping[str, Collection[str]]) -> list[str]:
    """The client's own names for a lane's groups and names. One lane serves all clients, so any name may be foreign."""
    known = {name for names in groups.values() for name in names}
    for word in wanted:
        if word not in (*GROUPS, *known) and word.islower() and (near := get_close_matches(word, GROUPS, 1, _TYPO)):
            raise TooltareError(f"The lane's builtins name {word!r}, which is no group. Did you mean {near[0]!r}?")
    return list(dict.fromkeys(name for word in wanted for name in groups.get(word, (word,))))


def removed_builtins(wanted: Collection[str], groups: Mapping[str, Collection[str]]) -> list[str]:
    kept = kept_builtins(wanted, groups)
    return [name for names in groups.values() for name in names if name not in kept]
