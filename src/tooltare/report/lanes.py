"""Lanes in the terminal."""

from collections.abc import Sequence

from tooltare.audit.lanes import LaneBill, SuggestedLane
from tooltare.history.tally import ENOUGH_DAYS, ENOUGH_SESSIONS
from tooltare.report.terminal import console, plain, table
from tooltare.settings import Settings
from tooltare.text import plural


def print_lanes(settings: Settings) -> None:
    if not settings.lanes:
        console().print("There are no lanes. `tooltare lanes suggest` derives one from what you use.")
        return
    grid = table("Lane", "Mode", "Tools", "Pinned", "Built-ins", "Skills")
    for name, lane in settings.lanes.items():
        kept = (_kept(lane.tools), ", ".join(lane.pin), _kept(lane.builtins), _kept(lane.skills))
        grid.add_row(*map(plain, (name, lane.mode or settings.mode, *kept)))
    console().print(grid)


def print_lane(bill: LaneBill) -> None:
    grid = table("Tool", "Risk", ">Tokens")
    for tool in bill.tools:
        grid.add_row(plain(tool.name), plain(tool.risk), plain(tool.tokens))
    summary = (
        f"Lane {bill.lane} has {plural(len(bill.tools), 'tool')}: {bill.total_tokens:,} tokens in full. In"
        f" {bill.mode} mode the gateway lists {bill.listed_tokens:,} ({bill.basis}, {bill.model})."
    )
    console().print(*([grid, ""] if bill.tools else []), *map(plain, (summary, *bill.problems)), sep="\n")


def suggestion_lines(found: SuggestedLane) -> list[str]:
    suggestion, bill, all_tools, all_tokens = found.suggestion, found.bill, found.all_tools, found.all_tokens
    past, later, saved = suggestion.past, suggestion.later, all_tokens - bill.listed_tokens
    lines = [f"From {suggestion.evidence}: {len(bill.tools):,} of {plural(all_tools, 'MCP tool')}."]
    if not suggestion.evidence.enough:
        lines.append(
            f"That is too little evidence: a lane takes {ENOUGH_SESSIONS} sessions over {ENOUGH_DAYS} days. This one"
            " will lack tools that you need less often."
        )
    if past.share is not None:
        gone = " The others went to tools that are not configured here." if past.served < past.calls else ""
        lines.append(
            f"It would have served {past.served:,} of {plural(past.calls, 'MCP call')} ({past.share:.0%}).{gone}"
        )
    if later.share is not None:
        lines.append(
            f"Made without the newest quarter of the sessions, it would have served {later.share:.0%} of theirs."
        )
    return [
        *lines,
        f"All tools weigh {all_tokens:,} tokens, the lane's {bill.total_tokens:,}, and the gateway lists"
        f" {bill.listed_tokens:,} in {bill.mode} mode ({bill.basis}, {bill.model}).",
        f"That saves {saved:,} per request in a client that sends every schema."
        if saved > 0
        else "That saves nothing.",
        *(f"{title} defers schemas by default, and then saves far less than that." for title in suggestion.deferring),
        *bill.problems,
        *found.advice,
        f"`tooltare measure --lane {bill.lane} -- {found.client}` measures it, with the built-ins and skills.",
        f"`tooltare eval TASKS.toml --try none,lane:{bill.lane} -- {found.client}` checks it on your tasks.",
    ]


def _kept(names: Sequence[str] | None) -> str:
    return "all" if names is None else ", ".join(names) or "none"
