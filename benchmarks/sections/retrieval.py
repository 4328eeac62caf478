"""How often `retrieve_tools` finds the right tool, and in how many tokens, beside FastMCP's BM25 search."""

import statistics
from collections import defaultdict

from benchmarks.kit.bench import Bench
from benchmarks.kit.catalogues import count
from benchmarks.kit.figures import Figures, Table, number
from benchmarks.kit.searches import Ask, Name, engines, read_sets
from tooltare.models.model import model_named

FIRST, FIRST_FIVE, TOKENS = "Right tool first", "In the first five", "Tokens of an answer"
COLUMNS = (FIRST, FIRST_FIVE, "Shown with its parameters", "No match, rightly", "No match, wrongly", TOKENS)


async def run(bench: Bench) -> Figures:
    by_set, scores = [], defaultdict(list)
    for name, labelled in read_sets(bench).items():
        queries = labelled.queries[:: bench.amount(1, 20)]
        for engine, start in engines(bench).items():
            async with start(labelled.catalogues) as ask:
                scores[engine].append(await _score(queries, ask))
        cells = (f"{own[-1][FIRST]:.0f} / {own[-1][FIRST_FIVE]:.0f}" for own in scores.values())
        by_set.append([name, f"{count(labelled.catalogues):,}", f"{sum(bool(gold) for _, gold in queries):,}", *cells])
    means = [[engine, *(_mean(own, column) for column in COLUMNS)] for engine, own in scores.items()]
    caption = "Percent of queries with the right tool first / in the first five."
    return Figures(
        [
            Table(caption, ["Set", "Tools", "Queries", *scores], by_set),
            Table("Means of the sets, in percent of queries and in o200k tokens.", ["", *COLUMNS], means),
        ]
    )


async def _score(queries: list[tuple[str, set[Name]]], ask: Ask) -> dict[str, float]:
    """A column is left out if the set has no query for it."""
    answers = [(await ask(query), gold) for query, gold in queries]
    served = [(answer, gold) for answer, gold in answers if gold]
    shares = {
        FIRST: [bool(gold & set(answer.hits[:1])) for answer, gold in served],
        FIRST_FIVE: [bool(gold & set(answer.hits[:5])) for answer, gold in served],
        "Shown with its parameters": [bool(gold & answer.signed) for answer, gold in served],
        "No match, rightly": [answer.none for answer, gold in answers if not gold],
        "No match, wrongly": [answer.none for answer, _ in served],
    }
    tokens = statistics.fmean(model_named("gpt-4o").count(answer.text) for answer, _ in served)
    return {column: 100 * statistics.fmean(values) for column, values in shares.items() if values} | {TOKENS: tokens}


def _mean(scores: list[dict[str, float]], column: str) -> str:
    values = [score[column] for score in scores if column in score]
    return number(statistics.fmean(values)) if values else ""
