"""From an exchange to a stored turn."""

import dataclasses
import json
import os

from msgspec.structs import replace

from tooltare.clients.markers import markers_of
from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, as_object
from tooltare.measure.bill import BASE_CATEGORIES, Bill
from tooltare.measure.itemise import itemise
from tooltare.models.failures import call_left_as_text, overflow_of, was_cut
from tooltare.models.prompt import BilledRequest, Prompt, Reply, Usage
from tooltare.models.reply import read_reply
from tooltare.models.request import api_of, only_counts, read_prompt
from tooltare.proxy.compression import unpacked
from tooltare.proxy.record.calls import made_calls, settled_calls
from tooltare.proxy.record.exchange import Body, CapturedExchange, Origin
from tooltare.proxy.record.retention import keep_bodies
from tooltare.proxy.record.served_models import ServedModels
from tooltare.proxy.record.threads import RequestOutline, Thread, Threads, prefix_break, shared_length
from tooltare.store import turns
from tooltare.store.database import open_store
from tooltare.store.turns import Failure, FitFigures, RecordedSession, RecordedTurn, TurnCall
from tooltare.text import printable

# An error's message is near the start of its body, whatever shape a server gives that.
ERROR_BYTES = 4096


@dataclasses.dataclass(frozen=True)
class _Itemised:
    """One exchange, read. `came` bills the client's request and `sent` the model's, which differ only under `fit`."""

    prompt: Prompt  # as the client sent it
    came: Bill
    sent: Bill
    reply: Reply
    rounds: tuple[Usage, ...]  # of the rounds that `fit` kept from the client
    failure: Failure | None


class TurnWriter:
    """Itemises each exchange of one recording, and writes it to the store as a turn."""

    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._threads = Threads()
        self._models = ServedModels(origin.upstream)
        # A client that we started is one session, unless its requests say otherwise.
        self._session = os.urandom(8).hex() if origin.project else ""

    def enter(self, exchange: CapturedExchange) -> RecordedTurn | None:
        """Store an exchange, unless it is no request to a model."""
        body = _model_request(exchange.original or exchange.request, exchange.path)
        if body is None:
            return None
        answer = _answer(exchange.reply)
        read = self._itemise(exchange, body, answer)
        request = RequestOutline(read.came, exchange.session or self._session, exchange.agent, read.prompt.stored)
        thread = self._threads.find(request)
        made, settled = self._calls(thread, read, exchange.time)
        # A cut request keeps our count, since the server's figure is only the part that it read.
        usage = read.reply.usage
        bill = read.sent.with_reported(usage.input) if usage and read.failure != "cut" else read.sent
        rows = [(i.category, printable(i.source), printable(i.name), i.tokens) for i in bill.items]
        client = read.came.client or self._origin.client or "other"
        with open_store() as store:
            session = RecordedSession(thread.session, exchange.time, client, self._origin.lane, self._origin.project)
            turns.put_session(store, session)
            turns.put_calls(store, (*settled, *made))
            turn = RecordedTurn(
                session=thread.session,
                thread=thread.id,
                time=exchange.time,
                model=printable(bill.model or read.reply.model),
                status=exchange.status,
                errored=bool(read.reply.error and not usage),
                basis=bill.basis,
                item_basis=bill.item_basis,
                total_tokens=bill.total_tokens,
                base_tokens=bill.base_tokens,
                base_digest=turns.put_base(store, [row for row in rows if row[0] in BASE_CATEGORIES]),
                rest=tuple(row for row in rows if row[0] not in BASE_CATEGORIES),
                ceiling=bill.ceiling,
                reserved=bill.reserved,
                reported=_with_rounds(usage, read.rounds),
                calls=tuple(call.id for call in made),
                failure=read.failure,
                fit=_fit_figures(read, thread) if exchange.original else None,
            )
            if turn.accepted and thread.last and thread.last_sent and not read.prompt.stored:
                broken = prefix_break(thread.last_sent, read.sent)
                turn = replace(turn, prefix_break=broken, compacted=request.compacts(thread.last))
            number = turns.add_turn(store, turn)
        if turn.accepted:
            thread.last, thread.last_sent = request, read.sent
            if made or settled:  # a side question may come between a call and its result
                thread.waiting = made
        if self._origin.keep_bodies:
            keep_bodies(number, exchange.time, body, answer, exchange.keys)
        return turn

    def _itemise(self, exchange: CapturedExchange, body: JsonObject, answer: bytes) -> _Itemised:
        prompt, reply = read_prompt(body, exchange.path), read_reply(answer)
        overflow = overflow_of(answer[:ERROR_BYTES].decode(errors="replace") if exchange.status >= 400 else reply.error)
        model = self._models.model(prompt.model, reply, next(iter(exchange.keys), ""), overflowed=bool(overflow))
        ceiling = exchange.ceiling or model.choose_ceiling(
            given=self._origin.ceiling,
            client=self._origin.client_ceiling,
            requested=prompt.context_window,
            refused=overflow.window if overflow else None,
        )
        came = itemise(prompt, model=model, servers=self._origin.servers, ceiling=ceiling)

        def bill_of(request: Body) -> Bill:
            if not exchange.original or request == exchange.original:
                return came
            rewritten = _model_request(request, exchange.path)
            return itemise(rewritten, model=model, path=exchange.path, servers=self._origin.servers, ceiling=ceiling)

        sent = bill_of(exchange.request)
        rounds = tuple(
            read_reply(_answer(hidden.reply)).usage or Usage(bill_of(hidden.request).total_tokens)
            for hidden in exchange.rounds
        )
        return _Itemised(prompt, came, sent, reply, rounds, "overflow" if overflow else _failure(prompt, sent, reply))

    def _calls(self, thread: Thread, read: _Itemised, time: float) -> tuple[list[TurnCall], list[TurnCall]]:
        """The calls that this turn made, and the earlier ones that it settled."""
        servers = {*self._origin.servers, *markers_of(read.came.client).servers(read.prompt)}
        made = made_calls(read.reply.calls, read.prompt, read.came, servers, thread.session, time)
        return list(made), list(settled_calls(thread.waiting, read.prompt, read.came))


def _failure(prompt: Prompt, sent: Bill, reply: Reply) -> Failure | None:
    """A failure that the server's reply passes off as a success."""
    if reply.usage and was_cut(sent.total_tokens, reply.usage.input, sent.ceiling):
        return "cut"
    return "call_as_text" if call_left_as_text(reply, prompt) else None


def _with_rounds(usage: Usage | None, rounds: tuple[Usage, ...]) -> Usage | None:
    hidden = tuple(BilledRequest("", each) for each in rounds)
    return dataclasses.replace(usage, others=usage.others + hidden) if usage else None


def _fit_figures(read: _Itemised, thread: Thread) -> FitFigures:
    lost = 0
    if thread.last and thread.last_sent and not read.prompt.stored:
        lost = max(0, _read_again(thread.last_sent, read.sent) - _read_again(thread.last.bill, read.came))
    hidden = sum(usage.input + usage.output for usage in read.rounds)
    came = read.came
    return FitFigures(came.total_tokens, came.base_tokens, read.sent.total_tokens, len(read.rounds), hidden, lost)


def _read_again(before: Bill, after: Bill) -> int:
    """The tokens of `after` that were in `before` too, but that a cache can't supply since they follow a change."""
    kept = shared_length(before.parts, after.parts)
    earlier = {part.digest for part in before.parts[kept:]}
    return sum(part.tokens for part in after.parts[kept:] if part.digest in earlier)


def _answer(reply: Body) -> bytes:
    try:
        return unpacked(reply)
    except TooltareError:  # the request was sent all the same, so it is kept with our own count
        return b""


def _model_request(request: Body, path: str) -> JsonObject | None:
    if only_counts(path):
        return None
    try:
        body = as_object(json.loads(unpacked(request)))
    except ValueError:
        return None
    return body if api_of(body, path) else None
