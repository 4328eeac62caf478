"""Billing saved requests, and choosing the one to show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tooltare.errors import TooltareError
from tooltare.measure.bill import Bill
from tooltare.measure.itemise import itemise
from tooltare.models.saved import SavedRequest
from tooltare.text import plural


@dataclass(frozen=True)
class CountOptions:
    """What the user says about how to count."""

    model: str | None = None
    tokenizer: Path | None = None
    ceiling: int | None = None
    reserve: int | None = None
    servers: tuple[str, ...] = ()


@dataclass(frozen=True)
class RequestSummary:
    origin: str
    model: str
    total_tokens: int
    base_tokens: int


@dataclass(frozen=True)
class RequestSelection:
    bill: Bill
    title: str
    requests: tuple[RequestSummary, ...]
    request: SavedRequest  # the one that is billed
    options: CountOptions


def bill_of(request: SavedRequest, options: CountOptions) -> Bill:
    bill = itemise(
        request.body,
        model=options.model,
        path=request.path,
        servers=options.servers,
        ceiling=options.ceiling,
        reserve=options.reserve,
        tokenizer=options.tokenizer,
    )
    bill = replace(bill, notes=bill.notes + request.notes, item_basis="estimated" if request.partial else bill.basis)
    if not request.reported or options.model or options.tokenizer:
        return bill
    # Some local servers and routers report only what they had not cached, or a placeholder.
    if request.reported * 2 < bill.total_tokens:
        doubt = f"The reply reports {plural(request.reported, 'input token')}, too few to be this request's."
        return replace(bill, notes=(*bill.notes, doubt))
    return bill.with_reported(request.reported)


def choose(requests: Sequence[SavedRequest], options: CountOptions, number: int | None = None) -> RequestSelection:
    """The bill of request `number`, counted from 1, or else of the heaviest, which is never a title request."""
    if number:
        if number > len(requests):
            raise TooltareError(f"There is no request {number}: the input has {plural(len(requests), 'request')}.")
        requests = [requests[number - 1]]
    best: tuple[Bill, SavedRequest] | None = None
    summaries = []
    for request in requests:
        bill = bill_of(request, options)
        summaries.append(RequestSummary(request.origin, bill.model, bill.total_tokens, bill.base_tokens))
        if best is None or bill.total_tokens > best[0].total_tokens:
            best = bill, request
    assert best
    among = f" (the heaviest of {len(requests):,} requests; --request N shows another)" if len(requests) > 1 else ""
    return RequestSelection(best[0], best[1].origin + among, tuple(summaries), best[1], options)
