"""How far tooltare's counts are from the providers' own, on recorded requests.

Each line of a .jsonl file has `request` (the body), `model` and `input_tokens` (the reported prompt, cache reads and
writes included).
"""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.kit.bench import Bench, Skipped
from benchmarks.kit.catalogues import json_lines
from benchmarks.kit.figures import Figures, Table
from tooltare.jsondata import JsonObject
from tooltare.measure.itemise import itemise
from tooltare.models.model import model_named
from tooltare.models.prompt import MessageStart
from tooltare.models.request import read_prompt


@dataclass(frozen=True)
class Sample:
    family: str
    tools: int
    multi_turn: bool
    error: float  # as a share of the reported figure


GROUPS: dict[str, Callable[[Sample], bool]] = {
    "all": lambda sample: True,
    "with tools": lambda sample: sample.tools > 0,
    "7 or more tools": lambda sample: sample.tools >= 7,
    "multi-turn": lambda sample: sample.multi_turn,
}
COLUMNS = ("Models", "Requests", "Count", "Median error", "90th percentile", "Worst")


async def run(bench: Bench) -> Figures:
    folder = bench.needs("requests")
    found = [_sample(row) for file in sorted(folder.glob("*.jsonl")) for row in json_lines(file)]
    if not found:
        raise Skipped(f"{folder} has no .jsonl file with a recorded request")
    rows = []
    for family in sorted({sample.family for sample in found}):
        for group, belongs in GROUPS.items():
            errors = sorted(sample.error for sample in found if sample.family == family and belongs(sample))
            if len(errors) > 1:
                ninetieth = statistics.quantiles(errors, n=10, method="inclusive")[-1]
                shares = [f"{statistics.median(errors):.2%}", f"{ninetieth:.2%}", f"{errors[-1]:.0%}"]
                rows.append([family, group, str(len(errors)), *shares])
    return Figures([Table("", COLUMNS, rows, labels=2)])


def _sample(row: JsonObject) -> Sample:
    model, prompt = model_named(row["model"]), read_prompt(row["request"])
    error = abs(itemise(row["request"], model=model).total_tokens / row["input_tokens"] - 1)
    return Sample(model.family, len(prompt.tools), MessageStart("assistant") in prompt.blocks, error)
