"""The next steps for a request that `measure` has itemised, with `fit`'s own logic applied to it."""

import json
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import override

from tooltare.audit.own_cuts import lane_saving, readable_settings, with_own_cuts
from tooltare.clients.config.reader import read_config
from tooltare.clients.labels import Category
from tooltare.clients.launch.builder import PROMPT
from tooltare.clients.registry import find_client
from tooltare.gateway.api_formats import ENDPOINTS
from tooltare.jsondata import JsonObject, as_object
from tooltare.launch.launcher import model_of
from tooltare.measure.advisor import FIT_KEEPS, NextStep, Saving, Situation, next_steps
from tooltare.measure.bill import Bill
from tooltare.measure.choose import CountOptions, RequestSelection, bill_of
from tooltare.models.model import model_named
from tooltare.models.request import read_prompt
from tooltare.models.saved import SavedRequest
from tooltare.proxy.fit.clearing import Window
from tooltare.proxy.fit.fitter import Fitter
from tooltare.proxy.fit.offer import Offer
from tooltare.proxy.fit.search import ToolSearch
from tooltare.settings import Settings

# `fit` tells an API by its path, which a saved request may lack.
_PATHS = ENDPOINTS | {"gemini": ":generateContent"}
_NO_TASK = "..."


class _NoSearch(ToolSearch):
    """Picks no tool for a task. Indexing the tools would take longer than all the rest of `measure`."""

    @override
    def winners(self, offer: Offer, words: str, sent: Collection[str], *, opening: bool) -> list[str]:
        return []


def has_task(selection: RequestSelection) -> bool:
    """False for a dry run that was given no prompt of the user's."""
    return PROMPT not in json.dumps(selection.request.body)


def with_fit(selection: RequestSelection, config: Path | None) -> RequestSelection:
    """The request as `fit` would send it."""
    text, notes = json.dumps(selection.request.body), list(selection.request.notes)
    with _fitter(selection.options, readable_settings(config), notes.append) as fitter:
        # A dry run's own prompt is no task, so no tool must be picked for its words.
        body = _fitted_body(fitter, text.replace(PROMPT, _NO_TASK), selection.request)
    if not has_task(selection):
        notes.append(
            "No task was given, so fit picked no tool."
            f" A task's tools add about {FIT_KEEPS:,} tokens, so the saving under Next steps is smaller."
        )
    fitted = replace(selection.request, body=body, reported=None, notes=tuple(notes))
    bill = bill_of(fitted, selection.options)
    return replace(selection, bill=bill, title=f"{selection.title}, through fit", request=fitted)


def fit_saving(bill: Bill, fitted: Bill) -> Saving:
    """`fitted` is the same request through `fit`."""
    clears = _tokens_of(fitted, "tool_results") < _tokens_of(bill, "tool_results")
    saved = bill.without_reported().total_tokens - fitted.total_tokens
    return Saving("fit", saved, "sends fewer tools and clears old results" if clears else "")


def quick_fit_saving(selection: RequestSelection, config: Path | None) -> Saving:
    """`fit`'s own logic decides what to hold back and clear, but a usual figure stands for the tools that it picks."""
    bill, options, settings = selection.bill, selection.options, readable_settings(config)
    far_from_ceiling = bill.ceiling and not Window(bill.ceiling, options.reserve).is_near(bill.total_tokens)
    # Nothing would be cleared then, and `fit` need not count the whole request again to find that out.
    with _fitter(replace(options, ceiling=sys.maxsize) if far_from_ceiling else options, settings) as fitter:
        fitter.search = _NoSearch(settings.search)
        body = _fitted_body(fitter, json.dumps(selection.request.body), selection.request)
    fitted = bill_of(replace(selection.request, body=body, reported=None), options)
    held_back = _tokens_of(bill, "builtin_tools", "mcp_tools") - _tokens_of(fitted, "builtin_tools", "mcp_tools")
    saving = fit_saving(bill, fitted)
    return replace(saving, tokens=saving.tokens - min(max(held_back, 0), FIT_KEEPS))


def _fitter(options: CountOptions, settings: Settings, say: Callable[[str], None] = lambda _: None) -> Fitter:
    return Fitter(
        settings, ceiling=options.ceiling, reserve=options.reserve, servers=options.servers, say=say, durable=False
    )


def _fitted_body(fitter: Fitter, text: str, request: SavedRequest) -> JsonObject:
    path = request.path or _PATHS[read_prompt(request.body).api]
    return as_object(json.loads(fitter.begin(text.encode(), path).body))


def _tokens_of(bill: Bill, *categories: Category) -> int:
    return sum(item.tokens for item in bill.items if item.category in categories)


def steps_for_request(
    bill: Bill, fit: Saving, laned: tuple[str, Bill] | None, command: Sequence[str], config: Path | None
) -> tuple[NextStep, ...]:
    """`laned` is a lane's name with the same request under that lane."""
    savings = [fit]
    if laned:
        saved = bill.without_reported().total_tokens - laned[1].total_tokens
        savings.append(lane_saving(laned[0], saved, command, config))
    return next_steps(_of_request(bill, command, savings, config))


def _of_request(bill: Bill, command: Sequence[str], savings: Sequence[Saving], config: Path | None) -> Situation:
    """`command` started the client here. It is empty for a saved request, which may come from another machine."""
    client, configured = find_client(bill.client), model_of(command) if command else None
    local = bool(configured and replace(configured, name=bill.model).small_or_local)
    situation = Situation(client, bill.model, bill.items, bill.ceiling, bill.reserved, local, savings, command)
    if bill.ceiling and bill.ceiling != ((configured and configured.ceiling) or model_named(bill.model).ceiling):
        situation = replace(situation, options=("--ceiling", str(bill.ceiling)))
    if not (client and command):
        return situation
    return with_own_cuts(situation, client.prompt_sources(read_config(client)), model_named(bill.model), config)
