"""Laying a project's `tooltare.toml` over the user's."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from tooltare.settings import ResultSettings, RiskRules, Section, Settings
from tooltare.tools.rules import union


def laid_over(base: Settings, project: Settings, written: Mapping[str, Any]) -> Settings:
    """A trusted project. Only the keys `written` in its file count, so that its defaults replace nothing."""
    changes: dict[str, Any] = {}
    for key, table in written.items():
        below, above = getattr(base, key), getattr(project, key)
        if isinstance(above, Section):
            changes[key] = replace(below, **{name: getattr(above, name) for name in table})
        else:
            changes[key] = below | above if isinstance(above, dict) else above
    risks = {name: union(getattr(base.risk, name), getattr(project.risk, name)) for name in RiskRules.__struct_fields__}
    return replace(base, **changes | {"deny": _deny(base, project), "risk": RiskRules(**risks)})


def tightened(base: Settings, project: Settings) -> Settings:
    """An untrusted project, of which only what takes a permission away is used."""
    # `write` raises a read tool but lowers a destructive one. Counted as destructive, it can only raise.
    destructive = union(base.risk.destructive, project.risk.destructive, project.risk.write)
    return replace(
        base,
        deny=_deny(base, project),
        risk=replace(base.risk, destructive=destructive),
        scripts=replace(base.scripts, enabled=base.scripts.enabled and project.scripts.enabled),
        privacy=replace(base.privacy, mask=tuple(dict.fromkeys(base.privacy.mask + project.privacy.mask))),
    )


def _deny(base: Settings, project: Settings) -> tuple[str, ...]:
    """A bare server is spelled out, since one with a dot in its name would pass for a single tool."""

    def spelled_out(patterns: tuple[str, ...]) -> list[str]:
        return [f"{p.strip()}.*" if "." in p and p.strip().lstrip("!") in base.servers else p for p in patterns]

    return union(spelled_out(base.deny), spelled_out(project.deny))


# MERGED: What `serve`'s options lay over the settings. They can only tighten.


def overridden(settings: Settings, deny: Sequence[str], max_chars: int | None) -> Settings:
    def capped(results: ResultSettings) -> ResultSettings:
        return replace(results, max_chars=min(results.max_chars, max_chars)) if max_chars else results

    lanes = {
        name: replace(lane, results=lane.results and capped(lane.results)) for name, lane in settings.lanes.items()
    }
    rules = union(settings.deny, deny) if deny else settings.deny
    return replace(settings, deny=rules, results=capped(settings.results), lanes=lanes)
