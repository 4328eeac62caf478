"""Asking an open model again when it leaves out a call."""

import json

import pytest
from aiohttp import web

from tests.proxy.fit.providers import Anthropic, Chat, Gemini, Refusal, Responses
from tests.proxy.fit.rig import TOOLS, HangUpOn, call, find, fitting, prose, text
from tooltare.models.reply import read_reply
from tooltare.proxy.fit.reminder import FIRST_CALL, NAMED_CALL

OPEN_MODEL = "qwen3:32b"
NO_ACCESS = "I'm unable to access your account."
ASKED = "Create a coupon named SPRING for order 118"
ORDER = {
    "type": "object",
    "properties": {"order": {"type": "integer"}, "name": {"type": "string"}, "kind": {"enum": ["once", "always"]}},
    "required": ["order", "name", "kind"],
}
STRICT_TOOLS = [(name, about, ORDER if name == "billing_create_coupon" else schema) for name, about, schema in TOOLS]
COUPON = call("billing_create_coupon", order=118, name="SPRING", kind="once")


@pytest.fixture(params=[Chat, Anthropic, Responses, Gemini])
def api(request):
    return request.param(OPEN_MODEL)


async def test_a_model_that_says_it_has_no_access_is_asked_again_and_the_client_gets_its_call(api, stream):
    async with fitting(api, stream=stream) as rig:
        assert await rig.turn([text(NO_ACCESS)], [COUPON], user=ASKED) == [COUPON[1:]]
        assert rig.text == (NO_ACCESS if stream else "")
        again = json.dumps(rig.sent)
        assert f"{ASKED}\\n\\n{FIRST_CALL}" in again and NO_ACCESS not in again
        assert len(rig.kept[-1].rounds) == 1

        await rig.turn([text("It is made.")])
        del rig.provider.accepted[1]
        assert FIRST_CALL not in json.dumps(rig.sent) and rig.breaks() == []


async def test_a_step_that_had_no_call_is_asked_for_in_the_users_own_words(api, stream):
    async with fitting(api, stream=stream) as rig:
        await rig.turn([call("weather_get_forecast")], user="Get the forecast and create a meeting for Friday")
        calls = await rig.turn([text("I did both.")], [call("calendar_create_meeting")])
        assert calls == [("calendar_create_meeting", {})]
        assert "Now: create a meeting for Friday" in json.dumps(rig.sent[api.messages_key][-1])
        await rig.turn([text("I did both.")])


async def test_thirty_turns_with_reminders_clearing_and_restarts_are_accepted(api, stream):
    things = {0: "billing_get_coupon", 10: "garden_get_sprinkler", 20: "library_get_atlas"}
    async with fitting(api, stream=stream, window=16_000, ceiling=16_000) as rig:
        for number in range(30):
            if number in (1, 10, 25):
                await rig.restart()
            if tool := things.get(number):
                user = f"Get the {tool.rpartition('_')[2]}"
                assert await rig.turn([text(NO_ACCESS)], [call(tool)], user=user) == [(tool, {})]
            else:
                step = text("That is all.") if number % 10 == 9 else call("bash", text=f"step {number}")
                await rig.turn([step], result=prose(f"result {number}", 700))
        assert (rig.provider.refused, rig.said) == ([], [])
        assert "leared to save" in json.dumps(rig.sent) and "Reply with a tool call" not in json.dumps(rig.sent)


def refuse(body):
    raise Refusal("roles must alternate", 400)


@pytest.mark.parametrize("second", [[text("Still no.")], refuse], ids=["text", "refusal"])
async def test_the_first_reply_stands_if_the_reminder_brings_no_call(api, stream, second):
    async with fitting(api, stream=stream) as rig:
        assert await rig.turn([text(NO_ACCESS)], second, user=ASKED) == []
        assert rig.text == NO_ACCESS and rig.said == []
        [kept] = rig.kept
        assert read_reply(kept.reply.data).text == NO_ACCESS
        assert len(kept.rounds) == (second is not refuse)


async def test_the_first_reply_stands_if_the_server_hangs_up_on_the_reminder(stream):
    class HangUp(web.StreamResponse):
        async def prepare(self, request):
            request.transport.close()

        async def write_eof(self, data=b""):
            pass

    async with fitting(Chat(OPEN_MODEL), stream=stream) as rig:
        await rig.turn([text(NO_ACCESS)], HangUp(), user=ASKED)
        assert rig.text == NO_ACCESS


async def test_a_reply_to_a_reminder_that_is_cut_off_is_not_taken():
    async with fitting(Chat(OPEN_MODEL)) as rig:
        assert await rig.turn([text(NO_ACCESS)], [("call", "billing_create_coupon", '{"te')], user=ASKED) == []
    async with fitting(api := Anthropic(OPEN_MODEL), stream=True) as rig:

        def unfinished(body):
            events = api.reply(body, [COUPON], 1, True)[:-2]
            return web.Response(body=b"".join(events), content_type="text/event-stream")

        assert await rig.turn([text(NO_ACCESS)], unfinished, user=ASKED) == []


@pytest.mark.parametrize("second", [[COUPON], [text("Still no.")]], ids=["taken", "not taken"])
async def test_a_last_event_with_no_blank_line_after_it_reaches_the_client(second):
    async with fitting(api := Gemini(OPEN_MODEL), stream=True) as rig:

        def unended(body):
            events = b"".join(api.reply(body, [text(NO_ACCESS)], 1, True))
            return web.Response(body=events.rstrip(), content_type="text/event-stream")

        await rig.turn(unended, second, user=ASKED)
        assert rig.text == NO_ACCESS


async def test_the_first_reply_is_recorded_if_the_client_hangs_up_during_the_reminder():
    async with fitting(Chat(OPEN_MODEL), stream=True) as rig:
        slow = HangUpOn(rig, lambda: response.close())
        rig.history, rig.provider.replies = rig.api.user(ASKED), [[text(NO_ACCESS)], slow]
        response = await rig.client.post(rig.api.path(True), json=rig.body())
        await slow.recorded()
        assert read_reply(rig.kept[0].reply.data).text == NO_ACCESS


@pytest.mark.parametrize("words", ["Thanks", "No, leave it", "Great, the coupon works"])
async def test_a_change_that_was_made_or_denied_earlier_is_not_made_after_a_reminder(words):
    async with fitting(Chat(OPEN_MODEL)) as rig:
        await rig.turn([COUPON], user=ASKED)
        await rig.turn([text("Fine.")])
        rig.history += rig.api.user(words)
        _, reply = await rig.post([text("The coupon has been created.")], [COUPON])
        assert not read_reply(reply).calls


async def test_a_step_is_not_asked_for_again_after_a_shell_may_have_done_it():
    async with fitting(Chat(OPEN_MODEL)) as rig:
        await rig.turn([call("bash")], user="Get the forecast and create a meeting")
        await rig.turn([text("I did both.")])
        assert len(rig.provider.raw) == 2


async def test_there_is_no_reminder_in_plan_mode():
    async with fitting(Chat(OPEN_MODEL)) as rig:
        await rig.turn(
            [text("I'll create it.")], user=f"{ASKED}\n<system-reminder>Plan mode is active.</system-reminder>"
        )
        assert len(rig.provider.raw) == 1


@pytest.mark.parametrize(
    "first",
    [
        "I don\N{RIGHT SINGLE QUOTATION MARK}t have the ability to do that.",
        '```json\n{"name": "billing_create_coupon", "arguments": {}}\n```',
        "You can use `billing_create_coupon` for that.",
        "I'll create it now.",
        "The coupon has been created.",
        "Please provide the order's number.",
    ],
)
async def test_each_way_of_leaving_out_a_call_gets_a_reminder(first):
    async with fitting(Chat(OPEN_MODEL), tools=STRICT_TOOLS) as rig:
        assert await rig.turn([text(first)], [COUPON], user=ASKED) == [COUPON[1:]]
        assert ("billing_create_coupon" in rig.sent["messages"][-1]["content"]) == ("billing_create_coupon" in first)


@pytest.mark.parametrize(
    ("words", "first"),
    [
        ("What is a coupon?", "A voucher for a discount."),
        ("Don't create a coupon yet", "I'll hold off."),
        ("How do I create a coupon?", "With `billing_create_coupon`."),
        ("Create a coupon if the order is paid", NO_ACCESS),
        (ASKED, "I'll create it. Can you confirm?"),
        (ASKED, "I'll create it. Would you like me to go ahead?"),
        (ASKED, "I can't help with that."),
        (f"{ASKED}. {'Here is the whole thread. ' * 30}", NO_ACCESS),
    ],
)
async def test_a_reply_that_may_be_right_to_make_no_call_gets_no_reminder(words, first):
    async with fitting(Chat(OPEN_MODEL)) as rig:
        await rig.turn([text(first)], user=words)
        assert len(rig.provider.raw) == 1


@pytest.mark.parametrize(
    ("words", "result", "last"),
    [
        ("Get the forecast and create a meeting", "Error: the user rejected this call", "Very well."),
        ("Get the forecast and create a meeting", "aborted by user", "Very well."),
        ("Get the forecast and create a meeting", "ok", "I could not get it, so I stopped."),
        ("Get the forecast, we have a meeting on Friday", "ok", "It is sunny."),
        ("Get the forecast and summarise it for me", "ok", "It is sunny."),
    ],
)
async def test_no_further_step_is_asked_for_after_a_failure_or_when_none_was_ordered(words, result, last):
    async with fitting(Chat(OPEN_MODEL)) as rig:
        await rig.turn([call("weather_get_forecast")], user=words, result=result)
        await rig.turn([text(last)])
        assert len(rig.provider.raw) == 2


@pytest.mark.parametrize(
    ("words", "second"),
    [
        (ASKED, call("billing_create_coupon", order=11, name="SPRING", kind="once")),
        (ASKED, call("billing_create_coupon", order=118, name="example", kind="once")),
        (ASKED, call("billing_create_coupon", name="SPRING", kind="once")),
        (ASKED, call("billing_create_coupon", order=118, name="Jane Roe", kind="once")),
        (ASKED, call("billing_create_coupon", order=118, name="*", kind="once")),
        (ASKED, call("calendar_create_meeting")),
        (ASKED, find("sprinkler")),
        (ASKED, call("bash", text="make coupon")),
        (ASKED, call("no_such_tool")),
        ("Delete the coupon", call("billing_delete_coupon")),
        ("Get the coupon SPRING, order 118", COUPON),
    ],
)
async def test_a_call_that_makes_up_values_or_that_could_do_unasked_harm_is_not_taken(words, second):
    async with fitting(Chat(OPEN_MODEL), tools=STRICT_TOOLS) as rig:
        assert await rig.turn([text(NO_ACCESS)], [second], user=words) == []
        assert rig.text == NO_ACCESS


async def test_a_reminder_names_the_one_read_that_search_finds():
    async with fitting(Chat(OPEN_MODEL)) as rig:
        await rig.turn([text(NO_ACCESS)], [call("garden_get_sprinkler")], user="Get the sprinkler")
        assert rig.sent["messages"][-1]["content"].endswith(NAMED_CALL.format(tool="garden_get_sprinkler"))


async def test_a_sentence_may_have_other_forms_of_the_users_words():
    made = call("billing_create_coupon", order=118, name="returning customers", kind="once")
    async with fitting(Chat(OPEN_MODEL), tools=STRICT_TOOLS) as rig:
        words = "Create a coupon for order 118, as the customer has returned"
        assert await rig.turn([text(NO_ACCESS)], [made], user=words) == [made[1:]]


@pytest.mark.parametrize(("last", "requests"), [("Now call `calendar_create_meeting`.", 4), ("I did both.", 3)])
async def test_after_as_many_calls_as_steps_only_a_step_whose_tool_the_model_names_is_asked_for(last, requests):
    async with fitting(Chat(OPEN_MODEL)) as rig:
        await rig.turn([call("weather_get_forecast")], user="Get the forecast and create a meeting")
        await rig.turn([call("library_get_atlas")])
        await rig.post([text(last)], [call("calendar_create_meeting")])
        assert len(rig.provider.raw) == requests


async def test_a_reminder_never_repeats_a_call():
    async with fitting(Chat(OPEN_MODEL)) as rig:
        await rig.turn([call("calendar_create_meeting")], user="Create a meeting and get the forecast")
        assert await rig.turn([text("Done.")], [call("calendar_create_meeting")]) == []


@pytest.mark.parametrize(
    ("model", "extra", "fit"),
    [("gpt-4.1", {}, {}), (OPEN_MODEL, {"tool_choice": "none"}, {}), (OPEN_MODEL, {}, {"remind": False})],
)
async def test_there_is_no_reminder_for_a_closed_model_or_when_calls_or_reminders_are_off(model, extra, fit):
    async with fitting(Chat(model), fit=fit) as rig:
        rig.extra = extra
        await rig.turn([text(NO_ACCESS)], user=ASKED)
        assert len(rig.provider.raw) == 1


async def test_an_inspection_is_told_which_reply_the_client_will_not_get():
    seen = []

    def inspect(original, exchange):
        seen.append(exchange.unused)
        return True

    async with fitting(Chat(OPEN_MODEL), inspect=inspect) as rig:
        await rig.turn([text(NO_ACCESS)], [text("Still no.")], user=ASKED)
        await rig.turn([text(NO_ACCESS)], [COUPON], user=ASKED)
    assert seen == [False, True, False, False]


READ = ("read", "Read a file.", {"type": "object", "properties": {"path": {"type": "string"}}})


def written(name):
    return text(f'<tools>\n{{"name": "{name}", "arguments": {{"path": "a.txt"}}}}\n</tool_call>')


async def test_a_read_that_the_server_left_as_text_becomes_a_call_but_its_echo_does_not(stream):
    async with fitting(Chat(OPEN_MODEL), stream=stream, tools=[READ, *TOOLS]) as rig:
        assert await rig.turn([written("read")], user="Read a.txt") == [("read", {"path": "a.txt"})]
        assert await rig.turn([written("read")]) == []
        assert rig.breaks() == [] and rig.said == []


@pytest.mark.parametrize("name", ["bash", "billing_get_coupon", "no_such_tool"])
async def test_no_other_call_is_made_out_of_text(name):
    async with fitting(Chat(OPEN_MODEL), tools=[READ, *TOOLS]) as rig:
        rig.history = rig.api.user("Read a.txt")
        _, reply = await rig.post([written(name)], [text("No.")])
        assert read_reply(reply).text == written(name)[1] and not read_reply(reply).calls
