"""What stands for a piece that is cleared or cut, and reading it back.

The client sends the whole conversation every turn, so the text to read back is always at hand and is never stored.
"""

import re
from typing import Any

from tooltare.clients.markers import Markers
from tooltare.jsondata import as_text
from tooltare.models.prompt import ToolResult
from tooltare.proxy.fit.apis.base import Dialect
from tooltare.proxy.fit.offer import Offer
from tooltare.proxy.fit.picking import arguments_of
from tooltare.proxy.fit.request import Piece
from tooltare.proxy.fit.state import Answer
from tooltare.text import CUT, printable

# A shorter argument, such as a path or a command, says what the call was, so it stays.
LONG_ARGUMENT_CHARS = 200
HINT_CHARS = 60
# Some clients load a skill by reading its file.
_SKILL_FILE = re.compile(r"""SKILL\.md(?![\w.])""")


def is_clearable(piece: Piece, offer: Offer) -> bool:
    if piece.slot.fixed:
        return False
    if piece.slot.kind == "call":
        return True
    name = piece.call.name if piece.call else piece.slot.name
    reads_skill = piece.call and _SKILL_FILE.search(as_text(piece.call.value)[: 5 * LONG_ARGUMENT_CHARS])
    return name.lower() not in offer.never_cleared and not reads_skill


def text_of(piece: Piece, dialect: Dialect) -> str:
    return as_text(piece.slot.value) if piece.slot.kind == "call" else dialect.result_text(piece.slot.value)


def cleared(piece: Piece, dialect: Dialect, offer: Offer) -> Any:
    """The value that stands for a cleared piece. Arguments stay valid JSON, which some servers insist on."""
    slot, text = piece.slot, text_of(piece, dialect)
    again = f"{offer.read_cleared}(id={piece.number})"
    if slot.kind == "result":
        size = f"{len(text):,} characters" + (" and an attachment" if dialect.has_media(slot.value) else "")
        line = f"[Cleared to save room: the result of {_call_hint(piece)}, {size}. {again} gives it back.]"
        return dialect.result_value(slot.value, line + _client_notes(text, offer.speaker.markers))
    line = f"[cleared to save room; {again} gives it back]"
    if slot.free_form:
        return f"{text[:HINT_CHARS]}{CUT} {line}"
    arguments = arguments_of(slot) or {"arguments": text}
    short = {key: line if len(as_text(value)) > LONG_ARGUMENT_CHARS else value for key, value in arguments.items()}
    return as_text(short) if isinstance(slot.value, str) else short


def cut(piece: Piece, kept: int, dialect: Dialect, offer: Offer) -> Any:
    """A result's head and tail, of `kept` characters together."""
    text = text_of(piece, dialect)
    kept = min(kept, len(text))
    head, tail = kept - kept // 2, len(text) - kept // 2
    left_out = f"{tail - head:,} characters" + (" and an attachment" if dialect.has_media(piece.slot.value) else "")
    line = f"[Cut to fit: {left_out}. {offer.read_cleared}(id={piece.number}, offset={head}) reads on.]"
    shown = f"{text[:head]}\n{line}\n{text[tail:]}"
    return dialect.result_value(piece.slot.value, shown + _client_notes(text, offer.speaker.markers, shown))


def read_back(piece: Piece, answer: Answer, dialect: Dialect, offer: Offer) -> Any:
    text = text_of(piece, dialect)
    if answer.end < len(text):
        more = f"{offer.read_cleared}(id={piece.number}, offset={answer.end})"
        return f"{text[answer.start : answer.end]}\n[{len(text) - answer.end:,} more characters: {more} reads on.]"
    if piece.slot.kind == "result" and not answer.start and dialect.has_media(piece.slot.value):
        return piece.slot.value
    return text[answer.start :]


def cleared_read_back(answer: Answer, offer: Offer) -> str:
    return f"[Cleared to save room. {offer.read_cleared}(id={answer.piece}, offset={answer.start}) gives it back.]"


def _call_hint(piece: Piece) -> str:
    if piece.call is None:
        return printable(piece.slot.name) or "a tool"
    first = next((value for value in arguments_of(piece.call).values() if isinstance(value, str)), "")
    first = printable(" ".join(first[: 2 * HINT_CHARS].split()))
    return f"{printable(piece.call.name)}({first if len(first) <= HINT_CHARS else first[:HINT_CHARS] + CUT})"


def _client_notes(text: str, markers: Markers, shown: str = "") -> str:
    """What a client added to a result, such as instruction files or what the user typed meanwhile. It stays."""
    notes = "".join(span.text for span in markers.within_result(ToolResult("", text)))
    return f"\n{notes}" if notes and notes not in shown else ""
