"""All that the checks know of one client."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tooltare.clients.context import Instructions, PromptSources, SettingEdit, SkillOrAgent
from tooltare.clients.setup.model import ClientConfig
from tooltare.clients.transcripts import Kind, ToolCall
from tooltare.doctor.finding import Finding, Fix, shown, some
from tooltare.doctor.ownership import is_shared
from tooltare.doctor.prices import BaseRequest, Prices
from tooltare.doctor.servers import GATEWAY, Served
from tooltare.documents import REMOVE, Keys, parse_document
from tooltare.edits.change import Change
from tooltare.edits.editing import edited
from tooltare.errors import TooltareError
from tooltare.history.tally import Evidence, Tally, plain_name
from tooltare.jsondata import value_at
from tooltare.markdown import Block, blocks_of
from tooltare.models.model import model_named
from tooltare.settings import Settings
from tooltare.tools.tool import Tool

# MERGED: A client's switch, in words and as an edit.


def wording(switch: SettingEdit) -> str:
    key, place = ".".join(switch.keys), shown(switch.file)
    if switch.action == "unset":
        return f"Remove {key} from {place}."
    if isinstance(switch.value, list):
        items = some([_json(item) for item in switch.value], 3)
        return (
            f"Add {items} to {key} in {place}." if switch.action == "add" else f"Take {items} out of {key} in {place}."
        )
    settings = [f"{'.'.join(keys)} = {_json(value)}" for keys, value in _leaves(switch).items()]
    return f"Set {some(settings, 2)} in {place}."


def change_of(switch: SettingEdit) -> Change:
    def edit(text: str) -> str:
        document = parse_document(text, switch.file)
        values = _leaves(switch)
        for keys in values:
            # Replacing a plain value with a table would drop a rule, such as OpenCode's `"permission": "ask"`.
            if not all(isinstance(value_at(document, *keys[:n]), dict | None) for n in range(1, len(keys))):
                raise _by_hand(switch)
        if isinstance(switch.value, list):
            present = value_at(document, *switch.keys) or []
            if not isinstance(present, list):
                raise _by_hand(switch)
            added = [item for item in switch.value if switch.action == "add" and item not in present]
            values = {switch.keys: [i for i in present if switch.action == "add" or i not in switch.value] + added}
        return edited(text, switch.file, values)

    return Change.of(switch.file, edit)


def _leaves(switch: SettingEdit) -> dict[Keys, object]:
    """A table is set key by key, so that the other keys in it stay."""

    def walk(keys: Keys, value: object) -> dict[Keys, object]:
        if not isinstance(value, dict):
            return {keys: value}
        return {path: leaf for key, item in value.items() for path, leaf in walk((*keys, key), item).items()}

    return walk(switch.keys, REMOVE if switch.action == "unset" else switch.value)


def _by_hand(switch: SettingEdit) -> TooltareError:
    return TooltareError(f"{shown(switch.file)} writes `{'.'.join(switch.keys)}` in another form. Edit it by hand.")


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True)
class CheckContext:
    context: PromptSources
    settings: Settings  # tooltare's own
    servers: tuple[Served, ...]
    use: Tally  # in every project, since a switch in the user's own files holds in all of them
    since: float
    request: Callable[[], BaseRequest | None]
    installed: Callable[[Path], float]  # when a file last changed, before any fix of this run
    timed_hooks: Mapping[str, float]  # seconds, by command

    @property
    def setup(self) -> ClientConfig:
        return self.context.setup

    @cached_property
    def here(self) -> Tally:
        return self.use.within(self.context.root)

    @cached_property
    def prices(self) -> Prices:
        request, latest = self.request(), self.use.latest
        names = (request.model if request else "", latest.model if latest else "", self.context.configured_model())
        model = model_named(next(filter(None, names), self.context.model or "unknown"))
        settings = {source.file for source in self.setup.sources} & set(self.setup.files)
        configured = max(map(self.installed, settings), default=0)
        return Prices(self.context, model, request, configured)

    @cached_property
    def instructions(self) -> dict[Instructions, list[Block]]:
        files = {file.path.resolve(): file for file in self.context.instructions()}
        return {file: blocks_of(file.text) for file in files.values()}

    @cached_property
    def known(self) -> list[SkillOrAgent]:
        """The skills and agents that have a file. Of two with one name, the client keeps the later."""
        return list({(item.kind, item.name): item for item in self.context.listed()}.values())

    @cached_property
    def listed(self) -> list[SkillOrAgent]:
        return [item for item in self.known if not item.hidden and not self.context.hides(item)]

    @cached_property
    def relied_on(self) -> set[str]:
        return self.context.relied_on()

    @cached_property
    def current_calls(self) -> list[ToolCall]:
        """The calls to built-in tools, and to MCP tools that are still there."""
        tools = {plain_name(server.name, tool.name) for server in self.servers for tool in server.tools}
        builtin = self.setup.client != GATEWAY
        return [c for c in self.use.calls if (plain_name(c.server, c.tool) in tools if c.server else builtin)]

    def count(self, text: str) -> int:
        return self.prices.model.count(text)

    def price(self, item: SkillOrAgent) -> int:
        return self.prices.listed(item, self.installed(item.path) if item.path else 0)

    def price_of_folder(self, skill: Path) -> int:
        """What a skill's folder costs, if no other skill that is listed is in it."""
        others = (item.path.parents[1] for item in self.listed if item.path and item.path != skill)
        return 0 if skill.parents[1] in others else self.count(self.context.folder_entry(skill.parents[1]))

    def evidence(self, kind: Kind, name: str, path: Path | None, *, local: bool = False) -> Evidence:
        """The sessions that had something which is defined in `path`."""
        sessions = self.here if local or self.context.in_project(path) else self.use
        return sessions.offering(kind, name, self.installed(path) if path else 0)

    def server_evidence(self, server: Served) -> Evidence:
        entry = server.entry
        if self.setup.client == GATEWAY:  # a session's own record names only the gateway
            sessions = self.here if entry.server and entry.server.project else self.use
            return Evidence.of(()) if self.use.blind else sessions.begun_after(self.installed(entry.file))
        return self.evidence("server", entry.name, entry.file, local=entry.scope == "local")

    def tool_evidence(self, server: Served, tool: Tool) -> Evidence:
        """A new version of a server brings tools that the earlier sessions did not have."""
        entry = server.entry
        if self.setup.client == GATEWAY:
            return self.server_evidence(server)
        return self.evidence("tool", f"{entry.name}.{tool.name}", entry.file, local=entry.scope == "local")

    def is_unused(self, item: SkillOrAgent) -> bool:
        """Whether there is enough evidence that neither the model nor the user needs a skill or an agent."""
        return not self.is_needed(item) and self.evidence(item.kind, item.name, item.path).enough

    def is_needed(self, item: SkillOrAgent) -> bool:
        used = self.use.starts(item.kind, item.name, item.path) or self.use.typings(item.name)
        return bool(used) or item.last_used > self.since or item.name in self.relied_on

    def server_calls(self, server: str) -> int:
        """A hook can call a tool, which leaves no call in a transcript."""
        return self.use.server_calls(server) + len(self.hooked_tools(server))

    def hooked_tools(self, server: str) -> set[str]:
        hooks = (hook.raw for hook in self.setup.hooks)
        return {str(raw.get("tool")) for raw in hooks if plain_name(str(raw.get("server"))) == plain_name(server)}

    def switching(
        self,
        subject: str,
        tokens: int,
        evidence: str,
        switch: SettingEdit | None,
        otherwise: str = "",
        *,
        sure: bool = True,
    ) -> Finding:
        """A finding whose fix is a switch, or the advice `otherwise` where the client has none."""
        if not switch:
            return Finding(subject, tokens, evidence, otherwise)
        shared = is_shared(self.context, switch.file)
        mechanical = sure and not shared and self.setup.client != GATEWAY  # several clients may rely on the gateway
        return Finding(subject, tokens, evidence, wording(switch), Fix(lambda: [change_of(switch)], mechanical))
