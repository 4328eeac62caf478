"""One run of the doctor: what it reads, and the findings that it gets from the checks."""

import asyncio
import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import msgspec

from tooltare.audit.audit import client_bills
from tooltare.audit.inventory import inventory_of
from tooltare.audit.situations import situation_of_client
from tooltare.clients.base import Client
from tooltare.clients.config.model import ClientConfig
from tooltare.clients.config.reader import read_config
from tooltare.clients.context import PromptSources
from tooltare.clients.registry import all_clients
from tooltare.clients.transcripts import Session
from tooltare.config.convert import settings_of
from tooltare.config.load import load_settings
from tooltare.config.trust import untrusted_files
from tooltare.doctor.checks import client_findings, gateway_findings, merged
from tooltare.doctor.context import CheckContext, ServerCheckContext
from tooltare.doctor.finding import Finding, display_path, total_saving
from tooltare.doctor.mentions import Mentions
from tooltare.doctor.prices import BaseRequest, first_request
from tooltare.doctor.servers import gateway_entries, listed_servers, probe_servers
from tooltare.edits.steps import read_undone
from tooltare.errors import TooltareError
from tooltare.gateway.upstream.probe import ProbeResult
from tooltare.git import project_root
from tooltare.history.sessions import read_sessions
from tooltare.history.tally import DAY, Evidence, Tally
from tooltare.measure.advisor import Saving, Situation
from tooltare.measure.choose import RequestSelection
from tooltare.settings import Settings
from tooltare.tools.names import RESERVED_SERVER

logger = logging.getLogger(__name__)

# The newest session may have died before its first request.
REQUESTS_TRIED = 3


class DoctorRun:
    """Reads sessions and tool lists once. Settings and instruction files are read again at each check."""

    def __init__(self, days: int, only: Client | None = None, config: Path | None = None) -> None:
        self.since = time.time() - days * DAY
        self.measured: dict[Client, BaseRequest] = {}  # what a dry run has just shown
        self.timed_hooks: dict[str, float] = {}
        self.safe_fixes: dict[str, list[Finding]] = {}  # of the latest `findings`, by client and at its own prices
        self._config = config
        self._warned: set[str] = set()
        self._modified_at = cache(_modified_at)
        self._mentions = cache(self._read_mentions)
        self._last_request = cache(self._find_request)
        self.settings = self._own_settings()
        sessions = list(read_sessions(since=self.since))
        sources = {client: self.sources(client) for client in ([only] if only else all_clients())}
        self.use = {client: Tally([s for s in sessions if s.client == client.name]) for client in sources}
        self.clients = [client for client in sources if only or self.use[client].sessions or sources[client].in_use()]
        gateway_use = Tally(list(filter(_had_gateway, sessions)))
        self.gateway_use = gateway_use if not only and (gateway_use.sessions or self.settings.servers) else None
        self._probes = self._probe([sources[client].config for client in self.clients])

    def sources(self, client: Client) -> PromptSources:
        return client.prompt_sources(read_config(client))

    def check(self, client: Client, *, with_optional: bool = False) -> list[Finding]:
        sources = self.sources(client)
        config = sources.config
        rules = msgspec.structs.replace(settings_of(config, config.active), risk=self.settings.risk)
        context = CheckContext(
            name=client.name,
            root=sources.root,
            settings=self.settings,
            servers=tuple(listed_servers(config.active, rules, self._probes.get(client.name, {}))),
            use=self.use[client],
            modified_at=self._modified_at,
            mentions=partial(self._mentions, client),
            with_optional=with_optional,
            sources=sources,
            since=self.since,
            request=partial(self._request, client),
            timed_hooks=self.timed_hooks,
        )
        findings = client_findings(context)
        self._warn([*config.problems, *sources.problems])
        return findings

    def check_gateway(self, *, with_optional: bool = False) -> list[Finding]:
        """The findings on the servers in tooltare's own config."""
        if not self.gateway_use:
            return []
        settings = self._own_settings()
        servers = listed_servers(gateway_entries(settings, self._config), settings, self._probes[RESERVED_SERVER])
        root = project_root(Path.cwd().resolve())
        mentions = cache(lambda: Mentions(text for client in self.clients for text in self._mentions(client).texts))
        return gateway_findings(
            ServerCheckContext(
                RESERVED_SERVER,
                root,
                settings,
                tuple(servers),
                self.gateway_use,
                self._modified_at,
                mentions,
                with_optional,
            )
        )

    def findings(self, *, with_optional: bool = False) -> list[Finding]:
        found = {client.name: self.check(client, with_optional=with_optional) for client in self.clients}
        found[RESERVED_SERVER] = self.check_gateway(with_optional=with_optional)
        for name, own in found.items():  # two checks can lead to the same edit
            self.safe_fixes[name] = list({(one.subject, one.advice): one for one in own if one.safe}.values())
        return merged(finding for own in found.values() for finding in own)

    def situations(self, findings: Sequence[Finding], requests: Mapping[str, RequestSelection]) -> list[Situation]:
        """What the advisor is told of each client. `requests` are real ones, and `findings` are still to fix."""
        found = []
        server_bills = {}
        with suppress(TooltareError):  # a broken tooltare.toml, of which the user has been told
            server_bills = {bill.name: bill for bill in self._client_bills()}
        for client in self.clients:
            situation = situation_of_client(self.sources(client), server_bills.get(client.name), None)
            if request := requests.get(client.name):
                from tooltare.audit.request_advice import quick_fit_saving  # it loads all of `fit`

                bill, fit = request.bill, quick_fit_saving(request, self._config)
                ceiling = situation.ceiling or bill.ceiling
                situation = replace(situation, items=bill.items, ceiling=ceiling, reserved=bill.reserved, partial=False)
                situation = replace(situation, savings=(*situation.savings, fit))
            fixes = {(one.subject, one.advice): one for one in findings if one.fix and client.name in one.clients}
            # A fix that two clients share is listed at its highest price, which is the other client's.
            own = {(one.subject, one.advice): one for one in self.safe_fixes[client.name]}
            safe = [own[key] for key in fixes if key in own]
            judged = [one for one in fixes.values() if not one.optional and one.clients[0] == client.name]
            saving = Saving("doctor", total_saving(safe or judged))
            others = (one for one in situation.savings if one.cut != "doctor")
            found.append(replace(situation, savings=(*others, saving)))
        return found

    def histories(self) -> dict[str, Evidence]:
        """The sessions behind the findings, by the name of each client that is checked, and of the gateway."""
        found = {client.name: self.use[client].evidence for client in self.clients}
        return found | ({RESERVED_SERVER: Evidence.of(self.gateway_use.sessions)} if self.gateway_use else {})

    def title(self, name: str) -> str:
        return next((client.title for client in self.clients if client.name == name), "The gateway")

    def _read_mentions(self, client: Client) -> Mentions:
        """Read once, before any fix. A fix can only take a mention away, so this errs towards keeping things."""
        newest_first = sorted(self.use[client].sessions, key=lambda session: -session.started)
        sources = self.sources(client)
        mentions = Mentions.of(sources, [Path(one.project) for one in newest_first if one.project])
        self._warn(sources.problems)
        return mentions

    def _own_settings(self) -> Settings:
        try:
            return load_settings(self._config)
        except TooltareError as error:
            if self._config:
                raise
            self._warn([str(error)])
            return Settings()

    def _probe(self, configs: list[ClientConfig]) -> dict[str, dict[str, ProbeResult]]:
        """What each server listed, by the name of its client and then by its own. A shared server starts once."""
        self._warn(
            f"{display_path(file)} is not trusted, so nothing in it was started. See `tooltare trust`."
            for config in configs
            for file in untrusted_files(config)
        )
        own = self.settings if self.gateway_use else Settings()
        inventory = inventory_of(own, [replace(config, problems=()) for config in configs])
        found = asyncio.run(probe_servers(inventory.settings.servers))
        self._client_bills = partial(client_bills, inventory, list(found.values()))
        return {
            source.config.client.name if source.config else RESERVED_SERVER: {
                name: found[key] for name, key in source.keys.items()
            }
            for source in inventory.sources
        }

    def _request(self, client: Client) -> BaseRequest | None:
        return self.measured.get(client) or self._last_request(client)

    def _find_request(self, client: Client) -> BaseRequest | None:
        undone = [period for period in read_undone() if period.client == client.name]

        def had_undone_fix(session: Session) -> bool:
            return any(period.start <= session.started <= period.end for period in undone)

        # The newest first, since an old recording shows a set-up that may be long gone. The sessions that had a fix
        # which is now undone come last, since they lack what the client sends again.
        here = self.use[client].within(Path.cwd().resolve()).witnesses
        sessions = sorted(here or self.use[client].witnesses, key=lambda one: (had_undone_fix(one), -one.started))
        recorded = [session for session in sessions if session.base]
        names = list(self._probes.get(client.name, {}))
        return next(filter(None, (first_request(one, names) for one in sessions[:REQUESTS_TRIED] + recorded)), None)

    def _warn(self, problems: Iterable[str]) -> None:
        for problem in problems:
            if problem not in self._warned:
                self._warned.add(problem)
                logger.warning("%s", problem)


def _had_gateway(session: Session) -> bool:
    return RESERVED_SERVER in session.offered.get("server", ()) or any(call.gateway for call in session.calls)


def _modified_at(path: Path) -> float:
    """An unpacked skill or agent keeps its archive's date, but the folder that it was put in does not."""
    folders = {"SKILL.md": 2}.get(path.name, int(path.suffix == ".md"))
    with suppress(OSError):
        return max(place.stat().st_mtime for place in (path, *path.parents[:folders]))
    return time.time()
