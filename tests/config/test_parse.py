from pathlib import Path

import pytest

from tooltare.config.parse import parse_settings
from tooltare.config.variables import expand
from tooltare.errors import TooltareError


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('mode = "search"\n[servers.a\n', "t.toml:2: Expected ']'"),
        ('\n[servers.a]\ncommand = "C:\\Users\\x"', "t.toml:3: .* single quotes"),
        (
            '# comand\n[servers.a]\ncommand = "x"\n\n[servers.b]\ncomand = "x"',
            "t.toml:6: unknown key 'servers.b.comand'. Did you mean 'command'",
        ),
        ('mode = "Search"', "t.toml:1: mode: .* Choose from direct, search"),
        ('[privacy]\nmask = ["emails"]', "t.toml:2: privacy.mask: .* Choose from card, email"),
        ('[servers.a]\ncommand = "x"\nenv = { PORT = 80 }', "t.toml:3: servers.a.env: .* Put it in quotes"),
        ("\nmode = \u201cdirect\u201d", "t.toml:2: .* U.201C: retype"),
        ('```toml\nmode = "direct"\n```', "t.toml:1: .* Markdown fence"),
        ('[risk]\nread = ["!fetch.fetch"]', "t.toml:2: risk.read has only `!` patterns"),
        ("[lanes.x.results]\nmax_char = 1", "t.toml:2: .* Did you mean 'max_chars'"),
        ('\ndeny = "github.*"', "t.toml:2: deny: Expected `array`"),
        ("\n\n[results]\nmax_chars = -1", "t.toml:4: results.max_chars: Expected `int` >= 0"),
        ('\n[servers.a]\nargs = ["x"]', "t.toml:2: servers.a: A server needs either `command` or `url`"),
        ('[privacy]\nmask = ["emails"]', "t.toml:2: privacy.mask: Invalid enum value 'emails'"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(text, message):
    with pytest.raises(TooltareError, match=message):
        parse_settings(text, Path("t.toml"))


def test_relative_paths_start_at_the_files_folder(tmp_path):
    settings = parse_settings(
        '[servers.a]\ncommand = "x"\ncwd = "app"\n[lanes.l]\ninstructions = "l.md"', tmp_path / "t.toml"
    )
    assert (settings.servers["a"].cwd, settings.lanes["l"].instructions) == (
        str(tmp_path / "app"),
        str(tmp_path / "l.md"),
    )


def test_variables_expand_once_and_an_unset_one_is_an_error():
    environ = {"A": "${B}", "EMPTY": ""}
    assert expand("${A} ${B:-b} ${EMPTY:-e} [${EMPTY}] $${A} $A", environ) == "${B} b e [] ${A} $A"
    with pytest.raises(TooltareError, match=r"\$\{B\} is not set"):
        expand("Bearer ${B}", environ)


def test_a_path_starts_at_the_files_folder_even_if_it_looks_like_an_unknown_users_home(tmp_path):
    text = '[servers.a]\ncommand = "x"\ncwd = "~no-such-user"\n[http]\nroots = ["docs", "file:///srv"]'
    settings = parse_settings(text, tmp_path / "t.toml")
    assert settings.servers["a"].cwd.endswith("no-such-user")
    assert settings.http.roots == (str(tmp_path / "docs"), "file:///srv")


def test_line_ends_that_toml_forbids_are_named():
    with pytest.raises(TooltareError, match="LF or CRLF"):
        parse_settings('# Rules\rdeny = ["a.b"]\r', Path("t.toml"))
