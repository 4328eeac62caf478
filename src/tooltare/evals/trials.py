"""Running an evaluation: each trial in turn, and the judgement of each."""

import asyncio
import hashlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tooltare.clients.launch.builder import UNLOGGED, Launch
from tooltare.config.load import switched_off
from tooltare.edits.steps import read_steps
from tooltare.errors import TooltareError
from tooltare.evals.agent import Agent, AgentRun, Variant
from tooltare.evals.project_copy import check_copyable, copy_project
from tooltare.evals.results import Evaluation, Trial, TrialOutcome, append_trials, read_trials, variant_results
from tooltare.evals.tasks import Task, by_key
from tooltare.gateway.trial import TRIAL_VARIABLE, TrialCall, TrialGuard
from tooltare.git import project_root
from tooltare.jsondata import too_deep
from tooltare.launch.process import run_headless, stopping_on_signals
from tooltare.processes.scratch import scratch_folder
from tooltare.redact import scrub, scrub_json
from tooltare.text import plural, summary

# After this many trials in a row without an answer from the model, it is taken to be down.
MAX_OUTAGES = 3
MAX_QUOTED_CHARS = 120


class PlannedTrial(NamedTuple):
    task: str  # its key
    variant: str
    repeat: int


@dataclass(frozen=True)
class Plan:
    """Which trials to run."""

    agent: Agent
    tasks: Sequence[Task]
    variants: Sequence[Variant]
    repeat: int = 1
    only: Sequence[int] = ()  # the numbers of the tasks to run, from 1; empty for all
    results: Path | None = None  # a file that keeps the trials; those in it are not run again

    @cached_property
    def keyed(self) -> dict[str, Task]:
        return by_key(self.tasks)

    @cached_property
    def conditions(self) -> str:
        """A digest of what must be the same for two trials to be compared. The doctor's fixes change a client."""
        fixes = [step.time for step in read_steps() if step.fix] if self.agent.client else []
        return hashlib.sha256(repr((self.agent.identity, self.agent.options, *fixes)).encode()).hexdigest()[:16]

    @cached_property
    def kept(self) -> dict[PlannedTrial, Trial]:
        """The judged trials of earlier runs that belong to this evaluation. Those of an edited lane do not."""
        current = {variant.name: variant.settings_in(self.agent.settings) for variant in self.variants}
        trials = read_trials(self.results) if self.results else []
        found = {
            PlannedTrial(trial.task, trial.variant, trial.repeat): trial
            for trial in trials
            if trial.conditions == self.conditions and trial.outcome != "unjudged"
            if trial.variant_settings == current.get(trial.variant)
        }
        return {planned: found[planned] for planned in self._interleaved(()) if planned in found}

    @cached_property
    def pending(self) -> list[PlannedTrial]:
        return [planned for planned in self._interleaved(self.only) if planned not in self.kept]

    def _interleaved(self, only: Sequence[int]) -> Iterator[PlannedTrial]:
        """Each task under every variant in turn, so that a provider's bad hour hits all of them alike."""
        for repeat in range(1, self.repeat + 1):
            for number, key in enumerate(self.keyed, 1):
                if number in only or not only:
                    yield from (PlannedTrial(key, variant.name, repeat) for variant in self.variants)

    def copies_project(self, task: Task) -> bool:
        return self.agent.uses_project or self.agent.options.live or bool(task.check)

    def description(self) -> str:
        """What is about to be spent, and what may be changed."""
        options, names = self.agent.options, ", ".join(dict.fromkeys(planned.variant for planned in self.pending))
        tasks = plural(len({planned.task for planned in self.pending}), "task")
        limits = f"at most {plural(options.max_turns, 'turn')} and {options.timeout:g} s each"
        lines = [
            f"{plural(len(self.pending), 'run')} of {self.agent.title} at {self.agent.upstream}: {tasks} under {names},"
            f" {limits}. They spend real tokens.",
            "With --live, every MCP call is really made."
            if options.live
            else "MCP calls that may write are checked against the task, but not made.",
        ]
        if any(self.copies_project(self.keyed[planned.task]) for planned in self.pending):
            lines.append(
                f"Each runs in its own copy of {project_root(Path.cwd().resolve())}. A copy is no sandbox: a shell"
                " command, a hook or a server that reaches outside it, by a path or the network, has its real effect."
            )
        return "\n".join(lines)

    def prepare(self) -> list[str]:
        """Raise at anything that would spoil the run, before it costs money. Return notes for the user."""
        if switched_off(self.agent.settings):
            raise TooltareError("tooltare is switched off, so no variant would cut anything. Switch it on first.")
        if beyond := [number for number in self.only if number > len(self.tasks)]:
            raise TooltareError(f"--only names task {beyond[0]}, and there are only {len(self.tasks)}.")
        if self.results:
            append_trials(self.results, [])
        if any(self.copies_project(self.keyed[planned.task]) for planned in self.pending):
            check_copyable(project_root(Path.cwd().resolve()))
        names = dict.fromkeys(planned.variant for planned in self.pending)
        return list(dict.fromkeys(note for name in names for note in self.agent.prepare(Variant(name))))


def evaluate(plan: Plan, say: Callable[[str], None]) -> Evaluation:
    """Run the plan's pending trials. At Ctrl-C, or an error that every later trial would meet, the rest are left."""
    trials, stopped, interrupted, outages = list(plan.kept.values()), "", False, 0
    numbers = {key: number for number, key in enumerate(plan.keyed, 1)}
    try:
        with stopping_on_signals():
            for done, planned in enumerate(plan.pending, 1):
                trial = _run_trial(plan, planned)
                trials.append(trial)
                if plan.results:
                    append_trials(plan.results, [trial])
                ending = f"{trial.outcome} in {trial.seconds:.1f} s" + (f": {trial.reason}" if trial.reason else "")
                say(f"[{done}/{len(plan.pending)}] task {numbers[planned.task]}, {planned.variant}: {ending}")
                outages = outages + 1 if trial.outcome == "unjudged" and not trial.turns else 0
                if outages == MAX_OUTAGES:
                    cause = f"{MAX_OUTAGES} trials in a row got no answer from {plan.agent.upstream}: {trial.reason}."
                    raise TooltareError(f"{cause} Check that the model is up.")
    except KeyboardInterrupt:
        stopped, interrupted = "It was interrupted.", True
    except TooltareError as error:
        stopped = scrub(str(error), ())  # it may quote the client's output
    results = variant_results(plan.keyed, [variant.name for variant in plan.variants], trials)
    agent, live = plan.agent, plan.agent.options.live
    return Evaluation(agent.title, live, plan.keyed, results, tuple(trials), stopped, interrupted, agent.client)


def _run_trial(plan: Plan, planned: PlannedTrial) -> Trial:
    task, agent, here = plan.keyed[planned.task], plan.agent, Path.cwd().resolve()
    with scratch_folder() as scratch:
        root, folder = project_root(here), here
        if plan.copies_project(task):
            copy = scratch / "copy" / root.name
            copy_project(root, copy)
            root, folder = copy, copy / here.relative_to(root)
        guard = TrialGuard(str(scratch), str(here), agent.options.live, agent.settings.risk)
        guard.create()
        run = agent.run(task, Variant(planned.variant), guard, root, folder)
        outcome, reason = _judged(plan, task, run, guard, folder)
        guard_calls = guard.calls()
    monitor = run.monitor
    return Trial(
        **planned._asdict(),
        conditions=plan.conditions,
        variant_settings=Variant(planned.variant).settings_in(agent.settings),
        outcome=outcome,
        reason=scrub(reason, ()),  # it may quote the model, or the output of a check
        turns=monitor.turns,
        input_tokens=monitor.input_tokens,
        basis=monitor.basis,
        # Some clients pass a server's error on unmarked, and the guard sees no call that a client refused.
        tool_errors=max(monitor.tool_errors, sum(call.status == "failed" for call in guard_calls)),
        overflows=monitor.overflows,
        seconds=round(run.seconds, 2),
        usd=monitor.usd,
        calls=tuple(map(_scrubbed, monitor.calls)),
    )


def _scrubbed(call: TrialCall) -> TrialCall:
    """A call as it may be printed and kept. A trial is judged before this, by the real arguments."""
    return replace(call, arguments={} if too_deep(call.arguments) else scrub_json(call.arguments))


def _judged(plan: Plan, task: Task, run: AgentRun, guard: TrialGuard, folder: Path) -> tuple[TrialOutcome, str]:
    """A trial that fell short counts against its variant only if the agent had a fair chance."""
    monitor, options = run.monitor, plan.agent.options
    if monitor.setup_error and monitor.error:
        raise TooltareError(f"At {plan.agent.upstream}, {monitor.setup_error}. Check the URL, the model and the key.")
    if not monitor.requests and not run.timed_out:
        said = f" It last said: {run.last_output}" if run.last_output else ""
        raise TooltareError(f"{plan.agent.title} sent no request that tooltare could read.{said}")
    if not monitor.requests:
        return "unjudged", f"{options.out_of_time} before the model had answered"
    # A check that holds before any work is done must not pass a trial in which the model never ran.
    shortfall = _shortfall(task, run, guard, folder, options.timeout) if monitor.turns else "the model never answered"
    if not shortfall:
        return "passed", ""
    if run.needs_live:
        return "unjudged", monitor.end_reason
    if monitor.outage and (run.timed_out or monitor.error == monitor.outage):
        return "unjudged", monitor.outage
    cause = options.out_of_time if run.timed_out else monitor.end_reason or monitor.error
    return "failed", f"{shortfall}; {cause}" if cause else shortfall


def _shortfall(task: Task, run: AgentRun, guard: TrialGuard, folder: Path, timeout: float) -> str | None:
    """The first thing that the task states and that does not hold."""
    if missing := task.missing_calls(run.calls):
        return f"no call of {missing[0]} went through"
    if task.answer and not re.search(task.answer, run.monitor.last_message):
        said = summary(run.monitor.last_message, MAX_QUOTED_CHARS)
        return f"its last message, {said!r}, does not match {task.answer}"
    if task.check:
        shell = (os.environ.get("COMSPEC", "cmd"), "/c") if os.name == "nt" else ("/bin/sh", "-c")
        variables = {UNLOGGED: "1", TRIAL_VARIABLE: guard.folder, "PWD": str(folder)}
        launch = Launch((*shell, task.check), variables, folder=folder)
        ending = asyncio.run(run_headless(launch, asyncio.Event(), timeout))
        if ending.code != 0:
            how = "ran out of time" if ending.code is None else f"exited with code {ending.code}"
            return f"`{task.check}` {how}" + (f" ({ending.last_words[-MAX_QUOTED_CHARS:]})" if ending.output else "")
    return None
