import base64
import copy
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.clients import sent
from tests.models.test_request import CONVERSATIONS
from tooltare.errors import TooltareError
from tooltare.measure.bill import BASE_CATEGORIES, CATEGORIES, changes
from tooltare.measure.itemise import itemise

BODIES = [
    *CONVERSATIONS.values(),
    sent.claude(),
    sent.claude("reminders"),
    sent.codex(),
    sent.opencode(),
    sent.gemini(),
]
MODELS = ["claude-sonnet-4-5", "claude-opus-4-8", "gpt-4o", "gpt-5", "gemini-2.5-pro", "qwen3"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=20),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["type", "text", "name", "$ref"]), inner)
    ),
    max_leaves=6,
)
PNG = base64.b64encode(
    b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 280, 560) + bytes(range(256)) * 1200
).decode()


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@st.composite
def damaged(draw):
    body = copy.deepcopy(draw(st.sampled_from(BODIES)))
    for _ in range(draw(st.integers(0, 3))):
        holder, key = draw(st.sampled_from(list(places(body))))
        holder[key] = draw(VALUES)
    return body


@settings(max_examples=400)
@given(damaged(), st.sampled_from(MODELS), st.none() | st.integers(1, 9999))
def test_the_parts_add_up_whatever_a_field_holds(body, model, reported):
    try:
        bill = itemise(body, model=model, ceiling=50_000)
        bill = bill.with_reported(reported) if reported else bill
    except TooltareError as error:
        assert "not a request" in str(error)
        return
    document, budget = bill.to_json(), bill.to_json()["budget"]
    assert (
        document["total_tokens"]
        == sum(item["tokens"] for item in document["items"])
        == sum(p.tokens for p in bill.parts)
    )
    assert document["total_tokens"] == (reported or document["total_tokens"])
    assert budget["base"] == sum(item["tokens"] for item in document["items"] if item["category"] in BASE_CATEGORIES)
    assert budget["left"] == 50_000 - budget["reserved"] - document["base_tokens"]
    assert all(
        item.category in CATEGORIES and (item.tokens > 0 or item.category == "unattributed") for item in bill.items
    )


@given(st.sampled_from(BODIES), st.sampled_from(BODIES))
def test_changes_add_up_to_the_change_in_the_total(first, second):
    before, after = itemise(first), itemise(second)
    assert sum(change.tokens for change in changes(before, after)) == after.total_tokens - before.total_tokens


def test_cutting_a_text_into_items_barely_changes_its_count():
    cut = sent.claude()
    whole = cut | {
        "system": [*cut["system"][:1], {"type": "text", "text": "We are Claude Code, a program."}, *cut["system"][2:]]
    }
    assert itemise(whole).client == ""
    assert itemise(cut).total_tokens == pytest.approx(itemise(whole).total_tokens, rel=0.005)


def test_the_budget_comes_from_the_model_and_the_request_unless_it_is_given():
    budget = itemise(sent.claude()).budget
    assert (budget.ceiling, budget.reserved, budget.left) == (200_000, 32_000, 168_000 - budget.base)
    assert itemise(sent.claude(), ceiling=9000, reserve=0).budget.left == 9000 - budget.base
    assert itemise(sent.opencode()).budget.left is None


def test_a_deferred_tool_is_billed_only_once_a_search_has_loaded_it():
    body = sent.claude()
    plain = itemise(body).total_tokens
    body["tools"].append(
        {"name": "mcp__crm__find", "description": "Long. " * 200, "input_schema": {}, "defer_loading": True}
    )
    assert itemise(body).total_tokens == plain
    found = {
        "type": "tool_result",
        "tool_use_id": "1",
        "content": [{"type": "tool_reference", "tool_name": "mcp__crm__find"}],
    }
    body["messages"].append({"role": "user", "content": [found]})
    assert [item.tokens > 400 for item in itemise(body).items if item.source == "crm"] == [True]


IMAGE = {"type": "image", "source": {"type": "base64", "data": PNG}}


@pytest.mark.parametrize(
    "body",
    [
        {"messages": [{"role": "user", "content": [IMAGE]}]},
        {"messages": [{"role": "user", "content": [{"type": "tool_result", "content": [IMAGE]}]}]},
        {
            "messages": [
                {
                    "role": "user",
                    "content": [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}],
                }
            ]
        },
        {
            "input": [
                {
                    "type": "function_call_output",
                    "output": [{"type": "input_image", "image_url": f"data:image/png;base64,{PNG}"}],
                }
            ]
        },
        {"contents": [{"parts": [{"inlineData": {"mimeType": "image/png", "data": PNG}}]}]},
    ],
)
def test_an_image_costs_its_size_and_not_its_base64(body):
    bill = itemise(body | {"model": "claude-sonnet-4-5"})
    assert 10 * 20 < bill.total_tokens < 10 * 20 + 30
    assert bill.basis == "estimated"


def test_a_result_is_billed_to_the_tool_that_gave_it():
    body = copy.deepcopy(CONVERSATIONS["chat"])
    body["messages"][2]["tool_calls"][0]["function"]["name"] = "mcp__met__weather"
    assert [(item.source, item.name) for item in itemise(body).items if item.category == "tool_results"] == [
        ("met", "weather")
    ]


@pytest.mark.parametrize(
    ("extra", "kept"),
    [({}, False), ({"model": "claude-opus-4-6"}, True), ({"context_management": {"edits": [{"keep": "all"}]}}, True)],
)
def test_thinking_from_before_the_users_last_message_counts_only_where_it_is_kept(extra, kept):
    ask, thought = {"role": "user", "content": "Why?"}, {"type": "thinking", "thinking": "Hmm. " * 50, "signature": "x"}
    body = {"model": "claude-sonnet-4-5", "messages": [ask, {"role": "assistant", "content": [thought]}, ask]} | extra
    assert any(item.name == "reasoning" for item in itemise(body).items) is kept


def test_history_that_the_provider_holds_makes_the_figure_an_estimate():
    body = {"model": "gpt-5", "input": "And then?"}
    assert itemise(body).basis == "counted"
    assert itemise(body | {"previous_response_id": "r"}).basis == "estimated"


@pytest.mark.parametrize(
    "body",
    [
        {"model": "gpt-5", "input": [{"type": "compaction", "encrypted_content": "x"}]},
        {"model": "gpt-5", "input": "Hi", "tools": [{"type": "web_search"}]},
        {"model": "claude-sonnet-4-5", "messages": [], "mcp_servers": [{"name": "wiki"}]},
    ],
)
def test_text_that_the_provider_adds_makes_the_figure_an_estimate_and_says_why(body):
    bill = itemise(body)
    assert (bill.basis, "provider" in bill.notes[0]) == ("estimated", True)


def test_messages_before_the_providers_summary_are_not_billed():
    summary = {"role": "assistant", "content": [{"type": "compaction", "content": "They said hello."}]}
    body = {"model": "claude-sonnet-4-6", "messages": [{"role": "user", "content": "Hello. " * 500}, summary]}
    assert itemise(body).total_tokens < 50


def test_digests_change_only_where_the_model_reads_something_else():
    first, second = sent.claude(), sent.claude()
    second["system"][0]["text"] += " cch=123;"
    second["system"][1]["cache_control"] = second["tools"][0]["cache_control"] = {"type": "ephemeral"}
    assert itemise(first).parts == itemise(second).parts
    second["messages"][1]["content"] = second["messages"][1]["content"].replace("Lints.", "Links.")
    pairs = zip(itemise(first).parts, itemise(second).parts, strict=True)
    assert [(new.category, new.name) for old, new in pairs if old.digest != new.digest] == [("skills", "kit:lint")]


def test_a_request_that_nests_without_end_is_refused():
    schema = {}
    for _ in range(5000):
        schema = {"properties": {"a": schema}}
    with pytest.raises(TooltareError, match="nests too deeply"):
        itemise({"model": "gpt-5", "input": "", "tools": [{"type": "function", "name": "t", "parameters": schema}]})


ASK = {"role": "user", "content": "Why?"}
CLAUDE = {"model": "claude-sonnet-4-6", "messages": [ASK], "tools": [{"name": "t", "input_schema": {}}]}
GPT = {"model": "gpt-5", "input": [ASK], "tools": [{"type": "function", "name": "t"}]}
THOUGHT = {"role": "assistant", "content": [{"type": "thinking", "thinking": "In short.", "signature": "x"}]}


@pytest.mark.parametrize(
    ("plain", "extra", "why"),
    [
        (CLAUDE, {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}, "disable_parallel_tool_use"),
        (CLAUDE, {"output_config": {"task_budget": {"total": 20_000}}}, "task_budget"),
        (CLAUDE, {"messages": [ASK, THOUGHT, ASK]}, "reasoning"),
        (CLAUDE, {"model": "claude-opus-4-8"}, "assumed"),
        (GPT, {"parallel_tool_calls": False}, "parallel_tool_calls"),
        (GPT, {"reasoning": {"mode": "pro"}}, "reasoning.mode"),
        (GPT, {"input": [ASK, {"type": "reasoning", "id": "held-by-the-provider"}]}, "reasoning"),
    ],
)
def test_what_was_never_checked_against_a_provider_is_an_estimate_and_says_why(plain, extra, why):
    bill = itemise(plain | extra)
    assert (itemise(plain).basis, bill.basis, why in bill.notes[0]) == ("counted", "estimated", True)


def test_a_reported_total_leaves_the_items_their_own_basis():
    document = itemise(CLAUDE).with_reported(600).to_json()
    assert (document["basis"], document["item_basis"]) == ("reported", "counted")


def test_geminis_output_schema_is_billed():
    body = {"contents": [{"parts": [{"text": "Hi"}]}], "generationConfig": {"responseSchema": {"type": "STRING"}}}
    assert "output schema" in [item.name for item in itemise(body, model="gemini-2.5-pro").items]


def test_a_request_whose_tools_would_be_missed_is_not_billed_without_them():
    with pytest.raises(TooltareError, match="not a request"):
        itemise({"messages": [ASK], "toolConfig": {"tools": [{"toolSpec": {"name": "t"}}]}})


def test_more_text_than_any_model_takes_is_refused_uncounted():
    with pytest.raises(TooltareError, match="over the limit"):
        itemise(CLAUDE | {"messages": [{"role": "user", "content": "word " * 20_000}] * 200})
