"""Whether any tool fits a task, or search has only found the least bad."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Evidence:
    cosine: float | None  # the best among the first hits; None in lexical search
    covered: float  # the share of the task's words, by rarity, that one of the first hits accounts for
    unknown: float  # the share that no tool has at all
    length: int  # of the task, in words that count
    tools: int

    @property
    def fit(self) -> float:
        """Below zero, nothing fits well."""
        return 1
