"""The verdict on a script's calls before any of them runs. It saves a turn; the gate is what enforces."""

import sys
from collections.abc import Iterable, Iterator

from tooltare.gateway.sandbox.arguments import Parameters
from tooltare.gateway.sandbox.messages import Use
from tooltare.text import did_you_mean
from tooltare.tools.catalog import Catalog
from tooltare.tools.signature import signature
from tooltare.tools.tool import Risk

MAX_SUGGESTIONS = 3


def faults(uses: Iterable[Use], catalog: Catalog, ceiling: Risk) -> Iterator[tuple[int, str]]:
    """The line and the cause of each call that is certainly wrong."""
    for use in uses:
        if cause := _fault(use, catalog, ceiling):
            yield use.line, cause


def _fault(use: Use, catalog: Catalog, ceiling: Risk) -> str:
    tool = catalog.by_id.get(use.tool)
    if tool and use.dropped:
        return f"{tool.id} is async, so without `await` it would never run."
    if not use.certain or (tool and not use.awaited):
        return ""
    if not tool:
        return f"There is no tool {use.tool}. {alternatives(use.tool, catalog)}"
    # A loop that turns out empty makes a call above the ceiling harmless, but never makes a misspelt one right.
    if tool.risk > ceiling and not use.looped:
        return f"{tool.id} is a {tool.risk.label} tool, so send this script through {tool.risk.call_tool}."
    parameters = Parameters.of(tool)
    unknown = [keyword for keyword in use.keywords if keyword not in parameters.by_keyword]
    if unknown and not parameters.takes_others:
        hint = did_you_mean(unknown[0], parameters.by_keyword)
        return f"{tool.id} has no parameter {unknown[0]!r}.{hint}\n{signature(tool)}"
    given = {parameters.by_keyword[keyword].name for keyword in use.keywords if keyword not in unknown}
    missing = [field.name for field in parameters.fields if field.required and field.name not in given]
    return f"{tool.id} needs {', '.join(map(repr, missing))}.\n{signature(tool)}" if missing and use.complete else ""


def alternatives(name: str, catalog: Catalog) -> str:
    """What to do about a tool that does not exist."""
    server = name.partition(".")[0]
    advice = f"For Python's own module, `import {server}`. " if server in sys.stdlib_module_names else ""
    if nearest := catalog.nearest(name, MAX_SUGGESTIONS):
        return "\n".join([f"{advice}The nearest:", *map(signature, nearest)])
    return f"{advice}Find the right one with retrieve_tools."
