"""An agent on the Anthropic SDK: python anthropic_agent.py CONFIG "TASK" [--defer]"""

import asyncio
import sys

from anthropic import AsyncAnthropic

from tooltare import Gateway

MAX_TURNS = 20


async def main(config: str, task: str, defer_loading: bool) -> None:
    messages = [{"role": "user", "content": task}]
    async with AsyncAnthropic() as client, Gateway.from_config(config, defer_loading=defer_loading) as gateway:
        tools = await gateway.tools("anthropic")
        for _ in range(MAX_TURNS):
            reply = await client.messages.create(
                model="claude-sonnet-4-6", max_tokens=4096, tools=tools, messages=messages
            )
            calls = [block for block in reply.content if block.type == "tool_use"]
            if not calls:
                print("".join(block.text for block in reply.content if block.type == "text"))
                return
            messages.append({"role": "assistant", "content": reply.content})
            messages.append({"role": "user", "content": [await gateway.dispatch(call) for call in calls]})
    sys.exit(f"No answer after {MAX_TURNS} turns.")


asyncio.run(main(sys.argv[1], sys.argv[2], "--defer" in sys.argv))
