from tooltare.measure.advisor import NextStep
from tooltare.report.terminal import print_steps


def test_a_long_command_does_not_push_the_other_steps_out_of_line(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    steps = [
        NextStep(f"tooltare fit -- claude {'--flag ' * 9}".strip(), 20_000, "sends only the tools that a task needs"),
        NextStep("tooltare doctor --fix", 9000, "fixes the waste in instructions, skills and tools"),
        NextStep("tooltare lanes suggest --write", 800, "keeps only the tools that you use"),
    ]
    print_steps(steps)
    command, reason, second, third = capsys.readouterr().out.splitlines()[2:]
    assert (command.endswith(steps[0].command), reason.strip()) == (True, steps[0].reason)
    assert second.index("fixes") == third.index("keeps") == third.index("--write") + len("--write  ")
