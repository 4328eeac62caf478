"""An agent on the OpenAI SDK's Responses API: python openai_agent.py CONFIG "TASK"."""

import asyncio
import sys

from openai import AsyncOpenAI

from tooltare import Gateway

MAX_TURNS = 20


async def main(config: str, task: str) -> None:
    items = [{"role": "user", "content": task}]
    async with AsyncOpenAI() as client, Gateway.from_config(config) as gateway:
        tools = await gateway.tools("openai-responses")
        for _ in range(MAX_TURNS):
            reply = await client.responses.create(model="gpt-5", tools=tools, input=items)
            calls = [item for item in reply.output if item.type == "function_call"]
            if not calls:
                print(reply.output_text)
                return
            items += [*reply.output, *[await gateway.dispatch(call) for call in calls]]
    sys.exit(f"No answer after {MAX_TURNS} turns.")


asyncio.run(main(sys.argv[1], sys.argv[2]))
