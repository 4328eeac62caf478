import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tooltare.errors import InvalidMessageError, RpcError
from tooltare.gateway.protocol import eras
from tooltare.gateway.protocol.messages import decode, encode, parsed
from tooltare.gateway.protocol.result import ToolResult, raw
from tooltare.gateway.protocol.stdio import LineSplitter

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**80), 2**80)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=10,
)
RESULTS = st.dictionaries(st.text(), VALUES, max_size=4)
LEGACY, MODERN = eras.Peer(), eras.Peer(modern=True)


def split(stream, cuts, limit):
    lines, faults = [], []
    splitter = LineSplitter(limit, lines.append, faults.append)
    edges = [0, *sorted(cut % (len(stream) + 1) for cut in cuts), len(stream)]
    for start, end in zip(edges, edges[1:], strict=False):  # noqa: RUF007
        splitter.feed(stream[start:end])
    splitter.finish()
    return lines, faults


@given(st.lists(RESULTS, max_size=5), st.lists(st.integers(0, 10**6)), st.sampled_from([b"\n", b"\r\n"]), st.booleans())
def test_messages_survive_any_chunking_and_a_relay(results, cuts, ending, escaped):
    pretty = [json.dumps({"id": 1, "result": result}, indent=1, ensure_ascii=escaped).encode() for result in results]
    stream = ending.join(encode({"id": 2, "result": decode(message).result}) for message in pretty)
    lines, faults = split(stream, cuts, 10**6)
    assert ([parsed(decode(line).result) for line in lines], faults) == (results, [])


@given(st.lists(st.integers(0, 10**6)), st.booleans())
def test_a_line_over_the_limit_is_refused_by_its_id_and_its_neighbours_arrive(cuts, id_first):
    bulk = b'"result":{"id":9,"text":"' + b"x" * 9000 + b'"}'
    large = b'{"jsonrpc":"2.0","id":7,%b}' % bulk if id_first else b'{%b,"jsonrpc":"2.0","id":7}' % bulk
    lines, faults = split(b'{"id":1}\n' + large + b'\n{"id":2}\n', cuts, 4000)
    assert (lines, [fault.request_id for fault in faults]) == ([b'{"id":1}', b'{"id":2}'], [7])


@given(st.binary() | VALUES.map(lambda value: json.dumps(value).encode()))
def test_any_bytes_are_a_message_or_a_refusal_that_can_be_sent(line):
    try:
        reply = {"id": decode(line).id}
    except InvalidMessageError as fault:
        reply = fault.reply(fault.request_id)
    assert "id" in json.loads(encode(reply))


@given(
    st.binary(max_size=20).filter(lambda text: not set(text) & {*range(32), *b'"\\'}),
    st.sampled_from(["", "\\ud83d", "\\udc00"]),
)
def test_whatever_bytes_a_string_holds_what_is_relayed_is_strict_utf8(text, escape):
    message = decode(b'{"id":1,"result":{"text":["%b%b"]}}' % (text, escape.encode()))
    [relayed] = json.loads(encode({"result": message.result}).decode())["result"]["text"]
    assert relayed == text.decode(errors="replace") + "\ufffd" * bool(escape)


@given(RESULTS, st.sampled_from(["tools/call", "tools/list", "resources/read", "prompts/get"]))
def test_a_result_crosses_to_the_modern_era_and_back_unchanged(result, method):
    fields = {key: raw(value) for key, value in result.items()}
    modern = eras.result_for(MODERN, method, fields)
    assert modern["resultType"] == raw("complete")
    assert ("ttlMs" in modern) == (method in ("tools/list", "resources/read"))
    assert eras.result_for(LEGACY, method, modern) == fields


@pytest.mark.parametrize(
    ("peer", "code", "becomes"),
    [
        (MODERN, -32002, -32602),
        (MODERN, -32042, -32603),
        (MODERN, -32021, -32021),
        (LEGACY, -32021, -32603),
        (LEGACY, -32002, -32002),
    ],
)
def test_no_client_gets_an_error_code_of_the_other_era(peer, code, becomes):
    error = eras.error_for(peer, RpcError(code, "why", {"more": 1}))
    assert (error.code, error.message, error.data) == (becomes, "why", {"more": 1})


def test_a_results_text_is_counted_once_and_without_its_images():
    words = [{"type": "text", "text": "x" * 5000}]
    media = [{"type": "image", "mimeType": "image/png", "data": "A" * 90_000}, {"resource": {"blob": "A" * 90_000}}]
    result = ToolResult.of({"content": words + media, "structuredContent": {"result": "x" * 5000}})
    assert 5000 < result.text_size < 5200


def test_a_number_too_large_for_a_float_costs_no_list():
    assert parsed(decode(b'{"id":1,"result":{"tools":[{"maximum":1e999}]}}').result) == {"tools": [{"maximum": 1e999}]}
