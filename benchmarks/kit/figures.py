"""What a section finds, and how it reads as Markdown."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec


class Table(msgspec.Struct, frozen=True):
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1  # how many columns at the left hold words


class Target(msgspec.Struct, frozen=True):
    """A figure that should stay on one side of a bound. A miss is reported, and is no error."""

    name: str
    value: float
    bound: float
    at_least: bool = False
    unit: str = "x"

    @property
    def met(self) -> bool:
        return self.value >= self.bound if self.at_least else self.value <= self.bound


class Bars(msgspec.Struct, frozen=True):
    """One panel of the chart."""

    title: str
    values: dict[str, float]


class Figures(msgspec.Struct, frozen=True, omit_defaults=True):
    tables: Sequence[Table] = ()
    targets: Sequence[Target] = ()
    bars: Sequence[Bars] = ()
    losses: Sequence[str] = ()  # where another way beats tooltare
    faults: Sequence[str] = ()  # wrong behaviour, which fails the run
    conditions: str = ""
    machine: str = ""


def number(value: float) -> str:
    """Whole from 100 up, and else to two or three figures."""
    decimals = sum(0 < abs(value) < limit for limit in (100, 10, 0.1))
    return f"{value:,.{decimals}f}"


def losses(
    what: str, values: Mapping[str, float], among: Sequence[str], unit: str, *, more_is_better: bool = False
) -> list[str]:
    """One line, if the first of `among` is not the best of them."""
    best = (max if more_is_better else min)(among, key=values.__getitem__)
    ours, theirs = number(values[among[0]]), number(values[best])
    return [] if ours == theirs else [f"{what}: {ours} {unit}, against {theirs} ({best})."]


def token_lead(what: str, values: Mapping[str, float], ours: str, peers: Iterable[str]) -> list[Target]:
    """The aim of half the tokens of the best peer, if any peer ran."""
    best = min((peer for peer in peers if peer in values), key=values.__getitem__, default=None)
    return [Target(f"{what}, against the best peer ({best})", values[ours] / values[best], 0.5)] if best else []


def markdown(table: Table) -> str:
    rule = ["---" if at < table.labels else "--:" for at in range(len(table.columns))]
    lines = [_line(table.columns), f"|{'|'.join(rule)}|", *map(_line, table.rows)]
    return "\n".join([table.caption, "", *lines] if table.caption else lines)


def targets_table(targets: Iterable[Target]) -> Table:
    rows = [
        [
            target.name,
            f"{'at least' if target.at_least else 'at most'} {target.bound:g}{target.unit}",
            number(target.value) + target.unit + ("" if target.met else ", **missed**"),
        ]
        for target in targets
    ]
    return Table("", ["Figure", "Target", "Measured"], rows, labels=2)


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def body(figures: Figures, usual_machine: str = "") -> str:
    """A section's own part of the page."""
    parts = [*map(markdown, figures.tables), bullets(f"**Fault:** {fault}" for fault in figures.faults)]
    conditions = f"{figures.conditions} {'' if figures.machine == usual_machine else figures.machine}".strip()
    return "\n\n".join(filter(None, [*parts, conditions and f"<sub>{conditions}</sub>"]))


def _line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(" ".join(cell.replace("|", r"\|").split()) for cell in cells) + " |"
