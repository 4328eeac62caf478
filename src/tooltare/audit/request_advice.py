"""The next steps for a request that `measure` has itemised, with `fit`'s own logic applied to it."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from tooltare.audit.situations import lane_saving, readable_settings, with_own_cuts
from tooltare.clients.config.reader import read_config
from tooltare.clients.launch.builder import PROMPT
from tooltare.clients.registry import find_client
from tooltare.launch.launcher import model_of
from tooltare.measure.advisor import NextStep, Saving, Situation, next_steps
from tooltare.measure.bill import Bill
from tooltare.measure.choose import RequestSelection, bill_of
from tooltare.models.model import model_named
from tooltare.models.request import read_prompt
from tooltare.proxy.fit.fitter import Fitter

# `fit` tells an API by its path, which a saved request may lack.
_PATHS = {
    "anthropic": "/messages",
    "chat": "/chat/completions",
    "responses": "/responses",
    "gemini": ":generateContent",
}
_NO_TASK = "..."


def with_fit(selection: RequestSelection, config: Path | None, *, semantic: bool = False) -> RequestSelection:
    """The request as `fit` would send it. Without `semantic` it picks tools by their words alone, which is quicker."""
    request, options, settings = selection.request, selection.options, readable_settings(config)
    search = msgspec.structs.replace(settings.search, semantic=semantic and settings.search.semantic)
    notes: list[str] = []
    with Fitter(
        msgspec.structs.replace(settings, search=search),
        ceiling=options.ceiling,
        reserve=options.reserve,
        servers=options.servers,
        say=notes.append,
        durable=False,
    ) as fitter:
        path = request.path or _PATHS[read_prompt(request.body).api]
        # A dry run's own prompt is no task, so no tool must be picked for its words.
        text = json.dumps(request.body)
        body = json.loads(fitter.begin(text.replace(PROMPT, _NO_TASK).encode(), path).body)
    if PROMPT in text:
        notes.append("No task was given, so fit picked no tool. A task adds the few that it needs.")
    fitted = replace(request, body=body, reported=None, notes=(*request.notes, *notes))
    return replace(selection, bill=bill_of(fitted, options), title=f"{selection.title}, through fit", request=fitted)


def steps_for_request(
    bill: Bill, fitted: Bill, laned: tuple[str, Bill] | None, command: Sequence[str], config: Path | None
) -> tuple[NextStep, ...]:
    """`fitted` is the same request through `fit`, and `laned` is a lane's name with the request under that lane."""
    tokens = bill.without_reported().total_tokens
    clears = fitted.by_category().get("tool_results", 0) < bill.by_category().get("tool_results", 0)
    savings = [
        Saving("fit", tokens - fitted.total_tokens, "sends fewer tools and clears old results" if clears else "")
    ]
    if laned:
        savings.append(lane_saving(laned[0], tokens - laned[1].total_tokens, command, config))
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
