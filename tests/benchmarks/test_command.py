import re
import shutil
import subprocess
import sys

import pytest

from benchmarks.__main__ import SECTIONS

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the throwaway user needs symbolic links")


@pytest.fixture
def benchmarks(pytestconfig, tmp_path):
    def run(*words):
        command = [sys.executable, "-m", "benchmarks", "--quick", "--no-peers", "--cache", str(tmp_path), *words]
        return subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, encoding="utf-8")

    return run


def test_a_quick_run_fills_a_copy_of_the_page_and_leaves_the_users_home_alone(benchmarks, pytestconfig, project, home):
    page = shutil.copy(pytestconfig.rootpath / "docs" / "benchmarks.md", project / "page.md")
    done = benchmarks("standing", "first-requests", "latency", "crowd", "--page", str(page))
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Skipped: it needs --clients FOLDER." in done.stdout
    text = page.read_text("utf-8")
    assert re.search(r"^\| tooltare( \| -?[\d.,]+){5} \|$", text, re.MULTILINE)
    assert re.search(r"^\| 2026-07-28 \| 5 \| [\d,]+ \| 0 \|", text, re.MULTILINE)
    assert text.count("Not measured.") == len([*SECTIONS, "conformance"]) - 3
    assert "Tokens on every turn" in page.with_suffix(".svg").read_text("utf-8")
    assert not list(home.iterdir())


def test_replicas_behind_nginx_outlive_the_loss_of_one_and_a_restart_of_redis(benchmarks):
    done = benchmarks("replicas")
    if "Skipped" in done.stdout:
        pytest.skip("needs redis-server and nginx")
    assert done.returncode == 0, done.stdout + done.stderr
    for reached in ("Sessions opened again", "Long results passed whole", "Handles read whole"):
        assert re.search(rf"^\| {reached} \| [1-9]", done.stdout, re.MULTILINE), done.stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["nonsense"], "no section"),
        (["--catalogs", "absent"], "not a folder"),
        (["--tasks", "tests"], "not a file"),
        (["--catalogs", "tests"], "no catalogue"),
    ],
)
def test_bad_input_is_named_without_a_traceback(benchmarks, words, cause):
    done = benchmarks(*words)
    assert done.returncode == 2
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
