"""An agent on a small local model with many tools: python fit_agent.py CONFIG "TASK".

Set OPENAI_BASE_URL to the model's server, and OPENAI_API_KEY to any word.
"""

import asyncio
import sys

from openai import AsyncOpenAI

from tooltare import Fit, Gateway

MAX_TURNS = 20


async def main(config: str, task: str) -> None:
    messages = [{"role": "user", "content": task}]
    with Fit("openai", ceiling=16384, config=config) as fit:
        async with AsyncOpenAI() as client, Gateway.from_config(config, mode="direct") as gateway:
            tools = await gateway.tools("openai")  # all of them: the model is sent the few that it needs
            for _ in range(MAX_TURNS):
                reply = await fit.acall(client.chat.completions.create, model="local", tools=tools, messages=messages)
                message = reply.choices[0].message
                if not message.tool_calls:
                    print(message.content)
                    return
                messages += [message, *[await gateway.dispatch(call) for call in message.tool_calls]]
    sys.exit(f"No answer after {MAX_TURNS} turns.")


asyncio.run(main(sys.argv[1], sys.argv[2]))
