"""Finished trials, the file that keeps them, and the comparison of variants."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Literal

import msgspec

from tooltare.clients.base import Client
from tooltare.errors import TooltareError
from tooltare.evals.tasks import Task
from tooltare.files import owner_only, read_text
from tooltare.gateway.trial import TrialCall
from tooltare.models.model import Basis
from tooltare.text import plural

# A verdict needs a one-sided sign test to reach this, which takes five tasks that all change the same way.
SIGNIFICANCE = 0.05
# The exit codes other than 0.
WORSE, NOT_COMPARED, MAY_BE_WORSE = 1, 2, 3

# `unjudged` is a trial that says nothing of its variant, such as one that met a provider's outage.
type TrialOutcome = Literal["passed", "failed", "unjudged"]
type Verdict = Literal["better", "worse", "too few tasks to tell"]


class Trial(msgspec.Struct, frozen=True, kw_only=True):
    """One finished run of one task under one variant."""

    task: str  # its key
    variant: str
    repeat: int
    conditions: str  # a digest of the agent, the model and the limits
    variant_settings: str = "{}"  # as JSON: the lane's table, or `[fit]`
    outcome: TrialOutcome
    reason: str  # why it did not pass
    turns: int
    input_tokens: int
    basis: Basis
    tool_errors: int
    overflows: int
    seconds: float
    usd: float | None  # None for a model without a price
    calls: tuple[TrialCall, ...]  # as the model wrote them, but for the secrets in their arguments


def read_trials(path: Path) -> list[Trial]:
    """The trials in a results file, which need not exist yet."""
    trials = []
    for number, line in enumerate(read_text(path).split("\n") if path.exists() else (), 1):
        try:
            trials += [msgspec.json.decode(line, type=Trial)] if line.strip() else []
        except msgspec.DecodeError as error:
            raise TooltareError(
                f"{path}:{number}: this is not a trial. Delete the line, or name a new file."
            ) from error
    return trials


def append_trials(path: Path, trials: Sequence[Trial]) -> None:
    """The file holds the arguments of calls, so it is made for the owner alone."""
    try:
        with open(path, "ab", opener=owner_only) as file:
            file.write(msgspec.json.Encoder().encode_lines(trials))
    except OSError as error:
        raise TooltareError(f"Can't write {path}: {error.strerror}.") from error


@dataclass(frozen=True)
class TaskChange:
    """A task that passed more often, or less often, under a variant than under the baseline."""

    number: int
    prompt: str
    failure: Trial  # one of the failed trials on the side that did worse


@dataclass(frozen=True)
class Comparison:
    """A variant against the baseline, on the tasks that were judged under both."""

    tasks: int
    broken: tuple[TaskChange, ...]
    fixed: tuple[TaskChange, ...]
    p_value: float
    verdict: Verdict
    passed: int  # of `tasks`, those that passed at least once under either

    @property
    def may_be_worse(self) -> bool:
        """It broke more tasks than it fixed, but too few to rule out chance."""
        return len(self.broken) > len(self.fixed) and self.verdict != "worse"


@dataclass(frozen=True)
class VariantResult:
    """The totals of a variant's judged trials. `usd` includes the unjudged ones, which were paid for too."""

    name: str
    passed: int
    total: int
    turns: int
    input_tokens: int
    tool_errors: int
    overflows: int
    seconds: float
    usd: float | None
    basis: Basis
    unjudged: int
    comparison: Comparison | None  # None for the baseline


@dataclass(frozen=True)
class Evaluation:
    """Everything that `tooltare eval` shows."""

    agent: str
    live: bool
    tasks: Mapping[str, Task]  # by their keys
    variants: tuple[VariantResult, ...]
    trials: tuple[Trial, ...]
    stopped: str  # why it ended before its last trial, or empty
    interrupted: bool  # the user stopped it
    client: Client | None  # the agent, unless that is our own loop

    @property
    def mostly_unjudged(self) -> str:
        """A message with the commonest cause, if most tasks that were run have no judged trial under some variant."""
        judged = {(trial.task, trial.variant) for trial in self.trials if trial.outcome != "unjudged"}
        lost = [trial for trial in self.trials if (trial.task, trial.variant) not in judged]
        unjudged, run = (len({trial.task for trial in trials}) for trials in (lost, self.trials))
        if 2 * unjudged <= run:
            return ""
        ((cause, _),) = Counter(trial.reason for trial in lost).most_common(1)
        return (
            f"This run is no pass, since {unjudged} of {plural(run, 'task')} could not be judged: {cause.rstrip('.')}."
        )

    @property
    def exit_code(self) -> int:
        """0 only if most tasks were judged, and each variant broke no more tasks than it fixed."""
        comparisons = [variant.comparison for variant in self.variants if variant.comparison]
        if any(comparison.verdict == "worse" for comparison in comparisons):
            return WORSE
        if self.stopped or self.mostly_unjudged or not self.variants[0].total:
            return NOT_COMPARED
        # Tasks that fail with and without a cut say nothing about it.
        if not all(comparison.passed for comparison in comparisons):
            return NOT_COMPARED
        return MAY_BE_WORSE if any(comparison.may_be_worse for comparison in comparisons) else 0


def variant_results(
    tasks: Mapping[str, Task], names: Sequence[str], trials: Sequence[Trial]
) -> tuple[VariantResult, ...]:
    judged = {name: [t for t in trials if t.variant == name and t.outcome != "unjudged"] for name in names}
    results = []
    for name, own in judged.items():
        costs = [trial.usd for trial in trials if trial.variant == name]
        results.append(
            VariantResult(
                name=name,
                passed=sum(trial.outcome == "passed" for trial in own),
                total=len(own),
                turns=sum(trial.turns for trial in own),
                input_tokens=sum(trial.input_tokens for trial in own),
                tool_errors=sum(trial.tool_errors for trial in own),
                overflows=sum(trial.overflows for trial in own),
                seconds=round(sum(trial.seconds for trial in own), 2),
                usd=total_cost(costs) if any(costs) else None,
                basis=weakest_basis([trial.basis for trial in own]),
                unjudged=len(costs) - len(own),
                comparison=None if name == names[0] else compare(tasks, judged[names[0]], own),
            )
        )
    return tuple(results)


def compare(tasks: Mapping[str, Task], baseline: Sequence[Trial], variant: Sequence[Trial]) -> Comparison:
    """A sign test over tasks. Repeats make a task's rate surer, but they are not more tasks."""
    broken: list[TaskChange] = []
    fixed: list[TaskChange] = []
    paired = passed = 0
    for number, (key, task) in enumerate(tasks.items(), 1):
        before, after = ([trial for trial in side if trial.task == key] for side in (baseline, variant))
        if not (before and after):
            continue
        paired += 1
        passed += any(trial.outcome == "passed" for trial in (*before, *after))
        if change := _pass_rate(after) - _pass_rate(before):
            failure = next(trial for trial in (before if change > 0 else after) if trial.outcome == "failed")
            (fixed if change > 0 else broken).append(TaskChange(number, task.prompt, failure))
    changed = len(broken) + len(fixed)
    p_value = sum(math.comb(changed, count) for count in range(min(len(broken), len(fixed)) + 1)) / 2**changed
    direction: Verdict = "worse" if len(broken) > len(fixed) else "better"
    verdict: Verdict = direction if p_value <= SIGNIFICANCE else "too few tasks to tell"
    return Comparison(paired, tuple(broken), tuple(fixed), p_value, verdict, passed)


def _pass_rate(trials: Sequence[Trial]) -> float:
    return fmean(trial.outcome == "passed" for trial in trials)


def total_cost(costs: Sequence[float | None]) -> float | None:
    return None if None in costs else sum(filter(None, costs))


def weakest_basis(bases: Sequence[Basis]) -> Basis:
    return "estimated" if "estimated" in bases else "counted" if "counted" in bases else "reported"
