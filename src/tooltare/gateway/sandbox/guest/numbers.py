"""JSON numbers that keep their digits, so that data which a script only passes on arrives as it left."""

import functools
import json
import json.encoder
from collections.abc import Callable
from typing import Any, Self

MAX_INT_CHARS = 4000  # Python refuses to convert much longer ones


class Number(float):
    """A float that is printed and sent as it was written, such as `3.10` or a decimal with 30 digits."""

    text: str

    def __new__(cls, text: str) -> Self:
        patch_encoder()
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __repr__(self) -> str:
        return self.text


def parse(text: str) -> Any:
    return json.loads(text, parse_float=_decimal, parse_int=_integer)


def _decimal(text: str) -> float:
    return number if repr(number := float(text)) == text else Number(text)


def _integer(text: str) -> float:
    return Number(text) if text == "-0" or len(text) > MAX_INT_CHARS else int(text)


@functools.cache
def patch_encoder() -> None:
    """Make `json.dumps` write a `Number`'s own digits. That needs its slower encoder, so it waits for the first one."""
    module = vars(json.encoder)
    make_encoder = module["_make_iterencode"]

    def make(
        markers: Any, default: Any, encoder: Any, indent: Any, write_float: Callable[[float], str], *rest: Any
    ) -> Any:
        def write_exactly(number: float) -> str:
            return number.text if isinstance(number, Number) else write_float(number)

        return make_encoder(markers, default, encoder, indent, write_exactly, *rest)

    module.update(c_make_encoder=None, _make_iterencode=make)
