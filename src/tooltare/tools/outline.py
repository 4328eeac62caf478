"""The shape of JSON data, inferred from samples so that a megabyte costs one quick scan."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec import Raw

from tooltare.jsondata import mend
from tooltare.tools.shape import ANY, NOTHING, Dictionary, Either, Field, Items, Record, Scalar, Shape

SAMPLES = 16
MAX_UNUSUAL = 64
QUICK_SEARCH = 1000  # how many items of a list are searched for a rare null
THOROUGH_SEARCH = 10_000  # the same, and for a rare field too
MAX_DEPTH = 7
MAX_KEYS = 100
MAX_SIMILAR_KEYS = 48  # more keys than this with one type of value are a mapping, and not fields
MAX_KEY_CHARS = 40
LONG_KEY = "<long key>"  # a key can be private data, and masking does not recognise half of a value
LONG_STRING = 200

_KINDS = {ord(first): kind for first, kind in {"{": "dict", "[": "list", '"': "str", "n": "None"}.items()}
_KINDS |= dict.fromkeys(b"tf", "bool")
_value = msgspec.json.Decoder(Raw).decode
_items = msgspec.json.Decoder(list[Raw]).decode
_members = msgspec.json.Decoder(dict[str, Raw]).decode


def looks_like_json(text: str) -> bool:
    """Whether `text` starts and ends as an object or array does."""
    return text[:1000].lstrip()[:1] + text[-1000:].rstrip()[-1:] in ("{}", "[]")


def as_json(text: str) -> Raw | None:
    """`text` as unparsed JSON, if it is an object or array. NaN and cut emoji, which lax writers emit, are mended."""
    if looks_like_json(text):
        with suppress(ValueError, RecursionError):
            return _value(text)
        with suppress(ValueError, RecursionError):
            return _value(mend(text.encode()))
    return None


def infer(data: Raw, search: int = QUICK_SEARCH) -> Shape:
    """Raises ValueError if `data` is not valid JSON."""
    return _union([data], MAX_DEPTH, search)


def _kind(value: Raw) -> str:
    return _KINDS.get(memoryview(value)[0]) or ("int" if bytes(value).lstrip(b"-").isdigit() else "float")


def _spread(values: Sequence[Raw]) -> Sequence[Raw]:
    if len(values) <= SAMPLES:
        return values
    return [values[step * (len(values) - 1) // (SAMPLES - 1)] for step in range(SAMPLES)]


def _sample(items: Sequence[Raw], search: int) -> Sequence[Raw]:
    """A rare null or field is what breaks a script, so add an item for each new null and each new number of keys."""
    if len(items) <= SAMPLES:
        return items
    unusual: dict[object, Raw] = {}
    if search > QUICK_SEARCH:
        by_key_count = {bytes(item).count(b'":'): item for item in items[:search]}
        unusual = dict(enumerate(_spread(list(by_key_count.values()))))
    joined = b"\0".join([b"", *items[:search], b""])  # one scan is much faster than one for each item
    at = 0
    while (at := joined.find(b"null", at + 1)) > 0 and len(unusual) < MAX_UNUSUAL:
        key = joined[max(0, at - MAX_KEY_CHARS) : at].rpartition(b"\0")[2].rpartition(b'"')[0].rpartition(b'"')[2]
        if key not in unusual:
            unusual[key] = Raw(joined[joined.rfind(b"\0", 0, at) + 1 : joined.find(b"\0", at)])
    return [*_spread(items), *unusual.values()]


def _union(values: Sequence[Raw], depth: int, search: int) -> Shape:
    groups: dict[str, list[Raw]] = defaultdict(list)
    for value in values:
        groups[_kind(value)].append(value)
    if "float" in groups:
        groups.pop("int", None)
    options = [_group(kind, groups[kind], depth, search) for kind in sorted(groups, key="None".__eq__)]
    return options[0] if len(options) == 1 else Either(tuple(options))


def _group(kind: str, values: list[Raw], depth: int, search: int) -> Shape:
    if kind == "list":
        if not depth:
            return Items(ANY)
        items = _items(values[0]) if len(values) == 1 else [item for value in values for item in _items(value)]
        return Items(_union(_sample(items, search), depth - 1, search), len(items) if len(values) == 1 else 0)
    if kind == "dict":
        return _object([_members(value) for value in values], depth, search) if depth else Dictionary(ANY)
    longest = max(map(len, values))
    return Scalar(kind, size=longest if kind == "str" and longest > LONG_STRING else 0)


def _object(objects: list[dict[str, Raw]], depth: int, search: int) -> Shape:
    columns: dict[str, list[Raw]] = defaultdict(list)
    for members in objects:
        for key, value in members.items():
            columns[key if len(key) <= MAX_KEY_CHARS else LONG_KEY].append(value)
    if not columns:
        return Dictionary(NOTHING)
    if len(columns) > MAX_SIMILAR_KEYS:
        samples = _sample([values[0] for values in columns.values()], search)
        if len({_kind(value) for value in samples} - {"None"}) == 1:
            return Dictionary(_union(samples, depth - 1, search), len(columns))
    fields = (
        Field(key, _union(values, depth - 1, search), len(values) >= len(objects))
        for key, values in list(columns.items())[:MAX_KEYS]
    )
    return Record(tuple(fields), cut=len(columns) > MAX_KEYS, size=len(objects))
