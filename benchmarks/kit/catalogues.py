"""Saved tool lists: reading a folder of them, making a set of any size, and serving them again."""

import itertools
import json
import sys
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from benchmarks.kit.processes import SERVER, TOOLTARE, Failure, completed
from benchmarks.programs.server import PAYLOADS
from tooltare.demo.tour import write_config
from tooltare.files import read_text
from tooltare.jsondata import JsonObject
from tooltare.tools.tool import Listing

# The published figures use these 14 servers, which have 187 tools.
REFERENCE_SET = (
    *("context7", "fetch", "filesystem", "github", "google-maps", "kubernetes", "memory", "mongodb", "notion"),
    *("playwright", "postgres", "sequential-thinking", "slack", "time"),
)
FEW_TOOLS = 14

type Catalogues = Sequence[Listing]
type Commands = dict[str, list[str]]  # each server's command line, by its name


class _Saved(msgspec.Struct):
    tools: list[JsonObject]
    instructions: str | None = None


def read_catalogues(folder: Path) -> list[Listing]:
    """Each server is named after its file. One with no tools is left out."""
    found = []
    for file in sorted(folder.glob("*.json")):
        try:
            saved = msgspec.convert(json.loads(read_text(file)), _Saved)
        except (ValueError, msgspec.ValidationError) as error:
            raise Failure(
                f"{file} is not a catalogue ({error}). Make them with `tooltare audit --save DIR`."
            ) from error
        if named := tuple(tool for tool in saved.tools if isinstance(tool.get("name"), str)):
            found.append(Listing(file.stem, named, saved.instructions or ""))
    if not found:
        raise Failure(f"{folder} holds no catalogue with tools. Make them with `tooltare audit --save DIR`.")
    return found


def json_lines(file: Path) -> list[JsonObject]:
    rows = []
    for at, line in enumerate(read_text(file).split("\n"), 1):
        try:
            rows += [json.loads(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            raise Failure(f"{file}, line {at}: {error.msg}. Each line must be one JSON object.") from error
    return rows


def demo_servers(folder: Path) -> Commands:
    """The sample servers of `tooltare demo`, which keep their data in this folder."""
    servers = tomllib.loads(read_text(write_config(folder)))["servers"]
    return {name: [entry["command"], *entry["args"]] for name, entry in servers.items()}


def demo_catalogues(folder: Path) -> list[Listing]:
    completed([*TOOLTARE, "audit", "--config", str(write_config(folder)), "--save", str(folder / "catalogues")])
    return read_catalogues(folder / "catalogues")


def count(catalogues: Catalogues) -> int:
    return sum(len(listing.tools) for listing in catalogues)


def usual(catalogues: Catalogues) -> Catalogues:
    """The reference set if it is there, and else all of them."""
    reference = [listing for listing in catalogues if listing.server in REFERENCE_SET]
    return reference if len(reference) == len(REFERENCE_SET) else catalogues


def sized(catalogues: Catalogues, tools: int) -> Catalogues:
    """Exactly this many tools: the servers in order, again under new names if need be, and the last one cut short."""
    chosen: list[Listing] = []
    for at, listing in enumerate(itertools.cycle(catalogues)):
        if (room := tools - count(chosen)) <= 0:
            break
        copy = at // len(catalogues)
        name = f"{listing.server}-copy{copy}" if copy else listing.server
        chosen.append(Listing(name, listing.tools[:room], listing.instructions))
    return chosen


def three_sizes(catalogues: Catalogues, many: int) -> list[Catalogues]:
    """The one server that is nearest to a few tools, the usual set, and many tools."""
    few = min(catalogues, key=lambda listing: abs(len(listing.tools) - FEW_TOOLS))
    sets = {count(one): one for one in ([few], sized(catalogues, many), usual(catalogues))}
    return [sets[size] for size in sorted(sets)]


def replayed(catalogue: Path | str) -> list[str]:
    return [sys.executable, "-IS", SERVER, str(catalogue)]


def payload_server(*options: str) -> list[str]:
    return [*replayed(PAYLOADS), *options]


def replays(catalogues: Iterable[Listing], folder: Path) -> Commands:
    commands = {}
    for at, listing in enumerate(catalogues):
        file = folder / f"{at}.json"
        file.write_text(json.dumps({"tools": listing.tools, "instructions": listing.instructions}), encoding="utf-8")
        commands[listing.server] = replayed(file)
    return commands


def entries(commands: Commands) -> dict[str, JsonObject]:
    """As `mcpServers` and tooltare's `servers` both have them."""
    return {name: {"command": words[0], "args": words[1:]} for name, words in commands.items()}
