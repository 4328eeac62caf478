"""Starting a real client against an endpoint that answers by itself, to see what it sends."""

import asyncio
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tooltare.clients.base import Client
from tooltare.clients.launch.builder import Launch
from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject
from tooltare.launch.launcher import client_of, dry_run_launch
from tooltare.launch.process import ExitInfo, program_path, run_headless
from tooltare.proxy.dry_endpoint import CapturedRequest, DryEndpoint, main_request

# Clients wait for their servers, and a first `npx` or `uvx` start downloads one.
TIMEOUT_SECONDS = 180

type Say = Callable[[str], None]


@dataclass(frozen=True)
class DryRun:
    """What a client sent in a dry run."""

    body: JsonObject  # of the main request
    path: str  # some APIs name the model here
    client: Client | None
    servers: tuple[str, ...]  # the names of the client's MCP entries
    notes: tuple[str, ...]  # what was left out, or could not be cut
    lane: str | None = None  # the one that really applied


def dry_run(
    command: Sequence[str], *, lane: str | None = None, config: Path | None = None, say: Say = lambda _: None
) -> DryRun:
    """The first request of a headless session. No model is called, and the session leaves no transcript."""
    program_path(command[0])
    client, endpoint = client_of(command), DryEndpoint()
    with endpoint, dry_run_launch(command, endpoint.url, lane=lane, config=config) as (launch, servers):
        title = (client.title if client else command[0]) + (f" with the lane {lane}" if lane else "")
        say(f"Starting {title} against a local endpoint. Your own hooks and servers will run.")
        # A warning about an unknown command is of use only before it runs.
        for note in () if client else launch.notes:
            say(note)
        request = first_turn(launch, endpoint)
    body = _with_real_paths(request.body, launch.stand_ins)
    return DryRun(body, request.path, client, tuple(servers), launch.notes if client else (), launch.lane)


def first_turn(launch: Launch, endpoint: DryEndpoint) -> CapturedRequest:
    """Run the launch to its end. A client that sends nothing may still exit 0, having called its real model."""

    async def run() -> ExitInfo:
        async with endpoint.serving():
            return await run_headless(launch, endpoint.answered, TIMEOUT_SECONDS)

    exit_info = asyncio.run(run())
    if request := main_request(endpoint.requests):
        return request
    if endpoint.strays:
        raise TooltareError(f"{launch.command[0]} posted to {endpoint.strays[0]}, an API that tooltare can't read.")
    how = f"was stopped after {TIMEOUT_SECONDS} s" if exit_info.code is None else f"exited with code {exit_info.code}"
    tail = exit_info.last_words
    raise TooltareError(
        f"No request reached the local endpoint, so the real model may have been called. {launch.command[0]} {how}"
        + (f" and last said: {tail}" if tail else " and printed nothing. Check where its base URL is set.")
    )


def _with_real_paths(body: JsonObject, stand_ins: Mapping[str, str]) -> JsonObject:
    """Put the paths of the user's own files where the request names their temporary copies."""
    text = json.dumps(body)
    for temporary, real in stand_ins.items():
        text = text.replace(json.dumps(temporary)[1:-1], json.dumps(real)[1:-1])
    return dict(json.loads(text))
