import pytest

from tooltare.clients.launch.builder import Flags


def flags(*words):
    return Flags(words, switches=("-p", "--bare"), lists=("--tools",))


@pytest.mark.parametrize("words", [["--model", "x"], ["--model=x"], ["-m", "x"], ["-mx"], ["-m=x"]])
def test_a_value_is_found_however_it_is_written(words):
    line = flags("-p", *words, "a prompt")
    assert line.take("-m", "--model") == ["x"]
    assert line.words == ["-p", "a prompt"]


def test_a_list_takes_words_up_to_the_next_flag():
    line = flags("--tools", "Read,Edit", "Bash", "--bare", "a prompt")
    assert line.items("--tools") == ["Read", "Edit", "Bash"]
    assert line.positionals() == ["a prompt"]


def test_nothing_after_two_dashes_is_a_flag():
    line = flags("--", "--model", "x")
    assert line.cut("--model") == []
    assert line.positionals() == ["--model", "x"]


def test_a_prompt_may_start_with_a_dash():
    assert flags("-p", "- fix the --model flag").positionals() == ["- fix the --model flag"]


def test_a_flags_value_is_not_taken_for_the_subcommand():
    line = flags("--model", "exec", "exec", "exec")
    line.cut_subcommand("exec")
    assert line.words == ["--model", "exec", "exec"]
