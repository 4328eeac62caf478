"""What is searched of a tool."""

from typing import NamedTuple

from tooltare.tools.prose import summary
from tooltare.tools.search.words import glossed, spaced
from tooltare.tools.shape import Choice, Either, Items, Shape, parameters_of
from tooltare.tools.tool import Tool

# Part of every cached vector's key: raise it whenever `passages` gives other text for the same tool.
RECIPE = 1
MAX_FIELD_CHARS = 10_000  # the longest real description has about half as many


class Document(NamedTuple):
    name: str
    server: str
    summary: str
    description: str
    parameters: str
    parameter_notes: str


def document(tool: Tool) -> Document:
    fields = parameters_of(tool.input_schema).fields
    title = tool.definition.get("title")
    texts = (
        tool.name,
        tool.server,
        summary(tool.description, 200) or (title if isinstance(title, str) else ""),
        tool.description,
        " ".join(field.name for field in fields),
        " ".join(f"{field.description[:MAX_FIELD_CHARS]} {_choices(field.shape)}" for field in fields[:200]),
    )
    return Document(*(text[:MAX_FIELD_CHARS] for text in texts))


def passages(tool: Tool) -> list[str]:
    """The texts whose mean vector is the tool's. The short ones keep a long description from drowning its point."""
    parts = document(tool)
    name = f"{spaced(parts.server)} {spaced(parts.name)}"
    whole = f"{name}: {parts.description[:400]} {spaced(parts.parameters[:400])} {parts.parameter_notes[:300]}"
    return [glossed(text) for text in (whole, name, parts.summary) if text]


def _choices(shape: Shape) -> str:
    match shape:
        case Choice(values):
            return " ".join(value[:100] for value in values[:200] if isinstance(value, str))
        case Items(item):
            return _choices(item)
        case Either(options):
            return " ".join(map(_choices, options))
    return ""
