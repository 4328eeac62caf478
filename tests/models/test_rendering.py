import json
import statistics

import pytest

from tooltare.measure.itemise import itemise
from tooltare.models.model import model_named
from tooltare.models.prompt import Definition
from tooltare.models.rendering.openai import _declaration
from tooltare.models.tool_costs import price_tools, tools_basis


def test_openai_reads_a_tool_as_typescript():
    schema = {
        "properties": {
            "city": {"type": "string", "description": "Where"},
            "unit": {"enum": ["c", "f"], "default": "c"},
            "days": {"type": ["array", "null"], "items": {"type": "integer"}},
            "anything": True,
        },
        "required": ["city"],
    }
    assert _declaration(Definition("weather", "Looks up.\n\n    Twice.", schema)) == (
        "// Looks up.\n// Twice.\ntype weather = (_: {\n// Where\ncity: string,\n"
        'unit?: "c" | "f", // default: c\ndays?: number[] | null,\nanything?: any,\n}) => any;\n\n'
    )


def test_references_that_loop_or_multiply_stay_bounded():
    links = {f"d{n}": {"properties": {side: {"$ref": f"#/$defs/d{(n + 1) % 40}"} for side in "ab"}} for n in range(40)}
    assert 1000 < len(_declaration(Definition("t", "", {"$defs": links, **links["d0"]}))) < 10_000


@pytest.mark.parametrize("name", ["claude-sonnet-4-5", "gpt-4o", "gemini-2.5-pro", "qwen3"])
def test_a_tools_price_is_what_it_adds_to_a_request_and_annotations_are_free(name):
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    entry = {"name": "read", "description": "Reads.", "inputSchema": schema, "annotations": {"title": "Long " * 50}}
    first, added = (
        {"name": "a", "input_schema": {}},
        {"name": "mcp__fs__read", "description": "Reads.", "input_schema": schema},
    )
    before, after = (itemise({"model": name, "messages": [], "tools": tools}) for tools in ([first], [first, added]))
    assert price_tools([entry], model_named(name), "fs") == [after.total_tokens - before.total_tokens]


def test_only_a_rendering_that_was_checked_is_called_counted():
    names = ["claude-sonnet-4-6", "gpt-5", "claude-opus-4-8", "gemini-2.5-pro", "qwen3"]
    assert [tools_basis(model_named(name)) for name in names] == ["counted"] * 2 + ["estimated"] * 3


@pytest.mark.parametrize(("file", "median", "most"), [("anthropic", 0.005, 0.03), ("openai", 0.01, 0.06)])
def test_counts_match_recorded_usage(shared, file, median, most):
    rows = [json.loads(line) for line in (shared / f"data/usage/{file}.jsonl").read_bytes().splitlines()]
    errors = [abs(itemise(row["request"], model=row["model"]).total_tokens / row["input_tokens"] - 1) for row in rows]
    assert statistics.median(errors) <= median
    assert statistics.quantiles(errors, n=8)[-1] <= most


@pytest.mark.parametrize(
    "days",
    [
        {"type": ["string", "null"], "description": "When"},
        {"description": "When", "anyOf": [{"type": kind, "description": "When"} for kind in ("string", "null")]},
    ],
)
def test_each_choice_of_a_union_is_read_with_its_description(days):
    text = _declaration(Definition("t", "", {"properties": {"days": days}}))
    assert "// When\ndays?:\n// When\n | string\n// When\n | null\n,\n" in text
