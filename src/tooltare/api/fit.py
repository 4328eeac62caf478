"""`fit` in an agent's own process."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, cast

from msgspec.structs import replace

from tooltare.config.load import load_settings, switched_off
from tooltare.errors import TooltareError
from tooltare.gateway.api_formats import ENDPOINTS, api_named, as_json
from tooltare.jsondata import JsonObject, as_object
from tooltare.models.failures import overflow_of
from tooltare.proxy.fit.fitter import Fitter
from tooltare.proxy.fit.turn import Turn

logger = logging.getLogger(__name__)


class Fit:
    """Sends a model only the tools that its task needs, and keeps each request within its window.

    It wraps the function that calls the model, and is what `tooltare fit` does in a proxy. Give it each request whole,
    with every tool and every message. One `Fit` serves any number of conversations, from any thread.
    """

    def __init__(
        self,
        api: Literal["anthropic", "openai", "openai-responses"],
        *,
        ceiling: int | None = None,
        reserve: int | None = None,
        keep: Iterable[str] = (),
        config: str | PathLike[str] | None = None,
    ) -> None:
        """`ceiling` is the context window, if not the model's own. `keep` adds to `[fit] keep` of the config."""
        if (ceiling is not None and ceiling < 1) or (reserve is not None and reserve < 0):
            raise TooltareError("`ceiling` and `reserve` are numbers of tokens, such as 16384 and 1024.")
        self._path = ENDPOINTS[api_named(api)]
        settings = load_settings(Path(config) if config else None)
        kept = (*settings.fit.keep, *([keep] if isinstance(keep, str) else keep))
        settings = replace(settings, fit=replace(settings.fit, keep=kept))
        self._is_off = switched_off(settings)
        self._fitter = Fitter(
            settings, ceiling=ceiling, reserve=reserve, servers=settings.servers, say=logger.warning, durable=False
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._fitter.close()

    def call[Reply](self, create: Callable[..., Reply], /, **request: Any) -> Reply:
        """Call `create(**request)` with the request fitted, and also for a question, a search or a reminder."""
        if not (turn := self._begin(request)):
            return create(**request)
        while turn.question:
            answer = b""
            with suppress(Exception):  # the turn goes on without the answer
                answer = _encoded(create(**_with_options(turn.question, request)))
            turn.told(answer)
        replies: list[Reply] = []
        while True:
            try:
                replies.append(create(**_arguments(turn, request)))
            except Exception as error:
                if turn.reminding:
                    return replies[-1]
                if not _may_retry(turn, error):
                    raise
            else:
                if (final := _final(turn, replies)) is not None:
                    return final

    async def acall[Reply](self, create: Callable[..., Awaitable[Reply]], /, **request: Any) -> Reply:
        """`call`, for an async function. Searching and counting are done off the event loop."""
        if not (turn := await asyncio.to_thread(self._begin, request)):
            return await create(**request)
        while turn.question:
            answer = b""
            with suppress(Exception):
                answer = _encoded(await create(**_with_options(turn.question, request)))
            await asyncio.to_thread(turn.told, answer)
        replies: list[Reply] = []
        while True:
            try:
                replies.append(await create(**_arguments(turn, request)))
            except Exception as error:
                if turn.reminding:
                    return replies[-1]
                if not await asyncio.to_thread(_may_retry, turn, error):
                    raise
            else:
                if (final := await asyncio.to_thread(_final, turn, replies)) is not None:
                    return final

    def _begin(self, request: JsonObject) -> Turn | None:
        """None if the request is to go as it came."""
        if request.get("stream") is True:
            raise TooltareError("`Fit` needs whole replies. To stream, point the SDK at `tooltare fit --upstream URL`.")
        if self._is_off:
            return None
        try:
            body = json.dumps(as_json({key: value for key, value in request.items() if not _is_option(key, value)}))
        except TooltareError as error:
            self._fitter.say_once(f"fit sent a request as it came. {error}")
            return None
        return self._fitter.begin(body.encode(), self._path)


def _is_option(key: str, value: object) -> bool:
    """Whether an argument is for the SDK itself, or is its mark for one that was not given."""
    return key.startswith("extra_") or key == "timeout" or type(value).__name__ in ("NotGiven", "Omit")


def _with_options(body: bytes, request: JsonObject) -> JsonObject:
    return {key: value for key, value in request.items() if _is_option(key, value)} | as_object(json.loads(body))


def _encoded(reply: object) -> bytes:
    return json.dumps(as_json(reply)).encode()


def _arguments(turn: Turn, request: JsonObject) -> JsonObject:
    if not turn.rewritten:
        return request
    arguments = _with_options(turn.body, request)
    if turn.betas and "betas" in arguments:
        arguments["betas"] = [*arguments["betas"], *turn.betas]
    elif turn.betas:
        headers = as_object(arguments.get("extra_headers"))
        betas = ",".join(filter(None, (headers.get("anthropic-beta"), *turn.betas)))
        arguments["extra_headers"] = headers | {"anthropic-beta": betas}
    return arguments


def _may_retry(turn: Turn, error: Exception) -> bool:
    """The SDKs' errors carry the server's status. A model in this process can only say that its window is full."""
    status, body = getattr(error, "status_code", None), getattr(error, "body", None)
    if not isinstance(status, int):
        return bool(overflow_of(str(error))) and turn.refused(400, str(error).encode(errors="replace"))
    return turn.refused(status, json.dumps(body or str(error), default=str).encode())


def _final[Reply](turn: Turn, replies: list[Reply]) -> Reply | None:
    """The reply for the caller, of the type that it came in. None if the model is to be asked again."""
    reply = replies[-1]
    data = _encoded(reply)
    if turn.reminding and not turn.takes(data):
        return replies[-2]
    answer = turn.answered(data)
    if answer is None or answer is data:
        return None if answer is None else reply
    # The SDKs build their objects with `model_construct`, which accepts what a local server leaves out.
    build = getattr(type(reply), "model_construct", dict)
    return cast("Reply", build(**json.loads(answer)))
