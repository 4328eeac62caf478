"""Real sessions' sizes, sent through `fit` under a hard ceiling.

Each step becomes a message of as many tokens as it had. What `fit` sends is then counted here, apart from `fit`.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import msgspec

from benchmarks.kit.bench import Bench
from benchmarks.kit.catalogues import json_lines
from benchmarks.kit.figures import Figures, Table, Target
from tooltare.jsondata import JsonObject
from tooltare.models.model import model_named
from tooltare.proxy.fit.clearing import Window
from tooltare.proxy.fit.fitter import Fitter
from tooltare.settings import Settings

MODEL, PATH = "gpt-4o", "/v1/chat/completions"
BASE_TOKENS = 8000  # about what is left of a client's base prompt under `fit`
LEAST_FITTING = {65_536: 95, 32_768: 80}
MESSAGE_FRAME = 4
_TOOL = {"type": "function", "function": {"name": "run", "parameters": {"type": "object"}}}
_WORDS = [" the", " cat", " sat", " and", " ate", " his", " big", " red", " hat", " today"]  # a token each

type Steps = list[tuple[str, int]]


class Sent(msgspec.Struct):
    messages: list[msgspec.Raw]
    tools: msgspec.Raw


@dataclass
class Tally:
    fitting: int = 0  # sessions
    fitting_as_they_come: int = 0
    requests: int = 0
    breaks: int = 0
    over: int = 0  # requests that `fit` took to fit, and did not


async def run(bench: Bench) -> Figures:
    sessions = [row["steps"] for row in json_lines(bench.needs("sessions") / "shapes.jsonl")][:: bench.amount(1, 40)]
    rows, targets, faults = [], [], []
    for ceiling, least in LEAST_FITTING.items():
        tally = Tally()
        for steps in sessions:
            _replay(steps, Window(ceiling), tally)
        before, after = (100 * fitting / len(sessions) for fitting in (tally.fitting_as_they_come, tally.fitting))
        breaks = 100 * tally.breaks / tally.requests
        rows.append(
            [f"{ceiling:,}", f"{before:.0f}%", f"{after:.1f}%", f"{tally.requests:,}", f"{breaks:.1f}", str(tally.over)]
        )
        targets.append(Target(f"Real sessions that `fit` keeps within {ceiling:,} tokens", after, least, True, "%"))
        if ceiling == max(LEAST_FITTING):
            targets.append(Target("Prefix breaks in 100 of their requests", breaks, 6, unit=""))
        faults += [f"{tally.over} requests that `fit` took to fit in {ceiling:,} were over."] * bool(tally.over)
    columns = ["Ceiling", "Fit with no clearing", "Fit with `fit`", "Requests", "Breaks in 100", "Wrongly taken to fit"]
    caption = (
        f"{len(sessions)} sessions behind a base of {BASE_TOKENS:,} tokens, with an eighth of the window reserved."
    )
    return Figures([Table(caption, columns, rows)], targets, faults=faults)


def _replay(steps: Steps, window: Window, tally: Tally) -> None:
    count: Callable[[bytes], int] = cache(_tokens)
    last: list[bytes] = []
    tools, needed_clearing = b"", False
    with Fitter(Settings(), ceiling=window.ceiling, durable=False) as fitter:
        for messages in _requests(steps):
            needed_clearing |= sum(map(count, messages)) > window.room
            body = b'{"model":"%b","tools":[%b],"messages":[%b]}' % (MODEL.encode(), _raw(_TOOL), b",".join(messages))
            turn = fitter.begin(body, PATH)
            sent = msgspec.json.decode(turn.body, type=Sent)
            now = list(map(bytes, sent.messages))
            tokens = sum(map(count, now)) + model_named(MODEL).count(bytes(sent.tools).decode())
            tally.requests += 1
            tally.breaks += bool(last) and (now[: len(last)] != last or bytes(sent.tools) != tools)
            tally.over += tokens > window.room >= (turn.tokens or 0)
            if tokens > window.room:
                return
            last, tools = now, bytes(sent.tools)
            turn.answered(_raw({"choices": [], "usage": {"prompt_tokens": tokens}}))
    tally.fitting += 1
    tally.fitting_as_they_come += not needed_clearing


def _requests(steps: Steps) -> Iterator[list[bytes]]:
    """The messages of each request. A `request` step stands before the reply that it brought."""
    messages = [_raw({"role": "system", "content": _text(BASE_TOKENS)})]
    waiting: list[str] = []
    for number, (kind, tokens) in enumerate(steps):
        if kind == "request":
            yield messages
        elif kind in ("user", "say"):
            messages.append(_raw({"role": "user" if kind == "user" else "assistant", "content": _text(tokens)}))
        elif kind == "call":
            waiting.append(f"call_{number}")
            function = {"name": "run", "arguments": json.dumps({"text": _text(max(tokens - 4, 0))})}
            messages.append(_raw({"role": "assistant", "tool_calls": [{"id": waiting[-1], "function": function}]}))
        else:
            call_id = waiting.pop(0) if waiting else ""
            messages.append(_raw({"role": "tool", "tool_call_id": call_id, "content": _text(tokens)}))


def _text(tokens: int) -> str:
    return "".join(_WORDS) * (tokens // len(_WORDS)) + "".join(_WORDS[: tokens % len(_WORDS)])


def _raw(value: JsonObject) -> bytes:
    return msgspec.json.encode(value)


def _tokens(raw: bytes) -> int:
    message = json.loads(raw)
    calls = [call["function"]["name"] + call["function"]["arguments"] for call in message.get("tool_calls", [])]
    return MESSAGE_FRAME + sum(map(model_named(MODEL).count, [message.get("content", ""), *calls]))
