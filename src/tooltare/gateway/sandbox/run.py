"""The gateway's side of one run of a script, from sending it to a worker to the result that the model gets."""

import asyncio
import re
from dataclasses import dataclass
from typing import Literal

import msgspec

from tooltare.errors import WorkerLostError
from tooltare.gateway.protocol.result import ToolResult
from tooltare.gateway.sandbox import check, failure, messages
from tooltare.gateway.sandbox.calls import CallTool, Received, ScriptCalls, list_writes
from tooltare.gateway.sandbox.worker_process import WorkerProcess
from tooltare.settings import ScriptSettings
from tooltare.tools.catalog import Catalog
from tooltare.tools.tool import Risk

# The worker keeps the script's time. This much more covers its start on a slow disk; past that, it has hung.
SILENCE_SECONDS = 60
FLOOD_SAMPLE_CHARS = 1000
SILENT = "The script ran and printed nothing."

_events = msgspec.json.Decoder(list[messages.GuestEvent]).decode


@dataclass(frozen=True)
class ScriptOutcome:
    result: ToolResult  # neither masked nor shortened
    failure: Literal["refused", "failed"] | None = None  # a refused script called no tool
    received: tuple[Received, ...] = ()  # the last good results, oldest first
    unknown: messages.ToolUse | None = None  # the call to a tool that does not exist, if that is why it failed


class _RefusedError(Exception):
    pass


class _FailedError(Exception):
    pass


class ScriptRun:
    """Sends one script to a worker, serves its tool calls, and builds the result that the model gets."""

    def __init__(
        self, worker: WorkerProcess, settings: ScriptSettings, catalog: Catalog, ceiling: Risk, gate: CallTool
    ):
        self.worker_is_free = False
        self.calls = ScriptCalls(catalog, ceiling, gate, settings.max_concurrent_calls, worker.send)
        self._worker = worker
        self._settings = settings
        self._catalog = catalog
        self._ceiling = ceiling
        self._stdout: list[str] = []
        self._stderr: list[str] = []
        self._planned = False
        self._code = ""
        self._uses: list[messages.ToolUse] = []
        self._faults: list[tuple[int, str]] = []
        self._call_count = 0
        self._last: messages.Finished | messages.Raised | None = None

    async def outcome(self, job: messages.RunScript) -> ScriptOutcome:
        try:
            self._code = job.code
            self._worker.send(job)
            result = self._result(job.code, await self._follow())
            assert isinstance(self._last, messages.Finished)
            notes = failure.background_jobs(job.code, self._last.cut_off, self._last.failed_jobs)
            unseen = await self.calls.settle(failed=False)
            if notes and self.calls.writes:
                notes.append(list_writes(failure.WRITES_SO_FAR, self.calls.writes))
            elif unseen:
                notes.append(list_writes("The script did not see how these writes ended:", unseen))
            return ScriptOutcome(result.with_note("\n".join(notes)), received=tuple(self.calls.recent))
        except _RefusedError as refusal:
            return ScriptOutcome(ToolResult.saying(str(refusal), is_error=True), "refused", unknown=self._unknown())
        except _FailedError as error:
            if not self.worker_is_free:
                self._worker.dismiss()
            await self.calls.settle(failed=True)
            progress = failure.progress(self.calls, "".join(self._stdout + self._stderr))
            result = ToolResult.saying("\n".join([str(error), *progress]), is_error=True)
            return ScriptOutcome(result, "failed", tuple(self.calls.recent), self._unknown())
        finally:
            self.calls.abandon()

    def _unknown(self) -> messages.ToolUse | None:
        uses = [use for use in self._uses if use.tool not in self._catalog.by_id]
        if not isinstance(self._last, messages.Raised):
            return next((use for use in uses if use.certain), None)
        name = self._last.tool
        if undefined := re.match(r"NameError: name '(\w+)'", self._last.text):
            name = undefined[1] if re.search(rf"await\s+{undefined[1]}\(", self._code) else ""
        if not name or name in self._catalog.by_id:
            return None
        return next((use for use in uses if use.tool == name), messages.ToolUse(0, name, certain=False))

    async def _follow(self) -> messages.ScriptEnd:
        while True:
            report = await self._next_report()
            self._stdout.append(report.stdout)
            self._stderr.append(report.stderr)
            self.worker_is_free = report.ending is not None and report.ending.cause == "done"
            try:
                events = _events(report.events)
            except (msgspec.DecodeError, RecursionError) as error:
                raise _stopped(f"It sent something that can't be read ({error}).") from error
            for event in events:
                self._handle(event, len(report.events) // len(events))
            if report.ending:
                return report.ending

    async def _next_report(self) -> messages.WorkerOutput:
        receiving = asyncio.ensure_future(self._worker.receive())
        try:
            while not receiving.done():
                was_busy = self.calls.busy
                await asyncio.wait([receiving], timeout=self._settings.timeout + SILENCE_SECONDS)
                if not (receiving.done() or was_busy):
                    raise _stopped("Its worker process no longer answers.")
            return receiving.result()
        except WorkerLostError as error:
            guess = "" if error.said else f" {failure.CRASH_CAUSE}"
            raise _stopped(f"Its worker process ended ({error}).{guess}") from error
        finally:
            receiving.cancel()

    def _handle(self, event: messages.GuestEvent, chars: int) -> None:
        match event:
            case messages.Planned(uses):
                self._faults += check.faults(uses, self._catalog, self._ceiling)
                self._planned, self._uses = True, uses
                if uses:
                    self._worker.send(messages.Verdict(may_run=not self._faults))
            case messages.CallRequest():
                self._planned = True
                self._call_count += 1
                if self._call_count > (limit := self._settings.max_calls):
                    raise _stopped(f"It passed the limit of {limit:,} calls (scripts.max_calls). Split the work.")
                if self.calls.held_chars + chars > self._settings.memory_mb * 2**20:
                    raise _stopped(failure.out_of_memory(self._settings))
                self.calls.start(event, chars)
            case messages.CancelRequest(number):
                self.calls.cancel(number)
            case messages.Finished() | messages.Raised():
                self._last = event

    def _result(self, code: str, ending: messages.ScriptEnd) -> ToolResult:
        last = self._last
        if self._faults and not self._call_count:
            raise _RefusedError(failure.refusal(code, self._faults))
        if ending.cause != "done" or last is None:
            raise self._cut_short(ending)
        if isinstance(last, messages.Raised) and not self._planned:
            raise _RefusedError(failure.unreadable(code, last))
        own_text = last.text if isinstance(last, messages.Raised) else last.value
        if sum(map(len, [own_text, *self._stdout, *self._stderr])) > self._settings.max_output_chars:
            raise self._cut_short(messages.ScriptEnd("output"))
        if isinstance(last, messages.Raised):
            cause = failure.exception(code, last, self._catalog, self._settings)
            raise _FailedError("\n".join([cause, *failure.background_jobs(code, last.cut_off)]))
        printed = "".join(self._stdout)
        gap = "\n" if printed and last.value and not printed.endswith("\n") else ""
        texts = filter(None, [printed + gap + last.value, "".join(self._stderr)])
        blocks = [*({"type": "text", "text": text} for text in texts), *last.media]
        return ToolResult.of({"content": blocks}) if blocks else ToolResult.saying(SILENT)

    def _cut_short(self, ending: messages.ScriptEnd) -> _FailedError:
        if ending.cause == "output":
            first_lines = "".join(self._stdout + self._stderr)[:FLOOD_SAMPLE_CHARS].rpartition("\n")[0]
            self._stdout, self._stderr = [first_lines and f"{first_lines}\n..."], []
        return _stopped(failure.cut_short(ending, self._settings))


def _stopped(cause: str) -> _FailedError:
    return _FailedError(f"The script was stopped. {cause}")
