import shutil
import subprocess

import pytest

from tests.clients.homes import put
from tests.launch.launching import posix_only
from tooltare.git import is_ignored, is_tracked

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs Git")


@pytest.fixture
def tracked(project):
    put(project / ".gitignore", "*.local\n")
    file = put(project / "ab.json", "{}")
    for words in (["init", "-q"], ["add", "."]):
        subprocess.run(["git", *words], check=True)
    return file


def test_only_a_file_in_the_index_is_tracked(tracked, project, tmp_path):
    others = [put(project / "new.json", "{}"), project / "a[b].json", project / "no/such/file", tmp_path / "ab.json"]
    assert is_tracked(tracked) and not any(map(is_tracked, others))


@posix_only
def test_a_link_to_a_tracked_file_counts_as_tracked(tracked, tmp_path):
    (tmp_path / "link").symlink_to(tracked)
    assert is_tracked(tmp_path / "link")


def test_without_git_a_file_in_a_repository_counts_as_tracked_and_not_ignored(tracked, project, monkeypatch):
    private = project / "mine.local"
    assert (is_tracked(private), is_ignored(private)) == (False, True)
    monkeypatch.setenv("PATH", "")
    assert (is_tracked(private), is_ignored(private)) == (True, False)
