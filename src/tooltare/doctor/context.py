"""What the checks are given: all that is known of one client, or of the servers behind the gateway."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from tooltare.clients.config.model import ClientConfig, ServerEntry
from tooltare.clients.config.protection import denied, protecting_rule
from tooltare.clients.context import Instructions, PromptSources, SettingEdit, SkillOrAgent
from tooltare.clients.transcripts import Kind, ToolCall
from tooltare.doctor.finding import Finding, Fix, PartSavings, describe_edit, edit_setting
from tooltare.doctor.mentions import Mentions, is_distinctive
from tooltare.doctor.prices import BaseRequest, Prices, ToolPrices
from tooltare.doctor.servers import ListedServer
from tooltare.git import is_ignored, is_tracked
from tooltare.history.tally import Evidence, Tally, plain_name
from tooltare.markdown import Block, blocks_of, without
from tooltare.measure.client_costs import ClientCosts
from tooltare.models.model import DEFAULT_MODEL, model_named
from tooltare.settings import Settings
from tooltare.tools.tool import Tool

LEAST_TOKENS_PER_ITEM = 25  # what hiding a skill or an agent must save to be worth the loss


@dataclass(frozen=True)
class ServerCheckContext:
    """MCP servers and the sessions that could use them. This class as it stands describes the gateway's servers."""

    name: str  # the client's, or the gateway's
    root: Path  # of the project
    settings: Settings  # tooltare's own
    servers: tuple[ListedServer, ...]
    use: Tally  # in every project, since a setting in the user's own files holds in all of them
    modified_at: Callable[[Path], float]  # when a file last changed, before any fix of this run
    mentions: Callable[[], Mentions]  # read when first needed
    with_optional: bool  # also report what the user could turn off without evidence

    @cached_property
    def project_use(self) -> Tally:
        return self.use.within(self.root)

    @cached_property
    def prices(self) -> ToolPrices:
        model = model_named((self.use.latest and self.use.latest.model) or DEFAULT_MODEL)
        return ToolPrices(ClientCosts(None, model, defers=self.settings.mode == "search"))

    @cached_property
    def current_calls(self) -> list[ToolCall]:
        """The calls to MCP tools that are still there."""
        tools = {plain_name(server.name, tool.name) for server in self.servers for tool in server.tools}
        return [call for call in self.use.calls if call.server and plain_name(call.server, call.tool) in tools]

    def server_evidence(self, server: ListedServer) -> Evidence:
        """A session's own record names only the gateway, so each session since the config last changed counts."""
        entry = server.entry
        sessions = self.project_use if entry.server and entry.server.project else self.use
        return Evidence.of(()) if self.use.blind else sessions.begun_after(self.modified_at(entry.file))

    def tool_evidence(self, server: ListedServer, tool: Tool) -> Evidence:
        return self.server_evidence(server)

    def server_calls(self, server: str) -> int:
        """A hook can call a tool, which leaves no call in a transcript."""
        return self.use.server_calls(server) + len(self.hooked_tools(server))

    def hooked_tools(self, server: str) -> set[str]:
        return set()

    def files_naming_server(self, server: ListedServer, outside: Path | None = None) -> list[Path]:
        """The files that name the server, or a tool of it whose name is no ordinary word."""
        tools = [tool.name for tool in server.tools if is_distinctive(tool.name)]
        by_tool = (file for tool in tools for file in self.mentions().files("tool", tool, outside=outside))
        return [*self.mentions().files("server", server.name, outside=outside), *by_tool]

    def leaving_with(self, file: Path) -> str:
        """The name of the unused skill or agent that this file is part of, or "" if the file is kept."""
        return ""

    def deferral_would_do(self, server: ListedServer, tools: Sequence[Tool]) -> bool:
        """Whether a harmless fix would defer these tools, which gains nearly as much as removing them."""
        return False

    def is_guarded(self, entry: ServerEntry) -> bool:
        """Whether one of the client's rules or hooks names the server."""
        return False

    def server_off(self, entry: ServerEntry) -> SettingEdit | None:
        return SettingEdit(entry.file, (*entry.keys, "enabled"), "set", False) if entry.scope == "user" else None

    def tools_off(self, entry: ServerEntry, tools: list[str]) -> SettingEdit | None:
        return None

    def is_shared(self, path: Path) -> bool:
        """Whether others may rely on a file. Several clients may rely on the gateway's config."""
        return True

    def setting_finding(
        self,
        subject: str,
        tokens: int,
        evidence: str,
        setting: SettingEdit | None,
        otherwise: str = "",
        *,
        mechanical: bool = True,
    ) -> Finding:
        """A finding that a setting fixes, or that has the advice `otherwise` where there is no such setting."""
        if not setting:
            return Finding(subject, tokens, evidence, otherwise)
        fix = Fix(partial(edit_setting, setting), mechanical and not self.is_shared(setting.file))
        return Finding(subject, tokens, evidence, describe_edit(setting), fix)


@dataclass(frozen=True)
class CheckContext(ServerCheckContext):
    """All that the checks know of one client: its servers, settings, instruction files, skills and sessions."""

    sources: PromptSources
    since: float  # the start of the period whose sessions count
    request: Callable[[], BaseRequest | None]  # the latest that the client is known to have sent
    timed_hooks: Mapping[str, float]  # seconds, by command

    @property
    def config(self) -> ClientConfig:
        return self.sources.config

    @cached_property
    def prices(self) -> Prices:
        request, latest = self.request(), self.use.latest
        names = (request.model if request else "", latest.model if latest else "", self.sources.configured_model())
        model = model_named(next(filter(None, names), self.sources.model or "unknown"))
        settings = {source.file for source in self.config.sources} & set(self.config.files)
        return Prices(self.sources, model, request, max(map(self.modified_at, settings), default=0))

    @cached_property
    def instructions(self) -> dict[Instructions, list[Block]]:
        files = {file.path.resolve(): file for file in self.sources.instructions()}
        return {file: blocks_of(file.text) for file in files.values()}

    @cached_property
    def known(self) -> list[SkillOrAgent]:
        """The skills and agents that have a file. Of two with one name, the client keeps the later."""
        return list({(item.kind, item.name): item for item in self.sources.listed()}.values())

    @cached_property
    def listed(self) -> list[SkillOrAgent]:
        return [item for item in self.known if not item.hidden and not self.sources.hides(item)]

    @cached_property
    def current_calls(self) -> list[ToolCall]:
        """The calls to built-in tools, and to MCP tools that are still there."""
        return [call for call in self.use.calls if not call.server] + super().current_calls

    def count(self, text: str) -> int:
        return self.prices.model.count(text)

    def tokens_saved(self, file: Instructions, removed: Sequence[Block]) -> int:
        """What removing these blocks saves. The client's own heading for a file goes when nothing is left of it."""
        rest = without(file.text, removed)
        whole = 0 if rest.strip() else self.prices.seen("instructions", source=str(file.path))
        return whole or self.count(file.text) - self.count(rest)

    def text_parts(self, file: Instructions, blocks: Iterable[Block]) -> PartSavings:
        """Blocks are counted one by one, since a directory tree has far more tokens for its length than prose."""
        path = file.path.resolve()
        return {("instructions", f"{path}:{block.start}"): self.count(block.text) for block in blocks}

    def listed_parts(self, items: Iterable[SkillOrAgent]) -> PartSavings:
        return {(f"{item.kind}s", item.name): self.price(item) for item in items}

    def price(self, item: SkillOrAgent) -> int:
        return self.prices.listed(item, self.modified_at(item.path) if item.path else 0)

    def price_of_folder(self, skill: Path) -> int:
        """What a skill's folder costs, if no other skill that is listed is in it."""
        others = (item.path.parents[1] for item in self.listed if item.path and item.path != skill)
        return 0 if skill.parents[1] in others else self.count(self.sources.folder_entry(skill.parents[1]))

    def evidence(self, kind: Kind, name: str, path: Path | None, *, local: bool = False) -> Evidence:
        """The sessions that had something which is defined in `path`."""
        sessions = self.project_use if local or self.sources.in_project(path) else self.use
        return sessions.offering(kind, name, self.modified_at(path) if path else 0)

    def server_evidence(self, server: ListedServer) -> Evidence:
        return self.evidence("server", server.name, server.entry.file, local=server.entry.scope == "local")

    def tool_evidence(self, server: ListedServer, tool: Tool) -> Evidence:
        """A new version of a server brings tools that the earlier sessions did not have."""
        entry = server.entry
        return self.evidence("tool", f"{entry.name}.{tool.name}", entry.file, local=entry.scope == "local")

    def is_used(self, item: SkillOrAgent) -> bool:
        """Whether the model or the user started a skill or an agent."""
        used = self.use.starts(item.kind, item.name, item.path) or self.use.typings(item.name)
        return bool(used) or item.last_used > self.since

    def files_naming(self, item: SkillOrAgent, outside: Path | None = None) -> list[Path]:
        """The files that name a skill or an agent, other than its own. A plugin's is also known by its short name."""
        own = _own_files(item)
        names = dict.fromkeys((item.name, item.name.rpartition(":")[2], own.name if own and own != item.path else ""))
        find = partial(self.mentions().files, item.kind, outside=outside or own, bundled=not item.path)
        return [file for name in names for file in find(name)]

    def saving_of(self, item: SkillOrAgent) -> int:
        return self.prices.together([item], self.price(item) + (self.price_of_folder(item.path) if item.path else 0))

    def is_trivial_item(self, item: SkillOrAgent) -> bool:
        can_be_typed = item.kind == "skill" and bool(self.sources.user_only_key)  # even once it is hidden
        return not can_be_typed and self.saving_of(item) < LEAST_TOKENS_PER_ITEM

    def leaving_with(self, file: Path) -> str:
        return next((self._leaving[place].name for place in (file, *file.parents) if place in self._leaving), "")

    @cached_property
    def _leaving(self) -> dict[Path, SkillOrAgent]:
        """The skills and agents that a mechanical fix hides. Those that only name one another go together."""
        leaving = {
            own: item
            for item in self.listed
            if (own := _own_files(item)) and not (item.plugin or self.use.unread or self.is_used(item))
            if self.evidence(item.kind, item.name, item.path).enough and not self.is_trivial_item(item)
            if (setting := self.sources.listed_off([item])) and not self.is_shared(setting.file)
        }
        while named := [
            own
            for own, item in leaving.items()
            if any(leaving.keys().isdisjoint((file, *file.parents)) for file in self.files_naming(item))
        ]:
            for own in named:
                del leaving[own]
        return leaving

    def hooked_tools(self, server: str) -> set[str]:
        hooks = (hook.raw for hook in self.config.hooks)
        return {str(raw.get("tool")) for raw in hooks if plain_name(str(raw.get("server"))) == plain_name(server)}

    def deferral_would_do(self, server: ListedServer, tools: Sequence[Tool]) -> bool:
        cause = self.sources.no_deferral()
        return bool(cause and cause.harmless and cause.fix) and server.pinned.isdisjoint(tool.name for tool in tools)

    def is_guarded(self, entry: ServerEntry) -> bool:
        return bool(protecting_rule(self.config, entry.name) or any(denied(self.config, entry)))

    def server_off(self, entry: ServerEntry) -> SettingEdit | None:
        return self.sources.server_off(entry)

    def tools_off(self, entry: ServerEntry, tools: list[str]) -> SettingEdit | None:
        return self.sources.tools_off(entry, tools)

    def is_local(self, path: Path) -> bool:
        """Whether a file is this user's alone and is read only in this project. In doubt, it is not."""
        if not self.sources.in_project(path) or path.resolve() != path:
            return False
        return not is_tracked(path) if ".local." in path.name else is_ignored(path)

    def is_shared(self, path: Path) -> bool:
        """Whether a file is in the project and may have other readers than this user."""
        return self.sources.in_project(path) and not self.is_local(path)

    def is_personal(self, path: Path) -> bool:
        """Whether a file is this user's alone and is read in every project. One that is linked in has other readers."""
        home = self.sources.client.home()
        if not home or not path.is_relative_to(home) or any(map(path.is_relative_to, self.config.plugins.values())):
            return False
        real = path.resolve()
        return real == home.resolve() / path.relative_to(home) and not is_tracked(real)


def _own_files(item: SkillOrAgent) -> Path | None:
    """A skill's folder, or the one file of a command or an agent."""
    return item.path.parent if item.path and item.path.name == "SKILL.md" else item.path
