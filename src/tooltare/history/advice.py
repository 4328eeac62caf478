"""The next steps of a report. The advisor chooses them from what each cut would have saved."""

from collections.abc import Sequence
from dataclasses import dataclass

from tooltare.clients.registry import find_client, title_of
from tooltare.clients.transcripts import Session
from tooltare.history.cuts import CutSaving
from tooltare.history.recordings import items_of
from tooltare.history.windows import ceiling_of
from tooltare.measure.advisor import NextStep, Saving, Situation, next_steps


@dataclass(frozen=True)
class Advice:
    """A next step, with what it would have saved on the sessions of the report."""

    command: str
    tokens: int  # over all of them
    tokens_per_request: int
    reason: str

    @property
    def step(self) -> NextStep:
        return NextStep(self.command, self.tokens_per_request, self.reason)


def advice_for(sessions: Sequence[Session], cuts: Sequence[CutSaving], ceiling: int | None) -> list[Advice]:
    """Savings are spread over the requests of all clients, so that the largest total comes first."""
    requests = sum(len(session.turns) + len(session.refused_requests) for session in sessions)
    latest = {session.client: session for session in sessions if session.main_requests}
    savings = {cut: _saving(cut, requests) for cut in cuts if cut.pays}
    situations = (
        _situation(session, [saving for cut, saving in savings.items() if cut.client == client], ceiling)
        for client, session in latest.items()
    )
    advice = []
    for step in next_steps(*situations):
        # The advisor may add to a reason. A step that matches none is one that it estimated by itself.
        total = next((cut.tokens for cut, own in savings.items() if step.reason.startswith(own.reason)), None)
        advice.append(Advice(step.command, total or step.tokens * requests, step.tokens, step.reason))
    return advice


def _saving(cut: CutSaving, requests: int) -> Saving:
    tokens = round(cut.tokens / requests)
    whose = f"{title_of(cut.client)}'s" if find_client(cut.client) else "the agent's"
    figure = f"{cut.share:.0%} of {whose} input"
    match cut.kind:
        case "fit":
            return Saving("fit", tokens, f"sends fewer tools and clears old results: {figure}")
        case "lane":
            command = f"tooltare lanes suggest --write --client {cut.client}"
            return Saving("lane", tokens, f"keeps the tools and skills in use: {figure}", command)
        case "doctor":
            command = f"tooltare doctor --fix --client {cut.client}"
            return Saving("doctor", tokens, f"trims the base prompt: {figure}", command)
        case "output_limit":
            command = f"tooltare doctor --fix --client {cut.client} --only output-limit"
            return Saving("doctor", tokens, f"shortens long results: {figure}", command)


def _situation(latest: Session, savings: list[Saving], ceiling: int | None) -> Situation:
    """The advisor gets the latest request only if that overflowed, and is told not to estimate `fit` by itself."""
    last = latest.main_requests[-1]
    items = (*last.base, *items_of(last.recorded.rest)) if last.recorded and last.overflowed else ()
    if not any(saving.cut == "fit" for saving in savings):
        savings = [*savings, Saving("fit", 0)]
    options = ("--ceiling", str(ceiling)) if ceiling else ()
    window = ceiling or ceiling_of(latest.main_requests)
    return Situation(find_client(latest.client), last.model, items, window, savings=savings, options=options)
