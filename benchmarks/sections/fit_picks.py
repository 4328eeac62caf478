"""How often `fit` offers a right tool unasked, with each labelled query as the user's first message."""

import json

from benchmarks.kit.bench import Bench
from benchmarks.kit.catalogues import count
from benchmarks.kit.figures import Figures, Table, Target
from benchmarks.kit.processes import Failure
from benchmarks.kit.searches import Labelled, read_sets
from tooltare.gateway.api_formats import definition
from tooltare.proxy.fit.fitter import Fitter
from tooltare.settings import Settings
from tooltare.tools.catalog import Catalog
from tooltare.tools.search.finder import Finder

PATH = "/v1/chat/completions"


async def run(bench: Bench) -> Figures:
    found = {name: _offers(bench, labelled) for name, labelled in read_sets(bench).items()}
    rows = [
        [name, f"{tools:,}", f"{len(offers):,}", f"{_share(offers):.1f}%", f"{_mean_tools(offers):.1f}"]
        for name, (tools, offers) in found.items()
    ]
    pooled = [offer for _, offers in found.values() for offer in offers]
    mean = sum(_share(offers) for _, offers in found.values()) / len(found)
    rows.append(["All tasks", "", f"{len(pooled):,}", f"{_share(pooled):.1f}%", f"{_mean_tools(pooled):.1f}"])
    rows.append(["Mean of the sets", "", "", f"{mean:.1f}%", ""])
    table = Table("", ["Set", "Tools", "Tasks", "A right tool is offered", "Tools offered"], rows)
    return Figures([table], [Target("Tasks whose tool `fit` offers unasked", _share(pooled), 85, True, "%")])


def _offers(bench: Bench, labelled: Labelled) -> tuple[int, list[tuple[bool, int]]]:
    """The set's size, and for each task whether a right tool was sent, and how many beside `find_tools`."""
    names = {(own.server, t["name"]): f"{own.server}__{t['name']}" for own in labelled.catalogues for t in own.tools}
    named = [tool | {"name": names[own.server, tool["name"]]} for own in labelled.catalogues for tool in own.tools]
    tools = json.dumps([definition(tool, "chat") for tool in {tool["name"]: tool for tool in named}.values()])

    def sent(words: str) -> set[str]:
        body = f'{{"model": "local", "messages": [{json.dumps({"role": "user", "content": words})}], "tools": {tools}}}'
        if not (turn := fitter.begin(body.encode(), PATH)).rewritten:
            raise Failure("A request was sent as it came.")
        return {tool["function"]["name"] for tool in json.loads(turn.body)["tools"]} - {"find_tools"}

    with Finder(Settings().search) as finder:  # so that the search model is there
        finder.wait(Catalog.of(labelled.catalogues[:1]), lambda _: None)
    with Fitter(Settings(), durable=False) as fitter:
        tasks = [(query, {names[tool] for tool in gold}) for query, gold in labelled.queries if gold]
        offers = [(sent(query), right) for query, right in tasks[:: bench.amount(1, 20)]]
    return count(labelled.catalogues), [(bool(offered & right), len(offered)) for offered, right in offers]


def _share(offers: list[tuple[bool, int]]) -> float:
    return 100 * sum(right for right, _ in offers) / len(offers)


def _mean_tools(offers: list[tuple[bool, int]]) -> float:
    return sum(tools for _, tools in offers) / len(offers)
