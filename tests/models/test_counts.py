import ctok
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tooltare.models import vocabulary
from tooltare.models.vocabulary import CountCache, claude_vocabulary

LONG = "word " * 100
FRAGMENTS = [*"aZst \n\t\"'_.,:()\\-1/=é文İ😀\u0301\u0338\x00\x07\u00a0\u2019", "  ", "'ll", "the", "HTTP", "Word"]


def spy(seen):
    return lambda text: seen.append(text) or len(text)


def test_a_text_is_counted_once():
    seen = []
    count = CountCache(spy(seen))
    assert [count("ab"), count("abc"), count("ab")] == [2, 3, 2]
    assert seen == ["ab", "abc"]


def test_only_long_texts_last_to_the_next_run(tmp_path):
    first, seen = CountCache(len, tmp_path / "counts"), []
    first(LONG), first("a password")
    first.save()
    second = CountCache(spy(seen), tmp_path / "counts")
    assert (second(LONG), second("a password"), seen) == (500, 10, ["a password"])
    assert b"word" not in (tmp_path / "counts").read_bytes()


def test_the_file_keeps_the_newest_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(vocabulary, "MAX_ON_DISK", 2)
    first, seen = CountCache(len, tmp_path / "counts"), []
    for end in "abc":
        first(LONG + end)
    first.save()
    second = CountCache(spy(seen), tmp_path / "counts")
    for end in "abc":
        second(LONG + end)
    assert seen == [LONG + "a"]


def test_a_damaged_or_unwritable_cache_changes_no_count(tmp_path):
    (tmp_path / "damaged").write_bytes(b"x" * 7)
    for file in (tmp_path / "damaged", tmp_path / "damaged" / "below a file"):
        count = CountCache(len, file)
        assert count(LONG) == 500
        count.save()


@pytest.mark.parametrize("generation", ["3.0", "4.7"])
def test_no_token_of_claudes_reaches_past_the_end_of_a_word(generation):
    pieces = ctok.pieces(generation)
    assert "⟨bow⟩the⟨eow⟩" in pieces
    assert [piece for piece in pieces if "⟨eow⟩" in piece.removesuffix("⟨eow⟩")] == []


@pytest.mark.parametrize("generation", ["3.0", "4.7"])
@settings(deadline=None)
@given(text=st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=60).map("".join))
def test_counting_word_by_word_gives_the_count_of_the_whole_text(generation, text):
    frame = ctok.token_count("a", generation) - 1
    whole = ctok.token_count(text, generation) - frame + text.endswith("\n")
    assert claude_vocabulary(generation).count(text) == max(1, whole)
