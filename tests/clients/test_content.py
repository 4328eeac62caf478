import pytest

from tooltare.clients.content import content_of, read_command


@pytest.mark.parametrize(
    ("command", "content"),
    [
        ("cat README.md", ("reads", "README.md")),
        ("cd app && sed -n '1,80p' 'src/my file.py'", ("reads", "src/my file.py")),
        ("nl -ba a.go | sed -n '1,9p'", ("reads", "a.go")),
        ("head -n 20 a.txt 2>/dev/null", ("reads", "a.txt")),
        ("sed -i s/a/b/ x.py", ("shell", "sed")),
        ("cat > notes.txt <<'EOF'\nsecret\nEOF", ("shell", "cat")),
        ("echo '--- a | b'; rg -n 'x|y' src", ("search", "rg")),
        (["/bin/bash", "-lc", "ls -la"], ("search", "ls")),
        ("TOKEN=abc timeout 60 ./node_modules/.bin/vitest run", ("shell", "vitest")),
        ("bash -c 'git diff main'", ("shell", "git diff")),
        ("git -C secret --no-pager log", ("shell", "git log")),
        ("bun -e 'secret'", ("shell", "bun")),
        ("# look\npytest -q | tail", ("shell", "pytest")),
        ('echo "' + "secret; words " * 100, ("shell", "echo")),
        ("echo <<EOF\nsecret\nEOF", ("shell", "echo")),
        (None, ("shell", "")),
    ],
)
def test_a_command_gives_its_program_or_its_file_and_no_other_argument(command, content):
    assert read_command(command) == content


@pytest.mark.parametrize(
    ("server", "tool", "kind"),
    [("", "WebFetch", "web"), ("", "web_fetch", "web"), ("files", "read_file", "mcp"), ("", "Edit", "other")],
)
def test_a_tools_name_gives_the_kind_of_its_results(server, tool, kind):
    assert content_of(server, tool, b"{}") == (kind, "")
