import pytest

from tooltare.errors import TooltareError
from tooltare.models.local_server import LocalServer
from tooltare.models.model import model_named

TOKENIZER = """{
  "truncation": {"max_length": 2, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
  "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
  "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}
}"""


@pytest.mark.parametrize(
    ("name", "vocabulary", "ceiling"),
    [
        ("claude-sonnet-4-5-20250929", "Claude 3.0", 200_000),
        ("claude-sonnet-4-20250514", "Claude 3.0", 200_000),
        ("claude-3-5-haiku-latest", "Claude 3.0", 200_000),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "Claude 3.0", 200_000),
        ("anthropic/claude-sonnet-4.5", "Claude 3.0", 200_000),
        ("claude-haiku-4-5@20251001", "Claude 3.0", 200_000),
        ("claude-sonnet-4-5[1m]", "Claude 3.0", 1_000_000),
        ("claude-opus-4-8", "Claude 4.7", 1_000_000),
        ("openai/GPT-4o", "o200k_base", 128_000),
        ("gpt-4-turbo", "cl100k_base", 128_000),
        ("o3-mini", "o200k_base", 200_000),
        ("gpt-oss:20b", "o200k_base", None),
        ("Qwen/Qwen3-Coder-30B", "qwen3", None),
        ("deepseek-r1-distill-llama-70b", "llama3", None),
        ("devstral-small", "mistral_v3", None),
    ],
)
def test_a_name_as_any_provider_spells_it_gives_the_vocabulary_and_window(name, vocabulary, ceiling):
    model = model_named(name)
    assert (model.vocabulary.name, model.ceiling, model.basis) == (vocabulary, ceiling, "counted")


def test_gemini_has_a_window_that_the_price_list_lacks():
    assert model_named("gemini-3.1-pro-preview-customtools").ceiling == 1_048_576


@pytest.mark.parametrize(
    ("name", "vocabulary"),
    [
        ("gemini-2.5-flash", "gemma3"),
        ("gemini-3-pro-preview", "gemma3"),
        ("gemini-3.1-pro-preview", "gemma4"),
        ("google/gemma-3-27b-it", "gemma3"),
        ("gemma4:26b", "gemma4"),
        ("mistralai/Mistral-7B-Instruct-v0.2", "mistral_v1"),
        ("Mistral-7B-Instruct-v0.3", "mistral_v2"),
        ("mistral:latest", "mistral_v2"),
        ("mixtral-8x7b", "mistral_v1"),
        ("mistral-nemo", "mistral_v3"),
        ("devstral-small-2", "mistral_v3"),
        ("SmolLM3-3B", "llama3"),
    ],
)
def test_each_family_has_its_own_vocabulary(name, vocabulary):
    assert model_named(name).vocabulary.name == vocabulary


@pytest.mark.parametrize("name", ["", "house-model", "opus"])
def test_an_unknown_model_is_estimated_and_has_no_window(name):
    model = model_named(name)
    assert (model.basis, model.ceiling) == ("estimated", None)


@pytest.mark.parametrize("name", ["claude-sonnet-4-5", "claude-opus-4-8", "gpt-4o", "qwen3"])
def test_plain_text_is_counted_without_a_frame_whatever_it_holds(name):
    model = model_named(name)
    assert (model.count(""), model.count("the"), model.count("the\n")) == (0, 1, 2)
    assert model.count("<|endoftext|> \ud800 \x00") > 4


def test_a_local_tokenizer_counts_past_its_own_truncation(tmp_path):
    (tmp_path / "tokenizer.json").write_text(TOKENIZER, encoding="utf-8-sig")
    model = model_named("house-model", tmp_path / "tokenizer.json")
    assert (model.count("abababab"), model.basis) == (4, "counted")


def test_a_file_that_is_no_tokenizer_is_named(tmp_path):
    (tmp_path / "config.json").write_text("{}", encoding="utf-8")
    with pytest.raises(TooltareError, match=r"config\.json is not a tokenizer\.json"):
        model_named("m", tmp_path / "config.json")


def test_a_local_tokenizer_only_stands_in_for_that_of_a_closed_model(tmp_path):
    (tmp_path / "tokenizer.json").write_text(TOKENIZER, encoding="utf-8")
    assert [model_named(name, tmp_path).basis for name in ("gpt-4o", "gpt-oss-20b")] == ["estimated", "counted"]


@pytest.mark.parametrize(
    ("served", "known", "ceiling"),
    [
        (None, {}, 128_000),
        (None, {"client": 400_000}, 400_000),
        (8192, {"client": 4000}, 4000),
        (8192, {"client": 64_000}, 8192),
        (8192, {"requested": 32_768}, 32_768),
        (8192, {"given": 64_000, "client": 4000}, 64_000),
        (8192, {"given": 64_000, "refused": 4096}, 4096),
        (None, {"given": 2000, "refused": 4096}, 2000),
    ],
)
def test_the_users_ceiling_comes_first_then_the_lowest_stated_one_and_a_refusal_lowers_any(served, known, ceiling):
    model = LocalServer(served).model("gpt-4o") if served else model_named("gpt-4o")
    assert model.choose_ceiling(**known) == ceiling
