from types import SimpleNamespace

from tooltare.edits import journal
from tooltare.edits.change import Change
from tooltare.edits.steps import FixRecord
from tooltare.evals.trials import Plan


def test_a_clients_kept_trials_do_not_count_across_a_fix_of_the_doctor(tmp_path):
    def conditions():
        return Plan(SimpleNamespace(client="claude", identity="claude", options=()), [], []).conditions

    before = conditions()
    fix = FixRecord("run", "claude", "long-file", "CLAUDE.md")
    step = journal.apply("doctor", [Change(tmp_path / "CLAUDE.md", None, b"Short.")], fix=fix)
    assert conditions() != before
    journal.revert(step)
    assert conditions() == before
