"""CPython in WebAssembly. No other module knows the library that provides it."""

import json
import os
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import NoReturn

import eryx

from tooltare.errors import EngineError
from tooltare.files import private_dir

# In the order in which they import each other.
GUEST_MODULES = ("__init__", "library", "numbers", "loop", "output", "servers", "analysis", "rewrite", "main")
MAX_MEMORY_MB = 4095  # all that 32-bit WebAssembly can address

_HALTED = "the script has finished"
_COMPILE = """
import binascii, json, marshal
sources = json.loads({sources!r})
modules = [(name, compile(source, name, "exec")) for name, source in sources.items()]
result = binascii.b2a_base64(marshal.dumps(modules)).decode()
"""
# The library parses a callback's answer, writes it out and parses it again. Taking it at the first step saves a third
# of the time that a large result needs to get in. Only one callback is ever awaited at a time.
_START = """
import _eryx, binascii, json, marshal, sys, types
fetch, answers = _eryx.promise_get_result_, []

def take_answer(promise):
    answer = json.loads(fetch(promise))
    answers.append(answer.pop("value", None))
    return json.dumps(answer)

def parsed_once(callback):
    async def call(**arguments):
        immediate = await callback(**arguments)
        return answers.pop() if answers else immediate
    return call

_eryx.promise_get_result_ = take_answer
for name, code in marshal.loads(binascii.a2b_base64(await parsed_once(bytecode)())):
    module = types.ModuleType(f"_guest.{name}".removesuffix(".__init__"))
    module.__package__ = "_guest"
    sys.modules[module.__name__] = module
    exec(code, vars(module))
await module.main(parsed_once(exchange), finish)
"""


class Engine:
    """Starts WebAssembly interpreters that have the guest modules loaded."""

    def __init__(self, memory_mb: int, cache: Path) -> None:
        # It unpacks itself into the temporary folder, and would reuse another version's standard library there.
        os.environ.update(dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(private_dir(cache / eryx.__version__))))
        # Time and calls are limited elsewhere, since this library would count the wait for a tool as computing.
        self._limits = eryx.ResourceLimits.unlimited()
        self._limits.max_memory_bytes = min(memory_mb, MAX_MEMORY_MB) * 2**20
        folder = resources.files("tooltare.gateway.sandbox.guest")
        sources = {name: (folder / f"{name}.py").read_text("utf-8") for name in GUEST_MODULES}
        try:
            self._bytecode = eryx.Sandbox().execute(_COMPILE.format(sources=json.dumps(sources))).result
        except eryx.InitializationError as error:
            raise SystemExit(f"the interpreter did not load: {error}. Check that {cache} has 60 MB free") from error

    def run(
        self,
        exchange: Callable[..., object],
        finish: Callable[[str, int], None],
        on_stdout: Callable[[bytes], None],
        on_stderr: Callable[[bytes], None],
    ) -> None:
        """Start a fresh interpreter, which takes one script through `exchange`. It is halted after `finish`."""

        def finish_and_halt(events: str, printed_chars: int) -> NoReturn:
            finish(events, printed_chars)
            raise eryx.SuspendCallback(_HALTED)

        callbacks: list[eryx._eryx.CallbackDict] = [
            {"name": "bytecode", "fn": lambda: self._bytecode},
            {"name": "exchange", "fn": exchange},
            {"name": "finish", "fn": finish_and_halt},
        ]
        try:
            eryx.Sandbox(
                resource_limits=self._limits, callbacks=callbacks, on_stdout=on_stdout, on_stderr=on_stderr
            ).execute(_START)
        except eryx.EryxError as error:
            if not str(error).endswith(_HALTED):
                raise EngineError(str(error)) from error
