"""The demo: measure, cut, measure again. Every figure is counted from what the processes of this run said."""

import json
import textwrap
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import tomlkit

from tooltare import paths
from tooltare.audit.audit import audit_of
from tooltare.audit.inventory import inventory_of
from tooltare.config.load import load_settings
from tooltare.demo.fit import show_fit
from tooltare.errors import TooltareError, UpstreamError
from tooltare.gateway.api_formats import definition
from tooltare.gateway.protocol.connection import NOBODY
from tooltare.gateway.protocol.result import ToolResult
from tooltare.gateway.upstream.client_context import ClientContext
from tooltare.gateway.upstream.probe import probe
from tooltare.gateway.upstream.upstream import Upstream
from tooltare.jsondata import JsonObject
from tooltare.measure.itemise import itemise
from tooltare.models.model import model_named
from tooltare.models.tool_costs import price_tools
from tooltare.processes import workers
from tooltare.report.audit import audit_page
from tooltare.report.terminal import console, plain, print_page, table
from tooltare.settings import Server

SERVERS = ("documents", "crm", "tracker", "chat")
LANE = "support"
SHOWN_LINES = 6
COPY = """\
doc = await documents.read_document(document_id="transcript")
note = await crm.add_note(account_id=1, text=doc["text"])
print(len(doc["text"]), "characters, digest matches:", note["sha256"] == doc["sha256"])"""
SUM = """\
deals = await crm.list_deals()
print(len(deals), "deals, won:", sum(d["amount"] for d in deals if d["stage"] == "won"))"""


def write_config(folder: Path) -> Path:
    program, *words = workers.command("tooltare.demo.servers")
    servers = {name: {"command": program, "args": [*words, name, str(folder)]} for name in SERVERS}
    lane = {"tools": ["tracker.*", "chat.post_message", "!*.delete_*"], "mode": "direct"}
    file = folder / paths.CONFIG_NAME
    file.write_text(tomlkit.dumps({"servers": servers, "lanes": {LANE: lane}, "search": {"semantic": False}}), "utf-8")
    return file


def _tools(gateway: Upstream) -> list[JsonObject]:
    return gateway.manifest.lists["tools"] if gateway.manifest else []


async def _call(gateway: Upstream, tool: str, **arguments: object) -> ToolResult:
    return ToolResult(await gateway.ask("tools/call", {"name": tool, "arguments": arguments}, NOBODY))


@asynccontextmanager
async def _serving(config: Path, *options: str) -> AsyncIterator[Upstream]:
    program, *words = workers.command("tooltare", "serve", "--config", str(config), *options)
    gateway = Upstream("gateway", Server(command=program, args=tuple(words)), ClientContext())
    try:
        await gateway.ready(NOBODY)
        yield gateway
    except UpstreamError as error:
        raise TooltareError(f"The demo's gateway {error}") from error
    finally:
        await gateway.close()


class Tour:
    """Runs each step of the demo on the sample servers, and prints it."""

    def __init__(self, config: Path) -> None:
        self._config, self._model, self._out = config, model_named(), console()

    async def run(self) -> None:
        self._heading("1. Measure: tooltare audit")
        inventory = inventory_of(load_settings(self._config), [])
        print_page(audit_page(audit_of(inventory, await probe(inventory.settings.servers, cached=False), self._model)))
        async with (
            _serving(self._config) as gateway,
            _serving(self._config, "--mode", "direct") as direct,
            _serving(self._config, "--lane", LANE) as lane,
        ):
            self._heading("2. Cut for a small model: tooltare fit")
            await show_fit(self._config, self._out)
            await self._search_and_call(gateway)
            await self._bulk_data(gateway, direct)
            self._heading("6. Measure again: the same first request, three ways")
            self._requests({"Every tool listed": direct, f"The lane {LANE!r}, direct": lane, "The gateway": gateway})

    async def _search_and_call(self, gateway: Upstream) -> None:
        self._heading("3. Cut for a large model: tooltare serve")
        self._out.print(f"A gateway process now lists {', '.join(tool['name'] for tool in _tools(gateway))}.")
        await self._step(gateway, "retrieve_tools", query="create an issue")
        issue = {"name": "tracker.create_issue", "args": {"title": "Export drops the last row"}}
        await self._step(gateway, "call_tool_read", refused=True, **issue)
        await self._step(gateway, "call_tool_write", refused=False, **issue)

    async def _bulk_data(self, gateway: Upstream, direct: Upstream) -> None:
        self._heading("4. Keep bulk data out of the model: scripts")
        copied = await self._step(gateway, "call_tool_write", code=COPY)
        document = (await _call(direct, "documents__read_document", document_id="transcript")).text
        note = json.dumps({"account_id": 1, "text": json.loads(document)["text"]})
        self._compare("reading the transcript and writing it out again", (document, note), (COPY, copied.text))
        summed = await self._step(gateway, "call_tool_read", code=SUM)
        deals = (await _call(direct, "crm__list_deals")).text
        self._compare("reading every row", (deals,), (SUM, summed.text))
        self._heading("5. A large result becomes a handle, and nothing is lost")
        shortened = await self._step(gateway, "call_tool_read", name="crm.list_deals")
        self._compare("the whole result", (deals,), (shortened.text,))

    def _requests(self, clients: dict[str, Upstream]) -> None:
        grid = table("The model is offered", ">Tools", ">Tool tokens", ">Base tokens", "Basis")
        for label, client in clients.items():
            tools = [definition(tool, "anthropic") for tool in _tools(client)]
            messages = [{"role": "user", "content": "File a bug about the export."}]
            bill = itemise({"model": self._model.name, "max_tokens": 4096, "tools": tools, "messages": messages})
            figures = (len(tools), sum(price_tools(_tools(client), self._model)), bill.base_tokens, bill.basis)
            grid.add_row(plain(label), *map(plain, figures))
        self._out.print(grid)
        self._out.print("The base includes the provider's own preamble. Search answers and scripts add to it.")

    async def _step(self, client: Upstream, tool: str, *, refused: bool = False, **arguments: object) -> ToolResult:
        result = await _call(client, tool, **arguments)
        if result.is_error != refused:
            raise TooltareError(f"The demo's call to {tool} did not go as it should: {result.text}")
        code = arguments.get("code")
        asked = f"code:\n{textwrap.indent(str(code), '    ')}" if code else json.dumps(arguments)
        self._out.print(plain(f"\n> {tool} {asked}", "cyan"), soft_wrap=True)
        lines = result.text.splitlines()
        for line in lines[:SHOWN_LINES] + ["…"] * (len(lines) > SHOWN_LINES):
            self._out.print(plain(f"  {line}"), no_wrap=True, overflow="ellipsis")
        return result

    def _compare(self, other_way: str, before: tuple[str, ...], after: tuple[str, ...]) -> None:
        was, now = (sum(map(self._model.count, texts)) for texts in (before, after))
        self._out.print(plain(f"  {now:,} tokens, against {was:,} for {other_way} ({self._model.basis}).", "bold"))

    def _heading(self, text: str) -> None:
        self._out.print()
        self._out.rule(plain(text, "bold"), align="left", style="dim")
