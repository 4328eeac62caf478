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

from tooltare.audit.inventory import inventory_of
from tooltare.clients.context import PromptSources
from tooltare.clients.registry import CLIENTS, Client
from tooltare.clients.setup.model import ClientConfig
from tooltare.clients.setup.reader import read_config
from tooltare.clients.transcripts import Session
from tooltare.config.convert import settings_of
from tooltare.config.load import load_settings
from tooltare.config.trust import untrusted_files
from tooltare.doctor.checks.table import findings_of, merged
from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, shown
from tooltare.doctor.prices import BaseRequest, first_request
from tooltare.doctor.servers import GATEWAY, GatewayContext, Start, gateway_setup, served, start_all
from tooltare.errors import TooltareError
from tooltare.history.sessions import read_sessions
from tooltare.history.tally import DAY, Tally
from tooltare.settings import Settings
from tooltare.tools.names import RESERVED_SERVER

logger = logging.getLogger(__name__)

# The newest session may have died before its first request.
REQUESTS_TRIED = 3


class DoctorRun:
    def __init__(self, days: int, only: Client | None = None, config: Path | None = None) -> None:
        self.since = time.time() - days * DAY
        self.measured: dict[Client, BaseRequest] = {}  # what a dry run has just shown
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

    def context(self, client: Client) -> PromptSources:
        if client == GATEWAY:
            return GatewayContext(gateway_setup(self.settings, self._config))
        module = client.aspect("context")
        kind: Callable[[ClientConfig], PromptSources] = module.CONTEXT if module else PromptSources
        return kind(read_config(client))

    def examine(self, client: Client) -> list[Finding]:
        context = self.context(client)
        setup = context.setup
        rules = self.settings if client == GATEWAY else settings_of(setup, setup.active)
        servers = served(setup, msgspec.structs.replace(rules, risk=self.settings.risk), self._starts.get(client, {}))
        request = partial(self._request, client)
        exam = CheckContext(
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

    def _in_use(self, context: PromptSources) -> bool:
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

    def _start(self, setups: list[ClientConfig]) -> dict[Client, dict[str, Start]]:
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

    def _request(self, client: Client) -> BaseRequest | None:
        return self.measured.get(client) or self._last_request(client)

    def _find_request(self, client: Client) -> BaseRequest | None:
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
