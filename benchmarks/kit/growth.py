"""Whether a program's memory stays flat while it works."""

import asyncio
import statistics
from typing import Self

from benchmarks.kit.figures import Target
from benchmarks.kit.processes import Program

SAMPLE_SECONDS = 0.5
FLAT = 1.1


class Watch:
    """Compares the last fifth of the time with the second. The first is for caches and pools to fill.

    Only the largest helper counts, since the number of script workers follows the scripts that overlap.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        self._samples: list[float] = []

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._sample())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._task.cancel()

    def __str__(self) -> str:
        early, late = self._fifth(1), self._fifth(4)
        return f"The gateway and its largest helper held {early:.0f} MB early on and {late:.0f} MB at the end."

    def target(self, work: str) -> Target:
        return Target(f"Memory at the end of {work}, against early on", self._fifth(4) / self._fifth(1), FLAT)

    def _fifth(self, which: int) -> float:
        start, end = (len(self._samples) * at // 5 for at in (which, which + 1))
        return statistics.median(self._samples[start : max(end, start + 1)])

    async def _sample(self) -> None:
        while True:
            self._samples.append(self._program.megabytes() + max(self._program.helper_megabytes(), default=0))
            await asyncio.sleep(SAMPLE_SECONDS)
