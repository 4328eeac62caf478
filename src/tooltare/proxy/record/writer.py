"""From an exchange to a stored turn."""

import json
import os
import re

from msgspec.structs import replace

from tooltare.clients.markers import markers_of
from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, as_object
from tooltare.measure.bill import BASE_CATEGORIES, Bill
from tooltare.measure.itemise import itemise
from tooltare.models.prompt import Prompt, Reply
from tooltare.models.reply import read_reply
from tooltare.models.request import api_of, read_prompt
from tooltare.proxy.compression import unpacked
from tooltare.proxy.record.calls import made_calls, settled_calls
from tooltare.proxy.record.exchange import CapturedExchange, Origin
from tooltare.proxy.record.retention import keep_bodies
from tooltare.proxy.record.threads import RequestOutline, Thread, Threads, prefix_break
from tooltare.store import turns
from tooltare.store.database import open_store
from tooltare.store.turns import RecordedSession, RecordedTurn, TurnCall
from tooltare.text import printable

# These take a whole request, but no model reads it.
_ONLY_COUNTS = re.compile(r"(?:count_tokens|countTokens|input_tokens|tokenize|apply-template)/?$")


class TurnWriter:
    """Itemises each exchange of one recording, and writes it to the store as a turn."""

    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._threads = Threads()
        # A client that we started is one session, unless its requests say otherwise.
        self._session = os.urandom(8).hex() if origin.project else ""

    def enter(self, exchange: CapturedExchange) -> RecordedTurn | None:
        """Store an exchange, unless it is no request to a model."""
        body = _model_request(exchange)
        if body is None:
            return None
        prompt, answer = read_prompt(body, exchange.path), _answer(exchange)
        bill = itemise(prompt, servers=self._origin.servers, ceiling=self._origin.ceiling)
        reply = read_reply(answer)
        request = RequestOutline(bill, exchange.session or self._session, exchange.agent, prompt.stored)
        thread = self._threads.find(request)
        made, settled = self._calls(thread, prompt, bill, reply, exchange.time)
        bill = bill.with_reported(reply.usage.input) if reply.usage else bill
        rows = [(i.category, printable(i.source), printable(i.name), i.tokens) for i in bill.items]
        client = bill.client or self._origin.client or "other"
        with open_store() as store:
            session = RecordedSession(thread.session, exchange.time, client, self._origin.lane, self._origin.project)
            turns.put_session(store, session)
            turns.put_calls(store, (*settled, *made))
            turn = RecordedTurn(
                session=thread.session,
                thread=thread.id,
                time=exchange.time,
                model=printable(bill.model or reply.model),
                status=exchange.status,
                errored=bool(reply.error and not reply.usage),
                basis=bill.basis,
                item_basis=bill.item_basis,
                total_tokens=bill.total_tokens,
                base_tokens=bill.base_tokens,
                base_digest=turns.put_base(store, [row for row in rows if row[0] in BASE_CATEGORIES]),
                rest=tuple(row for row in rows if row[0] not in BASE_CATEGORIES),
                ceiling=bill.ceiling,
                reserved=bill.reserved,
                reported=reply.usage,
                calls=tuple(call.id for call in made),
            )
            if turn.accepted and (earlier := thread.last) and not prompt.stored:
                broken = prefix_break(earlier.bill, request.bill)
                turn = replace(turn, prefix_break=broken, compacted=request.compacts(earlier))
            number = turns.add_turn(store, turn)
        if turn.accepted:
            thread.last = request
            if made or settled:  # a side question may come between a call and its result
                thread.waiting = made
        if self._origin.keep_bodies:
            keep_bodies(number, exchange.time, body, answer, exchange.keys)
        return turn

    def _calls(
        self, thread: Thread, prompt: Prompt, bill: Bill, reply: Reply, time: float
    ) -> tuple[list[TurnCall], list[TurnCall]]:
        """The calls that this turn made, and the earlier ones that it settled."""
        servers = {*self._origin.servers, *markers_of(bill.client).servers(prompt)}
        made = made_calls(reply.calls, prompt, bill, servers, thread.session, time)
        return list(made), list(settled_calls(thread.waiting, prompt, bill))


def _answer(exchange: CapturedExchange) -> bytes:
    try:
        return unpacked(exchange.reply)
    except TooltareError:  # the request was sent all the same, so it is kept with our own count
        return b""


def _model_request(exchange: CapturedExchange) -> JsonObject | None:
    if _ONLY_COUNTS.search(exchange.path):
        return None
    try:
        body = as_object(json.loads(unpacked(exchange.request)))
    except ValueError:
        return None
    return body if api_of(body, exchange.path) else None
