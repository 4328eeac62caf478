"""Two jobs on bulk data: copying a transcript into a CRM, and summing a column. Each answer is checked."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from benchmarks.kit import subjects, tokens
from benchmarks.kit.bench import Bench
from benchmarks.kit.catalogues import demo_catalogues, demo_servers, payload_server
from benchmarks.kit.figures import Figures, Table, losses, number, token_lead
from benchmarks.kit.payloads import SUM, seconds_to, sum_of, summing
from benchmarks.kit.processes import Failure
from benchmarks.kit.subjects import COMPRESSOR, DEFAULTS, DIRECT, FASTMCP_CODE, NO_GATEWAY, Started, Step, step
from benchmarks.kit.timing import median_ms
from benchmarks.programs.server import PAYLOADS
from tooltare.text import plural
from tooltare.tools.catalog import Catalog
from tooltare.tools.tool import Tool

SCRIPT_TOOLS = {DEFAULTS.label: "call_tool_write", FASTMCP_CODE: "execute"}


@dataclass(frozen=True)
class Job:
    tools: tuple[str, ...]
    scripts: Mapping[str, str]  # by the gateway that runs it


COPY = Job(
    ("documents.read_document", "crm.add_note"),
    {
        DEFAULTS.label: 'doc = await documents.read_document(document_id="transcript")\n'
        'print(await crm.add_note(account_id=1, text=doc["text"]))',
        FASTMCP_CODE: "import json\n"
        'doc = json.loads(await call_tool("documents_read_document", {"document_id": "transcript"}))\n'
        'return await call_tool("crm_add_note", {"account_id": 1, "text": doc["text"]})',
    },
)
TOTAL = Job(
    ("crm.list_deals",),
    {
        DEFAULTS.label: 'print(sum(deal["amount"] for deal in await crm.list_deals()))',
        FASTMCP_CODE: "import json\n"
        'return sum(deal["amount"] for deal in json.loads(await call_tool("crm_list_deals", {})))',
    },
)
SECOND_JOB = "The sum, as a second job"  # which pays, once in a session, for signatures that later tasks may need
SESSIONS = ({"Sum 4,000 rows": TOTAL}, {"Copy a transcript of 200,000 characters": COPY, SECOND_JOB: TOTAL})


async def run(bench: Bench) -> Figures:
    costs, times = await _costs(bench), await _times(bench)
    labels = list(next(iter(costs.values())))
    caption = f"Tokens that the look-ups, calls and answers add to the window ({tokens.basis(bench.model)})."
    tables = [
        Table(caption, ["", *costs], [[label, *(number(job[label]) for job in costs.values())] for label in labels]),
        Table(
            "Median milliseconds of a script that fetches rows of 200 bytes and sums a column.",
            ["", *times],
            [
                [label, *(number(ms[label]) if label in ms else "failed" for ms in times.values())]
                for label in SCRIPT_TOOLS
                if label in labels
            ],
        ),
    ]
    lost = [line for name, job in costs.items() for line in losses(name, job, labels, "tokens")]
    lost += [line for size, ms in times.items() for line in losses(f"A script over {size}", ms, list(ms), "ms")]
    peers = [label for label in labels[1:] if label != NO_GATEWAY]
    firsts = {name: job for name, job in costs.items() if name != SECOND_JOB}
    leads = [
        lead for name, job in firsts.items() for lead in token_lead(f"Tokens: {name.lower()}", job, labels[0], peers)
    ]
    return Figures(tables, leads, losses=lost)


async def _costs(bench: Bench) -> dict[str, dict[str, float]]:
    folder = bench.folder()
    catalog = Catalog.of(demo_catalogues(folder))
    others = {name: words for name, words in bench.replays(bench.usual).items() if name not in catalog.servers}
    through = [DEFAULTS, *subjects.peers_named(bench, FASTMCP_CODE, COMPRESSOR), DIRECT]
    costs: dict[str, dict[str, float]] = {name: {} for jobs in SESSIONS for name in jobs}
    for jobs in SESSIONS:
        async with subjects.started(bench, through, others | demo_servers(folder)) as gateways:
            for name, job in jobs.items():
                _, expected = await _through_the_model(gateways[DIRECT.label], job)
                for label, gateway in gateways.items():
                    steps = await _do(gateway, job, [catalog.by_id[tool] for tool in job.tools], expected)
                    costs[name][NO_GATEWAY if label == DIRECT.label else label] = tokens.added(steps, bench.model)
    return costs


async def _do(gateway: Started, job: Job, tools: list[Tool], expected: str) -> list[Step]:
    label = gateway.subject.label
    steps = [one for tool in tools for one in await gateway.subject.look_up(gateway.client, tool)]
    if label not in job.scripts:
        return [*steps, *(await _through_the_model(gateway, job))[0]]
    script = await step(gateway.client, SCRIPT_TOOLS[label], code=job.scripts[label])
    if expected not in script[1]:
        raise Failure(f"The script of {label} gave {script[1][:200]!r}, and not {expected}.")
    return [*steps, script]


async def _through_the_model(gateway: Started, job: Job) -> tuple[list[Step], str]:
    """The steps when there are no scripts, and the right answer: the stored text's digest, or the sum."""

    async def call(server: str, tool: str, **arguments: object) -> Step:
        name, sent = gateway.subject.call(server, tool, arguments)
        return await step(gateway.client, name, **sent)

    if job is TOTAL:
        listed = await call("crm", "list_deals")
        return [listed], str(sum(deal["amount"] for deal in json.loads(listed[1])))
    read = await call("documents", "read_document", document_id="transcript")
    document = json.loads(read[1])
    return [read, await call("crm", "add_note", account_id=1, text=document["text"])], document["sha256"]


async def _times(bench: Bench) -> dict[str, dict[str, float]]:
    """A peer that gives no right answer, within its default limits, has no figure."""
    times = {}
    through = [DEFAULTS, *subjects.peers_named(bench, FASTMCP_CODE)]
    async with subjects.started(bench, through, {PAYLOADS: payload_server()}) as gateways:
        for count, rounds in bench.amount({1: 20, 4_000: 10, 40_000: 3, 400_000: 1}, {1: 2, 400: 2}).items():
            fetch = f'await call_tool("{PAYLOADS}_rows", {{"count": {count}}})'
            theirs = f"import json\nrows = json.loads({fetch})\nreturn {SUM}"
            calls = {DEFAULTS.label: summing(count), FASTMCP_CODE: ("execute", {"code": theirs})}
            trials, expected = {}, sum_of(count)
            for label, gateway in gateways.items():
                answer = (await gateway.client.attempt(*calls[label])).output.strip()
                if answer == expected:
                    trials[label] = partial(seconds_to, gateway.client.call, *calls[label])
                elif label == DEFAULTS.label:
                    raise Failure(f"The sum of {count:,} rows is {expected}, and the script gave {answer[:200]!r}.")
            times[plural(count, "row")] = await median_ms(trials, rounds)
    return times
