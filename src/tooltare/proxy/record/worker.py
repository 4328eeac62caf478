"""The process that itemises. It reads the origin and then exchanges on stdin, and answers each with a note."""

import time

from msgspec.structs import replace

from tooltare.errors import TooltareError
from tooltare.processes import workers
from tooltare.proxy.record.exchange import CapturedExchange, Origin, WorkerNote
from tooltare.proxy.record.retention import DAY_SECONDS, expire
from tooltare.proxy.record.writer import TurnWriter
from tooltare.store.turns import RecordedTurn

# Names come from the request, and may be of any length.
NOTE_CHARS = 500
FAILURES = {
    "overflow": "too long for the window{window}",
    "cut": "cut by the server to fit its window{window}",
    "call_as_text": "the model's tool call was left as text",
}


def main() -> None:
    incoming, outgoing = workers.take_pipes()
    origin: Origin = next(workers.read_frames(incoming, Origin))
    writer, expired = TurnWriter(origin), 0.0
    for exchange in workers.read_frames(incoming, CapturedExchange):
        try:
            if time.time() - expired > DAY_SECONDS:
                expired = time.time()
                expire(origin.keep_days)
            turn = writer.enter(exchange)
            note = WorkerNote(True, _line(turn)[:NOTE_CHARS], turn.fit, replace(turn, rest=())) if turn else None
        except Exception as error:
            # Any other error's message may quote the conversation.
            cause = error if isinstance(error, TooltareError) else f"Itemising it raised {type(error).__name__}."
            note = WorkerNote(False, f"A request was not recorded. {cause}")
        workers.send(outgoing, note)


def _line(turn: RecordedTurn) -> str:
    words = [f"{turn.total_tokens:,} tokens ({turn.basis})", f"base {turn.base_tokens:,} ({turn.item_basis})"]
    if turn.reported:
        gap = sum(tokens for category, _, _, tokens in turn.rest if category == "unattributed")
        words += [f"cached {turn.reported.cache_read:,}", f"gap to our count {gap:+,}"]
    if turn.fit:
        words.append(f"came as {turn.fit.came_tokens:,}")
    if turn.failure:
        words.append(FAILURES[turn.failure].format(window=f" of {turn.ceiling:,}" if turn.ceiling else ""))
    elif not turn.accepted:
        words.append(f"failed with HTTP {turn.status}" if turn.status else "cancelled")
    if turn.compacted:
        words.append("compacted")
    elif broken := turn.prefix_break:
        words.append(f"prefix broke: {f'{broken.source} {broken.name}'.strip()} {broken.change}")
    return f"{time.strftime('%H:%M:%S', time.localtime(turn.time))} {turn.model}: {', '.join(words)}"


if __name__ == "__main__":
    main()
