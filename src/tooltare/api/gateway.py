"""The gateway in an agent's own process."""

from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from tooltare.config.load import load_settings
from tooltare.errors import RpcError, TooltareError
from tooltare.gateway import api_formats
from tooltare.gateway import gateway as core
from tooltare.gateway.api_formats import ModelCall, Result, as_json
from tooltare.gateway.arguments import read_arguments
from tooltare.gateway.listing import RETRIEVE
from tooltare.gateway.protocol.result import ToolResult
from tooltare.gateway.scope import Scope
from tooltare.settings import Mode
from tooltare.tools.search.answer import NO_MATCH

CLIENT = "python"
# The provider expands each reference into a whole definition, which then stays in the window.
MAX_REFERENCES = 5


class Gateway:
    """The gateway that `tooltare serve` runs, with its tools and results in the shapes of the providers' SDKs.

    Use it as `async with Gateway.from_config(...) as gateway`. Leaving the block stops every server.
    """

    def __init__(self, scope: Scope, *, defer_loading: bool) -> None:
        self._gateway = core.Gateway(scope)
        self._visit = self._gateway.session_log(CLIENT)
        self._deferred: core.Gateway | None = None
        if defer_loading and scope.mode == "search":
            self._deferred = core.Gateway(Scope(scope.settings, scope.lane, "direct"), runtime=self._gateway.runtime)
        self._open = self._entered = False

    @classmethod
    def from_config(
        cls,
        config: str | PathLike[str] | None = None,
        *,
        lane: str | None = None,
        mode: Mode | None = None,
        defer_loading: bool = False,
    ) -> Self:
        """`config` is a `tooltare.toml` or a client's MCP file. Without one, it is the user's own config.

        `defer_loading` is for the Anthropic API: every tool is listed as deferred, and a search loads the best ones.
        """
        if mode not in (None, "search", "direct"):
            raise TooltareError(f"Unknown mode {mode!r}. Choose search or direct.")
        settings = load_settings(Path(config) if config else None)
        return cls(Scope.chosen(settings, lane, mode), defer_loading=defer_loading)

    async def __aenter__(self) -> Self:
        if self._entered:
            raise TooltareError("A gateway is entered once. Make a new one with `Gateway.from_config(...)`.")
        self._gateway.warm()
        self._open = self._entered = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._open = False
        await self._gateway.__aexit__()

    async def tools(self, api: Literal["anthropic", "openai", "openai-responses"]) -> list[Any]:
        """The value for a request's `tools`. "openai" is Chat Completions."""
        self._check_open()
        shape = api_formats.api_named(api)
        if self._deferred and api != "anthropic":
            raise TooltareError("defer_loading is for the Anthropic API. Leave it off for the others.")
        listed = await self._gateway.list_tools()
        loaded = {tool["name"] for tool in listed}
        others = (
            [tool for tool in await self._deferred.list_tools() if tool["name"] not in loaded] if self._deferred else []
        )
        self._gateway.log_list(listed, self._visit)
        deferred = [api_formats.definition(tool, shape) | {"defer_loading": True} for tool in others]
        return [as_json(tool) for tool in (*(api_formats.definition(tool, shape) for tool in listed), *deferred)]

    async def dispatch(self, call: object) -> Any:
        """Run one of the model's calls, given as a dict or as its SDK's object, and answer in that API's shape."""
        wanted = ModelCall.of(call)
        try:
            arguments = read_arguments(wanted.arguments)
        except TooltareError as error:
            return wanted.answer(Result.of(ToolResult.saying(f"{error}.", is_error=True)))
        if self._deferred and wanted.name == RETRIEVE and isinstance(query := arguments.get("query"), str):
            text, references = await self._references(query, self._deferred)
            answer = wanted.answer(Result.of(ToolResult.saying(text)))
            return answer | {"content": references} if references else answer
        if not isinstance(wanted.arguments, str):  # a string was parsed just now, and its numbers keep their digits
            arguments = api_formats.sendable(arguments)
        return wanted.answer(await self._call(wanted.name, arguments, for_model=True))

    async def call(self, name: str, arguments: dict[str, Any] | None = None) -> Result:
        """Run one of the listed tools, as the model would. A refusal is a `Result` with `is_error`."""
        return await self._call(name, api_formats.sendable(arguments or {}), for_model=False)

    async def _call(self, name: str, arguments: dict[str, Any], *, for_model: bool) -> Result:
        self._check_open()
        gateway = self._deferred if self._deferred and name in self._deferred.registry.direct else self._gateway
        try:
            return Result.of(await gateway.call_tool(name, arguments, self._visit, for_model=for_model))
        except RpcError as error:
            return Result.of(ToolResult.saying(error.message, is_error=True))

    async def _references(self, query: str, deferred: core.Gateway) -> tuple[str, list[dict[str, str]]]:
        """The search's text, and `tool_reference` blocks to send instead if the request declared all its best hits."""
        self._check_open()
        answer = await self._gateway.retrieval.answer(query, self._visit)
        declared = {tool["name"] for tool in deferred.changes.given("tools")} - self._gateway.registry.direct.keys()
        names = {tool.id: name for name, tool in deferred.registry.direct.items() if name in declared}
        text, signed = answer.text, answer.clear[:MAX_REFERENCES]
        if text.startswith(NO_MATCH) or not all(tool.id in names for tool in signed):
            return text, []
        return text, [{"type": "tool_reference", "tool_name": names[tool.id]} for tool in signed]

    def _check_open(self) -> None:
        if not self._open:
            raise TooltareError("Use the gateway inside `async with Gateway.from_config(...) as gateway`.")
