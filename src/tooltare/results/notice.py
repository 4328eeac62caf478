"""What the model gets in place of a large result."""

from tooltare.catalog.outline import as_json, outline
from tooltare.results.parts import Part, Parts
from tooltare.results.reading import NAME
from tooltare.text import plural

PREVIEW_CHARS = 1200
ERROR_PREVIEW_CHARS = 4000  # the model has to act on an error at once
SUMMARY_CHARS = 500


def notice(handle: str, parts: Parts, max_chars: int, *, is_error: bool, scripts: bool) -> str:
    """The handle comes first, since clients cut long text."""
    body = parts.get(parts.main)
    lines = [
        f"Handle {handle}: this result has {len(body):,} characters, so it was stored and only a part is shown.",
        f"Shape: {_shape(parts, max_chars)}",
        f'Read it with call_tool_read: {NAME}(handle="{handle}", offset?, search?, path?, fields?).',
    ]
    if scripts:
        lines[-1] += " In a script, the same call with the handle alone returns all the data."
    other: Part = "structured" if parts.main == "text" else "text"
    if aside := parts.get(other):
        small = len(aside) <= min(SUMMARY_CHARS, max_chars // 4)
        lines.append(f"Its {other} part: {aside}" if small else f'It also has a {other} part: add part="{other}".')
    room = min(ERROR_PREVIEW_CHARS if is_error else PREVIEW_CHARS, max_chars // 4)
    return "\n".join([*lines, "Partial preview:", _preview(body, room)])


def _shape(parts: Parts, max_chars: int) -> str:
    """Of the data that a script would get."""
    if (data := as_json(parts.data())) is not None:
        return outline(data, min(600, max_chars // 4))
    return "text, " + plural(parts.text.count("\n") + 1, "line")


def _preview(body: str, chars: int) -> str:
    """The end is there too, since that is where a log has its verdict."""
    head, tail = body[: chars * 3 // 4], body[len(body) - chars // 4 :]
    return f"{head}\n[... {len(body) - len(head) - len(tail):,} characters not shown ...]\n{tail}"
