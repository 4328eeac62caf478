"""One request of a client, through its hidden rounds, to the reply that the client gets."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import msgspec

from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, as_object, as_objects, as_string
from tooltare.models.failures import Overflow, overflow_of
from tooltare.models.fields import error_of
from tooltare.models.prompt import ToolCall
from tooltare.models.reply import read_reply, reply_of
from tooltare.proxy.fit.apis import dialect_for
from tooltare.proxy.fit.apis.anthropic import BINDING_ERROR
from tooltare.proxy.fit.conversation import Conversation, Outgoing
from tooltare.proxy.fit.questions import Questions, Response
from tooltare.proxy.fit.reminder import Reminder
from tooltare.proxy.fit.stream import ReplyStream, parsed
from tooltare.text import summary

if TYPE_CHECKING:
    from tooltare.proxy.fit.fitter import Fitter

logger = logging.getLogger(__name__)

# With these a server says that it did not take a request, so it can't have answered it.
REFUSALS = (400, 404, 415, 422)
MAX_OVERFLOWS = 2
GAVE_UP = "I could not find a tool for this."


class Turn:
    """While there is a `question`, send it and hand its whole reply to `told`, or nothing if the request failed.

    Then send `body`, with `betas` added to the `anthropic-beta` header, and hand the server's reply to one of these:

    - `refused`, for an error. If it returns True, send `body` again. Otherwise pass the error on.
    - `answered`, for a whole reply. It returns the client's reply, or None to have `body` sent again.
    - `feed` and then `end_of_stream`, for a stream of events. Both return bytes for the client, but `end_of_stream`
      returns None to have `body` sent again.

    While `reminding`, read the reply whole and ask `takes`. If it is taken, hand it in as above. If it is not, or the
    request failed, the reply before it stands, and `first_reply` returns what the client still lacks of that.

    No method raises: after an error of ours, `body` is the request as it came.
    """

    def __init__(self, fitter: "Fitter", body: bytes, path: str, key: str, betas: str) -> None:
        self._fitter = fitter
        self._original = self._out = Outgoing(body)
        self._conversation: Conversation | None = None
        self._stream: ReplyStream | None = None
        self._overflows = 0
        self._refusal = ""  # of our rewrite, while the original is tried
        self._called_own = self._only_own = False  # in the latest round
        self._reminder: Reminder | None = None
        self._first_reply: bytes | None = None  # the one before the reminder, unless it was streamed
        self._written: ToolCall | None = None  # the call that the last reply has only as text
        self._asked_again = False
        self._questions: Questions | None = None
        self.question: bytes | None = None
        self._unsent = b""  # a round's last event, if no blank line followed it
        if dialect := dialect_for(path):
            with self._failing_open():
                self._conversation = Conversation(fitter, fitter.reader.read(dialect, body, path), key, betas)
                self._stream = ReplyStream(dialect)
                self._next_round()
                self._questions = self._conversation.questions()
                self._next_question(None)

    @property
    def body(self) -> bytes:
        return self._out.body

    @property
    def betas(self) -> tuple[str, ...]:
        return self._out.betas

    @property
    def rewritten(self) -> bool:
        return self._out.body is not self._original.body

    @property
    def edits_reply(self) -> bool:
        """False if the reply will reach the client as it is, so that it may be passed on before it is handed in."""
        return bool(self._out.own_names or self._out.may_remind or self._asked_again)

    @property
    def reminding(self) -> bool:
        return self._reminder is not None

    @property
    def ceiling(self) -> int | None:
        window = self._conversation.window if self._conversation else None
        return window.ceiling if window else None

    @property
    def tokens(self) -> int | None:
        """The estimated input of `body`, where the ceiling is near enough for it to have been counted."""
        return self._out.tokens or None

    @property
    def complete(self) -> bool:
        """The stream has had its last event, though its connection may still be open."""
        return bool(self._stream and self._stream.complete)

    def told(self, data: bytes) -> None:
        assert self._conversation
        with self._failing_open():
            logprobs = self._conversation.request.dialect.first_logprobs(as_object(parsed(data)))
            self._next_question(Response(read_reply(data).text, logprobs))

    def refused(self, status: int, data: bytes) -> bool:
        conversation, text, before = self._conversation, data.decode(errors="replace"), self._out
        if conversation is None:
            return False
        with self._failing_open():
            if overflow := overflow_of(text) or (Overflow(None, None) if status == 413 else None):
                return self._make_room(conversation, overflow)
            plain = bool(self._refusal) or conversation.state.stopped
            if status == 400 and BINDING_ERROR.search(text) and conversation.drop_stale_thinking(as_it_came=plain):
                self._next_round(as_it_came=plain)
                return True
            if self._refusal or not before.is_fitted:
                return False  # the request as it came fails too, so the rewrite was not at fault
            cause = summary(error_of(as_object(parsed(data))) or text, 200)
            if status in REFUSALS:
                self._refusal = f"the server refused it with {status} ({cause})"
                self._next_round(as_it_came=True)
                return True
            if status == 500 and conversation.failed_before():
                # Local servers answer 500 to what their template can't take. The client's next try goes as it came.
                self._stop(f"the server failed on it twice ({cause})")
            return False
        return before.is_fitted and status in REFUSALS

    def takes(self, data: bytes) -> bool:
        assert self._reminder and self._stream
        with self._failing_open():
            trial = ReplyStream(self._stream.dialect)
            trial.feed(data + b"\n\n")
            if (trial.ended or not trial.events) and self._reminder.takes(read_reply(data)):
                self._reminder = None
                self._stream.start_round(self._out.own_names)
        return not self.reminding

    def first_reply(self) -> bytes:
        assert self._stream
        return self._first_reply or self._unsent + self._stream.close("")

    def answered(self, data: bytes) -> bytes | None:
        self._first_reply = data
        with self._failing_open():
            if self._conversation is None or (value := parsed(data)) is None:
                return data
            dialect, own = self._conversation.request.dialect, self._out.own_names
            if isinstance(value, list):  # Gemini's stream, when it is not asked for as events
                return self._answered_list(as_objects(value), data)
            note = self._end_round([value], streamed=False, ended=True)
            if note is None:
                return None
            if self._written:
                return msgspec.json.encode(dialect.with_call(value, self._written))
            return msgspec.json.encode(dialect.without_own_calls(value, own, note)) if self._called_own else data
        return None if self._ask_as_it_came() else data

    def feed(self, chunk: bytes) -> bytes:
        if self._stream is None:
            return chunk
        try:
            forward, self._unsent = self._unsent + self._stream.feed(chunk), b""  # a stream must not wait for the lock
        except Exception as error:
            with self._fitter.lock:
                self._fail_open(error)
            self._stream = None
            return chunk
        return forward if self.edits_reply else chunk

    def end_of_stream(self) -> bytes | None:
        if (stream := self._stream) is None:
            return b""
        edits, rest = self.edits_reply, b""
        with self._failing_open():
            rest = stream.feed(b"\n\n")
            note = self._end_round(stream.events, streamed=True, ended=stream.ended)
            if note is None:
                self._unsent = rest
                return None
            if self._written:
                stream.add_call(self._written)
            return rest + stream.close(note) if edits else b""
        if self._ask_as_it_came():
            return None
        return rest + stream.close("") if edits else b""

    def stream_error(self, status: int, data: bytes) -> bytes:
        """The event that passes on an error of a later round, once the client's stream is open."""
        error = as_object(parsed(data)).get("error")
        error = as_object(error) or {"message": as_string(error) or data.decode(errors="replace"), "code": status}
        return self._stream.error(error) if self._stream else b""

    def _answered_list(self, events: list[JsonObject], data: bytes) -> bytes | None:
        assert self._stream
        splicer = self._stream.dialect.splicer()
        splicer.start_round(self._out.own_names)
        shown = [forwarded for event in events for forwarded in splicer.feed(event)]
        note = self._end_round(events, streamed=False, ended=splicer.ended)
        if note is None:
            return None
        return msgspec.json.encode(shown + splicer.close(note)) if self._called_own else data

    def _end_round(self, events: list[JsonObject], *, streamed: bool, ended: bool) -> str | None:
        """None if another round follows. Otherwise the text to add to the reply, which is nearly always none."""
        conversation, reply, own_names = self._conversation, reply_of(events), self._out.own_names
        assert conversation
        said = conversation.request.dialect.said(events, streamed=streamed) if reply.calls and own_names else []
        slots = (slot for message in said for slot in conversation.request.dialect.slots(message))
        own = [slot.tool in own_names for slot in slots if slot.kind == "call"]
        self._called_own, self._only_own = any(own), any(own) and all(own)
        if self._refusal:
            self._stop(self._refusal)
        note = ""
        conversation.learn(reply, self._out)
        if self._called_own and ended and not reply.error:
            match conversation.answer_own_calls(said, own_names, streamed=streamed):
                case "again":
                    self._asked_again = True
                    self._next_round()
                    return None
                case "exhausted":
                    note = GAVE_UP
        conversation.finish(reply, events)
        may_remind = self._out.may_remind and ended and not (reply.calls or reply.error)
        self._written = conversation.written_call(reply) if may_remind else None
        if may_remind and not self._written and (found := conversation.reminder(reply, self._out)):
            (self._reminder, self._out), self._asked_again = found, True
            return None
        return note

    def _make_room(self, conversation: Conversation, overflow: Overflow) -> bool:
        """Our count was too low, or the window is smaller than was known. A refused request was not answered."""
        before = self._out
        if self._refusal or self._overflows == MAX_OVERFLOWS or not conversation.note_overflow(overflow, before):
            return False
        self._overflows += 1
        self._next_round()
        if self._out.body != before.body and self._out.fits:
            return True
        self._out = before
        return False

    def _next_question(self, response: Response | None) -> None:
        assert self._conversation
        if (questions := self._questions) is None:
            return
        try:
            self.question = self._conversation.question_body(questions.send(response) if response else next(questions))
        except StopIteration as end:
            self.question = None
            if end.value:
                self._conversation.pick_again(end.value)
                self._next_round()

    def _next_round(self, *, as_it_came: bool = False) -> None:
        assert self._conversation and self._stream
        self._out = self._conversation.as_it_came() if as_it_came else self._conversation.outgoing()
        self._stream.start_round(self._out.own_names, holds_end=self._out.may_remind)

    def _stop(self, cause: str) -> None:
        assert self._conversation
        self._refusal = ""
        self._conversation.stop()
        self._fitter.say(f"fit stopped rewriting one conversation, because {cause}. Its requests go as they come.")

    @contextmanager
    def _failing_open(self) -> Iterator[None]:
        with self._fitter.lock:
            try:
                yield
            except Exception as error:  # an optimisation must never stop the agent
                self._fail_open(error)

    def _fail_open(self, error: Exception) -> None:
        logger.debug("fit failed", exc_info=error)
        cause = f"of an error in tooltare ({type(error).__name__})"
        if isinstance(error, TooltareError):
            cause = summary(str(error), 200)
        elif self._conversation is None:
            cause = "its shape is not known"
        self._out, self.question = self._original, None
        if self._conversation is None:
            self._fitter.say_once(f"fit sent a request as it came, because {cause}.")
        elif not self._conversation.state.stopped:
            self._stop(cause)

    def _ask_as_it_came(self) -> bool:
        """After an error of ours, a reply that only called an own tool is no answer, so the original is still due."""
        if not (self._only_own and self._stream):
            return False
        self._called_own = self._only_own = False
        self._asked_again = True
        self._stream.start_round(())
        return True
