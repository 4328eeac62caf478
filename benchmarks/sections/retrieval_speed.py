"""How long a search takes among thousands of tools."""

from collections import defaultdict
from functools import partial
from itertools import cycle, islice

from benchmarks.kit.bench import Bench
from benchmarks.kit.catalogues import Catalogues
from benchmarks.kit.figures import Figures, Table, number
from benchmarks.kit.searches import WARM_UP, Labelled, engines, read_sets
from benchmarks.kit.timing import percentile_ms, seconds_of
from tooltare.settings import SearchSettings
from tooltare.tools.catalog import Catalog
from tooltare.tools.search.finder import Finder
from tooltare.tools.tool import Listing

QUERIES = 20  # of each set


async def run(bench: Bench) -> Figures:
    sets, size = list(read_sets(bench).values()), bench.amount(10_000, 100)
    catalogues, queries = _grown(sets, size), [query for one in sets for query, _ in one.queries[:QUERIES]]
    catalog = Catalog.of(catalogues)
    with Finder(SearchSettings(semantic=False)) as finder:
        indexing = seconds_of(partial(finder.answer, catalog, WARM_UP))
        times = {"lexical, in process": [seconds_of(partial(finder.answer, catalog, query)) for query in queries]}
    for engine, start in engines(bench).items():
        async with start(catalogues) as ask:
            times[engine] = [(await ask(query)).seconds for query in queries]
    rows = [[engine, *(number(percentile_ms(found, at)) for at in (50, 95))] for engine, found in times.items()]
    caption = (
        f"Milliseconds of {len(queries)} searches among {size:,} tools."
        f" Building the lexical index first took {number(indexing)} s."
    )
    return Figures([Table(caption, ["", "Median", "95th percentile"], rows)])


def _grown(sets: list[Labelled], size: int) -> Catalogues:
    """All the sets' tools, repeated under new names until there are `size`. Each copy of a set is one server."""
    pool = [(at, tool) for at, one in enumerate(sets) for listing in one.catalogues for tool in listing.tools]
    servers = defaultdict(list)
    for count, (at, tool) in enumerate(islice(cycle(pool), size)):
        servers[f"s{count // len(pool)}-{at}"].append(tool | {"name": f"{tool['name']}_{count}"})
    return [Listing(name, tuple(tools)) for name, tools in servers.items()]
