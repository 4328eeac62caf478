"""A change as the user sees it before agreeing.

A config is compared by its values and not its lines, since a line that is only shown as context may hold a secret.
"""

import difflib
import json
from collections.abc import Iterator

from tooltare.documents import REMOVE, Keys, changed, parse_document
from tooltare.edits.change import Change, is_config, text_of
from tooltare.jsondata import object_at, value_at
from tooltare.redact import hidden

WIDTH = 100  # a longer table gets a line for each key


def diff_lines(change: Change) -> list[str]:
    if change.before == change.after:
        return []
    before, after = (text_of(content, change.path) for content in (change.before, change.after))
    state = " (new file)" if change.before is None else " (removed)" if change.after is None else ""
    if is_config(change.path):
        body = list(_compare(parse_document(before, change.path), parse_document(after, change.path), ()))
    else:
        body = list(difflib.unified_diff(before.splitlines(), after.splitlines(), n=1, lineterm=""))[2:]
    return [f"--- {change.path}", f"+++ {change.path}{state}", *body]


def _compare(old: object, new: object, keys: Keys) -> Iterator[str]:
    present = [side for side in (old, new) if side is not REMOVE]
    if old == new:
        return
    holds_tables = all(isinstance(item, dict) for side in present for item in object_at(side).values())
    if all(isinstance(side, dict) for side in present) and (len(present) == 2 or holds_tables):
        for key in object_at(old) | object_at(new):
            yield from _compare(object_at(old).get(key, REMOVE), object_at(new).get(key, REMOVE), (*keys, key))
        return
    for sign, value in (("-", old), ("+", new)):
        if value is not REMOVE:
            shown = value_at(hidden(changed({}, keys, value)), *keys)
            yield from (f"{sign} {line}" for line in _lines(f"{'.'.join(keys)} = ", shown))


def _lines(label: str, value: object) -> list[str]:
    line = label + json.dumps(value, ensure_ascii=False, default=str)
    if len(line) <= WIDTH or not isinstance(value, dict):
        return [line]
    return [label + "{", *(f"    {part}" for key, item in value.items() for part in _lines(f"{key} = ", item)), "}"]
