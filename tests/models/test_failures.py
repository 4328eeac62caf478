import pytest

from tooltare.models.failures import Overflow, call_left_as_text, overflow_of, was_cut
from tooltare.models.prompt import Definition, Prompt, Reply, ToolCall


@pytest.mark.parametrize(
    ("message", "window", "tokens"),
    [
        ("request (20054 tokens) exceeds the available context size (16384 tokens), try increasing it", 16384, 20054),
        ("prompt is too long: 210000 tokens > 200000 maximum", 200000, 210000),
        ("input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000", 200000, 190000),
        ("This model's maximum context length is 8192 tokens. However, you requested 9000 tokens", 8192, 9000),
        ("The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).", 1048576, 1200000),
        ("Your input exceeds the context window of this model.", None, None),
        ("Input is too long for requested model.", None, None),
        ('{"error": {"code": "context_length_exceeded"}}', None, None),
    ],
)
def test_each_providers_overflow_is_known_with_its_figures(message, window, tokens):
    assert overflow_of(message) == Overflow(window, tokens)


@pytest.mark.parametrize(
    "message", [None, "Rate limit exceeded", "Too many tokens, please wait", "context deadline exceeded", "Overloaded"]
)
def test_other_errors_are_not_overflows(message):
    assert overflow_of(message) is None


@pytest.mark.parametrize(
    ("counted", "reported", "window", "cut"),
    [
        (9000, 4096, 4096, True),
        (9000, 2050, 4096, True),
        (9000, 4096, None, True),
        (9000, 120, None, False),
        (3000, 120, 4096, False),
        (4200, 4000, 4096, False),
    ],
)
def test_a_cut_is_told_from_a_cache_hit_and_from_our_own_error(counted, reported, window, cut):
    assert was_cut(counted, reported, window) == cut


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ('<tool_call>\n{"name": "find", "arguments": {', True),
        ('Sure.\n```json\n{"name": "find", "parameters": {"q": 1}}\n```', True),
        ('{"name": "made_up", "arguments": {}}', True),
        ("<function=find>\n<parameter=q>1", True),
        ("Qwen wraps calls in `<tool_call>` tags.", False),
        ('The file has {"name": "Ada", "args": 2}.', False),
    ],
)
def test_a_call_that_the_server_did_not_parse_is_noticed(text, left):
    prompt = Prompt("chat", "m", (Definition("find"),))
    assert call_left_as_text(Reply(text=text), prompt) == left
    assert not call_left_as_text(Reply(text=text, calls=(ToolCall("1", "find"),)), prompt)
