"""Sessions in which the client's own limit on tool results would have paid.

Each session is replayed with the limit. A long result is sent again with every later request until a compaction, so
cutting it saves that many times over. Against that, the model sometimes needs the part that was cut, which costs one
more request and brings the text back.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from tooltare.clients.context import OutputLimit
from tooltare.clients.transcripts import Session
from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding
from tooltare.text import plural

LEAST_SESSIONS = 3  # that gain
LEAST_SHARE = 0.05  # of all input tokens, net
# In public sessions the model went on to use the cut part of 21% of long shell results, and of 39% of long reads.
NEEDED_SHARE = 0.3


def find(context: CheckContext) -> Iterator[Finding]:
    if not (limit := context.sources.output_limit()):
        return
    savings = [_net_saving(session, limit) for session in context.use.sessions]
    turns = [turn for session in context.use.sessions for turn in session.main_turns]
    total, gaining = sum(turn.input_tokens for turn in turns), sum(saving > 0 for saving in savings)
    if total and gaining >= LEAST_SESSIONS and sum(savings) >= LEAST_SHARE * total:
        evidence = (
            f"Cutting results at {limit.chars:,} characters would have saved {sum(savings) / total:.0%} of the input of"
            f" {plural(len(savings), 'session')}, after the cost of reading some of them again."
        )
        finding = context.setting_finding(
            "long results", int(sum(savings) / len(turns)), evidence, limit.setting, mechanical=False
        )
        yield replace(finding, estimated=True, fix=finding.fix and replace(finding.fix, measurable=False))


def _net_saving(session: Session, limit: OutputLimit) -> float:
    turns, saving = session.main_turns, 0.0
    for at, turn in enumerate(turns):
        for call in turn.calls:
            if call.tool in limit.whole or call.result_bytes <= limit.chars:
                continue
            if later := list(takewhile(lambda one: not one.compacted, turns[at + 1 :])):
                cut = session.tokens_in(call.result_bytes - limit.chars)
                saving += (1 - NEEDED_SHARE) * cut * len(later) - NEEDED_SHARE * later[0].input_tokens
    return saving
