"""The demo's step for `fit`: an agent loop on the Python API, with a scripted stand-in for a small model."""

import json
from pathlib import Path
from typing import Any

from rich.console import Console

from tooltare.api.fit import Fit
from tooltare.api.gateway import Gateway
from tooltare.jsondata import JsonObject
from tooltare.measure.itemise import itemise
from tooltare.report.terminal import plain
from tooltare.text import plural

MODEL, CEILING = "qwen3-4b", 8192
TASK = "Read the meeting transcript."
# What the stand-in says when fit asks it for the task's operations, and then for a tool from a menu.
ANSWERS = ("documents: read document", "A")
# What it then does, a step for each request.
CALLS = (
    ("documents__read_document", {"document_id": "transcript"}),
    ("find_tools", {"query": "send a chat message"}),
    ("chat__post_message", {"channel": "sales", "text": "The renewal needs a date."}),
)


async def show_fit(config: Path, out: Console) -> None:
    """Print what each request weighs as the agent wrote it, and as the model got it."""
    answers, steps = list(ANSWERS), list(CALLS)
    messages: list[JsonObject] = [{"role": "user", "content": TASK}]

    async def model(**sent: Any) -> JsonObject:
        if "tools" not in sent:
            out.print(plain(f"  fit asks what the task needs, in {itemise(sent).total_tokens:,} tokens: {answers[0]}"))
            return {"choices": [{"message": {"role": "assistant", "content": answers.pop(0)}}]}
        names = [tool["function"]["name"] for tool in sent["tools"]]
        before, after = itemise(request), itemise(sent)
        out.print(plain(f"\n  The model gets {plural(len(names), 'tool')}: {', '.join(names)}"))
        figures = f"{after.total_tokens:,} tokens, of the {before.total_tokens:,} that the agent sent"
        out.print(plain(f"  {figures} ({after.basis}).", "bold"))
        if not steps:
            return {"choices": [{"message": {"role": "assistant", "content": "Done."}}]}
        name, arguments = steps.pop(0)
        out.print(plain(f"> {name} {json.dumps(arguments)}", "cyan"), soft_wrap=True)
        call = {"id": name, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        return {"choices": [{"message": {"role": "assistant", "tool_calls": [call]}, "finish_reason": "tool_calls"}]}

    with Fit("openai", ceiling=CEILING, config=config) as fit:
        async with Gateway.from_config(config, mode="direct") as servers:
            request: JsonObject = {"model": MODEL, "tools": await servers.tools("openai"), "messages": messages}
            tools = plural(len(request["tools"]), "tool")
            out.print(plain(f"An agent with {tools} and a window of {CEILING:,} tokens is told: {TASK}"))
            out.print("A script stands in for its model.")
            while calls := (reply := (await fit.acall(model, **request))["choices"][0]["message"]).get("tool_calls"):
                messages += [reply, *[await servers.dispatch(call) for call in calls]]
    out.print(
        "\nfit answered the search itself, and cut the transcript to the window. The model can read the rest back."
    )
