"""What `serve`'s options lay over the settings. They can only tighten."""

from collections.abc import Sequence

from msgspec.structs import replace

from tooltare.adopt.denies import union
from tooltare.config.settings import ResultSettings, Settings


def overridden(settings: Settings, deny: Sequence[str], max_chars: int | None) -> Settings:
    def capped(results: ResultSettings) -> ResultSettings:
        return replace(results, max_chars=min(results.max_chars, max_chars)) if max_chars else results

    lanes = {
        name: replace(lane, results=lane.results and capped(lane.results)) for name, lane in settings.lanes.items()
    }
    rules = union(settings.deny, deny) if deny else settings.deny
    return replace(settings, deny=rules, results=capped(settings.results), lanes=lanes)
