"""What past turns cost at list prices, model by model."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from tooltare.clients.transcripts import Turn
from tooltare.models.prices import price
from tooltare.models.prompt import Usage


@dataclass(frozen=True)
class Spend:
    """What one model was sent and gave back, in the turns whose usage was reported."""

    model: str
    turns: int
    input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    usd: float | None  # None for a model without a price


def spending(turns: Iterable[Turn]) -> list[Spend]:
    """A request that was billed with a turn, such as an advisor's, counts under its own model but is not a turn."""
    requests: defaultdict[str, list[tuple[float, Usage]]] = defaultdict(list)
    turn_counts: defaultdict[str, int] = defaultdict(int)
    for turn in turns:
        if usage := turn.usage:
            turn_counts[turn.model] += 1
            requests[turn.model].append((turn.time, replace(usage, others=()) if usage.others else usage))
            for other in usage.others:
                requests[other.model or turn.model].append((turn.time, other.usage))
    spends = []
    for model, own in requests.items():
        costs = [cost for time, usage in own if (cost := price(model, time, usage)) is not None]
        spends.append(
            Spend(
                model,
                turn_counts[model],
                sum(usage.input for _, usage in own),
                sum(usage.cache_read for _, usage in own),
                sum(usage.cache_write for _, usage in own),
                sum(usage.output for _, usage in own),
                sum(costs) if len(costs) == len(own) else None,
            )
        )
    return sorted(spends, key=lambda spend: -spend.input_tokens)
