"""Two sizes of input, and whether any time grows faster than its input."""

from collections.abc import Mapping

from benchmarks.kit.bench import Bench
from benchmarks.kit.catalogues import Catalogues, count, sized
from benchmarks.kit.figures import Target

GROWTH = 10  # from the usual size to the largest
USUAL, LARGEST = "Usual", "Ten times"
SCALES = {USUAL: 1, LARGEST: GROWTH}


def scaled(usual: int, scale: float) -> int:
    return max(round(usual * scale), 1)


def scaled_catalogues(bench: Bench, scale: float) -> Catalogues:
    """Above the usual number of tools the same ones come again, so that ten times the tools is ten times the text."""
    usual = count(bench.usual)
    return sized(sized(bench.catalogues, usual), scaled(usual, scale))


def growth(what: str, usual: Mapping[str, float], largest: Mapping[str, float]) -> Target:
    worst = max(usual, key=lambda name: largest[name] / usual[name])
    return Target(f"Time for ten times the input, worst {what} ({worst})", largest[worst] / usual[worst], GROWTH)
