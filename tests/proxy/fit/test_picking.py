import json

import pytest

from tests.proxy.fit.providers import Anthropic, Chat, Gemini, Responses
from tests.proxy.fit.rig import SCHEMA, TOOLS, call, find, fitting, text
from tooltare.proxy.fit.advice import ADVICE

DONE = [text("Done.")]


async def test_the_shell_the_winners_and_find_tools_are_sent_and_the_index_names_the_rest(api):
    async with fitting(api) as rig:
        await rig.turn(DONE, user="Create a coupon")
        assert rig.offered[:2] == ["bash", "find_tools"] and len(rig.offered) <= 5
        assert rig.offered[-1] == "billing_create_coupon"
        assert "weather, calendar, billing, garden, library" in json.dumps(rig.sent["tools"])
        assert rig.sent[api.messages_key] == json.loads(rig.posted)[api.messages_key]


@pytest.mark.parametrize(("answer", "is_offered"), [("Yes, go ahead", True), ("No, leave it", False)])
async def test_a_change_that_the_user_only_talks_about_is_offered_after_a_go_ahead(answer, is_offered):
    async with fitting(Chat()) as rig:
        await rig.turn([call("bash")], user="Should I delete the coupon?")
        await rig.turn(DONE)
        assert "billing_delete_coupon" not in rig.offered
        await rig.restart()
        await rig.turn(DONE, user=answer)
        assert ("billing_delete_coupon" in rig.offered) == is_offered


@pytest.mark.parametrize(("model", "is_found"), [("gpt-4.1", True), ("qwen3:32b", False)])
async def test_an_open_models_own_search_does_not_load_a_change_that_was_ruled_out(model, is_found):
    async with fitting(Chat(model)) as rig:
        await rig.turn([find("delete invoice")], [find("delete atlas"), call("bash")], user="How do I tidy up?")
        await rig.turn(DONE)
        assert [name in rig.offered for name in ("billing_delete_invoice", "library_delete_atlas")] == [is_found] * 2
        await rig.turn(DONE, user="Go ahead")
        assert "billing_delete_invoice" in rig.offered


@pytest.mark.parametrize("has_system_prompt", [True, False])
@pytest.mark.parametrize("kind", [Chat, Anthropic, Responses])
async def test_only_an_open_model_gets_a_line_of_advice_at_the_end_of_its_system_prompt(kind, has_system_prompt):
    for api, lines in ((kind("qwen3:32b"), 1), (kind(), 0)):
        async with fitting(api) as rig:
            rig.history = api.user("Create a coupon")
            body = rig.body()
            if not has_system_prompt:
                body = {key: value for key, value in body.items() if key not in ("system", "instructions")}
                body[api.messages_key] = rig.history
            await rig.post(DONE, body=body)
            before = "You are an agent.\\n\\n" if has_system_prompt else '"'
            assert json.dumps(rig.sent).count(before + ADVICE) == lines


async def test_only_an_open_model_is_shown_how_a_repositorys_name_is_split():
    optional = {"type": "object", "properties": {"owner": {}, "repo": {}}}
    fork = ("fork_repository", "Fork a repository.", optional | {"required": ["owner", "repo"]})
    forks = ("list_forks", "List the forks of a repository.", optional)  # the model would pass the example
    for api, is_shown in ((Chat("qwen3:32b"), True), (Chat(), False)):
        async with fitting(api, tools=[*TOOLS, fork, forks]) as rig:
            await rig.turn(DONE, user="Fork the repository acme/shop")
            assert "list_forks" in rig.offered
            shown = [tool["function"]["name"] for tool in rig.sent["tools"] if "octo" in json.dumps(tool)]
            assert shown == ["fork_repository"] * is_shown


@pytest.mark.parametrize(
    ("model", "words", "line"),
    [
        ("qwen3:32b", "Get the forecast, and then create a meeting about it", "First: Get the forecast."),
        ("gpt-4.1", "Get the forecast, and then create a meeting about it", None),
        ("qwen3:32b", "Get the forecast and get the invoice", None),
        ("qwen3:32b", "Create a coupon and create a meeting", None),
        ("qwen3:32b", "Get the forecast and run a shell command", None),
    ],
)
async def test_an_open_model_is_told_to_make_a_look_up_before_the_action_that_may_need_it(model, words, line):
    async with fitting(Chat(model)) as rig:
        await rig.turn([call("bash")], user=words)
        await rig.restart()
        await rig.turn([call("bash")])
        assert rig.sent["messages"][1]["content"] == (f"{words}\n\n{line} Wait for the result." if line else words)
        assert rig.breaks() == []


async def test_each_step_of_a_task_gets_its_tool():
    async with fitting(Chat()) as rig:
        await rig.turn(DONE, user="Get the rainfall forecast for the weather, then create a meeting about it.")
        assert {"weather_get_rainfall", "calendar_create_meeting"} <= set(rig.offered)


async def test_a_request_whose_tools_weigh_little_is_sent_byte_for_byte_and_so_is_its_reply(api, stream):
    async with fitting(api, stream=stream, tools=TOOLS[:8], ceiling=100_000) as rig:
        await rig.turn([call("bash")], user="Create a coupon")
        await rig.turn(DONE)
        assert rig.provider.raw[-1] == rig.posted and rig.kept[-1].reply.data == rig.received


async def test_tools_that_were_sent_stay_when_many_more_arrive():
    async with fitting(Chat(), tools=TOOLS[:8]) as rig:
        await rig.turn([call("bash")], user="Hello")
        rig.tools = TOOLS
        await rig.turn(DONE)
        assert rig.offered == [name for name, _, _ in TOOLS[:8]] + ["find_tools"]


async def test_kept_tools_are_named_by_server_or_as_the_client_spells_them():
    keep = ("garden.get_*", "library_delete_loan", "Agent")
    async with fitting(Chat(), tools=[*TOOLS, ("Agent", "Delegate.", SCHEMA)], fit={"keep": keep}) as rig:
        await rig.turn(DONE, user="Hello")
        kept = ["garden_get_seedling", "garden_get_compost", "garden_get_sprinkler", "library_delete_loan", "Agent"]
        assert rig.offered == ["bash", *kept, "find_tools"]


async def test_the_tool_that_ends_a_task_and_one_that_the_system_prompt_asks_for_are_sent():
    async with fitting(Chat(), tools=[*TOOLS, ("final_answer", "Give the result.", SCHEMA)]) as rig:
        rig.history = [{"role": "system", "content": "Always call calendar_get_holiday first."}]
        await rig.turn(DONE, user="Hello")
        assert {"final_answer", "calendar_get_holiday"} <= set(rig.offered)


NAME = "garden_delete_compost"


@pytest.mark.parametrize(
    ("api", "choice"),
    [
        (Chat, {"tool_choice": {"type": "function", "function": {"name": NAME}}}),
        (Chat, {"tool_choice": {"allowed_tools": {"tools": [{"type": "function", "function": {"name": NAME}}]}}}),
        (Anthropic, {"tool_choice": {"type": "tool", "name": NAME}}),
        (Responses, {"tool_choice": {"type": "allowed_tools", "tools": [{"type": "function", "name": NAME}]}}),
        (Gemini, {"toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": [NAME]}}}),
    ],
)
async def test_a_tool_that_tool_choice_names_is_sent(api, choice):
    async with fitting(api()) as rig:
        rig.extra = choice
        await rig.turn([call(NAME)], user="Get the forecast")
        assert NAME in rig.offered and choice.items() <= rig.sent.items()


async def test_an_agents_reminders_are_not_searched_and_small_talk_adds_no_tools():
    async with fitting(Chat()) as rig:
        await rig.turn(DONE, user="<system-reminder>\nDelete the compost.\n</system-reminder>\nGet the forecast")
        assert "weather_get_forecast" in rig.offered and not any("garden" in name for name in rig.offered)
        for words in ("Thanks, go on.", "Yes please", "Get the forecast for tomorrow too"):
            await rig.turn(DONE, user=words)
        assert rig.breaks() == []


async def test_a_model_that_loops_on_find_tools_loses_it_until_the_user_speaks_again(api, stream):
    async with fitting(api, stream=stream) as rig:
        assert await rig.turn(*[[find("xylophone")]] * 2, [call("bash")], user="Hello") == [("bash", {})]
        assert "find_tools" not in rig.offered
        await rig.turn([find("atlas")], DONE)  # it calls the tool all the same
        assert "library_get_atlas" not in rig.offered and b"find_tools" not in rig.received
        await rig.turn(DONE, user="Try again")
        assert "find_tools" in rig.offered and not rig.provider.refused


async def test_a_model_that_never_stops_searching_ends_its_turn_in_words(api, stream):
    async with fitting(api, stream=stream) as rig:
        assert await rig.turn(*[[find("xylophone")]] * 5, user="Hello") == []
        assert "could not find a tool" in rig.text and b"find_tools" not in rig.received


async def test_a_search_whose_arguments_were_cut_off_is_answered_and_sent_back_as_valid_json(stream):
    async with fitting(Chat(), stream=stream) as rig:
        await rig.turn([("call", "find_tools", '{"query": "atl')], DONE, user="Hello")
        assert "Give a query" in rig.api.last_result(rig.sent) and not rig.provider.refused


async def test_a_servers_name_loads_some_of_its_tools_and_names_the_others():
    async with fitting(Chat()) as rig:
        await rig.turn([find("Garden")], DONE, user="Hello")
        assert "garden_get_seedling" in rig.offered and "garden_delete_sprinkler" in rig.api.last_result(rig.sent)


async def test_a_clients_tool_named_find_tools_stays_its_own():
    async with fitting(Chat(), tools=[*TOOLS, ("find_tools", "Find garden tools.", SCHEMA)]) as rig:
        calls = await rig.turn([call("find_tools_2", query="atlas")], [find("spade")], user="Hello")
        assert calls == [("find_tools", {"query": "spade"})] and "library_get_atlas" in rig.offered


async def test_the_providers_own_tools_stay_and_the_cache_marker_moves_to_a_tool_that_is_sent():
    async with fitting(Anthropic()) as rig:
        tools = rig.body()["tools"]
        tools[-1]["cache_control"] = {"type": "ephemeral"}
        rig.extra = {"tools": [{"type": "web_search_20250305", "name": "web_search"}, *tools]}
        await rig.turn(DONE, user="Get the forecast")
        assert rig.offered[0] == "web_search" and "cache_control" in rig.sent["tools"][-1]


async def test_a_providers_tool_search_takes_the_place_of_find_tools():
    async with fitting(Anthropic()) as rig:
        search = {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}
        rig.extra = {"tools": [search, *rig.body()["tools"]]}
        await rig.turn(DONE, user="Get the forecast")
        assert "find_tools" not in rig.offered and len(rig.offered) < 6 and len(rig.sent["tools"]) == len(TOOLS) + 1
