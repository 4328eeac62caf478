import json
import sys

import pytest

from benchmarks.kit import catalogues
from benchmarks.kit.client import Lost, Reply, over_stdio
from benchmarks.kit.figures import Figures, Table, Target, losses, markdown
from benchmarks.kit.page import publish
from benchmarks.kit.payloads import JSON, JSON_AS_TEXT, SMALL, TEXT
from benchmarks.kit.processes import Failure
from benchmarks.kit.timing import in_turns
from benchmarks.kit.tokens import Cost
from benchmarks.sections import sessions, soak
from tooltare.tools.tool import Listing

# Greets, then answers a call twice or exits, as the tool's name says. It starts a child that outlives it.
UNRULY = """
import json, subprocess, sys
quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"], **quiet)
for message in map(json.loads, sys.stdin):
    name = message.get("params", {}).get("name")
    if name == "exit":
        sys.exit("its last words")
    for _ in range(("id" in message) + (name == "twice")):
        print(json.dumps({"id": message["id"], "result": {"content": []}}), flush=True)
"""


def listing(name, tools):
    return Listing(name, tuple({"name": f"tool{at}"} for at in range(tools)))


@pytest.mark.parametrize("size", [1, 5, 8, 30])
def test_a_set_of_any_size_has_exactly_that_many_tools_and_no_server_twice(size):
    chosen = catalogues.sized([listing("a", 5), listing("b", 3)], size)
    assert catalogues.count(chosen) == size
    assert len({one.server for one in chosen}) == len(chosen)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_catalogue_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "café.json").write_text('{\r\n"tools": [{"name": "thé"}]}\r\n', encoding)
    assert catalogues.read_catalogues(tmp_path) == [Listing("café", ({"name": "thé"},))]


@pytest.mark.parametrize("text", ["", "[]", '{"tools": 3}', '{"tools": []}', '{"tools": [{}]}'])
def test_a_file_that_is_no_catalogue_is_refused_with_the_way_to_make_one(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(Failure, match="audit --save"):
        catalogues.read_catalogues(tmp_path)


async def test_the_client_notices_a_doubled_reply_and_a_process_left_behind():
    async with over_stdio([sys.executable, "-c", UNRULY]) as client:
        await client.call("twice", {})
        await client.call("once", {})
    assert client.strays == 1
    assert len(client.program.left_behind) == 1


async def test_the_client_notices_a_lost_reply_and_quotes_the_program():
    command = [sys.executable, "-c", UNRULY.replace("sleep(60)", "sleep(0)")]
    async with over_stdio(command) as client:
        with pytest.raises(Lost, match=r"gave no reply\.\nits last words"):
            await client.call("exit", {})


@pytest.mark.parametrize("payload", [SMALL, TEXT, JSON, JSON_AS_TEXT], ids=lambda payload: payload.label)
async def test_a_payload_has_its_stated_size_and_a_changed_one_is_noticed(payload):
    async with over_stdio(catalogues.payload_server()) as client:
        reply = await client.call(payload.tool, payload.arguments)
    assert payload.arrived(reply)
    assert payload is SMALL or 0.95e6 < len(reply.raw) < 1.25e6
    changed = bytes(reply.raw).replace(b"xx", b"xy", 1).replace(b"OPP", b"OPQ", 1).replace(b"Fri", b"Fry", 1)
    assert not payload.arrived(Reply(changed, 0))


def test_the_soak_excuses_only_an_error_that_names_a_server():
    assert soak.judge("#7#", "#7#$", is_error=False) == "right"
    assert soak.judge("#8#", "#7#$", is_error=False) == "wrong"
    assert soak.judge("Server b was killed by signal 9.", "#7#$", is_error=True) == "server fault"
    assert soak.judge("Unknown tool", "#7#$", is_error=True) == "wrong"


async def test_trials_take_turns_and_one_past_its_budget_sits_out():
    order = []

    async def note(name):
        order.append(name)

    await in_turns({name: lambda name=name: note(name) for name in "abc"}, 4)
    assert [set(order[at : at + 3]) for at in (0, 3, 6, 9)] == [set("abc")] * 4
    assert len((await in_turns({"a": lambda: note("a")}, 4, budget_seconds=1e-12))["a"]) == 1


def test_a_gateway_stops_paying_once_its_look_ups_outweigh_the_list_that_it_spares():
    call = Cost(written=10, added=100)
    gateway = sessions.Way(300, [([Cost(written=5, added=200)], call)] * 10)
    assert sessions.stops_paying(gateway, sessions.Way(1000, [((), call)] * 10), sessions.window) == 4
    assert sessions.stops_paying(gateway, sessions.Way(2400, [((), call)] * 10), sessions.window) is None


def test_a_session_is_billed_for_every_request_and_less_for_what_is_cached():
    steps, first = [Cost(written=10, added=100)] * 2, sessions.BASE_TOKENS + 500
    assert sessions.billed(500, steps) == 3 * first + 300 + 5 * 20
    assert sessions.billed_with_cache(500, steps) == pytest.approx(1.25 * (first + 200) + 0.1 * (2 * first + 100) + 100)


def test_a_loss_names_the_best_of_the_others():
    values = {"ours": 5, "near": 4, "best": 2}
    assert losses("Time", values, list(values), "ms") == ["Time: 5.00 ms, against 2.00 (best)."]
    assert losses("Rate", values, list(values), "a second", more_is_better=True) == []


def test_a_cell_stays_one_cell():
    assert markdown(Table("", ["a|b"], [["c\nd"]])) == "| a\\|b |\n|---|\n| c d |"


def test_a_section_run_alone_keeps_the_other_figures_and_the_prose(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("".join(f"On {n}.\n<!-- figures: {n} -->\n<!-- end -->\n" for n in ("targets", "a", "b", "c")))

    def found(name, value):
        return {name: Figures([Table(f"{name} is {value}", ["x"], [])], [Target(name, value, 2)])}

    for figures in (found("a", 1), found("b", 1), found("b", 3)):
        publish(page, figures)
    text = page.read_text()
    assert ("a is 1" in text, "b is 1" in text, "b is 3" in text) == (True, False, True)
    assert "1 of 2 targets are met." in text
    assert "|\n| b | at most 2x | 3.00x, **missed** |\n\n" in text
    assert "| a |" not in text
    assert text.endswith("On c.\n<!-- figures: c -->\n\nNot measured.\n\n<!-- end -->\n")
    assert list(json.loads(page.with_suffix(".json").read_text())) == ["a", "b"]


def test_a_section_names_its_machine_only_if_it_is_not_the_usual_one(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("".join(f"<!-- figures: {n} -->\n<!-- end -->\n" for n in ("machine", "a", "b", "c")))
    machines = {"a": "Large.", "b": "Small.", "c": "Small."}
    publish(page, {name: Figures(conditions=f"{name}.", machine=machine) for name, machine in machines.items()})
    shown = [line for line in page.read_text().splitlines() if line and not line.startswith("<!--")]
    assert shown == ["Small.", "<sub>a. Large.</sub>", "<sub>b.</sub>", "<sub>c.</sub>"]
