import pytest

from tooltare.errors import TooltareError
from tooltare.models.request import api_of, read_prompt

SCHEMA = {"type": "object"}
ASK = {"role": "user", "content": "Weather?"}
CONVERSATIONS = {
    "anthropic": {
        "max_tokens": 9,
        "system": "Be brief.",
        "tools": [{"name": "weather", "input_schema": SCHEMA}],
        "messages": [
            ASK,
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "1", "name": "weather", "input": {"at": "Oslo"}}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "Snow"}]},
        ],
    },
    "chat": {
        "max_completion_tokens": 9,
        "tools": [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}],
        "messages": [
            {"role": "system", "content": "Be brief."},
            ASK,
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"id": "1", "function": {"name": "weather", "arguments": '{"at":"Oslo"}'}}],
            },
            {"role": "tool", "tool_call_id": "1", "content": "Snow"},
        ],
    },
    "responses": {
        "max_output_tokens": 9,
        "instructions": "Be brief.",
        "tools": [{"type": "function", "name": "weather", "parameters": SCHEMA}],
        "input": [
            ASK,
            {"type": "function_call", "call_id": "1", "name": "weather", "arguments": '{"at":"Oslo"}'},
            {"type": "function_call_output", "call_id": "1", "output": "Snow"},
        ],
    },
    "gemini": {
        "generation_config": {"max_output_tokens": 9},
        "system_instruction": {"parts": {"text": "Be brief."}},
        "tools": [{"function_declarations": [{"name": "weather", "parameters": SCHEMA}]}],
        "contents": [
            {"role": "user", "parts": [{"text": "Weather?"}]},
            {"role": "model", "parts": [{"functionCall": {"name": "weather", "args": {"at": "Oslo"}}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "weather", "response": {"output": "Snow"}}}]},
        ],
    },
}


@pytest.mark.parametrize(("api", "body"), CONVERSATIONS.items())
def test_one_conversation_reads_the_same_in_every_api(api, body):
    prompt = read_prompt(body)
    assert (prompt.api, prompt.max_output) == (api, 9)
    assert (prompt.said_by("system"), prompt.said_by("user")) == (["Be brief."], ["Weather?"])
    assert [(tool.name, tool.schema) for tool in prompt.tools] == [("weather", SCHEMA)]
    assert [(call.name, call.arguments) for call in prompt.calls] == [("weather", '{"at":"Oslo"}')]
    assert [(result.name, result.text, result.error) for result in prompt.results] == [("weather", "Snow", False)]


@pytest.mark.parametrize(
    ("path", "model"),
    [
        ("/v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse", "gemini-2.5-pro"),
        ("https://host/v1/projects/p/publishers/google/models/gemini-3-flash:generateContent", "gemini-3-flash"),
        (
            "/model/us.anthropic.claude-haiku-4-5-v1%3A0/invoke-with-response-stream",
            "us.anthropic.claude-haiku-4-5-v1:0",
        ),
        ("/openai/deployments/gpt-4o/chat/completions?api-version=1", "gpt-4o"),
    ],
)
def test_the_address_names_the_model_when_the_body_does_not(path, model):
    assert read_prompt({"contents": []}, path).model == model


def test_code_assist_holds_the_request_one_level_down():
    prompt = read_prompt({"model": "gemini-2.5-pro", "request": CONVERSATIONS["gemini"]})
    assert (prompt.model, len(prompt.tools)) == ("gemini-2.5-pro", 1)


@pytest.mark.parametrize(
    "body",
    [
        [],
        {},
        {"messages": "hi"},
        {"messages": ["a log line"]},
        {"contents": "a file"},
        {"model": "text-embedding-3-small", "input": "hi"},
    ],
)
def test_a_foreign_body_is_refused(body):
    assert api_of(body) is None
    with pytest.raises(TooltareError, match="not a request to a model"):
        read_prompt(body)
