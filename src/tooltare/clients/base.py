"""The interface that each client implements. It imports nothing at run time, so a client's facts are cheap to load."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping, Sequence
    from pathlib import Path

    from tooltare.clients.config.model import ClientConfig, ConfigFormat, ConfigSource
    from tooltare.clients.config.reader import ConfigReader
    from tooltare.clients.context import PromptSources
    from tooltare.clients.launch.base import ClientLaunchBuilder, HookTest
    from tooltare.clients.markers import Markers
    from tooltare.clients.transcripts import Session
    from tooltare.jsondata import JsonObject
    from tooltare.models.saved import SavedRequest


class Client(ABC):
    """A program that runs an agent and starts its MCP servers."""

    name: ClassVar[str]  # what the user types
    title: ClassVar[str]  # what reports call it
    project_folder: ClassVar[str | None] = None  # where a project keeps its files for this client
    config_names: ClassVar[tuple[str, ...]] = ()  # file names that show that a list of servers is this client's
    signs: ClassVar[tuple[str, ...]] = ()  # files of a project that only this client reads
    instruction_files: ClassVar[tuple[str, ...]] = ()  # in a project
    one_instruction_file: ClassVar[bool] = False  # it loads only the first that exists
    rule_files: ClassVar[tuple[str, ...]] = ()  # globs of instruction files that load if their front matter says so
    always_applied: ClassVar[tuple[str, str]] = ("", "")  # the key and the value that say so
    home_variable: ClassVar[str | None] = None  # the environment variable that moves the user's files
    accepts_gateway: ClassVar[bool] = True  # False for a program that is a gateway itself
    # If a result has no `structuredContent`, it parses the first text block in its place, and fails unless that JSON
    # is an object.
    rejects_bare_json: ClassVar[bool] = False
    assumed_model: ClassVar[str | None] = None  # for a session of which only the gateway's log is left
    # How much of an oversized result it shows before it points to a file. None if it cuts the result to fit.
    preview_bytes: ClassVar[int | None] = None
    tool_tokens: ClassVar[int] = 0  # what it adds to each MCP tool's definition
    undeferred_tool_tokens: ClassVar[int] = 0  # and what more, to one that it loads while it defers the others
    deferral_is_optional: ClassVar[bool] = True  # the user can turn the deferral of tools off
    # False if its transcripts show what a built-in tool did, but not the name under which it was called.
    transcripts_name_builtins: ClassVar[bool] = True

    @property
    @abstractmethod
    def format(self) -> ConfigFormat:
        """How its config files and rules are written, and its limits."""

    @abstractmethod
    def user_file(self) -> Path:
        """The file that holds the user's own servers."""

    @abstractmethod
    def read_files(self, reader: ConfigReader) -> None:
        """Add everything that the client loads in the reader's folder, lowest precedence first."""

    @abstractmethod
    def read_source(self, reader: ConfigReader, source: ConfigSource) -> None:
        """Add the servers, rules and hooks of one document."""

    def home(self) -> Path | None:
        """The folder that shows that this client has been used here."""
        return None

    def prompt_sources(self, config: ClientConfig) -> PromptSources:
        from tooltare.clients.context import PromptSources

        return PromptSources(config)

    def can_defer(self, model: str) -> bool:
        """Whether, with this model, it can keep MCP schemas out of the prompt until they are needed."""
        return self.format.defers

    def sent_name(self, server: str, tool: str) -> str:
        """The name under which it offers an MCP tool to the model."""
        return self.format.spell(server, tool)

    def deferred_name(self, server: str, tool: str) -> str:
        """What stands in the prompt for a deferred tool. Several tools may share one name."""
        return self.format.spell(server, tool)

    def context_limit(self, config: ClientConfig, model: str | None = None) -> int | None:
        """The context window, in tokens, that the user has set for `model` or else for the configured model."""
        return None

    def always_asks(self, definition: JsonObject) -> bool:
        """Whether a tool's definition makes this client ask the user before every call, whatever has been allowed."""
        return False

    def deferred_instructions(self, instructions: str) -> str:
        """What stands in the prompt for the instructions of a server whose tools are deferred."""
        return instructions

    def hook_variables(self, project: Path, plugin: Path | None) -> dict[str, str]:
        """The environment variables that it sets for a hook's command. `plugin` is the folder of the hook's plugin."""
        return {}


class TerminalClient(Client):
    """A client that tooltare can start, and whose requests and transcripts it can read."""

    # Its own names for the built-in tools in each group that a lane's `builtins` can name.
    builtin_groups: ClassVar[Mapping[str, tuple[str, ...]]]
    # Its built-in tools, as its requests name them, by the part that they play.
    core_tools: ClassVar[tuple[str, ...]]  # for files and the shell
    skill_tool: ClassVar[str | None] = None
    agent_tools: ClassVar[tuple[str, ...]] = ()  # they start or steer a subagent
    ask_tools: ClassVar[tuple[str, ...]] = ()  # they put a question to the user
    search_tool: ClassVar[str | None] = None  # it loads deferred tools
    # What its built-in tools, other than those for files and the shell, weighed at the least when it was measured.
    optional_tool_tokens: ClassVar[int] = 0
    # The flag that lets it use the gateway's search mode with nobody to ask. None if it needs no flag to read.
    unattended_flag: ClassVar[str | None] = None
    # The request headers that name its session and its subagent, best first.
    session_headers: ClassVar[tuple[str, ...]] = ()
    agent_headers: ClassVar[tuple[str, ...]] = ()

    @property
    @abstractmethod
    def markers(self) -> Markers:
        """The patterns that show where each part of its requests came from."""

    @abstractmethod
    def launch_builder(self, command: Sequence[str], scratch: Path, folder: Path | None) -> ClientLaunchBuilder:
        """Begin a launch of `command` in `folder`. Temporary files go in `scratch`."""

    @abstractmethod
    def sessions(self, since: float) -> Iterator[Session]:
        """Each session whose transcript was written to after that time, with its subagents folded in."""

    @abstractmethod
    def user_prompts(self, session: Session) -> Iterator[tuple[float, str]]:
        """The time and text of each message that the user typed. A `Session` keeps no text, so this reads it anew."""

    def hook_test(self) -> HookTest | None:
        return None

    def is_transcript(self, row: JsonObject) -> bool:
        """Whether a file that starts with this row is a transcript from which `first_request` can rebuild one."""
        return False

    def first_request(self, rows: Iterable[JsonObject]) -> SavedRequest:
        raise NotImplementedError
