import json
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.launch.launching import configure, posix_only, program

pytestmark = posix_only

RUN = [sys.executable, "-m", "tooltare", "run", "--lane", "work", "--"]
# Reports each signal, and ends at the end of its input or at SIGTERM.
LISTENER = """
import os, select, signal, sys
signal.signal(signal.SIGINT, lambda *_: os.write(1, b"interrupted\\n"))
signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
print("terminal" if sys.stdin.isatty() else "pipe", flush=True)
while not select.select([0], [], [], 0.1)[0]:  # a signal just before an endless read would never be handled
    pass
"""


@pytest.fixture(autouse=True)
def lane():
    configure({"lanes": {"work": {"builtins": ["shell"], "skills": []}}})


def test_input_output_and_exit_code_pass_through_and_temporary_files_go(cli, tmp_path):
    source = "import json, sys; print(json.dumps([input(), *sys.argv[1:]])); sys.exit(42)"
    done = cli(*RUN[3:], program(tmp_path, "claude", source), "-p", "a prompt", stdin="typed\n")
    typed, settings, *words = json.loads(done.stdout)
    assert (done.returncode, typed, words) == (42, "typed", ["--tools=Bash", "-p", "a prompt"])
    assert not Path(settings.partition("=")[2]).parent.exists()


def test_a_client_that_a_signal_ends_gives_the_shells_exit_code(cli, tmp_path):
    done = cli(*RUN[3:], program(tmp_path, "claude", "import os; os.kill(os.getpid(), 9)"))
    assert done.returncode == 137


def test_signals_sent_to_tooltare_reach_the_client(tmp_path):
    command = [*RUN, program(tmp_path, "claude", LISTENER)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as process:
        assert process.stdout.readline() == b"pipe\n"
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == b"interrupted\n"
        process.terminate()
        assert process.wait() == 7


def test_the_client_has_the_terminal_and_gets_ctrl_c_once(tmp_path):
    keyboard, terminal = os.openpty()
    login = [sys.executable, "-c", "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"]
    with subprocess.Popen([*login, *RUN, program(tmp_path, "claude", LISTENER)], stdin=terminal) as process:
        screen = b""
        for awaited, keys in ((b"terminal", b"\x03"), (b"interrupted", b"\x04")):
            while awaited not in screen:
                screen += os.read(keyboard, 1024)
            os.write(keyboard, keys)
        assert process.wait() == 0
    screen += os.read(keyboard, 1024) if select.select([keyboard], [], [], 0)[0] else b""
    os.close(keyboard)
    os.close(terminal)
    assert screen.count(b"interrupted") == 1


def test_switched_off_the_client_starts_untouched(cli, tmp_path):
    client = program(tmp_path, "claude", "import sys; print(sys.argv[1:])")
    done = cli(*RUN[3:], client, "-p", env={"TOOLTARE": "off"})
    assert done.stdout == "['-p']\n"
    assert done.stderr.count("\n") == 1
    assert "switched off" in done.stderr


def test_print_shows_the_launch_and_starts_nothing(cli):
    done = cli("run", "--print", "--", "/nowhere/claude", "a prompt", env={"TOOLTARE_LANE": "work"})
    assert done.returncode == 0
    assert "--tools=Bash 'a prompt'" in done.stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["--lane", "work"], "Name the client"), (["--", "claude"], "Name a lane"), ([*RUN[4:], "/no/claude"], "find")],
)
def test_a_mistake_gets_one_line(cli, words, cause):
    done = cli("run", *words)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert cause in done.stderr
