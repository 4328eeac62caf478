"""What the proxy sees of one trial: its turns, tokens, calls and errors."""

import asyncio
import json
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

from tooltare.clients.markers import Markers
from tooltare.errors import TooltareError
from tooltare.evals.results import total_cost, weakest_basis
from tooltare.gateway.trial import HELD_TEXT, CallStatus, TrialCall
from tooltare.jsondata import JsonObject, as_object
from tooltare.measure.itemise import itemise
from tooltare.models import prompt as wire
from tooltare.models.failures import Overflow, overflow_of, was_cut
from tooltare.models.model import Basis
from tooltare.models.prices import price
from tooltare.models.reply import read_reply
from tooltare.models.request import api_of, only_counts, read_prompt
from tooltare.proxy.compression import unpacked
from tooltare.proxy.record.exchange import Body, CapturedExchange
from tooltare.redact import scrub
from tooltare.text import plural, summary

# No later trial would do better after one of these: the key, the credit, the URL or the model's name is wrong.
_SETUP_STATUSES = (401, 402, 403, 404)
_BUSY_STATUSES = (408, 409, 429)
# llama.cpp answers 500 when the model has garbled a call. That is the model's doing, and no outage.
_GARBLED_CALL = re.compile(r"(?i)failed to parse|parse error")
MAX_ERROR_CHARS = 200
# A client may compact and try again for ever. A trial ends when this many of its requests in a row are too long.
MAX_TOO_LONG = 3
# Some servers cut a prompt to their window in silence. Only a request with more than this is counted to find out.
_SUSPECT_BYTES_PER_TOKEN = 5

# Given a request as the client sent it and the model's reply, it returns why the client must not have that reply.
type ReplyCheck = Callable[[JsonObject, str, wire.Reply], str | None]


class Monitor:
    """Reads each exchange with the model before the agent does, and ends the trial by withholding a reply.

    A *turn* is a request of the agent's own. A client's requests for a title or a route add tokens, but no turn.
    """

    def __init__(self, markers: Markers, servers: Collection[str], max_turns: int, check: ReplyCheck | None) -> None:
        """`check` is None for our own loop, whose every request is a turn and whose every server is guarded."""
        self._markers, self._servers, self._max_turns, self._check = markers, servers, max_turns, check
        self.requests = self.turns = self.input_tokens = self.overflows = 0
        self.last_message = ""
        self.ended = asyncio.Event()
        self.end_reason = ""
        self.error = ""  # the provider's answer to the last turn, if that was an error
        self.outage = ""  # the provider's last outage or rate limit
        self.setup_error = ""
        self._costs: list[float | None] = []
        self._bases: list[Basis] = []
        self._answered: dict[tuple[str, str, str, int], list[TrialCall]] = {}
        self._unanswered: list[TrialCall] = []
        self._too_long: list[Body] = []  # the agent's requests that were refused as too long since its last turn

    @property
    def usd(self) -> float | None:
        return total_cost(self._costs)

    @property
    def basis(self) -> Basis:
        return weakest_basis(self._bases)

    @property
    def calls(self) -> list[TrialCall]:
        """The calls as the model wrote them. One that runs code stands for each tool that the code names."""
        return [call for calls in self._answered.values() for call in calls] + self._unanswered

    @property
    def tool_errors(self) -> int:
        return sum(calls[0].status == "failed" for calls in self._answered.values())

    def end(self, reason: str) -> None:
        if not self.ended.is_set():
            self.end_reason = reason
            self.ended.set()

    def inspect(self, original: Body, exchange: CapturedExchange) -> bool:
        """Whether the reply may go on to the agent. `original` is the request as the agent sent it."""
        try:
            self._read(original, exchange)
        except Exception as error:  # the relay would withhold the reply in silence, and the variant would be blamed
            self.error = self.setup_error = f"an exchange could not be read ({type(error).__name__})"
            self.end(self.error)
        return not self.ended.is_set()

    def _read(self, original: Body, exchange: CapturedExchange) -> None:
        body = _parsed(original)
        if api_of(body, exchange.path) is None or only_counts(exchange.path):
            return
        self.requests += 1
        prompt, data = read_prompt(body, exchange.path), unpacked(exchange.reply)
        reply, is_turn = read_reply(data), (bool(prompt.tools) or self._check is None) and not exchange.unused
        if is_turn:
            self.read_history(prompt)
        if exchange.status >= 400 or reply.error:
            if is_turn:
                self._note_error(original, exchange, reply.error or data.decode(errors="replace"))
        else:
            self._note_usage(exchange, reply, prompt.model)
            if is_turn:
                self._note_turn(reply)
        # A reply that broke off with an error may hold a whole call all the same.
        if self._check and is_turn and exchange.status < 400 and (reason := self._check(body, exchange.path, reply)):
            self.end(reason)

    def read_history(self, prompt: wire.Prompt) -> None:
        """Note how each call ended, which only a later request shows."""
        results: dict[str, deque[wire.ToolResult]] = defaultdict(deque)
        for result in prompt.results:
            results[result.id].append(result)
        seen: Counter[tuple[str, str, str]] = Counter()
        for call in (call for call in prompt.calls if results[call.id]):
            result, identity = results[call.id].popleft(), (call.id, call.name, call.arguments)
            seen[identity] += 1  # some servers give calls no id, or the same one
            if (key := (*identity, seen[identity])) not in self._answered:
                failed = self._markers.failed(result)
                status: CallStatus = "failed" if failed else "held" if HELD_TEXT in result.text else "ok"
                self._answered[key] = list(calls_in(call, self._markers, self._servers, status))
        self._unanswered = []

    def _note_turn(self, reply: wire.Reply) -> None:
        self.turns += 1
        self._too_long = []
        self.error, self.last_message = "", reply.text
        self._unanswered = [c for call in reply.calls for c in calls_in(call, self._markers, self._servers, "pending")]
        if self.turns > self._max_turns:
            self.end(out_of_turns(self._max_turns))

    def _note_usage(self, exchange: CapturedExchange, reply: wire.Reply, model: str) -> None:
        if reply.usage:
            self.input_tokens += reply.usage.input
            self._bases.append("reported")
            self._costs.append(price(reply.model or model, exchange.time, reply.usage))
            if len(exchange.request.data) > _SUSPECT_BYTES_PER_TOKEN * reply.usage.input:
                counted = itemise(_parsed(exchange.request), path=exchange.path).total_tokens
                self.overflows += was_cut(counted, reply.usage.input, exchange.ceiling)
        else:
            bill = itemise(_parsed(exchange.request), path=exchange.path)
            self.input_tokens += bill.total_tokens
            self._bases.append(bill.basis)
            self._costs.append(None)

    def _note_error(self, original: Body, exchange: CapturedExchange, message: str) -> None:
        status = exchange.status
        said = summary(scrub(message, exchange.keys), MAX_ERROR_CHARS)
        self.error = "the provider gave no whole reply" if status == 502 else f"the provider answered {status}: {said}"
        if status not in _BUSY_STATUSES and (overflow := overflow_of(message)):
            self._note_overflow(original, overflow)
        elif status in _SETUP_STATUSES:
            self.setup_error = self.error
        elif (status in _BUSY_STATUSES or not 400 <= status < 500) and not _GARBLED_CALL.search(message):
            self.outage = self.error

    def _note_overflow(self, original: Body, overflow: Overflow) -> None:
        self.overflows += 1
        size = f" ({overflow.tokens:,} tokens)" if overflow.tokens else ""
        window = f"the window of {overflow.window:,}" if overflow.window else "the model's window"
        self.error = f"its {'next' if self.turns else 'first'} request{size} does not fit {window}"
        if not any(original is earlier for earlier in self._too_long):  # `fit` may send one request several times
            self._too_long.append(original)
        if len(self._too_long) == MAX_TOO_LONG:
            self.end(self.error)


def out_of_turns(limit: int) -> str:
    return f"it reached the limit of {plural(limit, 'turn')}"


def calls_in(
    call: wire.ToolCall, markers: Markers, servers: Collection[str], status: CallStatus
) -> Iterator[TrialCall]:
    """The tools that one of the model's calls reaches, each with its arguments as far as they can be read."""
    owners, builtins = markers.called(call, servers), markers.builtins_called(call)
    for (server, tool), arguments in zip(owners, markers.arguments_of(call), strict=False):
        yield TrialCall(server, tool, arguments, status)
    yield from (TrialCall("", name, {}, status) for name in builtins if not markers.owner(name, "", servers))
    if not owners and not builtins:
        yield TrialCall("", call.name, next(iter(markers.arguments_of(call)), {}), status)


def _parsed(body: Body) -> JsonObject:
    with suppress(ValueError, TooltareError):
        return as_object(json.loads(unpacked(body)))
    return {}
