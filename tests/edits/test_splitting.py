import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tooltare.edits.splitting import split, split_saving
from tooltare.markdown import lines_of


def facts(topic, count=12):
    return "".join(
        f"- The {topic} service has a setting number {n}, which is read at its start.\n" for n in range(count)
    )


def parts_of(text, taken=()):
    return split(text, "read `{}.md`".format, lambda name: name in taken)


def written(text):
    return Counter(line.rstrip("\r\n") for line in lines_of(text) if line.strip())


def test_reference_text_moves_and_leaves_a_pointer_under_its_heading():
    made = parts_of(f"# Shop\n\nA web shop.\n\n## Billing\n\n{facts('billing')}\n### Refunds\n\n{facts('refund')}")
    pointer = "Before working on this, read `billing.md`. It also covers: Refunds."
    assert made.core == f"# Shop\n\nA web shop.\n\n## Billing\n\n{pointer}\n"
    (part,) = made.parts
    assert part.text == f"## Billing\n\n{facts('billing')}\n### Refunds\n\n{facts('refund')}"


@pytest.mark.parametrize(
    "rule",
    [
        "- Amounts must be in cents.\n",
        "NEVER refund twice.\n",
        "- Don't log card numbers.\n",
        "金额必须以分为单位。\n",
        "**Never**\n\n- Refund twice.\n- Log cards.\n",
        "You must not call these:\n\n- refund_all\n- drop_ledger\n",
        "### Things to avoid\n\n- Floats.\n",
        "See @docs/billing.md\n",
    ],
)
def test_a_rule_stays_in_the_core_and_only_there(rule):
    made = parts_of(f"# Shop\n\n## Billing\n\n{facts('billing')}\n{rule}")
    assert rule in made.core
    assert not written(rule) & written(made.parts[0].text)


def test_a_procedure_moves_whole_and_its_rule_stays_too():
    steps = [f"{n}. Do step {n} of the release, and wait until it has finished.\n" for n in range(1, 10)]
    steps[4] = "5. Never deploy on a Friday.\n   - Not even a small change.\n"
    made = parts_of(f"# Shop\n\n## Release\n\nTo release:\n\n{''.join(steps)}")
    assert "".join(steps) in made.parts[0].text
    assert made.core.endswith(f"To release:\n\n{steps[4]}")


def test_a_rule_in_long_code_stays_inside_its_fence():
    code = "".join(f"run task{n} --with --several --options\n" for n in range(20))
    made = parts_of(f"# Shop\n\n## Tasks\n\n```sh\n{code}# never as root\nrun deploy\n{code}```\n")
    assert made.core.endswith("```sh\n# never as root\nrun deploy\n```\n")


def test_parts_get_names_of_their_own_whatever_their_headings():
    text = "".join(f"# {title}\n\n{facts('x')}\n" for title in ("API", "API", "../..", "请求", "Setup"))
    assert [part.name for part in parts_of(text, {"setup"}).parts] == ["api", "api-2", "part", "part-2", "setup-2"]


def test_a_core_is_not_split_again():
    text = "# Shop\n\n" + "".join(f"## Service {n}\n\n{facts(n)}- It must stay up.\n\n" for n in range(60))
    core = parts_of(text).core
    assert split_saving(text, len) > 0.8 * len(text)
    assert (len(lines_of(core)) > 200, parts_of(core).parts, split_saving(core, len)) == (True, (), 0)


LONG = "word " * 90 + "\n"
PIECES = ["# A\n", "## B\n", "### C\n", "D\n---\n", "\n", "\n", LONG, f"- {LONG}", f"1. {LONG}", "  - never e\n"]
PIECES += ["It must:\n", "```\n", "<!-- f\n", "-->\n", "| g | must |\n", "|-|-|\n", "> never\n", "</tag>\n", "h"]
PIECES += ["### You must\n", f"```\n{LONG}```\n"]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join), st.sampled_from(["\n", "\r\n"]))
def test_no_line_is_lost_and_no_must_or_never_leaves_the_core(text, newline):
    text = text.replace("\n", newline)
    made = parts_of(text)
    kept = written(made.core)
    assert not written(text) - sum((written(part.text) for part in made.parts), kept)
    assert all(line in kept for line in written(text) if re.search(r"\b(must|never)\b", line))
    assert all(f"`{part.name}.md`" in made.core for part in made.parts)
    assert newline == "\n" or "\n" not in made.core.replace("\r\n", "")
