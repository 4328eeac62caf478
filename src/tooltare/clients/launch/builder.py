"""Building a launch of any command, and editing its flags."""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from tooltare.errors import TooltareError
from tooltare.files import write_atomic
from tooltare.jsondata import JsonObject, merged

PROMPT = "Say done."
DUMMY_KEY = "tooltare-dry-run"
UNLOGGED = "TOOLTARE_UNLOGGED"
# A client's first request may leave out a server that is slow to start. Its later ones don't, so a dry run waits.
SERVER_WAIT_MS = 30_000
_URL_VARIABLES = ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "OPENAI_API_BASE", "GOOGLE_GEMINI_BASE_URL")
_KEY_VARIABLES = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY")


@dataclass(frozen=True)
class Launch:
    """Everything that is needed to start a client."""

    command: tuple[str, ...]
    variables: dict[str, str] = field(default_factory=dict)  # on top of our own environment
    notes: tuple[str, ...] = ()  # for the user
    stdin: str = ""  # the prompt of a dry run
    files: Mapping[Path, JsonObject] = field(default_factory=dict)  # the temporary settings that it refers to
    stand_ins: Mapping[str, str] = field(default_factory=dict)  # a temporary path, and the user's that it stands for
    folder: Path | None = None  # where to start, if not here
    lane: str | None = None  # the one that really applies


class LaunchBuilder:
    """A launch being put together. Each step adds to the same flags, variables and settings, and `finish` ends it."""

    SWITCHES: ClassVar[Collection[str]] = ()
    LISTS: ClassVar[Collection[str]] = ()

    def __init__(self, command: Sequence[str], scratch: Path, folder: Path | None = None) -> None:
        self.program, self.scratch, self.start_folder = command[0], scratch, folder
        self.flags = Flags(command[1:], switches=self.SWITCHES, lists=self.LISTS)
        self.variables: dict[str, str] = {}
        self.overlay: JsonObject = {}  # in the shape of the client's own settings
        self.notes: list[str] = []
        self.stdin = ""
        self.stand_ins: dict[str, str] = {}
        self._files: dict[Path, JsonObject] = {}

    def check(self) -> None:
        """Raise unless the launch is understood well enough to be changed."""

    def upstream(self) -> str:
        """The base URL that the client's model requests go to now."""
        urls = {os.environ[name] for name in _URL_VARIABLES if os.environ.get(name)}
        if len(urls) != 1:
            raise TooltareError(f"Can't tell where {self.program} sends its requests. Name the URL with --upstream.")
        return urls.pop()

    def redirect(self, url: str) -> None:
        """Use `url` in place of the base URL, with the user's own credentials."""
        self._point([name for name in _URL_VARIABLES if os.environ.get(name)] or _URL_VARIABLES, url)
        self.notes.append(f"{self.program} is recorded only if it reads the usual base-URL variables.")

    def prepare_dry_run(self, url: str) -> None:
        """Run headless against `url` and no other provider, with no key needed and no transcript left."""
        self._point(_URL_VARIABLES, url)
        keys = (*_KEY_VARIABLES, *(name for name in ("ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY") if name in os.environ))
        self.variables |= dict.fromkeys(keys, DUMMY_KEY)
        self.notes.append(
            f"{self.program} is not a client that tooltare knows. It gets the usual base-URL variables and dummy keys;"
            " if it has a URL and a key of its own, it will call the real model."
        )

    def show_every_tool(self) -> None:
        """Make a dry run name each MCP tool that a session could call, and none that a rule denies."""

    def finish(self) -> Launch:
        command = (self.program, *self.flags.words)
        notes = tuple(self.notes)
        return Launch(command, self.variables, notes, self.stdin, self._files, self.stand_ins, self.start_folder)

    def close(self) -> None:
        """The client has ended, and the temporary files are about to go."""

    def add(self, settings: JsonObject) -> None:
        self.overlay = merged(self.overlay, settings)

    def write(self, name: str, document: JsonObject) -> Path:
        self._files[self.scratch / name] = document
        return self.write_text(name, json.dumps(document, indent=2))

    def write_text(self, name: str, text: str) -> Path:
        write_atomic(self.scratch / name, text.encode(), durable=False)
        return self.scratch / name

    def _point(self, names: Sequence[str], url: str) -> None:
        self.variables |= dict.fromkeys(names, url) | without_proxy(os.environ)


def without_proxy(environment: Mapping[str, str]) -> dict[str, str]:
    """Clients send even loopback requests to `HTTP_PROXY`, and differ in which spelling of the exception they read."""
    names = ("NO_PROXY", "no_proxy")
    hosts = [host.strip() for name in names for host in environment.get(name, "").split(",") if host.strip()]
    return dict.fromkeys(names, "*" if "*" in hosts else ",".join(dict.fromkeys([*hosts, "127.0.0.1"])))


class Flags:
    """The words after the program, of which only the flags that matter to tooltare need to be known.

    Whatever follows a bare `--` is the prompt, and is never read as a flag.
    """

    def __init__(self, words: Iterable[str], *, switches: Collection[str] = (), lists: Collection[str] = ()) -> None:
        """`switches` take no value, `lists` take every word up to the next flag, and any other flag takes one."""
        self.words = list(words)
        self._switches, self._lists = switches, lists

    def has(self, *names: str) -> bool:
        return any(name in names for name, _, _ in self._read())

    def values(self, *names: str) -> list[str]:
        return [value for name, values, _ in self._read() if name in names for value in values]

    def items(self, *names: str) -> list[str]:
        """The values of flags that take comma-separated lists."""
        return [item.strip() for value in self.values(*names) for item in value.split(",") if item.strip()]

    def last(self, *names: str) -> str | None:
        return next(reversed(self.values(*names)), None)

    def positionals(self) -> list[str]:
        return self.values("")

    def take(self, *names: str) -> list[str]:
        """Remove these flags, and return their values."""
        found = self.values(*names)
        self.cut(*names)
        return found

    def cut(self, *names: str) -> list[str]:
        """Remove these flags, and return them as they were written."""
        places = [place for name, _, span in self._read() if name in names for place in span]
        removed = [self.words[place] for place in places]
        self.words = [word for place, word in enumerate(self.words) if place not in places]
        return removed

    def cut_subcommand(self, *names: str) -> None:
        first = next((span.start for name, _, span in self._read() if not name), None)
        if first is not None and self.words[first] in names:
            del self.words[first]

    def prepend(self, *words: str) -> None:
        """Put words first, where no list of the user's can swallow them. Write a value as `--flag=value`."""
        self.words[:0] = words

    def _read(self) -> Iterator[tuple[str, list[str], range]]:
        """Each flag with its values and its place. A positional word has the name ""."""
        place = 0
        while place < len(self.words):
            word, end = self.words[place], place + 1
            if word == "--":
                yield "", self.words[end:], range(place, len(self.words))
                return
            if not _is_flag(word):
                name, values = "", [word]
            elif word.startswith("--") and "=" in word:
                name, _, value = word.partition("=")
                values = [value]
            elif not word.startswith("--") and len(word) > 2 and word[:2] not in self._switches:
                name, values = word[:2], [word[2:].removeprefix("=")]
            else:
                end = self._end_of(word, end)
                name, values = word, self.words[place + 1 : end]
            yield name, values, range(place, end)
            place = end

    def _end_of(self, flag: str, start: int) -> int:
        most = 0 if flag in self._switches else len(self.words) if flag in self._lists else 1
        end = start
        while end < min(start + most, len(self.words)) and not _is_flag(self.words[end]):
            end += 1
        return end


def _is_flag(word: str) -> bool:
    return word.startswith("-") and word != "-" and not word.partition("=")[0].count(" ")
