"""What the launch builders of the terminal clients have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from tooltare.clients.base import TerminalClient
from tooltare.clients.config.model import ClientConfig, ConfigSource, Hook, ServerEntry
from tooltare.clients.config.reader import read_config
from tooltare.clients.launch.builder import LaunchBuilder
from tooltare.clients.launch.lane_filter import LaneFilter
from tooltare.documents import Keys
from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, merged, value_at

COMMAND = Path("the command")  # where a rule is said to be when a flag brings it
# Whether something that came with the project may be started.
type IsTrusted = Callable[[ServerEntry | Hook | ConfigSource], bool]


class ClientLaunchBuilder(LaunchBuilder, ABC):
    """A launch of a client whose config tooltare can read, and to which it can therefore apply a lane."""

    # Flags that run the session somewhere else, where nothing that we set applies.
    ELSEWHERE: ClassVar[Collection[str]] = ()

    def __init__(self, client: TerminalClient, command: Sequence[str], scratch: Path, folder: Path | None) -> None:
        super().__init__(command, scratch, folder)
        self.client = client

    @cached_property
    def config(self) -> ClientConfig:
        """The client's configuration, with what the user's own command line adds."""
        return read_config(self.client, self.folder(), self.named_sources())

    def folder(self) -> Path:
        """Where the client will work."""
        return self.start_folder or Path.cwd()

    def model(self) -> str | None:
        """The model that this launch asks for, if it is not the configured one."""
        return self.flags.last("-m", "--model")

    def context_limit(self) -> int | None:
        """The context window, in tokens, that the user has set in the client for this launch's model."""
        return self.client.context_limit(self.config, self.model())

    def named_sources(self) -> Iterable[ConfigSource]:
        return ()

    def servers(self) -> list[ServerEntry]:
        """The entries that the client would load."""
        return [entry for entry in self.config.active if self.config.format.loads(entry)]

    def replaced_settings(self) -> JsonObject:
        """The user's settings whose lists ours would take the place of."""
        return self.config.settings

    def extend(self, keys: Keys, items: Sequence[object]) -> None:
        """Add to a list in the settings, and keep what the user has there."""
        if items:
            there = value_at(merged(self.replaced_settings(), self.overlay), *keys)
            self.add(nested(keys, [*(there if isinstance(there, list) else ()), *items]))

    def check(self) -> None:
        if self.config.problems:
            raise TooltareError(self.config.problems[0])
        if flag := next(filter(self.flags.has, self.ELSEWHERE), None):
            raise TooltareError(f"With {flag}, {self.client.title} runs out of tooltare's reach. Leave it out.")

    def refuse_managed(self, *keys: str, unless: Path | None = None) -> None:
        """An administrator's settings beat ours."""
        for source in self.config.sources:
            if source.scope == "managed" and source.file != unless and value_at(source.document, *keys):
                raise TooltareError(
                    f"{source.file} fixes `{'.'.join(keys)}`, so {self.client.title} can't be redirected."
                    " Measure a transcript or a saved request instead."
                )

    def untrusted_servers(self, trusted: IsTrusted) -> list[str]:
        """Those that look switched off too, since the client may not know the key that says so."""
        entries = [entry for entry in self.config.entries if not trusted(entry)]
        self.note_excluded("the project's servers", (entry for entry in entries if entry.enabled))
        return [entry.name for entry in entries]

    def note_excluded(self, what: str, items: Iterable[ServerEntry | Hook]) -> None:
        if files := list(dict.fromkeys(str(item.file) for item in items)):
            self.notes.append(f"Left out {what}: {', '.join(files)} is not trusted. See `tooltare trust`.")

    def note_bundled_skills(self, lane: LaneFilter) -> None:
        if lane.skills:
            self.notes.append(f"{self.client.title}'s bundled skills stay, unless the lane has `skills = []`.")

    def refuse_untrusted(self, file: Path) -> TooltareError:
        return TooltareError(
            f"{self.client.title} could run code from {file}, which is not trusted."
            f" Read it, then run `tooltare trust {file}`."
        )

    def refuse_own_prompt(self) -> None:
        if words := [word for word in self.flags.positionals() if word != "-"]:
            raise TooltareError(f"Each task brings its own prompt, so leave {words[0]!r} out of the client's command.")

    @abstractmethod
    def prepare_trial(self, prompt: str, root: Path, copy: Path, trusted: IsTrusted) -> None:
        """Run `prompt` headless in a copy of the project at `root`, and leave no transcript.

        What the user has decided about the project must hold in the copy, and nothing more may be approved.
        """

    @abstractmethod
    def wrap_server(self, entry: ServerEntry, wrapper: Sequence[str]) -> bool:
        """Put words before a stdio server's command, under the entry's own name. False if that can't be done."""

    @abstractmethod
    def exclude_untrusted(self, trusted: IsTrusted) -> None:
        """Keep the client from starting anything of the project's that is not trusted, or raise."""

    @abstractmethod
    def apply_lane(self, lane: LaneFilter) -> None:
        """Apply a lane without weakening any rule or hook, and note what can't be cut."""


class HookTest(ABC):
    """A client's part in `measure --hooks`, which tries test hooks in a temporary home and project."""

    @abstractmethod
    def plant(self, home: Path, marks: Mapping[tuple[str, str], Path], builder: LaunchBuilder) -> None:
        """Set up a hook for each scope and event in `marks`, which creates that file when it fires."""

    @abstractmethod
    def harmless_calls(self, file: Path) -> dict[str, JsonObject]:
        """Built-in tools, best first, each with arguments that do no more than read `file`."""

    @abstractmethod
    def with_absolute_paths(self, command: Sequence[str]) -> list[str]:
        """The command with its files named in full, so that it can run in another folder."""


def wrapped_command(entry: ServerEntry, wrapper: Sequence[str]) -> JsonObject:
    """The `command` and `args` of an entry with `wrapper` before them. Empty for a remote server."""
    command, arguments = entry.raw.get("command"), entry.raw.get("args") or []
    if not (isinstance(command, str) and isinstance(arguments, list)):
        return {}
    return {"command": wrapper[0], "args": [*wrapper[1:], command, *arguments]}


def nested(keys: Sequence[str], value: object) -> JsonObject:
    return {keys[0]: nested(keys[1:], value) if keys[1:] else value}


def named_source(label: str, document: JsonObject) -> ConfigSource:
    return ConfigSource(Path(label), "named", document)
