import json

import pytest
import splintr

from tests.models.servers import llama_cpp, serving, template
from tooltare.measure.itemise import itemise
from tooltare.models.local_server import ask_server

LOADED = {"id": "m", "state": "loaded", "max_context_length": 131072, "loaded_context_length": 4096}


@pytest.mark.parametrize(
    ("routes", "window"),
    [
        ({"/props": {"default_generation_settings": {"n_ctx": 16384}}}, 16384),
        ({"/v1/models": {"data": [{"id": "x", "max_model_len": 1}, {"id": "m", "max_model_len": 32768}]}}, 32768),
        ({"/api/ps": {"models": [{"name": "m:latest", "context_length": 4096}]}}, 4096),
        ({"/api/ps": {"models": []}, "/api/show": {"parameters": 'stop "x"\nnum_ctx   8192'}}, 8192),
        ({"/api/ps": {"models": []}, "/api/show": {"model_info": {"llama.context_length": 131072}}}, None),
        ({"/api/v0/models": {"data": [LOADED]}}, 4096),
        ({"/api/v0/models": {"data": [{"id": "m", "state": "not-loaded", "max_context_length": 131072}]}}, None),
        ({}, None),
    ],
)
def test_the_window_is_the_one_that_the_model_runs_with(routes, window):
    with serving(routes) as (url, _):
        server = ask_server(url, "m")
    assert (server and server.window) == window


def test_a_server_that_has_stopped_tells_nothing():
    with serving({}) as (url, _):
        pass
    assert ask_server(url, "m") is None


def conversation():
    schema = {"type": "object", "properties": {"path": {"type": "string", "description": "Where it is."}}}
    functions = [{"name": f"tool_{n}", "description": f"Does thing {n}.", "parameters": schema} for n in range(30)]
    messages = [{"role": "system", "content": "Be careful with files"}, {"role": "user", "content": "Tidy my folder"}]
    for n in range(10):
        call = {"id": str(n), "function": {"name": f"tool_{n}", "arguments": json.dumps({"path": f"notes/{n}"})}}
        messages += [{"role": "assistant", "content": "", "tool_calls": [call]}]
        messages += [{"role": "tool", "tool_call_id": str(n), "content": "It holds twelve lines of prose"}]
    return {"model": "m", "messages": messages, "tools": [{"type": "function", "function": f} for f in functions]}


@pytest.mark.parametrize(
    ("name", "parameters", "is_small"),
    [
        ("local", 8_030_261_248, True),
        ("qwen3-4b", 32_762_123_264, False),
        ("local", None, False),
        ("qwen3:1.7b", None, True),
        ("SmolLM3-3B-Q4_0.gguf", None, True),
        ("gemma-3n-e4b", None, True),
        ("Qwen3-30B-A3B", None, False),
        ("mixtral:8x7b", None, False),
        ("llama-3.3-70b-4bit", None, False),
    ],
)
def test_a_models_size_comes_from_its_server_or_else_its_name(name, parameters, is_small):
    routes = llama_cpp(lambda text: [1]) | {"/v1/models": {"data": [{"id": "m", "meta": {"n_params": parameters}}]}}
    with serving(routes) as (url, _):
        assert ask_server(url, name).model(name).is_small == is_small


@pytest.mark.parametrize(("vocabulary", "named"), [("llama3", "llama3"), ("modernbert", "of the server")])
def test_llama_cpp_is_counted_with_its_own_tokenizer_and_template(vocabulary, named):
    tokenize, body = splintr.Tokenizer.from_pretrained(vocabulary).encode_ordinary, conversation()
    with serving(llama_cpp(tokenize)) as (url, asked):
        model = ask_server(url, "m").model("m")
        bill = itemise(body, model=model)
        asked.clear()
        itemise(body, model=model)
    assert bill.total_tokens == pytest.approx(len(tokenize(template(body))), rel=0.02)
    assert (model.vocabulary.name, bill.ceiling, bill.basis, asked) == (named, 8192, "counted", [])
    assert itemise(body).total_tokens != pytest.approx(bill.total_tokens, rel=0.05)
