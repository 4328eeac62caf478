import os
import subprocess

import pytest

from tooltare.errors import TooltareError
from tooltare.evals import project_copy
from tooltare.evals.project_copy import check_copyable, copy_project


def git(folder, *words):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    return subprocess.check_output(["git", "-C", str(folder), *identity, *words], text=True)


@pytest.mark.skipif(os.name == "nt", reason="it needs links and pipes")
def test_a_write_through_a_link_stays_in_the_copy(project, tmp_path):
    (project / "notes").write_text("mine")
    (project / "link").symlink_to(project / "notes")
    (project / "loop").symlink_to(project)
    os.mkfifo(project / "pipe")
    copy_project(project, copy := tmp_path / "copy" / "project")
    (copy / "loop" / "link").write_text("changed")
    assert [(folder / "notes").read_text() for folder in (project, copy)] == ["mine", "changed"]


def test_a_commit_in_the_copy_of_a_worktree_does_not_reach_the_repository(project, tmp_path):
    git(project, "init", "-q")
    git(project, "commit", "--allow-empty", "-m", "first")
    git(project, "worktree", "add", "-q", str(tmp_path / "tree"))
    copy_project(tmp_path / "tree", copy := tmp_path / "copy" / "tree")
    git(copy, "commit", "--allow-empty", "-m", "second")
    assert git(project, "log", "--all", "--format=%s").split() == ["first"]


def test_the_home_and_a_huge_folder_are_refused(home, project, monkeypatch):
    with pytest.raises(TooltareError, match="holds your home"):
        check_copyable(home)
    monkeypatch.setattr(project_copy, "MAX_BYTES", 3)
    (project / "big").write_text("four")
    with pytest.raises(TooltareError, match="which has over"):
        check_copyable(project)
