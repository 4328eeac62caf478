"""The sample scripts and a copy between two servers, through a real `tooltare serve`."""

import hashlib
import json
import sys

import pytest

from benchmarks.kit import catalogues, subjects, tokens
from benchmarks.kit.bench import Bench
from benchmarks.kit.client import over_stdio
from benchmarks.kit.subjects import DEFAULTS, step
from tooltare.models.model import model_named

COPY = """doc = await drive.get_document(document_id="transcript")
notes = {"Notes": doc["content"]}
print(await crm.update_record(object_type="SalesMeeting", record_id="00Q5f000001abcXYZ", data=notes))"""


@pytest.fixture
async def gateway(shared, tmp_path):
    bench = Bench(tmp_path, catalogues.read_catalogues(shared / "data" / "catalogs"), model_named())
    world = [sys.executable, str(shared / "tools" / "world.py")]
    servers = bench.replays(bench.usual) | {name: [*world, name] for name in ("drive", "crm", "tracker", "chat")}
    async with subjects.started(bench, [DEFAULTS], servers) as started:
        yield started[DEFAULTS.label]


async def test_the_samples_print_what_cpython_does(shared, gateway):
    for sample in catalogues.json_lines(shared / "data" / "scripts" / "scripts.jsonl"):
        reply = await gateway.client.attempt("call_tool_destructive", {"code": sample["code"]})
        assert reply.output == sample["stdout"], sample["id"]


async def test_copying_a_transcript_costs_under_1300_tokens(shared, gateway):
    client, model = gateway.client, model_named()
    steps = [
        await step(client, "retrieve_tools", query="get a document from drive"),
        await step(client, "retrieve_tools", query="update a crm record"),
        await step(client, "call_tool_write", code=COPY),
    ]
    async with over_stdio([sys.executable, str(shared / "tools" / "world.py"), "drive"]) as drive:
        document = json.loads((await drive.call("get_document", {"document_id": "transcript"})).text)
    assert hashlib.sha256(json.dumps({"Notes": document["content"]}).encode()).hexdigest() in steps[2][1]
    assert "drive.get_document(" in steps[0][1]
    assert "crm.update_record(" in steps[1][1]
    assert tokens.standing(gateway, model) + tokens.added(steps, model) <= 1300
