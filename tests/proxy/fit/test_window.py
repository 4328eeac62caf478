import json
import re

import pytest

from tests.proxy.fit.providers import Anthropic, BudgetedAnthropic, Chat
from tests.proxy.fit.rig import SCHEMA, TOOLS, call, fitting, prose, text
from tooltare.models.local_server import LocalServer
from tooltare.proxy.fit.clearing import PieceSize, Window, plan_clearing, replay

DONE = [text("Done.")]
FEW = [TOOLS[0], ("skill", "Load a skill.", SCHEMA), ("question", "Ask the user.", SCHEMA)]


async def work(rig, turns, words=900):
    for number in range(turns):
        await rig.turn([call("bash", text=f"step {number}")], result=prose(f"result {number}", words))


async def test_the_oldest_results_are_cleared_in_one_batch_to_a_line_that_says_how_to_have_them_again(api):
    async with fitting(api, tools=FEW, window=16_000, ceiling=16_000) as rig:
        rig.history = api.user("Work.")
        await work(rig, 6)
        assert rig.provider.raw[-1] == rig.posted
        while not rig.breaks():
            await work(rig, 1)
        sent = json.dumps(rig.sent)
        assert re.search(r"the result of bash\(step 0\), 3,6\d\d characters. read_cleared\(id=2\) gives it back", sent)
        assert sent.count("Cleared to save room") >= 4 and api.last_result(rig.sent) == prose("result 0", 900)
        await work(rig, 3)
        assert len(rig.breaks()) == 1


async def test_long_arguments_are_cleared_to_valid_json_and_can_be_read_back():
    async with fitting(Chat(), tools=FEW, window=8000, ceiling=8000) as rig:
        await rig.turn([call("bash", path="a.txt", text=prose("letter", 2000))], user="Work.")
        await work(rig, 7)
        arguments = json.loads(rig.sent["messages"][2]["tool_calls"][0]["function"]["arguments"])
        assert arguments["path"] == "a.txt" and "read_cleared(id=1)" in arguments["text"]
        await rig.turn([call("read_cleared", id="1")], DONE)
        assert json.loads(rig.api.last_result(rig.sent))["text"] == prose("letter", 2000)


async def test_the_users_words_and_answers_and_loaded_skills_are_never_cleared(api):
    async with fitting(api, tools=FEW, window=16_000, ceiling=16_000) as rig:
        await rig.turn([call("skill")], user=prose("task", 500), result=prose("skill", 500))
        await rig.turn([call("bash", text="cat pdf/SKILL.md")], result=prose("skill file", 500))
        await rig.turn([call("question")], result=prose("answer", 500))
        await work(rig, 20)
        assert all(prose(label, 500) in json.dumps(rig.sent) for label in ("task", "skill", "skill file", "answer"))
        assert "Cleared" in json.dumps(rig.sent)


async def test_a_result_that_cannot_fit_keeps_its_head_and_tail_and_can_be_read_whole_in_parts(api, stream):
    whole, parts = "\n".join(f"line {number} of the long log" for number in range(2500)), []

    def reading_on(body):
        part, _, more = api.last_result(body).partition("\n[")
        parts.append(part)
        offset = re.search(r"offset=(\d+)", more)
        rig.provider.replies += [reading_on] if offset else []
        return [call("read_cleared", id=2, offset=int(offset[1]))] if offset else DONE

    async with fitting(api, stream=stream, tools=FEW, window=12_000, ceiling=12_000) as rig:
        await rig.turn([call("bash")], user="Work.", result=whole)
        await rig.turn([call("bash")])
        assert "line 0 of" in json.dumps(rig.sent) and api.last_result(rig.sent).endswith("line 2499 of the long log")
        await rig.turn([call("read_cleared", id=2)], reading_on)
        assert "".join(parts) == whole and not rig.provider.refused


async def test_a_result_that_is_asked_for_beside_a_clients_call_is_back_in_the_next_request(api):
    async with fitting(api, tools=FEW, window=16_000, ceiling=16_000) as rig:
        await rig.turn([call("bash")], user="Work.", result=prose("first", 300))
        while not rig.breaks():
            await work(rig, 1)
        assert await rig.turn([call("read_cleared", id=2), call("bash")]) == [("bash", {})]
        await rig.turn(DONE)
        assert prose("first", 300) in json.dumps(rig.sent) and not rig.provider.refused


async def test_the_long_context_beta_raises_the_ceiling():
    async with fitting(BudgetedAnthropic()) as rig:
        body = json.dumps(rig.api.request(FEW, rig.api.user("Hello"), False)).encode()
        assert rig.fitter.begin(body, rig.api.url, betas="a,context-1m-2025-08-07").ceiling == 1_000_000


async def test_a_cleared_image_comes_back_as_an_image():
    image = [{"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}]
    async with fitting(Anthropic(), tools=FEW, ceiling=12_000) as rig:
        await rig.turn([call("bash")], user="Work.", result=image)
        await work(rig, 10)
        assert "a.png" not in json.dumps(rig.sent)
        await rig.turn([call("read_cleared", id=2)], DONE)
        assert rig.api.last_result(rig.sent) == image


async def test_an_output_limit_that_leaves_no_room_is_lowered():
    async with fitting(Chat(), tools=FEW, window=8000, ceiling=8000) as rig:
        rig.extra = {"max_tokens": 32_000}
        await rig.turn(DONE, user=prose("task", 2000))
        assert 5000 < rig.sent["max_tokens"] < 6000 and not rig.provider.refused
    async with fitting(BudgetedAnthropic(), tools=FEW, window=8000, ceiling=8000) as rig:
        rig.extra = {"max_tokens": 32_000, "thinking": {"type": "enabled", "budget_tokens": 31_999}}
        await rig.turn(DONE, user="Hello")
        assert not rig.provider.refused


async def test_a_request_that_cannot_fit_gets_the_servers_own_error_once_and_fitting_goes_on(api):
    async with fitting(api, window=4000, ceiling=4000) as rig:
        rig.history = api.user(prose("task", 6000))
        status, data = await rig.post()
        assert (status, json.loads(data)["error"]["message"]) == (400, *rig.provider.refused)
        assert rig.said == []


async def test_a_window_that_only_a_refusal_shows_is_learnt(api):
    async with fitting(api, tools=FEW, window=9000) as rig:
        rig.history = api.user("Work.")
        await work(rig, 25)
        assert len(rig.provider.refused) == 1


async def test_a_server_that_counts_more_tokens_than_we_do_is_believed():
    async with fitting(Chat(), tools=FEW, window=16_000, ceiling=16_000) as rig:
        rig.provider.tokens = lambda body: len(json.dumps(body)) // 2
        rig.history = rig.api.user("Work.")
        await work(rig, 25)
        assert not rig.provider.refused


@pytest.mark.parametrize(
    ("options", "ceiling"),
    [
        ({}, None),
        ({"ask_server": lambda model, key: LocalServer(9000)}, 9000),
        ({"ask_server": lambda model, key: LocalServer(9000), "client_ceiling": 8000}, 8000),
        ({"ask_server": lambda model, key: LocalServer(9000), "client_ceiling": 80_000}, 9000),
        ({"ask_server": lambda model, key: LocalServer(9000), "ceiling": 20_000}, 20_000),
    ],
)
async def test_the_ceiling_is_the_users_or_else_the_lower_of_the_clients_and_the_servers(options, ceiling):
    async with fitting(Chat(), **options) as rig:
        await rig.turn(DONE, user="Hello")
    assert rig.kept[0].ceiling == ceiling


async def test_a_server_that_knows_its_window_only_once_the_model_is_loaded_is_asked_again():
    answers = [None, LocalServer(9000)]
    async with fitting(Chat(), ask_server=lambda model, key: answers.pop(0)) as rig:
        for _ in range(3):
            await rig.turn(DONE, user="Hello")
    assert [exchange.ceiling for exchange in rig.kept] == [None, 9000, 9000]


async def test_nothing_is_cleared_when_the_user_says_so():
    async with fitting(Chat(), tools=FEW, ceiling=4000, fit={"clear_results": False}) as rig:
        rig.history = rig.api.user("Work.")
        await work(rig, 6)
        assert rig.sent["messages"] == json.loads(rig.posted)["messages"]


def test_recent_pieces_stay_while_the_request_fits_without_clearing_them():
    window = Window(10_000, reserve=0)
    pieces = [PieceSize(2000, 5), PieceSize(2000, 2), PieceSize(2000, 1), PieceSize(2000, 0)]
    assert plan_clearing(8900, pieces, window).clear == []
    assert plan_clearing(9500, pieces, window).clear == [0]
    assert plan_clearing(11_400, pieces, window).clear == [0, 1]


def test_a_clearing_that_frees_little_waits_until_it_is_needed():
    window, pieces = Window(10_000, reserve=0), [PieceSize(500, 9)]
    assert (plan_clearing(9500, pieces, window).clear, plan_clearing(10_100, pieces, window).clear) == ([], [0])


def test_a_replay_fits_results_but_not_the_users_own_words():
    steps = [("call", 20), ("read", 3000), ("request", 0)] * 40
    played = replay(steps, 4000, Window(32_768))
    assert played.fits and played.requests == 40 and played.peak <= 28_672 and 5 <= played.breaks <= 9
    assert not replay([("user", 30_000), ("request", 0)], 4000, Window(32_768)).fits
