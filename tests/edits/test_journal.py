import json
import os
import stat
import sys
from itertools import count

import pytest

from tests.clients.homes import put, run
from tooltare import paths
from tooltare.edits import journal
from tooltare.edits.change import Change
from tooltare.edits.editing import edited
from tooltare.edits.journal import apply, revert
from tooltare.edits.steps import journal_dir, read_steps
from tooltare.errors import TooltareError

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


def setting(path, **values):
    return Change.of(path, lambda text: edited(text, path, {(key,): value for key, value in values.items()}))


def test_several_files_are_edited_created_and_deleted_as_one_step(project):
    notes, old, new = put(project / "AGENTS.md", "a\nb\n"), put(project / "old.md", "x"), project / "new/settings.json"
    apply("doctor", [Change.of(notes, lambda text: text[2:]), setting(new, a=1), Change(old, b"x", None)])
    assert (notes.read_text(), json.loads(new.read_text()), old.exists()) == ("b\n", {"a": 1}, False)
    assert run("undo") == 0
    assert (notes.read_text(), new.exists(), old.read_text()) == ("a\nb\n", False, "x")
    assert read_steps() == []


def test_undo_keeps_later_changes_to_prose_and_to_settings(project):
    notes, config = put(project / "AGENTS.md", "a\nb\nc\n"), put(project / "c.json", {"deny": ["x"], "n": 1})
    step = apply("doctor", [Change.of(notes, lambda text: text[2:]), setting(config, deny=["x", "y"], n=2)])
    put(notes, "b\nc\nd\n")
    put(config, {"deny": ["x", "y", "z"], "n": 3})
    [note] = revert(step)
    assert notes.read_text() == "a\nb\nc\nd\n"
    assert json.loads(config.read_text()) == {"deny": ["x", "z"], "n": 3}
    assert "c.json: n" in note and json.loads((step.folder / "1.before").read_text())["n"] == 1


def test_what_a_running_client_wrote_meanwhile_is_kept_or_stops_the_edit(project):
    file = put(project / "c.json", {"a": 1})
    first, second = setting(file, a=2), setting(file, a=3)
    put(file, {"a": 1, "starts": 9})
    apply("edit", [first])
    with pytest.raises(TooltareError, match="changed meanwhile"):
        apply("edit", [second])
    assert json.loads(file.read_text()) == {"a": 2, "starts": 9}


def test_two_changes_to_one_file_are_both_made(project):
    file = put(project / "c.json", {})
    apply("edit", [setting(file, a=1), setting(file, b=2)])
    assert json.loads(file.read_text()) == {"a": 1, "b": 2}


def test_a_failed_write_takes_the_others_back(project):
    file, blocked = put(project / "c.json", "{}"), put(project / "plain", "") / "c.json"
    with pytest.raises(TooltareError, match="Can't write"):
        apply("edit", [setting(file, a=1), setting(blocked, a=1)])
    assert (file.read_text(), read_steps()) == ("{}", [])


def test_reverting_twice_does_nothing_more(project):
    file = put(project / "c.json", "{}")
    step = apply("edit", [setting(file, a=1)])
    assert revert(step) == revert(step) == []
    assert file.read_text() == "{}"


@posix
def test_a_link_and_a_mode_are_kept_and_the_journal_is_private(project):
    real = put(project / "dotfiles/c.json", "{}")
    real.chmod(0o664)
    (link := project / "c.json").symlink_to(real)
    apply("edit", [setting(link, a=1)])
    assert link.is_symlink() and "1" in real.read_text() and stat.S_IMODE(real.stat().st_mode) == 0o664
    assert not [path for path in paths.state_dir().rglob("*") if path.stat().st_mode & 0o077]


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("action", ["apply", "revert"])
def test_a_kill_at_any_point_leaves_each_file_old_or_new_and_undo_restores_them(action, project, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    files = [put(project / "a.json", '{"a": 1} // mine'), put(project / "b.toml", "a = 1 # mine\n")]
    changes = [setting(file, a=2) for file in files]
    seen = set()
    for survived in count():
        step = apply("edit", changes) if action == "revert" else None
        if (child := os.fork()) == 0:
            die_at_file_operation(survived)
            try:
                revert(step) if step else apply("edit", changes)
            finally:
                os._exit(0)
        status = os.waitpid(child, 0)[1]
        seen.add(tuple([change.before, change.after].index(change.path.read_bytes()) for change in changes))
        for left in read_steps():
            revert(left)
        assert [file.read_bytes() for file in files] == [change.before for change in changes]
        if status == 0:
            break
    assert seen == {(0, 0), (1, 0), (1, 1)}


def die_at_file_operation(number):
    operations = count()

    def watch(event, arguments):
        if (event == "open" or event.startswith(("os.", "shutil."))) and next(operations) == number:
            os.kill(os.getpid(), 9)

    sys.addaudithook(watch)


def test_old_steps_are_dropped_but_never_an_install_that_is_in_place(project, monkeypatch):
    monkeypatch.setattr(journal, "KEPT_STEPS", 2)
    file = project / "c.json"
    apply("install zed", [setting(file, a=-1)], client="zed", moved={})
    for number in range(4):
        apply(str(number), [setting(file, a=number)])
    assert [step.label for step in read_steps()] == ["install zed", "2", "3"]


def test_a_step_in_the_first_format_can_be_undone(project):
    file = put(project / "c.json", "{ }")
    record = {"format": 1, "number": 1, "time": 0, "label": "import", "files": [str(file)], "client": "", "moved": None}
    for name, content in (("step.json", record), ("0.before", "{}"), ("0.after", "{ }")):
        put(journal_dir() / "000001" / name, content)
    assert run("undo") == 0
    assert file.read_text() == "{}"


def test_a_step_from_a_later_release_is_refused():
    put(journal_dir() / "000001/step.json", {"format": 2})
    with pytest.raises(TooltareError, match="later tooltare"):
        read_steps()


@pytest.mark.parametrize("action", ["apply", "revert"])
@pytest.mark.parametrize("moment", range(7))
def test_a_save_during_any_wait_for_the_disk_survives(action, moment, project, monkeypatch):
    files = [put(project / name, {"a": 1}) for name in ("a.json", "b.json")]
    changes = [setting(file, a=2) for file in files]
    step = apply("edit", changes) if action == "revert" else None
    waits, saved = count(), {}

    def save_meanwhile(_):
        if next(waits) == moment:
            saved["starts"] = 9
            for file in files:
                put(file, json.loads(file.read_text()) | saved)

    monkeypatch.setattr(os, "fsync", save_meanwhile)
    revert(step) if step else apply("edit", changes)
    assert [json.loads(file.read_text()) for file in files] == [{"a": 1 if step else 2} | saved] * 2
    assert run("undo") == 0
    assert [json.loads(file.read_text()) for file in files] == [{"a": 1} | saved] * 2


def test_a_file_that_is_saved_without_pause_is_left_alone(project, monkeypatch):
    file, saves = put(project / "c.json", {"a": 1}), count()
    change = setting(file, a=2)
    monkeypatch.setattr(os, "fsync", lambda _: put(file, {"a": 1, "saves": next(saves)}))
    with pytest.raises(TooltareError, match="keeps saving"):
        apply("edit", [change])
    assert (json.loads(file.read_text())["a"], read_steps()) == (1, [])


def test_a_hard_link_still_names_the_same_file(project):
    file = put(project / "c.json", {"a": "a long value"})
    original = file.read_bytes()
    (twin := project / "twin").hardlink_to(file)
    step = apply("edit", [setting(file, a=1)])
    assert json.loads(twin.read_text()) == {"a": 1}
    revert(step)
    assert twin.read_bytes() == original and twin.samefile(file)


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="needs root")
def test_what_root_edits_or_creates_in_a_users_folders_belongs_to_that_user(project):
    file = put(project / "c.json", "{}")
    for path in (file, project, project.parent):
        os.chown(path, 1234, 4321)
    apply("edit", [setting(file, a=1), setting(project / "new/c.json", a=1)])
    made = [*project.rglob("*"), *paths.state_dir().parent.rglob("*")]
    assert {(path.stat().st_uid, path.stat().st_gid) for path in made} == {(1234, 4321)}
