"""Writing figures into the manual.

`benchmarks.json` keeps each section's last figures, so that one section can be run alone. The page's text is its
own, and only what stands between `<!-- figures: NAME -->` and `<!-- end -->` is replaced.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from benchmarks.kit.figures import Figures, body, bullets, markdown, targets_table

_BLOCK = re.compile(r"(<!-- figures: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def publish(page: Path, found: Mapping[str, Figures], order: Sequence[str]) -> None:
    """A section that has no block on the page is left out."""
    text, kept = page.read_text(encoding="utf-8"), page.with_suffix(".json")
    before = msgspec.json.decode(kept.read_bytes(), type=dict[str, Figures]) if kept.exists() else {}
    known, blocks = {**before, **found}, {match[2] for match in _BLOCK.finditer(text)}
    every = {name: known[name] for name in order if name in known and name in blocks}
    parts = {name: body(figures) for name, figures in every.items()} | {
        "targets": markdown(targets_table(target for figures in every.values() for target in figures.targets)),
        "losses": bullets(line for figures in every.values() for line in figures.losses),
    }
    text = _BLOCK.sub(lambda match: f"{match[1]}\n{parts.get(match[2], 'Not measured.')}\n\n{match[3]}", text)
    page.write_text(text, encoding="utf-8", newline="\n")
    kept.write_bytes(msgspec.json.encode(every) + b"\n")
    if panels := [bars for figures in every.values() for bars in figures.bars]:
        from benchmarks.kit.chart import draw

        draw(panels, page.with_suffix(".svg"))
