"""Long conversations in each API, against providers that refuse what a careless rewrite would send."""

import json
import re
from itertools import pairwise

from tests.proxy.fit.providers import Anthropic, Chat, Responses
from tests.proxy.fit.rig import TOOLS, call, find, fitting, prose, text
from tooltare import paths


def reading_first_cleared(body):
    return [call("read_cleared", id=int(re.search(r"characters. read_cleared\(id=(\d+)", json.dumps(body))[1]))]


async def test_thirty_turns_are_accepted_with_few_breaks_and_none_for_a_restart(api, stream):
    async with fitting(api, stream=stream, window=16_000, ceiling=16_000) as rig:
        restarts = []
        for number in range(30):
            if number in (3, 8, 13, 22, 27):
                await rig.restart()
                restarts.append(len(rig.provider.accepted))
            user = {0: "What is the wind forecast?", 11: "Now get the refund."}.get(number)
            work = [call("bash", text=f"step {number}")]
            replies = {
                2: [[find("library_get_atlas")], [call("library_get_atlas")]],
                5: [[text("I will look."), find("compost")], [find("holiday")], [text("Found."), *work]],
                7: [[find("sprinkler"), *work]],
                10: [[text("It is windy.")]],
                12: [[call("library_create_loan", text=prose("letter", 400))]],  # a tool that was never sent
                25: [reading_first_cleared, work],
            }.get(number, [work])
            calls = await rig.turn(*replies, user=user, result=prose(f"result {number}", 700))
            assert [name for name, _ in calls] == [s[1] for s in replies[-1] if s[2:] and s[1] != "find_tools"]
            assert rig.reported == rig.provider.tokens(rig.sent)
            assert b"find_tools" not in rig.received and b"read_cleared" not in rig.received
            if number == 25:
                assert api.last_result(rig.sent) == prose("result 0", 700)
        assert (rig.provider.refused, rig.said) == ([], [])
        sets = [set(api.visible(body)) for body in rig.provider.accepted]
        assert all(before <= after for before, after in pairwise(sets))
        assert {"garden_get_sprinkler", "billing_get_refund", "library_create_loan"} <= sets[-1]
        assert len(sets[-1]) < len(TOOLS) * 0.7

        def changed(at):
            before, after = (
                json.dumps(body).count("leared to save") for body in rig.provider.accepted[at - 1 : at + 1]
            )
            return sets[at] != sets[at - 1] or after != before

        assert all(map(changed, rig.breaks())) and len(rig.breaks()) <= 9
        assert len(set(restarts) - set(rig.breaks())) >= 2


async def test_a_providers_deferral_keeps_the_prefix_when_tools_are_added(stream):
    for api in (Anthropic(), Responses()):
        async with fitting(api, stream=stream) as rig:
            await rig.turn([find("atlas")], [call("library_get_atlas")], user="What is the wind forecast?")
            await rig.restart()
            await rig.turn([text("Done.")])
            await rig.turn([call("billing_create_refund")], user="Now create a refund.")
            assert {"library_get_atlas", "billing_create_refund"} <= set(rig.offered)
            await rig.turn([text("Done.")])
            assert rig.breaks() == []
            assert "block_binding" not in json.dumps(rig.sent)


async def test_no_words_of_the_conversation_reach_the_disk(api):
    async with fitting(api, window=6000, ceiling=6000) as rig:
        await rig.turn([text("zebra talk"), find("zebra atlas")], [call("bash", text="zebra")], user="A zebra forecast")
        for _ in range(6):
            await rig.turn([call("bash")], result=prose("zebra", 1200))
    stored = b"".join(file.read_bytes() for file in paths.state_dir().rglob("*") if file.is_file())
    assert b"fit_states" in stored and b"zebra" not in stored and b"atlas" not in stored


async def test_two_conversations_that_open_alike_keep_their_own_hidden_rounds():
    async with fitting(Chat()) as rig:
        await rig.turn([find("atlas")], [call("bash")], user="What is the forecast?")
        first, rig.history = rig.history, []
        await rig.turn([call("bash")], user="What is the forecast?")
        assert "library_get_atlas" not in rig.offered
        await rig.turn([text("Done.")])
        assert "library_get_atlas" not in rig.offered
        rig.history = first
        await rig.turn([text("Done.")])
        assert "library_get_atlas" in rig.offered


async def test_a_conversation_that_is_met_in_the_middle_keeps_the_tools_that_it_called(api):
    async with fitting(api, tools=TOOLS[:3], durable=False) as rig:
        await rig.turn([call("garden_get_compost")], user="Do the usual.")
        await rig.restart()
        rig.tools = TOOLS
        await rig.turn([text("Done.")])
        assert "garden_get_compost" in rig.offered and len(rig.offered) < 12 and not rig.provider.refused


async def test_a_response_that_the_provider_stores_keeps_its_tools_across_a_restart(stream):
    async with fitting(api := Responses("qwen3-coder"), stream=stream) as rig:
        rig.extra = {"store": True}
        await rig.turn([find("atlas")], [call("library_get_atlas")], user="What is the forecast?")
        tools = rig.sent["tools"]
        await rig.restart()
        rig.history, rig.extra["previous_response_id"] = rig.history[-1:], api.last_response
        await rig.turn([text("Done.")])
        assert (rig.sent["tools"], len(rig.sent["input"])) == (tools, 1)
        rig.history, rig.extra["previous_response_id"] = api.user("More."), "resp_unknown"
        await rig.turn([text("Done.")])
        assert rig.provider.raw[-1] == rig.posted
