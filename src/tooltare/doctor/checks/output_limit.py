"""Sessions in which the client's own limit on tool results would have paid."""

from collections.abc import Iterator
from dataclasses import replace

from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding
from tooltare.history.cuts import is_worth_a_setting, output_limit_effect
from tooltare.text import plural


def find(context: CheckContext) -> Iterator[Finding]:
    if not (limit := context.sources.output_limit()):
        return
    effects = [output_limit_effect(session, limit) for session in context.use.sessions]
    turns = [turn for session in context.use.sessions for turn in session.turns]
    total, saved = sum(turn.input_tokens for turn in turns), sum(effect.net for effect in effects)
    if total and is_worth_a_setting(effects, total):
        evidence = (
            f"Cutting results at {limit.chars:,} characters would have saved {saved / total:.0%} of the input of"
            f" {plural(len(effects), 'session')}, after the cost of reading some of them again."
        )
        finding = context.setting_finding(
            "long results", saved // len(turns), evidence, limit.setting, mechanical=False
        )
        yield replace(finding, estimated=True, fix=finding.fix and replace(finding.fix, measurable=False))
