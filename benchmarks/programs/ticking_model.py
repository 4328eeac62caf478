"""A model's endpoint that streams a few events at a steady pace, and then the digest of what it was sent.

ticking_model.py PORT
"""

import asyncio
import hashlib
import sys

from aiohttp import web

EVENTS = 5
EVENT_SECONDS = 0.005


async def answer(request: web.Request) -> web.StreamResponse:
    body = await request.read()
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for _ in range(EVENTS):
        await response.write(b'data: {"type": "ping"}\n')
        await asyncio.sleep(EVENT_SECONDS)
    await response.write(hashlib.sha256(body).digest())
    return response


if __name__ == "__main__":
    application = web.Application(client_max_size=2**26)
    application.router.add_post("/v1/messages", answer)
    web.run_app(application, host="127.0.0.1", port=int(sys.argv[1]), print=None)
