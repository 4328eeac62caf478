"""Asking a small model which tools its first message needs."""

import asyncio
import json
import re

import pytest
from aiohttp import web

from tests.proxy.fit.providers import Anthropic, Chat, Gemini, Refusal, Responses
from tests.proxy.fit.rig import TOOLS, HangUpOn, call, fitting, prose, text
from tooltare.models.reply import read_reply

SMALL_MODEL = "qwen3:4b"
ASKED = "Sort out the coupon and the refund"
PLAN = [text("billing: create coupon")]
DONE = [text("Done.")]


@pytest.fixture(params=[Chat, Anthropic, Responses, Gemini])
def api(request):
    return request.param(SMALL_MODEL)


def letter_of(name, body):
    """In the last menu, since the examples have menus too."""
    return re.findall(rf"([A-F])\. {name} \(", json.dumps(body))[-1]


def choosing(name):
    return lambda body: [text(letter_of(name, body))]


def choosing_if_asked(rig, *names, then=DONE):
    """Each menu is answered with the first of `names` that it has. A step with one likely tool has no menu."""

    def reply(body):
        if "tools" in body:
            return then
        rig.provider.replies.insert(0, reply)
        return [text(next((letter_of(name, body) for name in names if f". {name} (" in json.dumps(body)), ""))]

    return reply


def picked(rig):
    return [name for name in rig.offered if name not in ("bash", "find_tools")]


async def picked_by_search(api, user=ASKED):
    async with fitting(type(api)(SMALL_MODEL), fit={"ask": False}) as rig:
        await rig.turn(DONE, user=user)
        return picked(rig)


async def test_it_gets_the_tool_that_it_chose_and_the_client_sees_nothing_of_the_questions(api, stream):
    async with fitting(api, stream=stream) as rig:
        made = call("billing_create_coupon")
        assert await rig.turn(PLAN, choosing("billing create coupon"), [made], user=ASKED) == [made[1:]]
        assert picked(rig) == ["billing_create_coupon"] != await picked_by_search(api)
        assert rig.text == "" and len(rig.kept[-1].rounds) == 2
        for question in rig.provider.accepted[:2]:
            assert ASKED in json.dumps(question) and "tools" not in question and api.output_limit(question) < 100

        await rig.restart()
        await rig.turn(DONE)
        del rig.provider.accepted[:2]
        assert (rig.breaks(), rig.provider.refused, rig.said) == ([], [], [])


async def test_each_operation_gets_a_tool_and_the_first_stands_last():
    async with fitting(Chat(SMALL_MODEL)) as rig:
        plan = [text("1. billing: get refund\n2. billing: create coupon")]
        user = "Look at the refund and issue a coupon"
        await rig.turn(plan, choosing_if_asked(rig, "billing get refund", "billing create coupon"), user=user)
        assert picked(rig) == ["billing_create_coupon", "billing_get_refund"]


@pytest.mark.parametrize(("logprob", "sent"), [(-12, ["billing_get_coupon"]), (-0.1, ["billing_create_coupon"])])
async def test_a_sure_choice_overrules_search_and_a_doubtful_one_does_not(logprob, sent):
    def choice(body):
        said, other = (letter_of(f"billing {verb} coupon", body) for verb in ("get", "create"))
        top = [{"token": said, "logprob": 0}, {"token": other, "logprob": logprob}, {"token": "I", "logprob": -20}]
        first = {"message": {"content": said}, "logprobs": {"content": [{"token": said, "top_logprobs": top}]}}
        return web.json_response({"choices": [first]})

    async with fitting(Chat(SMALL_MODEL)) as rig:
        await rig.turn(PLAN, choice, DONE, user="Sort out the coupon")
        assert picked(rig) == sent


def refuse(body):
    raise Refusal("no", 400)


NO_PLANS = ("", "Sorry, I can't: I have no access", "<think>\nThe user says: coupon")


@pytest.mark.parametrize("plan", [refuse, *([text(said)] for said in NO_PLANS), [call("bash")]])
async def test_search_decides_if_the_model_gives_no_operation(api, stream, plan):
    async with fitting(api, stream=stream) as rig:
        assert await rig.turn(plan, DONE, user=ASKED) == []
        assert picked(rig) == await picked_by_search(api)
        assert (rig.text, rig.said, len(rig.kept[-1].rounds)) == ("Done.", [], int(plan is not refuse))


@pytest.mark.parametrize("choice", [refuse, [text("Z")], [text("A tool is not needed.")]])
async def test_the_operation_decides_if_the_model_gives_no_letter_of_the_menu(choice):
    async with fitting(Chat(SMALL_MODEL)) as rig:
        await rig.turn(PLAN, choice, DONE, user="Sort out the coupon")
        assert picked(rig) == ["billing_create_coupon"]


async def test_a_chosen_change_that_the_user_ruled_out_is_held_back():
    async with fitting(Chat(SMALL_MODEL)) as rig:
        user = "Should I delete the coupon?"
        await rig.turn([text("billing: delete coupon")], choosing("billing delete coupon"), DONE, user=user)
        assert picked(rig) == []


async def test_a_tool_that_the_user_names_is_sent_whatever_the_model_chose():
    async with fitting(Chat(SMALL_MODEL)) as rig:
        await rig.turn(PLAN, choosing("billing create coupon"), DONE, user=f"{ASKED}, after garden_get_compost")
        assert set(picked(rig)) == {"billing_create_coupon", "garden_get_compost"}


async def test_a_question_keeps_the_fields_that_say_where_the_users_words_may_go():
    async with fitting(Chat(SMALL_MODEL), stream=True) as rig:
        private = {"provider": {"zdr": True}, "store": False}
        rig.extra = private | {"tool_choice": "auto", "stream_options": {"include_usage": True}, "temperature": 1}
        rig.extra |= {"plugins": [{"id": "web"}], "stop": ["\n"], "reasoning_effort": "high"}
        await rig.turn([text("")], DONE, user=ASKED)
        question = rig.provider.accepted[0]
        assert question.pop("messages") and question.pop("max_tokens")
        assert question == private | {"model": SMALL_MODEL, "temperature": 0}


@pytest.mark.parametrize(
    ("model", "user", "extra"),
    [
        ("qwen3:32b", ASKED, {}),
        ("gpt-4.1", ASKED, {}),
        (SMALL_MODEL, "Hello!", {}),
        (SMALL_MODEL, f"{prose('log', 200)}\n\n{ASKED}", {}),
        (SMALL_MODEL, ASKED, {"tool_choice": "none"}),
        (SMALL_MODEL, ASKED, {"tool_choice": {"type": "function", "function": {"name": "billing_get_coupon"}}}),
    ],
    ids=["large", "closed", "small talk", "long", "no calls", "forced call"],
)
async def test_nothing_is_asked(model, user, extra):
    async with fitting(Chat(model)) as rig:
        rig.extra = extra
        await rig.turn(DONE, user=user)
        assert "tools" in rig.sent


async def test_nothing_is_asked_about_a_later_message():
    async with fitting(Chat(SMALL_MODEL)) as rig:
        await rig.turn(DONE, user="Hello!")
        await rig.turn(DONE, user="Create a coupon for billing")
        assert "billing_create_coupon" in picked(rig)


async def test_a_menu_asks_about_the_users_own_step_and_leaves_out_the_tool_of_the_step_before():
    async with fitting(Chat(SMALL_MODEL)) as rig:
        user = "Create a coupon for spring and check the coupon or invoice of last year"
        await rig.turn([text("billing: create coupon")], choosing_if_asked(rig, "billing get coupon"), user=user)
        menu = rig.provider.accepted[-2]["messages"][-1]["content"]
        assert menu.endswith("? check the coupon or invoice of last year") and "billing create coupon" not in menu
        assert picked(rig)[-1] == "billing_create_coupon" and "billing_get_coupon" in picked(rig)


async def test_a_message_of_one_clause_gets_one_tool_however_the_model_splits_it():
    async with fitting(Chat(SMALL_MODEL)) as rig:
        plan = [text("calendar: get meeting\nbilling: create refund")]
        await rig.turn(plan, choosing("billing create coupon"), DONE, user="Create a coupon for spring.")
        assert picked(rig) == ["billing_create_coupon"]


async def test_a_model_with_a_shell_is_told_to_look_up_first_in_every_later_request():
    async with fitting(Chat(SMALL_MODEL)) as rig:
        user = "Get the forecast for Oslo, and then create a meeting about it"
        plan = [text("weather: get forecast\ncalendar: create meeting")]
        await rig.turn(plan, [call("weather_get_forecast")], user=user)
        await rig.restart()
        await rig.turn([call("calendar_create_meeting")])
        assert rig.sent["messages"][1]["content"] == f"{user}\n\nFirst: Get the forecast for Oslo. Wait for the result."
        del rig.provider.accepted[0]
        assert rig.breaks() == []


@pytest.mark.parametrize(("tool", "is_reminded"), [("get coupon", True), ("create refund", False)])
async def test_a_reminder_may_lead_to_a_chosen_read_but_not_to_a_change_that_search_did_not_find(tool, is_reminded):
    async with fitting(Chat(SMALL_MODEL)) as rig:
        made = call(f"billing_{tool.replace(' ', '_')}")
        replies = [text(f"billing: {tool}")], choosing(f"billing {tool}"), [text("I'm unable to access that.")]
        calls = await rig.turn(*replies, *[[made]] * is_reminded, user="The invoice, please")
        assert picked(rig)[-1] == made[1] and calls == [made[1:]] * is_reminded


async def test_a_plain_question_gets_no_change_whatever_the_model_says():
    async with fitting(Chat(SMALL_MODEL)) as rig:
        rig.history = rig.api.user("What is the coupon for spring?")
        await rig.post([text("billing: delete coupon")], choosing_if_asked(rig, "billing delete coupon"))
        assert picked(rig) == ["billing_get_coupon"]


@pytest.mark.parametrize("tools", [TOOLS, TOOLS[1:]], ids=["shell", "no shell"])
async def test_a_change_that_was_chosen_for_a_step_that_needs_no_tool_is_not_asked_for(tools):
    async with fitting(Chat(SMALL_MODEL), tools=tools) as rig:
        plan = [text("billing: get coupon\nbilling: create coupon")]
        user = "Fetch the coupon for spring, then shorten it a little"
        await rig.turn(plan, [call("billing_get_coupon")], user=user)
        assert "billing_create_coupon" in picked(rig)
        _, reply = await rig.post([text("It gives a tenth off.")], [call("billing_create_coupon")])
        assert not read_reply(reply).calls


async def test_a_go_ahead_loads_the_change_that_was_only_discussed_though_the_model_chose_another_tool():
    async with fitting(Chat(SMALL_MODEL)) as rig:
        user = "Should I delete the coupon?"
        await rig.turn([text("billing: get coupon")], choosing("billing get coupon"), DONE, user=user)
        await rig.turn(DONE, user="Yes, go ahead")
        assert "billing_delete_coupon" in picked(rig)


async def test_a_retry_gets_the_same_request_and_no_questions():
    async with fitting(Chat(SMALL_MODEL)) as rig:
        rig.history = rig.api.user(ASKED)
        status, _ = await rig.post(PLAN, choosing("billing create coupon"), web.Response(status=429))
        await rig.turn(DONE)
        assert status == 429 and rig.provider.raw[2:] == [rig.provider.raw[2]] * 2


async def test_only_the_question_is_recorded_as_sent_if_the_client_hangs_up_during_it():
    async with fitting(Chat(SMALL_MODEL)) as rig:
        slow = HangUpOn(rig, lambda: posting.cancel())
        rig.history = rig.api.user(ASKED)
        posting = asyncio.create_task(rig.post(slow))
        await slow.recorded()
        assert [rig.kept[0].request.data] == rig.provider.raw
