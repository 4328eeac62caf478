"""What the user's own lanes, and a split of their long instruction files, would save. No server is started."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tooltare.clients.base import Client, TerminalClient
from tooltare.clients.config.globs import matches
from tooltare.clients.context import PromptSources
from tooltare.clients.labels import LISTING, Item
from tooltare.clients.launch.lane_filter import kept_builtins
from tooltare.config.load import load_settings
from tooltare.edits.splitting import split_saving
from tooltare.errors import TooltareError
from tooltare.measure.advisor import Saving, Situation
from tooltare.models.model import Model
from tooltare.redact import hidden
from tooltare.settings import Lane, Settings
from tooltare.tools.rules import Rules

_OF_SERVERS = ("mcp_tools", "deferred_listing")


def with_own_cuts(situation: Situation, sources: PromptSources, model: Model, config: Path | None) -> Situation:
    """Add what the doctor can do with no history, and what the user's own lanes would save."""
    given = {saving.cut for saving in situation.savings}
    lanes = {} if "lane" in given else readable_settings(config).lanes
    found = [*_split_savings(sources, model), *_lane_savings(situation, sources.client, lanes, config)]
    return replace(situation, savings=(*situation.savings, *found))


def readable_settings(config: Path | None) -> Settings:
    """A broken `tooltare.toml` must not stop a measurement that doesn't need it."""
    with suppress(TooltareError):
        return load_settings(config)
    return Settings()


def _split_savings(sources: PromptSources, model: Model) -> Iterator[Saving]:
    home = sources.client.home()
    own = (f for f in sources.instructions() if sources.in_project(f.path) or (home and f.path.is_relative_to(home)))
    if saved := {file.path: tokens for file in own if (tokens := split_saving(file.text, model.count))}:
        name = max(saved, key=lambda path: saved[path]).name
        command = "tooltare doctor --fix --only long-file"
        yield Saving("doctor", sum(saved.values()), f"makes {name}'s sections load on demand", command)


def _lane_savings(
    situation: Situation, client: Client, lanes: Mapping[str, Lane], config: Path | None
) -> Iterator[Saving]:
    """Only the lane that saves most is offered, since which one suits a task is the user's to say."""
    if isinstance(client, TerminalClient) and lanes:
        with suppress(TooltareError):
            saved = {name: _outside_lane(lane, client, situation.items) for name, lane in lanes.items()}
            best = max(saved, key=lambda name: saved[name])
            yield lane_saving(best, saved[best], situation.command or [client.name], config)


def lane_saving(lane: str, tokens: int, command: Sequence[str], config: Path | None) -> Saving:
    words = ["tooltare", "run", "--lane", lane, *(["--config", str(config)] if config else []), "--", *command]
    return Saving("lane", tokens, "keeps only that lane's tools and skills", shlex.join(hidden(words)))


def _outside_lane(lane: Lane, client: TerminalClient, items: Sequence[Item]) -> int:
    tools, pins = Rules(("*",) if lane.tools is None else lane.tools), Rules(lane.pin)
    builtins = {*kept_builtins(lane.builtins or (), client.builtin_groups), client.skill_tool, client.search_tool}

    def is_cut(item: Item) -> bool:
        if item.category in _OF_SERVERS and item.source != client.name:
            if item.name == LISTING:
                return not (tools.may_match(item.source, item.source) or pins.may_match(item.source, item.source))
            return not (tools.matches(item.source, item.name) or pins.matches(item.source, item.name))
        if item.category == "skills" and lane.skills is not None:
            return item.name != LISTING and not any(matches(pattern, item.name) for pattern in lane.skills)
        return item.category == "builtin_tools" and lane.builtins is not None and item.name not in {*builtins, LISTING}

    return sum(item.tokens for item in items if is_cut(item))
