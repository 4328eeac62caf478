"""An evaluation as a page, for the terminal and for `--html`, and as JSON."""

import shlex
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import asdict

from tooltare.clients.base import Client
from tooltare.evals.agent import Variant
from tooltare.evals.results import Comparison, Evaluation, TaskChange, VariantResult, weakest_basis
from tooltare.gateway.trial import TrialCall
from tooltare.jsondata import JsonObject
from tooltare.measure.advisor import MAX_STEPS, NextStep, Situation, command_for
from tooltare.redact import scrub
from tooltare.report.view import Amount, Cell, Figure, Page, Section, dollars
from tooltare.text import CUT, compact_json, plural

MAX_LINE_CHARS = 200
MAX_CALLS = 8
_HEADERS = ("Variant", ">Passed", ">Turns", ">Input\ntokens", ">Tool\nerrors", ">Overflows", ">Time", ">Cost")
_STATUS_WORDS = {"ok": "", "held": " (not made)", "failed": " (failed)", "pending": " (no result)"}


def evaluation_json(evaluation: Evaluation) -> JsonObject:
    numbers = {key: number for number, key in enumerate(evaluation.tasks, 1)}

    def variant_json(variant: VariantResult) -> JsonObject:
        figures = {key: value for key, value in vars(variant).items() if key != "comparison"}
        if not (found := variant.comparison):
            return figures | {"verdict": None}
        changes = {"broken": [task.number for task in found.broken], "fixed": [task.number for task in found.fixed]}
        return figures | {"verdict": found.verdict, "p_value": found.p_value, "compared": found.tasks} | changes

    return {
        "variants": [variant_json(variant) for variant in evaluation.variants],
        "trials": [asdict(trial) | {"task": numbers[trial.task]} for trial in evaluation.trials],
        "stopped": evaluation.stopped or None,
    }


def evaluation_page(evaluation: Evaluation) -> Page:
    baseline, *others = evaluation.variants
    compared = [(variant, variant.comparison) for variant in others if variant.comparison]
    table = Section("Variants", headers=_HEADERS, rows=tuple(map(_row, evaluation.variants)), limit=None, leads=True)
    broken = [_broken_task(variant.name, task) for variant, found in compared for task in found.broken]
    verdicts = [_verdict(variant.name, baseline.name, found) for variant, found in compared]
    basis = weakest_basis([variant.basis for variant in evaluation.variants])
    counted = "as the model's server reported them" if basis == "reported" else f"{basis} by tooltare"
    writes = "Writes were made." if evaluation.live else "MCP calls that may write were checked, but not made."
    tasks = plural(len(evaluation.tasks), "task")
    return Page(
        title="Does the agent still do its job?",
        lines=(f"{plural(len(evaluation.trials), 'trial')} of {tasks}, run by {evaluation.agent}.",),
        figures=tuple(map(_figure, evaluation.variants)),
        sections=(table, *broken),
        closing=(*verdicts, *_advice(evaluation)),
        steps=tuple(_next_steps(evaluation))[:MAX_STEPS],
        notes=(f"Totals of the judged trials. Tokens are {counted}, and costs are list prices. {writes}",),
        warnings=tuple(_warnings(evaluation)),
    )


def _row(variant: VariantResult) -> tuple[Cell, ...]:
    passed = Amount(f"{variant.passed}/{variant.total}", variant.passed)
    # Without a turn, its tokens are only those of side requests, and would make every other variant look costly.
    counts = (
        variant.turns,
        variant.input_tokens if variant.turns else Amount("-"),
        variant.tool_errors,
        variant.overflows,
    )
    return variant.name, passed, *counts, Amount(f"{variant.seconds:,.1f} s", variant.seconds), dollars(variant.usd)


def _figure(variant: VariantResult) -> Figure:
    found = variant.comparison
    remark = "the baseline" if not found else "may be worse" if found.may_be_worse else found.verdict
    return Figure(variant.name, f"{variant.passed} of {variant.total} passed", remark)


def _broken_task(variant: str, task: TaskChange) -> Section:
    calls = [f"  called {_call_text(call)}" for call in task.failure.calls[:MAX_CALLS]] or ["  called no tool"]
    more = [f"  and {len(task.failure.calls) - MAX_CALLS:,} more"] * (len(task.failure.calls) > MAX_CALLS)
    reason = task.failure.reason
    lines = (f"  {_clipped(task.prompt)}", *calls, *more, f"  {reason[:1].upper()}{reason[1:]}.")
    return Section(f"{variant} broke task {task.number}", lines, limit=None)


def _call_text(call: TrialCall) -> str:
    return f"{call.name} {_clipped(compact_json(call.arguments))}{_STATUS_WORDS[call.status]}"


def _clipped(text: str) -> str:
    line = scrub(" ".join(text[: 4 * MAX_LINE_CHARS].split()), ())
    return line if len(line) <= MAX_LINE_CHARS else line[:MAX_LINE_CHARS] + CUT


def _verdict(name: str, baseline: str, found: Comparison) -> str:
    if not found.tasks:
        return f"{name} against {baseline}: too few tasks to tell. No task was judged under both."
    if not found.passed:
        return f"{name} against {baseline}: too few tasks to tell. No task passed under either."
    counts = f"broke {len(found.broken)} and fixed {len(found.fixed)} of {plural(found.tasks, 'task')}"
    if found.verdict != "too few tasks to tell":
        return f"{name} is {found.verdict} than {baseline}: it {counts} (sign test, p = {found.p_value:.2g})."
    if found.may_be_worse:
        return f"{name} may be worse than {baseline}: it {counts}, too few tasks to tell from chance."
    return f"{name} against {baseline}: too few tasks to tell them apart. It {counts}."


def _advice(evaluation: Evaluation) -> Iterator[str]:
    failures = [trial for trial in evaluation.trials if trial.outcome == "failed"]
    for name, count in Counter(trial.variant for trial in failures if not trial.turns).items():
        yield f"Under {name} the model never answered in {plural(count, 'trial')}, so its totals don't compare."
    if failures and not any(variant.passed for variant in evaluation.variants):
        yield f"No trial passed. In the first, {failures[0].reason}."
        yield "Check the tasks, and that your own rules let their tools run without asking."
    elif any(variant.comparison and variant.comparison.broken for variant in evaluation.variants):
        yield "Where a tool was missing, add it to the lane or to `[fit] keep`. More tasks rule out chance."


def _next_steps(evaluation: Evaluation) -> Iterator[NextStep]:
    """The cuts that passed a task and broke none of the baseline's, if they also saved tokens or fixed a task."""
    baseline, *others = evaluation.variants
    for variant in sorted(others, key=lambda variant: variant.input_tokens):
        found, saved = variant.comparison, baseline.input_tokens - variant.input_tokens
        command = _command(Variant(variant.name), evaluation.client)
        if not (command and found and variant.passed) or found.broken or variant.total != baseline.total:
            continue
        unharmed = f"broke none of {plural(found.tasks, 'task')}"
        if saved > 0 and baseline.turns:  # a baseline whose requests were all refused has no turn
            share = saved / baseline.input_tokens
            yield NextStep(command, saved // baseline.turns, f"{unharmed}, on {share:.0%} fewer tokens")
        elif found.fixed:
            yield NextStep(command, 0, f"{unharmed}, and fixed {len(found.fixed)}")


def _command(variant: Variant, client: Client | None) -> str:
    """What the user types to work under a variant. It is empty for `none`."""
    if variant.lane:
        lane = ["--lane", variant.lane]
        return shlex.join(["tooltare", "run", *lane, "--", client.name] if client else ["tooltare", "serve", *lane])
    if variant.name == "none":
        return ""
    return command_for("fit" if variant.name == "fit" else "gateway", Situation(client, ""))


def _warnings(evaluation: Evaluation) -> Iterator[str]:
    reasons = Counter(trial.reason for trial in evaluation.trials if trial.outcome == "unjudged")
    for reason, count in reasons.most_common(3):
        yield f"{plural(count, 'trial')} could not be judged: {reason.rstrip('.')}."
    if evaluation.stopped:
        yield f"These are the trials that finished. {evaluation.stopped}"
