"""JSON numbers that keep their digits, so that data which a script only passes on arrives as it left."""

import functools
import json
import json.encoder
import operator
import re
from collections.abc import Callable
from typing import Any, Self

SCALAR = re.compile(
    r"[ \t\r\n]*(?:true|false|null|-?(?:0|[1-9]\d{0,99})(?:\.\d+)?(?:[eE][+-]?\d+)?)[ \t\r\n]*", re.ASCII
)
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


class ScalarText(str):
    """A result that is the text `42`, `3.10`, `false` or `null`, and so may be a file's content or a value.

    It is the exact string, but it computes, compares with numbers and is true or false as the value.
    """

    @property
    def value(self) -> Any:
        return json.loads(self)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __index__(self) -> int:
        return operator.index(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.value, digits)

    def __format__(self, spec: str) -> str:
        try:
            return format(str(self), spec)
        except ValueError:
            return format(self.value, spec)


def _as_value(name: str, operation: Callable[[Any, Any], Any]) -> Callable[[ScalarText, Any], Any]:
    def method(text: ScalarText, other: Any) -> Any:
        if isinstance(other, int | float):
            return operation(text.value, other)
        if isinstance(other, ScalarText) and name not in ("__eq__", "__ne__"):  # 3.1 and 3.10 are different texts
            return operation(text.value, other.value)
        return getattr(super(ScalarText, text), name, lambda _: NotImplemented)(other)

    return method


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "eq", "ne", "lt", "le", "gt", "ge"):
    _operation = getattr(operator, _name)
    setattr(ScalarText, f"__{_name}__", _as_value(f"__{_name}__", _operation))
    if len(_name) > 2:
        setattr(ScalarText, f"__r{_name}__", _as_value(f"__r{_name}__", lambda a, b, do=_operation: do(b, a)))  # type: ignore[misc]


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
