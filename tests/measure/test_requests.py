import base64
import gzip
import json
import tracemalloc

import pytest

from tests.clients import sent
from tooltare.errors import TooltareError
from tooltare.measure import requests
from tooltare.measure import requests as rows
from tooltare.measure.choose import CountOptions, bill_of, choose
from tooltare.measure.itemise import itemise
from tooltare.measure.requests import read_requests

BODY = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Café \u2028 au lait"}]}
LINE = json.dumps(BODY, ensure_ascii=False)
REPLY = json.dumps({"choices": [], "usage": {"prompt_tokens": 20}})


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "saved").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_requests(tmp_path / "saved")

    return read


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    "content",
    [
        LINE,
        json.dumps(BODY, indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
        LINE.encode("utf-16"),
        json.dumps([BODY]),
        json.dumps({"method": "POST", "path": "/v1/chat/completions", "body": BODY}, indent=1),
        json.dumps({"request": {"body": LINE}}),
        json.dumps({"messages": [{"role": "user", "content": "a summary"}], "proxy_server_request": {"body": BODY}}),
        json.dumps({"level": 30, "payload": BODY}),
        f"2027-01-02 INFO {LINE}\n\n",
    ],
)
def test_a_body_is_found_however_it_was_saved(read, content):
    saved = read(content)
    assert ([request.body for request in saved.requests], saved.problems) == ([BODY], ())


def test_indented_bodies_that_were_joined_are_all_read(read):
    assert len(read(3 * (json.dumps(BODY, indent=2) + "\n")).requests) == 3
    assert len(read(3 * json.dumps(BODY, indent=1)).requests) == 3


def test_bad_lines_are_reported_by_number_and_the_rest_are_read(read):
    good = LINE.encode()
    saved = read(
        b"\n".join([good[:30], good, b"", b"oops", LINE.replace("\u2028", "").encode("latin-1"), good, good[:-3]])
    )
    assert [request.origin[-2:] for request in saved.requests] == [":2", ":6"]
    causes = [
        "line 1, which is cut short",
        "line 4, which is not JSON",
        "line 5, which is not UTF-8",
        "line 7, which is cut short",
    ]
    assert [cause in problem for cause, problem in zip(causes, saved.problems, strict=True)] == [True] * 4


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (" \n", "is empty"),
        (LINE[:-20], "is cut short"),
        (json.dumps(BODY, indent=2)[:-9], "is cut short"),
        (json.dumps({"log": {"entries": [{"a": 1}] * 3}}, indent=2)[:-30], "is cut short"),
        ('{"model": "m",\n "messages": [oops], "a": 1}', "line 2, column 15"),
        ('{"model": "m", "messages": [],\n}', "is not valid JSON"),
        ("name,size\na,1\n", "is not JSON"),
        (b"\x89PNG\r\n\x1a\n\0\0", "is not JSON"),
        (gzip.compress(LINE.encode()), "is compressed"),
        ("[" * 100_000, "nests too deeply"),
        ('{"name": "app"}', "holds no request"),
        (REPLY, "holds no request"),
        ('{"mcpServers": {}}', "tooltare audit --config"),
        (lines({"type": "user", "sessionId": "s", "message": {}}) * 2, "no request rows"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_truncated_or_foreign_file_gets_its_cause(read, content, cause):
    with pytest.raises(TooltareError, match=cause):
        read(content)


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(requests, "MAX_BYTES", 10)
    with pytest.raises(TooltareError, match="over the limit"):
        read(LINE)


def test_a_har_file_gives_its_model_requests_with_their_usage(read):
    reply = {"content": {"text": base64.b64encode(f"data: {REPLY}\n\n".encode()).decode(), "encoding": "base64"}}
    entries = [
        {
            "request": {"url": "https://example.com/logo.png"},
            "response": {"content": {"text": "/w==", "encoding": "base64"}},
        },
        {"request": {"url": "https://example.com/v1/chat/completions", "postData": {"text": LINE}}, "response": reply},
    ]
    (request,) = read(json.dumps({"log": {"entries": entries}})).requests
    bill = bill_of(request, CountOptions())
    assert (request.origin[-7:], bill.basis, bill.total_tokens) == ("entry 2", "reported", 20)
    assert bill.by_category()["unattributed"] == 20 - itemise(BODY).total_tokens
    assert bill_of(request, CountOptions(model="gpt-5")).basis == "counted"


def test_a_reported_figure_that_is_far_too_small_is_not_taken_as_the_total(read):
    (request,) = read(json.dumps({"request": sent.claude(), "usage": {"input_tokens": 3}})).requests
    bill = bill_of(request, CountOptions())
    assert (bill.basis, bill.total_tokens) == ("counted", itemise(sent.claude()).total_tokens)
    assert "3 input tokens" in bill.notes[-1]


def test_a_claude_code_transcript_gives_the_request_that_was_sent(read):
    body = sent.claude()
    shape = {"system": body["system"][1:], "tools": body["tools"]}
    usage = {"input_tokens": 4, "cache_read_input_tokens": 1500}
    (request,) = read(
        lines(
            {"type": "queue-operation", "sessionId": "s"},
            {"type": "api-request-shape", "shapeHash": "h", "shape": shape},
            *(
                {"type": "api-request-blob", "hash": str(at), "message": turn}
                for at, turn in enumerate(body["messages"])
            ),
            {
                "type": "api-request",
                "shapeHash": "h",
                "keep": 0,
                "tail": ["0", "1"],
                "params": {"model": body["model"]},
            },
            {"type": "assistant", "message": {"usage": usage}},
        )
    ).requests
    assert (itemise(request.body).parts, request.reported) == (itemise(body).parts, 1504)


def test_a_codex_transcript_gives_its_first_request(read):
    body = sent.codex()
    (request,) = read(
        lines(
            {"type": "session_meta", "payload": {"base_instructions": {"text": "You are Codex, a program."}}},
            {"type": "turn_context", "payload": {"model": "gpt-5"}},
            *({"type": "response_item", "payload": item} for item in [*body["input"], {"type": "function_call"}]),
            {"type": "token_usage_record", "payload": {"usage": {"input_tokens": 500}}},
        )
    ).requests
    assert (itemise(request.body).parts, request.reported) == (itemise(body).parts, 500)
    assert bill_of(request, CountOptions(model="gpt-4o")).basis == "estimated"


def test_the_heaviest_request_of_a_folder_is_shown_unless_one_is_named(tmp_path):
    for name, row in enumerate([{"method": "GET", "body": {}}, BODY, sent.claude(), BODY]):
        (tmp_path / f"{name}.json").write_text(json.dumps(row), encoding="utf-8")
    saved = read_requests(tmp_path)
    assert (choose(saved.requests, CountOptions()).bill.client, len(saved.problems)) == ("claude", 1)
    assert choose(saved.requests, CountOptions(), 3).title.endswith("3.json")
    with pytest.raises(TooltareError, match="has 3 requests"):
        choose(saved.requests, CountOptions(), 4)


def test_neither_a_small_file_nor_one_past_the_limit_takes_the_limits_worth_of_memory(read, tmp_path, monkeypatch):
    monkeypatch.setattr(requests, "MAX_BYTES", 32 * 2**20)
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(requests.MAX_BYTES + 1)
    tracemalloc.start()
    try:
        read(LINE)
        with pytest.raises(TooltareError, match="over the limit"):
            read_requests(tmp_path / "huge")
        assert tracemalloc.get_traced_memory()[1] < 4 * 2**20
    finally:
        tracemalloc.stop()


def test_a_long_file_of_something_else_is_given_up_early(read):
    with pytest.raises(TooltareError, match="is not JSON"):
        read("started\n" * rows.MAX_OPENING_LINES + LINE)
    assert len(read(f"{LINE}\n" + "started\n" * rows.MAX_OPENING_LINES + LINE).requests) == 2


def test_lines_of_json_that_are_no_request_are_named_together(read):
    (problem,) = read(lines(BODY, {"event": "start"}, BODY, 42)).problems
    assert problem.endswith("no request to a model on line 2, 4.")
