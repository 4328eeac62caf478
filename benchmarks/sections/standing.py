"""What the tool list costs on every turn, before any tool is used."""

from benchmarks.kit import subjects, tokens
from benchmarks.kit.bench import Bench
from benchmarks.kit.catalogues import count, three_sizes
from benchmarks.kit.figures import Bars, Figures, Table, losses, number, token_lead
from benchmarks.kit.subjects import DEFAULTS, DIRECT, NO_GATEWAY


async def run(bench: Bench) -> Figures:
    peers = subjects.peers_named(bench, *subjects.TOKEN_SAVERS)
    sizes: dict[int, dict[str, float]] = {}
    for catalogues in three_sizes(bench.catalogues, bench.amount(500, 50)):
        async with subjects.started(bench, [DEFAULTS, DIRECT, *peers], bench.replays(catalogues)) as gateways:
            listed = {label: float(tokens.standing(gateway, bench.model)) for label, gateway in gateways.items()}
        sizes[count(catalogues)] = listed | {NO_GATEWAY: tokens.standing_alone(catalogues, bench.model)}
    usual = sizes[count(bench.usual)]
    rows = [[label, *(number(costs[label]) for costs in sizes.values())] for label in usual]
    caption = f"Tokens of the tool list and the servers' instructions ({tokens.basis(bench.model)})."
    shown = [label for label in usual if label != DIRECT.label]
    return Figures(
        [Table(caption, ["", *(f"{size:,} tools" for size in sizes)], rows)],
        token_lead("Tokens of the tool list", usual, DEFAULTS.label, (peer.label for peer in peers)),
        bars=[Bars(f"Tokens on every turn, {count(bench.usual):,} tools", {label: usual[label] for label in shown})],
        losses=losses(f"The list of {count(bench.usual):,} tools", usual, shown, "tokens"),
    )
