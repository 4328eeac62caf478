"""Trials in a real client, headless, with the user's own login, settings and permission rules."""

import asyncio
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import msgspec

from tooltare.clients.config.model import ServerEntry
from tooltare.clients.launch.base import ClientLaunchBuilder
from tooltare.clients.launch.builder import UNLOGGED, Launch
from tooltare.config.trust import may_start
from tooltare.errors import TooltareError
from tooltare.evals.agent import Agent, AgentRun, TrialOptions, Variant
from tooltare.evals.monitor import Monitor
from tooltare.evals.tasks import Task
from tooltare.evals.unguarded import ClientServers, UnguardedCalls, behind_gateway
from tooltare.gateway.trial import TRIAL_VARIABLE, TrialCall, TrialGuard
from tooltare.gateway.upstream.probe import probe
from tooltare.git import project_root
from tooltare.launch.lane import apply_lane
from tooltare.launch.launcher import client_of, new_builder, upstream_of
from tooltare.launch.process import program_path, run_headless
from tooltare.processes import workers
from tooltare.proxy.address import ModelServer, listener_for, url_at
from tooltare.settings import Lane, Settings
from tooltare.tools.catalog import Catalog
from tooltare.tools.names import RESERVED_SERVER
from tooltare.tools.rules import Rules

# How often the guard's log is read, to see whether a trial may stop early.
POLL_SECONDS = 0.1
_EVERY_TOOL = "eval-gateway"  # the name of the lane that the variant `gateway` is run as


class ClientAgent(Agent):
    """Starts the user's client once for each trial."""

    uses_project = True

    def __init__(
        self, command: Sequence[str], url: str | None, settings: Settings, config: Path | None, options: TrialOptions
    ) -> None:
        if not (client := client_of(command)):
            raise TooltareError(
                f"tooltare can't hold back the writes of {command[0]}. Name claude, codex, opencode or gemini,"
                " or test your own agent's model and servers with --upstream URL --model M."
            )
        super().__init__(ModelServer.parse(url or upstream_of(command), typed=bool(url)), settings, options)
        # The client starts in another folder, where a relative path would not lead to it.
        self._command = (program_path(command[0]), *command[1:])
        self.client, self._markers, self._config = client, client.markers, config
        self._unwrapped_tools = Catalog(())
        self.title, self.identity = client.title, (client.name, *command[1:])

    def prepare(self, variant: Variant) -> list[str]:
        """Build a launch that is never started. It also lists the servers that no guard can stand before."""
        here = Path.cwd().resolve()
        guard = TrialGuard("unused", str(here), self.options.live, self.settings.risk)
        with self._launch("A task", variant, "http://127.0.0.1", guard, project_root(here), here) as built:
            launch, builder, servers = built
        notes = list(launch.notes)
        covered = (*servers.wrapped, *servers.gateways)
        others = [entry for entry in builder.servers() if entry.name not in covered and may_start(entry)]
        if others and not self.options.live:
            if not self._unwrapped_tools.tools:
                self._unwrapped_tools = self._tools_of(others)
            names = ", ".join(entry.name for entry in others)
            notes.append(
                f"Without --live, a trial ends at its first call to {names} that is not known to be read-only."
            )
        if servers.gateways and variant.name in ("none", "fit"):
            notes.append("Under `none` and `fit` your installed gateway lists every tool. `gateway` tries it as it is.")
        if variant.name == "gateway":
            prefix = builder.config.format.prefix(RESERVED_SERVER)
            notes.append(f"Nothing is approved for you: the gateway's tools run only if your rules allow {prefix}*.")
        return notes

    def run(self, task: Task, variant: Variant, guard: TrialGuard, root: Path, folder: Path) -> AgentRun:
        with (
            listener_for(self.upstream, ":0") as listener,
            self._launch(task.prompt, variant, url_at(listener), guard, root, folder) as (launch, builder, servers),
        ):
            lane = self.settings.lanes[variant.lane] if variant.lane else Lane()
            kept = Rules(("*",) if lane.tools is None else (*lane.tools, *lane.pin))
            unguarded = UnguardedCalls(guard, self._markers, servers, kept)
            return asyncio.run(self._run(task, variant, listener, launch, unguarded, builder.context_limit()))

    async def _run(
        self,
        task: Task,
        variant: Variant,
        listener: socket.socket,
        launch: Launch,
        unguarded: UnguardedCalls,
        ceiling: int | None,
    ) -> AgentRun:
        names = unguarded.servers.names
        monitor = Monitor(self._markers, names, self.options.max_turns, unguarded.check)

        def made_calls() -> list[TrialCall]:
            """The guard knows what really reached its servers. For other tools, the conversation has to tell."""
            answered = [call for call in monitor.calls if call.status != "pending"]
            remote = map(behind_gateway, (*unguarded.among(answered), *unguarded.held))
            return [*unguarded.guard.calls(), *remote, *(call for call in answered if not call.server)]

        async def stop_when_settled() -> None:
            while not self.options.is_settled(task, made_calls()):
                await asyncio.sleep(POLL_SECONDS)
            monitor.end("")

        async with self.proxy(listener, variant, monitor, names, ceiling):
            began = time.monotonic()
            watching = asyncio.create_task(stop_when_settled()) if self.options.stop_early else None
            ending = await run_headless(launch, monitor.ended, self.options.timeout, linger=0)
            seconds = time.monotonic() - began
            if watching:
                watching.cancel()
        timed_out = ending.code is None and not monitor.ended.is_set()
        return AgentRun(monitor, made_calls(), seconds, timed_out, unguarded.needs_live, ending.last_words)

    @contextmanager
    def _launch(
        self, prompt: str, variant: Variant, url: str, guard: TrialGuard, root: Path, folder: Path
    ) -> Iterator[tuple[Launch, ClientLaunchBuilder, ClientServers]]:
        """The client's settings are read in the real project, and only the finished launch points at the copy."""
        with new_builder(self._command) as builder:
            assert isinstance(builder, ClientLaunchBuilder)
            builder.check()
            if builder.folder().resolve() != Path.cwd().resolve():
                raise TooltareError(f"A trial runs in a copy of the working folder. Run this in {builder.folder()}.")
            # Leaving untrusted hooks out, as a dry run does, would switch the user's own hooks off with them.
            for hook in builder.config.hooks:
                if not may_start(hook) and not builder.config.format.gated:
                    raise builder.refuse_untrusted(hook.file)
            builder.variables |= {UNLOGGED: "1", TRIAL_VARIABLE: guard.folder, "PWD": str(folder)}
            builder.redirect(url)
            builder.prepare_trial(prompt, project_root(Path.cwd().resolve()), root, may_start)
            builder.exclude_untrusted(may_start)
            self._apply_variant(builder, variant)
            servers = self._guard_servers(builder, guard, variant)
            yield replace(builder.finish(), folder=folder), builder, servers

    def _apply_variant(self, builder: ClientLaunchBuilder, variant: Variant) -> None:
        """Each variant is one cut alone, so under `none` and `fit` a gateway that is installed lists every tool."""
        builder.variables["TOOLTARE_LANE"] = variant.lane or ""
        if variant.lane:
            apply_lane(builder, variant.lane, self.settings, keep_installed=self._config is None)
        elif variant.name == "gateway":
            settings = msgspec.structs.replace(self.settings, lanes={_EVERY_TOOL: Lane(mode="search")})
            apply_lane(builder, _EVERY_TOOL, settings, keep_installed=self._config is None)
        else:
            builder.variables["TOOLTARE"] = "off"

    def _guard_servers(self, builder: ClientLaunchBuilder, guard: TrialGuard, variant: Variant) -> ClientServers:
        entries = [entry for entry in builder.servers() if may_start(entry)]
        gateways = {entry.name for entry in entries if entry.is_gateway and entry.raw.get("command")}
        if variant.lane or variant.name == "gateway":
            gateways.add(RESERVED_SERVER)
        wrapped = {
            entry.name
            for entry in entries
            if entry.name not in gateways
            and builder.wrap_server(entry, workers.command("tooltare.gateway.trial_filter", guard.folder, entry.name))
        }
        names = {entry.name for entry in builder.config.entries} | gateways
        return ClientServers(names, wrapped, gateways, self._unwrapped_tools)

    def _tools_of(self, entries: Sequence[ServerEntry]) -> Catalog:
        results = asyncio.run(probe({entry.name: entry.server for entry in entries if entry.server}, cached=True))
        return Catalog.of([result.listing for result in results if result.listing], self.settings)
