"""What a tool list and a step of a conversation cost a model."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from benchmarks.kit.catalogues import Catalogues
from benchmarks.kit.subjects import Started, Step
from tooltare.measure.itemise import itemise
from tooltare.models.model import Model
from tooltare.models.tool_costs import price_tools, tools_basis

# Every gateway gets the same name in the client's config, since that name is part of each tool's.
ENTRY = "tooltare"


@dataclass(frozen=True)
class Cost:
    written: int  # by the model
    added: int  # to the window: the call, its answer and their framing


def basis(model: Model) -> str:
    return f"{model.name}, {tools_basis(model)}"


def standing(gateway: Started, model: Model) -> int:
    return sum(price_tools(gateway.tools, model, ENTRY)) + model.count(gateway.client.instructions)


def standing_alone(catalogues: Catalogues, model: Model) -> int:
    """With no gateway, in a client that sends every definition."""
    return sum(sum(price_tools(one.tools, model, one.server)) + model.count(one.instructions) for one in catalogues)


def cost(step: Step, model: Model) -> Cost:
    (name, arguments), answer = step
    opening = [{"role": "user", "content": "Go."}]
    turns = [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": name, "input": arguments}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": answer}]},
    ]
    before, after = (
        itemise({"model": model.name, "max_tokens": 1, "system": ".", "messages": messages}, model=model).total_tokens
        for messages in (opening, [*opening, *turns])
    )
    return Cost(model.count(name + json.dumps(arguments, ensure_ascii=False)), after - before)


def added(steps: Iterable[Step], model: Model) -> int:
    return sum(cost(step, model).added for step in steps)
