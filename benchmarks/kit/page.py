"""Writing figures into the manual.

`benchmarks.json` keeps each section's last figures, so that one section can be run alone. The page's text is its
own, and only what stands between `<!-- figures: NAME -->` and `<!-- end -->` is replaced.
"""

import platform
import re
import statistics
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import psutil

from benchmarks.kit.figures import Figures, Target, body, bullets, markdown, targets_table

PAGE = Path(__file__).parents[2] / "docs" / "benchmarks.md"
_BLOCK = re.compile(r"(<!-- figures: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


class Conditions:
    """When, where and under what load a section ran. Make one as the section starts."""

    def __init__(self, name: str) -> None:
        self._name, self._began, self._load = name, time.monotonic(), psutil.getloadavg()[0]

    def added_to(self, figures: Figures) -> Figures:
        took = f"{time.strftime('%Y-%m-%d')}, {time.monotonic() - self._began:.0f} s, load {self._load:.1f}"
        system = f"{platform.system()} {platform.machine()}"
        machine = f"{system}, {psutil.cpu_count()} cores, Python {platform.python_version()}."
        return msgspec.structs.replace(figures, conditions=f"`{self._name}`: {took}.", machine=machine)


def publish(page: Path, found: Mapping[str, Figures]) -> None:
    """A section that has no block on the page is left out. A section names its machine only if it is not the usual."""
    text, kept = page.read_text(encoding="utf-8"), page.with_suffix(".json")
    before = msgspec.json.decode(kept.read_bytes(), type=dict[str, Figures]) if kept.exists() else {}
    known = {**before, **found}
    every = {match[2]: known[match[2]] for match in _BLOCK.finditer(text) if match[2] in known}
    machine = statistics.mode([figures.machine for figures in every.values()] or [""])
    parts = {name: body(figures, machine) for name, figures in every.items()} | {
        "machine": machine,
        "targets": _missed([target for figures in every.values() for target in figures.targets]),
        "losses": bullets(line for figures in every.values() for line in figures.losses),
    }
    text = _BLOCK.sub(lambda match: f"{match[1]}\n{parts.get(match[2], 'Not measured.')}\n\n{match[3]}", text)
    page.write_text(text, encoding="utf-8", newline="\n")
    kept.write_bytes(msgspec.json.encode(every) + b"\n")
    if panels := [bars for figures in every.values() for bars in figures.bars]:
        from benchmarks.kit.chart import draw

        draw(panels, page.with_suffix(".svg"))


def _missed(targets: Sequence[Target]) -> str:
    missed = [target for target in targets if not target.met]
    summary = f"{len(targets) - len(missed)} of {len(targets)} targets are met."
    return f"{summary} These are not:\n\n{markdown(targets_table(missed))}" if missed else summary
