"""Trials in a small agent loop of our own, on the configured servers, for people whose agent is their own code."""

import asyncio
import json
import os
import time
from contextlib import chdir, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from tooltare.clients.markers import Markers
from tooltare.errors import RpcError, TooltareError
from tooltare.evals.agent import Agent, AgentRun, TrialOptions, Variant
from tooltare.evals.monitor import Monitor, out_of_turns
from tooltare.evals.tasks import Task
from tooltare.gateway import api_formats
from tooltare.gateway.arguments import read_arguments
from tooltare.gateway.gateway import Gateway
from tooltare.gateway.protocol.result import ToolResult
from tooltare.gateway.runtime import Runtime
from tooltare.gateway.scope import Scope
from tooltare.gateway.trial import TrialGuard
from tooltare.jsondata import JsonObject, as_object, objects_at
from tooltare.models.prompt import Api, Reply, ToolCall
from tooltare.models.reply import read_reply
from tooltare.models.request import read_prompt
from tooltare.proxy.address import ModelServer, listener_for, url_at
from tooltare.settings import Settings

DEFAULT_MAX_OUTPUT = 4096  # Anthropic's API needs a figure. The others get one only if the user gives it.
# The seconds to wait before each new try, after an outage or a rate limit.
RETRY_SECONDS = (1, 4)


@dataclass(frozen=True)
class ModelOptions:
    """How the loop asks its model."""

    name: str
    api: Api
    system: str = ""
    max_output: int | None = None


def api_at(url: str, name: str | None) -> Api:
    """The API that the user named, or else the one that the URL shows. Most servers speak Chat Completions."""
    if name:
        return api_formats.api_named(name)
    address = ModelServer.parse(url).url
    shown = (api for api, ending in api_formats.ENDPOINTS.items() if address.path.rstrip("/").endswith(ending))
    return next(shown, "anthropic" if address.host == "api.anthropic.com" else "chat")


class Conversation:
    """The request body of one trial, which grows by each reply and its results."""

    def __init__(self, model: ModelOptions, prompt: str, tools: list[JsonObject]) -> None:
        self._api = model.api
        self._messages: list[JsonObject] = [{"role": "user", "content": prompt}]
        fields: JsonObject = {"model": model.name, "tools": [api_formats.definition(tool, model.api) for tool in tools]}
        if model.api == "responses":
            fields |= {"instructions": model.system, "max_output_tokens": model.max_output, "input": self._messages}
        elif model.api == "anthropic":
            limit = model.max_output or DEFAULT_MAX_OUTPUT
            fields |= {"system": model.system, "max_tokens": limit, "messages": self._messages}
        else:
            self._messages[:0] = [{"role": "system", "content": model.system}] if model.system else []
            fields |= {"max_tokens": model.max_output, "messages": self._messages}
        self.body = {key: value for key, value in fields.items() if value}

    def add(self, data: bytes, reply: Reply, answers: list[JsonObject]) -> None:
        """Add a reply, given raw and read, and the answers to its calls."""
        self._messages += self._as_sent(data, reply) or self._rebuilt(reply)
        self._messages += [{"role": "user", "content": answers}] if self._api == "anthropic" else answers

    def _as_sent(self, data: bytes, reply: Reply) -> list[JsonObject]:
        """The reply as it came, with its reasoning and signatures. Empty if it was streamed, or a call was cut off."""
        try:
            whole = as_object(json.loads(data))
            for call in reply.calls:
                read_arguments(call.arguments)
        except (ValueError, TooltareError):
            return []
        if self._api == "chat":
            return [as_object(choice.get("message")) for choice in objects_at(whole, "choices")[:1]]
        if self._api == "anthropic":
            return [{"role": "assistant", "content": whole.get("content")}]
        return objects_at(whole, "output")

    def _rebuilt(self, reply: Reply) -> list[JsonObject]:
        """Servers refuse a history with cut-off arguments, so such a call is given none."""
        calls = [(call.id, call.name, _readable_arguments(call)) for call in reply.calls]
        if self._api == "anthropic":
            texts = [{"type": "text", "text": reply.text}] if reply.text.strip() else []
            uses = [{"type": "tool_use", "id": key, "name": name, "input": sent} for key, name, sent in calls]
            return [{"role": "assistant", "content": [*texts, *uses]}]
        functions = [(key, {"name": name, "arguments": json.dumps(sent)}) for key, name, sent in calls]
        if self._api == "responses":
            return [{"type": "function_call", "call_id": key, **function} for key, function in functions]
        entries = [{"id": key, "type": "function", "function": function} for key, function in functions]
        return [{"role": "assistant", "content": reply.text, "tool_calls": entries}]


def _readable_arguments(call: ToolCall) -> JsonObject:
    with suppress(TooltareError):
        return read_arguments(call.arguments)
    return {}


class LoopAgent(Agent):
    """Asks the model, makes its calls through a gateway in this process, and repeats until it calls no more."""

    uses_project = False

    def __init__(self, url: str, model: ModelOptions, settings: Settings, options: TrialOptions) -> None:
        # The user may give the server, its base URL or the whole endpoint.
        upstream = ModelServer.parse(url.strip().rstrip("/").removesuffix(api_formats.ENDPOINTS[model.api]), typed=True)
        super().__init__(upstream, settings, options)
        has_version = bool(upstream.url.path.strip("/")) and (model.api != "anthropic" or upstream.url.name == "v1")
        self._path = ("" if has_version else "/v1") + api_formats.ENDPOINTS[model.api]
        self._model = model
        self.title, self.identity = model.name, model

    def prepare(self, variant: Variant) -> list[str]:
        """List the servers and index their tools now, so that the first trials meet the same tools as the last."""
        scope = self._scope(variant)
        if not scope.all_aliases:
            raise TooltareError("No servers are configured. Run `tooltare import`, or pass --config FILE.")

        async def get_ready() -> list[str]:
            async with Gateway(scope, runtime=Runtime(self.settings, logged=False)) as gateway:
                catalog = await gateway.catalog()
                notes = [f"{line}." for line in gateway.registry.missing()] + gateway.unmatched()
                if scope.mode == "search" or variant.name == "fit":
                    state = await asyncio.to_thread(gateway.runtime.finder.wait, catalog, lambda _: None)
                    notes += [f"Search is {state}."] if state.reason and self.settings.search.semantic else []
                return notes

        return asyncio.run(get_ready())

    def run(self, task: Task, variant: Variant, guard: TrialGuard, root: Path, folder: Path) -> AgentRun:
        with chdir(folder):  # which is where the servers start
            return asyncio.run(self._run(task, variant, guard))

    def _scope(self, variant: Variant) -> Scope:
        if variant.lane:
            return Scope(self.settings, variant.lane)
        return Scope(self.settings, None, "search" if variant.name == "gateway" else "direct")

    async def _run(self, task: Task, variant: Variant, guard: TrialGuard) -> AgentRun:
        scope, timed_out = self._scope(variant), False
        monitor = Monitor(Markers(), scope.all_aliases, self.options.max_turns, None)
        async with Gateway(scope, runtime=Runtime(self.settings, logged=False, trial=guard)) as gateway:
            await gateway.catalog()
            conversation = Conversation(self._model, task.prompt, await gateway.list_tools())
            with listener_for(self.upstream, ":0") as listener:
                async with self.proxy(listener, variant, monitor, scope.all_aliases, None):
                    began, url = time.monotonic(), url_at(listener) + self._path
                    try:
                        async with asyncio.timeout(self.options.timeout):
                            await self._converse(url, task, conversation, gateway, guard, monitor)
                    except TimeoutError:
                        timed_out = True
                    seconds = time.monotonic() - began
        monitor.read_history(read_prompt(conversation.body, self._path))
        return AgentRun(monitor, guard.calls(), seconds, timed_out)

    async def _converse(
        self, url: str, task: Task, conversation: Conversation, gateway: Gateway, guard: TrialGuard, monitor: Monitor
    ) -> None:
        async with aiohttp.ClientSession(headers=self._headers(), timeout=aiohttp.ClientTimeout()) as session:
            while data := await _ask(session, url, conversation.body, monitor):
                if not (reply := read_reply(data)).calls:
                    return
                conversation.add(data, reply, [await self._answer(gateway, call) for call in reply.calls])
                if self.options.is_settled(task, guard.calls()):
                    return
                if monitor.turns >= self.options.max_turns:
                    monitor.end(out_of_turns(self.options.max_turns))
                    return

    async def _answer(self, gateway: Gateway, call: ToolCall) -> JsonObject:
        try:
            arguments = api_formats.sendable(read_arguments(call.arguments))
            result = await gateway.call_tool(call.name, arguments, gateway.session_log("eval"))
        except (TooltareError, RpcError) as error:
            result = ToolResult.saying(str(error), is_error=True)
        return api_formats.ModelCall(self._model.api, call.id, call.name, call.arguments).answer(
            api_formats.Result.of(result)
        )

    def _headers(self) -> dict[str, str]:
        """The key is in the variable that the provider's own SDK reads."""
        if self._model.api == "anthropic":
            return {"anthropic-version": "2023-06-01", "x-api-key": os.environ.get("ANTHROPIC_API_KEY", "").strip()}
        return {"Authorization": f"Bearer {key}"} if (key := os.environ.get("OPENAI_API_KEY", "").strip()) else {}


async def _ask(session: aiohttp.ClientSession, url: str, body: JsonObject, monitor: Monitor) -> bytes | None:
    """The model's reply, or None if there is none to act on. The monitor has then seen why."""
    for pause in (*RETRY_SECONDS, None):
        try:
            async with session.post(url, json=body) as response:
                data = await response.read()
            if response.ok and not monitor.error:
                return data
        except aiohttp.ClientError:
            monitor.error = monitor.outage = "the provider gave no whole reply"
        if pause is None or monitor.ended.is_set() or not (monitor.error and monitor.error == monitor.outage):
            break
        await asyncio.sleep(pause)
    return None
