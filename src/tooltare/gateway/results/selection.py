"""Selecting from parsed JSON: the value at a path, and some fields of each record."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from tooltare.errors import TooltareError
from tooltare.text import did_you_mean
from tooltare.tools.outline import MAX_KEY_CHARS

type Place = tuple[str | int, ...]  # the keys and indexes that lead to a value

_STEP = re.compile(r"""\[(?P<slice>-?\d*:-?\d*|\*?)\]|\[(["'])(?P<quoted>.*?)\2\]|(?P<word>[^.\[\]]+)""")
_INDEX = re.compile(r"-?\d{1,18}")


def written(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def path_of(place: Place, start: str = "") -> str:
    """The path that `follow` takes to this place."""
    steps = (
        f"[{step}]" if isinstance(step, int) else f"['{step}']" if re.search(r"[.\[\]]|^$", step) else f".{step}"
        for step in place
    )
    return (start + "".join(steps)).removeprefix(".")


def follow(value: Any, path: str) -> Any:
    """The value at `rows[0].owner`. After `[*]`, or a name applied to a list, the rest applies to each item."""
    if isinstance(value, dict) and path in value:
        return value[path]
    return _follow(value, list(_STEP.finditer(re.sub(r"^\$(?=$|[.\[])", "", path))))


def _follow(value: Any, steps: list[re.Match[str]]) -> Any:
    for at, step in enumerate(steps):
        key = step["word"] or step["quoted"]
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif (step["slice"] in ("", "*") or key == "*") and isinstance(value, list | dict):
            return _each(value if isinstance(value, list) else list(value.values()), steps[at + 1 :])
        elif key is None:
            if not isinstance(value, list):
                raise TooltareError(f"{step[0]} needs a list, and there is none at that place in {step.string!r}.")
            value = value[slice(*(int(bound) if bound.strip("-") else None for bound in step["slice"].split(":")))]
        elif isinstance(value, list) and _INDEX.fullmatch(key):
            if not -len(value) <= int(key) < len(value):
                raise TooltareError(f"There is no item {key}: the list has {len(value):,}.")
            value = value[int(key)]
        elif isinstance(value, list) and any(isinstance(item, dict) and key in item for item in value):
            return _each(value, steps[at:])
        else:
            raise _NoFieldError(key, value)
    return value


def _each(items: list[Any], steps: list[re.Match[str]]) -> list[Any]:
    """An item that lacks the rest of the path gives None. If every item lacks it, that is an error."""
    found, errors = [], []
    for item in items:
        try:
            found.append(_follow(item, steps))
        except TooltareError as error:
            found.append(None)
            errors.append(error)
    if errors and len(errors) == len(items):
        raise errors[0]
    return found


class _NoFieldError(TooltareError):
    """Its message is built only when it is shown, since most are caught, one for each row that lacks the field."""

    def __str__(self) -> str:
        key, value = self.args
        records = value if isinstance(value, list) else [value]
        keys = list(dict.fromkeys(name for record in records[:100] if isinstance(record, dict) for name in record))
        short = [name for name in keys if len(name) <= MAX_KEY_CHARS]  # masking does not recognise half of a value
        present = f" The fields there: {', '.join(short[:30])}." if keys else " There is no object at that place."
        return f"There is no field {key[:100]!r}.{did_you_mean(key[:100], short[:1000])}{present}"


def has_field(record: Any, field: str) -> bool:
    return isinstance(record, dict) and (field in record or _first_key(field) in record)


def _first_key(field: str) -> str:
    return field.partition(".")[0].partition("[")[0]


def fields_of(record: Any, fields: Sequence[str]) -> dict[str, Any]:
    """Those of the fields that the record has."""
    kept = {}
    for field in fields:
        if has_field(record, field):
            with suppress(TooltareError):
                kept[field] = follow(record, field)
    return kept


def pick(value: Any, fields: Sequence[str]) -> Any:
    """Only these fields, from every list or object that has them.

    They are keyed by their paths, unless they come from the top object or from one list of records.
    """
    found = dict(_picks(value, fields, ()))
    records = [record for part in found.values() for record in (part if isinstance(part, list) else [part])]
    present = {field for record in records for field in record}
    if missing := [field for field in fields if field not in present]:
        lists = list(_lists(value))
        if lists and not any(lists):
            return []
        raise _NoFieldError(missing[0], value if isinstance(value, list) else max(lists, key=len, default=value))
    if len(found) == 1:
        [(place, part)] = found.items()
        # Without its path, what is inside a record would be taken for the record's own.
        if not place or (isinstance(part, list) and all(isinstance(step, str) for step in place)):
            return part
    own = found.pop((), {})
    return own | {path_of(place): part for place, part in found.items()}


def lists_below(value: Any, fields: Sequence[str]) -> list[str]:
    """The paths of lists that `pick` passes over, because the object that holds them has all the fields itself."""
    if len(fields_of(value, fields)) < len(fields):
        return []
    inner = {key: item for key, item in value.items() if key not in fields}
    return [path_of(place) for place, part in _picks(inner, fields, ()) if isinstance(part, list)]


def _picks(value: Any, fields: Sequence[str], place: Place) -> Iterator[tuple[Place, Any]]:
    if isinstance(value, list):
        if any(records := [fields_of(record, fields) for record in value]):
            yield place, records
        else:
            for index, item in enumerate(value):
                yield from _picks(item, fields, (*place, index))
    elif isinstance(value, dict):
        if own := fields_of(value, fields):
            yield place, own
        if len(own) < len(fields):
            for key, item in value.items():
                yield from _picks(item, fields, (*place, key)) if key not in own else ()


def _lists(value: Any) -> Iterator[list[Any]]:
    if isinstance(value, list):
        yield value
    elif isinstance(value, dict):
        for item in value.values():
            yield from _lists(item)
