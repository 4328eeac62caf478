"""How often `retrieve_tools` finds the right tool, and in how many tokens, beside FastMCP's BM25 search."""

import statistics
from collections import defaultdict

from benchmarks.kit.bench import Bench
from benchmarks.kit.figures import Figures, Table
from benchmarks.kit.searches import Ask, Labelled, engines, read_sets
from tooltare.models.model import model_named

COLUMNS = ("hit@1", "hit@5", "shown", "signature", "tokens", "ms", "told none", "false none")


async def run(bench: Bench) -> Figures:
    rows, scores = [], defaultdict(list)
    for name, labelled in read_sets(bench).items():
        for engine, start in engines(bench).items():
            async with start(labelled.catalogues) as ask:
                scores[engine].append(await _score(labelled, ask))
            rows.append(_row(name, engine, scores[engine][-1]))
    for engine, own in scores.items():
        columns = {column: [score[column] for score in own if column in score] for column in COLUMNS}
        rows.append(_row("mean", engine, {key: statistics.mean(values) for key, values in columns.items() if values}))
    caption = "Percent of queries, mean o200k tokens of an answer, and median milliseconds."
    return Figures([Table(caption, ["set", "engine", *COLUMNS], rows, labels=2)])


async def _score(labelled: Labelled, ask: Ask) -> dict[str, float]:
    count = model_named("gpt-4o").count
    answers = [(await ask(query), gold) for query, gold in labelled.queries]
    served = [(answer, gold) for answer, gold in answers if gold]
    shares = {
        "hit@1": [bool(gold & set(answer.hits[:1])) for answer, gold in served],
        "hit@5": [bool(gold & set(answer.hits[:5])) for answer, gold in served],
        "shown": [bool(gold & set(answer.hits)) for answer, gold in served],
        "signature": [bool(gold & answer.signed) for answer, gold in served],
        "told none": [answer.none for answer, gold in answers if not gold],
        "false none": [answer.none for answer, _ in served],
    }
    return {column: 100 * statistics.fmean(values) for column, values in shares.items() if values} | {
        "tokens": statistics.fmean(count(answer.text) for answer, _ in served),
        "ms": 1000 * statistics.median(answer.seconds for answer, _ in answers),
    }


def _row(name: str, engine: str, cells: dict[str, float]) -> list[str]:
    return [name, engine, *(f"{cells[column]:.1f}" if column in cells else "" for column in COLUMNS)]
