"""How many tasks a real model gets right with a hand-made lane, with `fit` and through the gateway.

`lane:hand` has the tools of all the tasks. `lane:exact` has only those of the task at hand, as a perfect search would.
`fit:unasked` goes by search alone, and asks the model no questions.

The variants run one after another, since a local server caches only the last prompt. The trials are kept in a
file for each variant, so a slow model can be run in slices with `--run`, and the table joins all that there are.
"""

import subprocess
from pathlib import Path

from msgspec.structs import replace

from benchmarks.kit.bench import Bench, Skipped
from benchmarks.kit.catalogues import REFERENCE_SET, Commands, count, demo_catalogues, demo_servers
from benchmarks.kit.figures import Figures, Table, Target
from benchmarks.kit.processes import TOOLTARE, Failure
from tooltare.evals.results import Trial, VariantResult, read_trials, variant_results
from tooltare.evals.tasks import Task, by_key, read_tasks

HELD_OUT = [Path(__file__).parents[1] / "tasks" / f"{name}.toml" for name in ("direct", "conversational")]
REPLAYED = (*REFERENCE_SET, "git")
# The seconds that a trial may take. The lane's first trial has to read every tool of the lane.
VARIANTS = {"lane:hand": 1200, "fit": 300, "fit:unasked": 300, "gateway": 300, "lane:exact": 300}
LIMITS = ("--max-turns=4", "--max-output=160", "--stop-early")


async def run(bench: Bench) -> Figures:
    if not bench.upstream:
        raise Skipped("it needs --upstream URL")
    catalogues = [listing for listing in bench.catalogues if listing.server in REPLAYED]
    if missing := sorted(set(REPLAYED) - {listing.server for listing in catalogues}):
        raise Skipped(f"it needs --catalogs FOLDER with {', '.join(missing)}")
    servers = bench.replays(catalogues) | demo_servers(bench.folder())
    tools = count(catalogues) + count(demo_catalogues(bench.folder()))
    parts = []
    for task_file in [given] if (given := bench.material.get("tasks")) else HELD_OUT:
        tasks = by_key(read_tasks(task_file))
        caption = f"{task_file.stem.capitalize()} tasks: {bench.upstream_model}, {tools} tools."
        parts.append(_figures(task_file.stem, tasks, _trials(bench, servers, task_file, tasks), caption))
    return Figures(
        [table for part in parts for table in part.tables],
        [target for part in parts for target in part.targets],
        losses=[loss for part in parts for loss in part.losses],
    )


def _trials(bench: Bench, servers: Commands, task_file: Path, tasks: dict[str, Task]) -> list[Trial]:
    """Run the wanted trials that are not kept yet, and return all that there are of these tasks."""
    folder = bench.material.get("trials") or bench.folder()
    files = {name: folder / f"{name.replace(':', '-')}.jsonl" for name in VARIANTS}
    for name, _, only in (wanted.partition("=") for wanted in bench.slices or VARIANTS):
        if name not in VARIANTS:
            raise Failure(f"--run: there is no variant {name!r}. Choose from {', '.join(VARIANTS)}.")
        tried = name.removesuffix(":unasked")
        options = [f"--try={tried}", f"--timeout={VARIANTS[name]}", f"--results={files[name]}", *LIMITS]
        options += [f"--upstream={bench.upstream}", f"--model={bench.upstream_model}"]
        for numbers, served in _runs(name, only, list(tasks.values())):
            lane = {"mode": "direct", "tools": sorted({call.tool for task in served for call in task.calls})}
            config = bench.config(servers, {"lanes": {"hand": lane, "exact": lane}, "fit": {"ask": tried == name}})
            command = [*TOOLTARE, "eval", str(task_file), *options, f"--config={config}", f"--only={numbers}"]
            if code := subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL).returncode:
                raise Failure(f"`tooltare eval` exited with {code} under {name}.")
    latest = {(trial.task, name): trial for name, file in files.items() for trial in read_trials(file)}
    return [replace(trial, variant=name) for (task, name), trial in latest.items() if task in tasks]


def _runs(variant: str, only: str, tasks: list[Task]) -> list[tuple[str, list[Task]]]:
    """For each run of `eval`, the numbers of its tasks, and the tasks whose tools its lane has."""
    if variant != "lane:exact":
        return [(only or f"1-{len(tasks)}", tasks)]
    if only:
        raise Failure("--run: lane:exact takes no range. Run it again to go on where it stopped.")
    return [(str(number), [task]) for number, task in enumerate(tasks, 1)]


def _figures(kind: str, tasks: dict[str, Task], trials: list[Trial], caption: str) -> Figures:
    def among(chosen: dict[str, Task]) -> tuple[VariantResult, ...]:
        return variant_results(chosen, list(VARIANTS), [trial for trial in trials if trial.task in chosen])

    whole, two_tools = among(tasks), among({key: task for key, task in tasks.items() if len(task.calls) > 1})
    fit_first = sorted(VARIANTS, key=lambda name: name != "fit")
    against_fit = {found.name: found for found in variant_results(tasks, fit_first, trials)}
    rows = [
        [
            parts[0].name,
            _verdict(parts[0]),
            _verdict(against_fit[parts[0].name]),
            *(f"{part.passed} of {part.total}" for part in parts),
            f"{parts[0].turns / parts[0].total:.1f}",
            f"{parts[0].input_tokens / parts[0].total:,.0f}",
            str(parts[0].tool_errors),
        ]
        for parts in zip(whole, two_tools, strict=True)
        if parts[0].total
    ]
    columns = ["Variant", "Against the lane", "Against `fit`", "Passed", "Two tools", "Turns a task"]
    table = Table(caption, [*columns, "Input tokens a task", "Tool errors"], rows, labels=3)
    lane, fit, *_ = whole
    if fit.total < len(tasks):  # a part of the tasks meets no target
        return Figures([table])
    what = f"{kind.capitalize()} tasks"
    targets = [Target(f"{what} that a small model gets right with `fit`", 100 * fit.passed / fit.total, 80, True, "%")]
    if lane.total:
        lanes_best = lane.passed + len(tasks) - lane.total  # a task that the lane has not run counts in its favour
        tokens = (fit.input_tokens / fit.total) / (lane.input_tokens / lane.total)
        targets.append(Target(f"{what} right, beyond a hand-made lane's", fit.passed - lanes_best, 0, True, ""))
        targets.append(Target(f"Input tokens of {kind} tasks, against the lane", tokens, 0.5))
    lost = f"{what} right on a small model: {fit.passed} with `fit`, against {lane.passed} (a hand-made lane)."
    return Figures([table], targets, losses=[lost] * (fit.passed < lane.passed))


def _verdict(result: VariantResult) -> str:
    if not (found := result.comparison):
        return "the baseline"
    if not found.tasks:
        return "not compared"
    return f"{found.verdict}: broke {len(found.broken)}, fixed {len(found.fixed)}, p = {found.p_value:.2g}"
