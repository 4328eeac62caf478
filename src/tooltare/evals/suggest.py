"""Drafting a task file from past sessions: what the user asked, and the tools that then served it."""

import math
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import tomlkit

from tooltare.clients.base import TerminalClient
from tooltare.clients.registry import find_client
from tooltare.clients.transcripts import Session, ToolCall
from tooltare.errors import TooltareError
from tooltare.files import owner_only
from tooltare.redact import scrub
from tooltare.text import printable
from tooltare.tools.names import RESERVED_SERVER

MAX_TASKS = 30
MAX_SESSIONS = 300  # each is read a second time, for its prompts
# An agent seldom takes the same path twice, so a draft asks only for the tools that were used most.
MAX_TOOLS = 3
MAX_PROMPT_CHARS = 4000  # a longer one is mostly pasted text
MIN_FOLLOW_UP_WORDS = 4  # a shorter one, such as "yes, go ahead", means nothing by itself
_HEADING = """\
# Drafted by `tooltare eval --suggest`. It holds your own words, so read it before you share or commit it.
# Delete the tasks that no longer make sense. To judge more than a tool's name, add `args`, `answer` or `check`.
"""


@dataclass(frozen=True)
class DraftTask:
    prompt: str
    tools: tuple[str, ...]
    uses_servers: bool
    is_follow_up: bool
    client: str
    time: float


def draft_tasks(sessions: Sequence[Session]) -> list[DraftTask]:
    """Drafts that use MCP tools and stand alone come first, and each set of tools gets one before any gets two."""
    latest = [session for session in sessions if session.origin == "transcript" and session.calls][-MAX_SESSIONS:]
    drafts = [draft for session in latest for draft in _drafts_of(session)]
    drafts.sort(key=lambda draft: (not draft.uses_servers, draft.is_follow_up, -draft.time))
    by_prompt: dict[str, DraftTask] = {}
    for draft in drafts:
        by_prompt.setdefault(draft.prompt, draft)
    seen: Counter[frozenset[str]] = Counter()
    rounds = {}
    for draft in by_prompt.values():
        rounds[draft] = seen[frozenset(draft.tools)]
        seen[frozenset(draft.tools)] += 1
    return sorted(rounds, key=lambda draft: (not draft.uses_servers, rounds[draft]))[:MAX_TASKS]


def _drafts_of(session: Session) -> Iterator[DraftTask]:
    client = find_client(session.client)
    if not isinstance(client, TerminalClient):
        return
    prompts = list(client.user_prompts(session))
    ends = [start for start, _ in prompts[1:]] + [math.inf]
    for position, ((start, text), end) in enumerate(zip(prompts, ends, strict=False)):
        served = [call for call in session.calls if start <= call.time < end and _did_the_work(call, client)]
        on_servers = [call for call in served if call.server]
        stands_alone = not position or (on_servers and len(text.split()) >= MIN_FOLLOW_UP_WORDS)
        if served and stands_alone and 0 < len(text.strip()) <= MAX_PROMPT_CHARS:
            uses = Counter(call.name for call in on_servers or served)
            tools = tuple(name for name, _ in uses.most_common(MAX_TOOLS))
            # The project's own path would lead the agent out of a trial's copy.
            prompt = re.sub(rf"{re.escape(session.project)}(?![\w-])", ".", text) if len(session.project) > 1 else text
            yield DraftTask(scrub(prompt.strip(), ()), tools, bool(on_servers), bool(position), client.title, start)


def _did_the_work(call: ToolCall, client: TerminalClient) -> bool:
    """A search for tools, or a skill or an agent that was loaded, is a step that another variant may not need."""
    if call.failed or call.server == RESERVED_SERVER:
        return False
    return bool(call.server) or call.tool not in (client.search_tool, client.skill_tool, *client.agent_tools)


def write_drafts(path: Path, drafts: Sequence[DraftTask]) -> None:
    """The file is new, and only its owner can read it."""
    text = "\n".join([_HEADING, *map(_as_toml, drafts)])
    try:
        with open(path, "xb", opener=owner_only) as file:
            file.write(text.encode())
    except FileExistsError:
        raise TooltareError(f"{path} exists already. Name a new file: `tooltare eval --suggest FILE`.") from None
    except OSError as error:
        raise TooltareError(f"Can't write {path}: {error.strerror}.") from error


def _as_toml(draft: DraftTask) -> str:
    day = time.strftime("%Y-%m-%d", time.localtime(draft.time))
    advice = " It followed other messages, so check that it stands alone." if draft.is_follow_up else ""
    calls = ", ".join(f"{{ tool = {tomlkit.string(printable(name)).as_string()} }}" for name in draft.tools)
    prompt = tomlkit.string(printable(draft.prompt), multiline="\n" in draft.prompt).as_string()
    return f"# {draft.client}, {day}.{advice}\n[[task]]\nprompt = {prompt}\ncalls = [{calls}]\n"
