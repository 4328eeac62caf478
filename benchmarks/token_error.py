"""How far tooltare's counts are from the providers' own, on recorded requests.

    python benchmarks/token_error.py --data FOLDER

FOLDER holds JSON Lines files. Each line has `request` (the body), `model` and `input_tokens` (the reported prompt,
cache reads and writes included).
"""

import argparse
import json
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tooltare.measure.itemise import itemise
from tooltare.tokens.models import model_named
from tooltare.wire.prompt import Turn
from tooltare.wire.request import read_prompt


@dataclass(frozen=True)
class Sample:
    family: str
    tools: int
    multi_turn: bool
    error: float  # signed, as a share of the reported figure


GROUPS: dict[str, Callable[[Sample], bool]] = {
    "all": lambda sample: True,
    "with tools": lambda sample: sample.tools > 0,
    "7 or more tools": lambda sample: sample.tools >= 7,
    "multi-turn": lambda sample: sample.multi_turn,
}


def samples(folder: Path) -> Iterator[Sample]:
    for file in sorted(folder.glob("*.jsonl")):
        for row in map(json.loads, file.read_bytes().splitlines()):
            model, prompt = model_named(row["model"]), read_prompt(row["request"])
            error = itemise(row["request"], model=model).total_tokens / row["input_tokens"] - 1
            yield Sample(model.family, len(prompt.tools), Turn("assistant") in prompt.blocks, error)


def table(found: list[Sample]) -> Iterator[str]:
    yield "| Models | Requests | Count | Exact | Median error | 90th percentile | Worst |"
    yield "|---|---|--:|--:|--:|--:|--:|"
    for family in sorted({sample.family for sample in found}):
        for group, belongs in GROUPS.items():
            errors = sorted(abs(sample.error) for sample in found if sample.family == family and belongs(sample))
            if len(errors) > 1:
                ninetieth = statistics.quantiles(errors, n=10, method="inclusive")[-1]
                figures = f"{statistics.median(errors):.2%} | {ninetieth:.2%} | {errors[-1]:.0%}"
                yield f"| {family} | {group} | {len(errors)} | {errors.count(0)} | {figures} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    found = list(samples(parser.parse_args().data))
    if not found:
        parser.error("the folder has no .jsonl file with a recorded request")
    print("\n".join(table(found)))


if __name__ == "__main__":
    main()
