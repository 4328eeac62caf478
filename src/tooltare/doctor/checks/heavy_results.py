"""Tools whose results are the real weight of sessions."""

from collections import defaultdict
from collections.abc import Iterator

from tooltare.clients.transcripts import BYTES_PER_TOKEN
from tooltare.doctor.context import ServerCheckContext
from tooltare.doctor.finding import Finding

LEAST_CALLS = 3
LEAST_SHARE = 0.2
HEAVY_TOKENS = 2000
HEAVY_BUILTIN_TOKENS = 5000  # reading whole source files is an agent's ordinary work
MCP_ADVICE = "Behind the gateway, [results] max_chars shortens them and a script can filter them."
BUILTIN_ADVICE = "Have the instructions ask for ranges and filters instead of whole files and logs."


def find(context: ServerCheckContext) -> Iterator[Finding]:
    sizes: dict[tuple[str, bool], list[int]] = defaultdict(list)
    for call in context.current_calls:
        if not call.subagent and call.result_bytes:
            sizes[call.name, bool(call.server)].append(call.result_bytes)
    total = sum(call.result_bytes for call in context.use.calls if not call.subagent)
    for (name, mcp), results in sizes.items():
        tokens, share = sum(results) // len(results) // BYTES_PER_TOKEN, sum(results) / total
        heavy, advice = (HEAVY_TOKENS, MCP_ADVICE) if mcp else (HEAVY_BUILTIN_TOKENS, BUILTIN_ADVICE)
        if len(results) >= LEAST_CALLS and share >= LEAST_SHARE and tokens >= heavy:
            evidence = f"Its {len(results):,} results are {share:.0%} of all that tools returned."
            yield Finding(name, tokens, evidence, advice, per="call", estimated=True)
