"""Whether any tool fits a task, or search has only found the least bad.

The weights come from a logistic fit to labelled tasks. The threshold doubts under a tenth of loosely worded tasks that
a tool does serve, which then still get their nearest tools.
"""

from dataclasses import dataclass

# A word counts as wholly known once some tool has it this strongly, as in its name or first sentence.
KNOWN_STRENGTH = 0.4
SHORT_TASK_WORDS = 3  # a longer task is full of names and details that no tool would mention


@dataclass(frozen=True)
class Evidence:
    cosine: float | None  # the best of any tool; None in lexical search
    covered: float  # the share of the task's words, by rarity, that one of the first hits accounts for
    unknown: float  # the share of them that no tool is about
    strangers: tuple[str, ...]  # well-known products that the task names and no tool does
    words: int

    @property
    def fit(self) -> float:
        """Below zero, nothing fits well."""
        shortness = SHORT_TASK_WORDS / max(self.words, SHORT_TASK_WORDS)
        doubt = (0.04 + 0.3 * self.unknown + 0.4 * bool(self.strangers)) * shortness
        likeness = 0.26 * self.covered + 0.13 if self.cosine is None else self.cosine - 0.2
        return likeness - doubt

    def __str__(self) -> str:
        missing = f", no tool mentions {' or '.join(self.strangers)}" if self.strangers else ""
        likeness = f"{self.covered:.0%} of the words covered" if self.cosine is None else f"cosine {self.cosine:.2f}"
        return f"fit {self.fit:+.2f} ({likeness}, {self.unknown:.0%} unknown{missing}; below 0 is no good match)"
