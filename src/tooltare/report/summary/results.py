"""Which tools' results weigh most."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from tooltare.report.summary.runs import Run
from tooltare.usage.recordings import BYTES_PER_TOKEN


@dataclass(frozen=True)
class Weight:
    tool: str
    calls: int
    tokens: int
    largest: int
    basis: str


def heaviest_results(runs: Iterable[Run]) -> list[Weight]:
    """Of what the model was shown, so without the results that stayed inside a script."""
    sizes: dict[tuple[str, str], list[int]] = defaultdict(list)
    estimated = set()
    for run in runs:
        counted = {step.time for step in run.steps if step.recorded and step.recorded.item_basis == "counted"}
        for call in run.calls:
            recorded = call.recorded.result_tokens if call.recorded else 0
            if tokens := recorded or -(-call.result_bytes // BYTES_PER_TOKEN):
                sizes[call.server, call.tool].append(tokens)
                if not (recorded and call.recorded and call.recorded.time in counted):
                    estimated.add((call.server, call.tool))
    weights = (
        Weight(
            ".".join(filter(None, key)), len(own), sum(own), max(own), "estimated" if key in estimated else "counted"
        )
        for key, own in sizes.items()
    )
    return sorted(weights, key=lambda weight: -weight.tokens)
