"""One run of the doctor. Sessions and tool lists are read once; settings and instruction files at each exam."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import msgspec

from tooltare.adopt.convert import settings_of
from tooltare.adopt.load import load_settings
from tooltare.adopt.trust.approval import untrusted_files
from tooltare.catalog.names import RESERVED_SERVER
from tooltare.clients.context import Context
from tooltare.clients.registry import CLIENTS, Client
from tooltare.clients.setup.model import Setup
from tooltare.clients.setup.reader import read_setup
from tooltare.clients.transcripts import Session
from tooltare.config.settings import Settings
from tooltare.doctor.checks.table import findings_of, merged
from tooltare.doctor.exam import Exam
from tooltare.doctor.finding import Finding, shown
from tooltare.doctor.prices import Request, first_request
from tooltare.doctor.servers import GATEWAY, GatewayContext, gateway_setup, served
from tooltare.doctor.starts import Start, start_all
from tooltare.errors import TooltareError
from tooltare.measure.inventory import inventory_of
from tooltare.usage.sessions import read_sessions
from tooltare.usage.tally import DAY, Tally

logger = logging.getLogger(__name__)

# The newest session may have died before its first request.
REQUESTS_TRIED = 3


class Visit:
    def __init__(self, days: int, only: Client | None = None, config: Path | None = None) -> None:
        self.since = time.time() - days * DAY
        self.measured: dict[Client, Request] = {}  # what a dry run has just shown
        self.timed_hooks: dict[str, float] = {}
        self._config = config
        self._warned: set[str] = set()
        self._installed = cache(_changed)
        self._last_request = cache(self._find_request)
        self.settings = self._own_settings()
        sessions = list(read_sessions(since=self.since))
        contexts = {client: self.context(client) for client in ([only] if only else [*CLIENTS, GATEWAY])}
        self.use = {client: Tally([s for s in sessions if _belongs(s, client)]) for client in contexts}
        self.clients = [client for client, context in contexts.items() if only or self._in_use(context)]
        self._starts = self._start([contexts[client].setup for client in self.clients])

    def context(self, client: Client) -> Context:
        if client == GATEWAY:
            return GatewayContext(gateway_setup(self.settings, self._config))
        module = client.aspect("context")
        kind: Callable[[Setup], Context] = module.CONTEXT if module else Context
        return kind(read_setup(client))

    def examine(self, client: Client) -> list[Finding]:
        context = self.context(client)
        setup = context.setup
        rules = self.settings if client == GATEWAY else settings_of(setup, setup.active)
        servers = served(setup, msgspec.structs.replace(rules, risk=self.settings.risk), self._starts.get(client, {}))
        request = partial(self._request, client)
        exam = Exam(
            context,
            self.settings,
            tuple(servers),
            self.use[client],
            self.since,
            request,
            self._installed,
            self.timed_hooks,
        )
        findings = findings_of(exam)
        self._warn([*setup.problems, *context.problems])
        return findings

    def findings(self) -> list[Finding]:
        return merged(finding for client in self.clients for finding in self.examine(client))

    def _own_settings(self) -> Settings:
        try:
            return load_settings(self._config)
        except TooltareError as error:
            if self._config:
                raise
            self._warn([str(error)])
            return Settings()

    def _in_use(self, context: Context) -> bool:
        """A file that several clients read is no sign of any one of them."""
        setup, home = context.setup, context.home()
        return bool(
            self.use[setup.client].sessions
            or (home and home.is_dir())
            or any((folder / sign).exists() for folder in context.folders for sign in context.signs)
            or any(not context.in_project(entry.file) for entry in setup.entries)
            or any(not context.in_project(file) for file in setup.files if setup.problems)
            or (setup.client == GATEWAY and setup.entries)
        )

    def _start(self, setups: list[Setup]) -> dict[Client, dict[str, Start]]:
        others = [setup for setup in setups if setup.client != GATEWAY]
        for setup in others:
            self._warn(
                f"{shown(file)} is not trusted, so nothing in it was started. See `tooltare trust`."
                for file in untrusted_files(setup)
            )
        own = self.settings if len(others) < len(setups) else Settings()
        inventory = inventory_of(own, [replace(setup, problems=()) for setup in others])
        found = asyncio.run(start_all(inventory.settings.servers))
        return {
            holder.setup.client if holder.setup else GATEWAY: {name: found[key] for name, key in holder.keys.items()}
            for holder in inventory.holders
        }

    def _request(self, client: Client) -> Request | None:
        return self.measured.get(client) or self._last_request(client)

    def _find_request(self, client: Client) -> Request | None:
        if client == GATEWAY:
            return None
        # The newest first, since an old recording shows a set-up that may be long gone.
        here = self.use[client].within(Path.cwd().resolve()).witnesses
        sessions = sorted(here or self.use[client].witnesses, key=lambda session: -session.started)
        recorded = [session for session in sessions if session.base]
        names = list(self._starts.get(client, {}))
        return next(filter(None, (first_request(one, names) for one in sessions[:REQUESTS_TRIED] + recorded)), None)

    def _warn(self, problems: Iterable[str]) -> None:
        for problem in problems:
            if problem not in self._warned:
                self._warned.add(problem)
                logger.warning("%s", problem)


def _belongs(session: Session, client: Client) -> bool:
    if client == GATEWAY:
        return RESERVED_SERVER in session.offered.get("server", ()) or any(call.gateway for call in session.calls)
    return session.client == client.name


def _changed(path: Path) -> float:
    """An unpacked skill or agent keeps its archive's date, but the folder that it was put in does not."""
    folders = {"SKILL.md": 2}.get(path.name, int(path.suffix == ".md"))
    with suppress(OSError):
        return max(place.stat().st_mtime for place in (path, *path.parents[:folders]))
    return time.time()
