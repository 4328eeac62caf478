"""Cuts that hurt: what the model reached for after a fix of the doctor, or a lane, had taken it away.

The model *reaches* for something when it calls it in vain, asks a tool search for it by name, or opens the files of a
skill that it can no longer start.
"""

import logging
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from tooltare.clients.base import TerminalClient
from tooltare.clients.launch.lane_filter import removed_builtins
from tooltare.clients.registry import find_client
from tooltare.clients.transcripts import Session, ToolCall
from tooltare.edits.steps import FixRecord, JournalStep, RemovedName, read_steps
from tooltare.errors import TooltareError
from tooltare.history.tally import plain_name
from tooltare.settings import Lane, Settings
from tooltare.text import first_few, plural
from tooltare.tools.names import RESERVED_SERVER, splits
from tooltare.tools.rules import Rules

logger = logging.getLogger(__name__)

NAMES_SHOWN = 3


@dataclass(frozen=True)
class MissedCut:
    """One fix or lane whose cut the model has missed."""

    subject: str  # the fix's subject, or `lane NAME`
    names: tuple[str, ...]  # what the model reached for
    sessions: int
    evidence: str
    advice: str
    command: str = ""  # takes a fix back. A lane has none, since it is mended in the config


def missed_cuts(sessions: Sequence[Session], settings: Settings) -> list[MissedCut]:
    """The most often missed first."""
    try:
        fixes = [(step, step.fix) for step in read_steps() if step.fix]
    except TooltareError as error:
        logger.warning("%s", error)
        fixes = []
    subjects = [fix.subject for _, fix in fixes]
    found = [_of_fix(step, fix, sessions, unique=subjects.count(fix.subject) == 1) for step, fix in fixes]
    found += (_of_lane(name, settings, sessions) for name in settings.lanes)
    return sorted(filter(None, found), key=lambda missed: -missed.sessions)


def _of_fix(step: JournalStep, fix: FixRecord, sessions: Sequence[Session], *, unique: bool) -> MissedCut | None:
    """`unique` says that no other fix has this subject, so that `undo` can name it by that."""
    if not fix.removed:
        return None
    # A session that was already running kept what it had.
    later = (one for one in sessions if one.started > step.time and fix.client in (one.client, RESERVED_SERVER))
    reached: dict[str, list[str]] = {}
    for session in sorted(later, key=lambda session: session.started):
        calls = [call for call in session.calls if fix.client != RESERVED_SERVER or call.gateway]
        matched = [(call, name) for call in calls for name in fix.removed if _is_for(call, name)]
        if any(call.outcome == "ok" for call, _ in matched):
            reached.clear()  # it is back, or the fix never reached this project
        elif names := [name.name for call, name in matched if call.failed] + list(_sought(session, fix.removed)):
            reached[session.id] = names
    if not reached:
        return None
    command = f"tooltare undo --fix {shlex.quote(fix.subject) if unique else step.number}"
    evidence = "Since `doctor --fix` removed it, the model reached for {} in {}."
    return _missed(fix.subject, reached, evidence, f"Undo that one fix: `{command}`.", command)


def _is_for(call: ToolCall, removed: RemovedName) -> bool:
    """A client may not know which part of a missing tool's name is the server, so names are compared whole."""
    about, named = call.subject or ("", "")
    if removed.kind in ("skill", "agent"):
        return about == removed.kind and named.lstrip("/") in (removed.name, removed.name.rpartition(":")[2])
    if removed.kind == "builtin":
        return not call.server and removed.name in (call.tool, named if about == "tool" else "")
    called = re.sub("^mcp_", "", _key(named if about == "tool" else f"{call.server}.{call.tool}"))
    return called == _key(removed.name) if removed.kind == "tool" else called.startswith(f"{_key(removed.name)}_")


def _sought(session: Session, removed: Sequence[RemovedName]) -> Iterator[str]:
    """What the model looked for without calling it."""
    queries = [call.subject[1] for call in session.calls if call.subject and call.subject[0] == "query"]
    words = {re.sub("^mcp_", "", _key(word)) for query in queries for word in re.findall(r"[\w.-]+", query)}
    for one in removed:
        if one.kind == "skill":
            if ("skill folder", one.name) in session.uses and one.name not in session.typed:
                yield one.name
        elif one.kind == "builtin":
            # The names of built-in tools are ordinary words, so only the exact spelling counts.
            if any(re.search(rf"\b{re.escape(one.name)}\b", query) for query in queries):
                yield one.name
        elif one.kind != "agent":
            tool = one.name.rpartition(".")[2] if one.kind == "tool" else ""
            if _key(one.name) in words or ("_" in _key(tool) and _key(tool) in words):
                yield one.name


def _key(name: str) -> str:
    """`plain_name`, with each run of separators as one `_`."""
    return re.sub("_+", "_", plain_name(name)).strip("_")


def _of_lane(name: str, settings: Settings, sessions: Sequence[Session]) -> MissedCut | None:
    lane = settings.lanes[name]
    tools, denied = None if lane.tools is None else Rules(lane.tools), Rules(settings.deny)
    reached: dict[str, list[str]] = defaultdict(list)
    guessed = False
    for session in sessions:
        if session.lane not in (name, None):
            continue
        # `run` leaves no mark in a transcript, so such a session counts only if it lacked a tool and fits the lane.
        missing = ("unknown_tool", "refused", "tool_error") if session.lane else ("unknown_tool",)
        vain = [call for call in session.calls if call.outcome in missing]
        outside = [found for call in vain if (found := _outside(call, session, lane, tools, denied))]
        if outside and (session.lane or _fits(session, lane, tools, denied)):
            reached[session.id] += outside
            guessed = guessed or not session.lane
    if not reached:
        return None
    evidence = "The model reached for {}, which the lane leaves out, in {}" + (
        " that seemed to use it." if guessed else "."
    )
    return _missed(f"lane {name}", reached, evidence, f"Add what it needs under [lanes.{name}] in tooltare.toml.")


def _outside(call: ToolCall, session: Session, lane: Lane, tools: Rules | None, denied: Rules) -> str:
    """The name of what a call asked for, if the lane leaves that out and the user's own `deny` does not."""
    about, named = call.subject or ("", "")
    if about == "skill" and lane.skills is not None and not any(fnmatchcase(named, one) for one in lane.skills):
        return named
    server, tool = next(iter(splits(named)), ("", named)) if about == "tool" else (call.server, call.tool)
    if server:
        left_out = tools is not None and server != RESERVED_SERVER and not tools.matches(server, tool)
        return f"{server}.{tool}" if left_out and not denied.matches(server, tool) else ""
    client = find_client(session.client)
    if lane.builtins is None or not isinstance(client, TerminalClient):
        return ""
    try:
        return tool if tool in removed_builtins(lane.builtins, client.builtin_groups) else ""
    except TooltareError:  # `run` reports the faulty lane
        return ""


def _fits(session: Session, lane: Lane, tools: Rules | None, denied: Rules) -> bool:
    """Whether nothing that a session was offered, or used with success, is outside the lane."""
    offered = (pair for name in session.offered.get("tool", ()) for pair in splits(name)[:1])
    if tools is not None and any(
        server != RESERVED_SERVER and not tools.matches(server, tool) for server, tool in offered
    ):
        return False
    return not any(_outside(call, session, lane, tools, denied) for call in session.calls if call.outcome == "ok")


def _missed(subject: str, reached: dict[str, list[str]], evidence: str, advice: str, command: str = "") -> MissedCut:
    names = tuple(dict.fromkeys(name for found in reached.values() for name in found))
    # A call to one tool of a removed server matches both the tool and the server.
    names = tuple(name for name in names if not any(other.startswith(f"{name}.") for other in names))
    words = evidence.format(first_few(list(names), NAMES_SHOWN), plural(len(reached), "session"))
    return MissedCut(subject, names, len(reached), words, advice, command)
