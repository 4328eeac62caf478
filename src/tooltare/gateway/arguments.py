"""Making a call's arguments out of what a model sent, and checking them against the tool's own schema.

The check refuses only what no ordinary server would take. Many servers are laxer than their schemas, so what some of
them accept is passed on unchanged, and the server judges it.
"""

import itertools
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import msgspec

from tooltare.errors import TooltareError
from tooltare.gateway.protocol.result import parse_exactly
from tooltare.jsondata import MAX_DEPTH, JsonObject, as_object, strings_at, too_deep
from tooltare.tools.names import meant_parameter
from tooltare.tools.tool import Tool, names_with_default

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

MAX_FAULTS = 3
MAX_FAULT_CHARS = 240
_WRAPPERS = ("args", "arguments")
# `wait_for_previous` is added to every tool by Gemini CLI.
_NOT_ARGUMENTS = frozenset({"name", "code", "wait_for_previous"})
# The validator could not tell, which is no fault of the arguments.
_UNDECIDED = ("BacktrackLimitExceeded", "Referencing", "FromUtf8")
_BOOLEAN_WORDS = frozenset({"true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "1", "0"})
_NUMBER_TEXT = re.compile(r"[+-]?(?:\d[\d_]*+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")

_validators: WeakKeyDictionary[Tool, "Validator | None"] = WeakKeyDictionary()


def unwrap(sent: JsonObject, tool: Tool) -> JsonObject:
    """The tool's arguments, from a call tool's. They may be a JSON string, wrapped twice, or beside `name`."""
    declared = as_object(tool.input_schema.get("properties"))
    wrapper = "arguments" if sent.get("args") is None and "arguments" not in declared else "args"
    arguments = read_arguments(sent.get(wrapper))
    if len(arguments) == 1 and (key := next(iter(arguments))) in _WRAPPERS and declared and key not in declared:
        arguments = read_arguments(arguments[key])
    strays = {key: value for key, value in sent.items() if key not in (wrapper, "args") and key not in _NOT_ARGUMENTS}
    if strays and arguments:
        strays = {key: value for key, value in strays.items() if key in declared}
    return strays | arguments if strays else arguments


def inner_call(sent: JsonObject) -> JsonObject | None:
    """The whole call, where a model has put it inside `args`."""
    try:
        inner = read_arguments(sent.get("args"))
    except TooltareError:
        return None
    return inner if inner.keys() in ({"name", "args"}, {"code"}) else None


def read_arguments(value: object) -> JsonObject:
    if isinstance(value, str) and value.strip():
        try:
            value = parse_exactly(value.encode())
        except (ValueError, RecursionError) as error:
            raise TooltareError(f"`args` is a string that is not JSON ({error})") from error
        if too_deep(value):
            raise TooltareError(f"`args` is nested over {MAX_DEPTH} levels deep")
    elif value is None or isinstance(value, str):
        return {}
    if not isinstance(value, dict):
        raise TooltareError("`args` must be an object of named arguments")
    return value


def faults(tool: Tool, arguments: JsonObject) -> list["ValidationError"]:
    """The first few faults. A schema that can't be used finds none, and the server judges for itself."""
    if tool not in _validators:
        _validators[tool] = _compile(tool.input_schema)
    if (validator := _validators[tool]) is None:
        return []
    with suppress(ValueError):
        if validator.is_valid(arguments):
            return []
    try:
        arguments = msgspec.json.decode(msgspec.json.encode(arguments))  # a number kept as its digits becomes a float
        required, defaults = tool.input_schema.get("required"), names_with_default(tool.input_schema)
        needed = [[name] for name in required if str(name) not in defaults] if isinstance(required, list) else []
        certain = (error for error in validator.iter_errors(arguments) if not _may_be_accepted(error, needed))
        return list(itertools.islice(certain, MAX_FAULTS))
    except ValueError:
        return []


def misspellings(tool: Tool, arguments: JsonObject) -> list[str]:
    """A sentence for each argument that the tool does not declare, if it seems to stand for one that it does."""
    declared = as_object(tool.input_schema.get("properties"))
    if not (unknown := [name for name in arguments if name not in declared]):
        return []
    unused = [name for name in declared if name not in arguments]
    missing = [name for name in strings_at(tool.input_schema, "required") if name in unused]
    meant = {name: meant_parameter(name, unused, missing) for name in unknown[:MAX_FAULTS]}
    return [f"There is no parameter {name[:100]!r}. Did you mean {right!r}?" for name, right in meant.items() if right]


def describe(error: "ValidationError") -> str:
    """The fault's place and rule. A long value is left out whole, since half of one could not be masked."""
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.instance_path)[1:]
    message = error.message
    if len(message) > MAX_FAULT_CHARS:
        value = msgspec.json.encode(error.instance, order="sorted").decode()
        message = message.replace(value, "the value") if len(value) > MAX_FAULT_CHARS // 2 else message
    if len(message) > 4 * MAX_FAULT_CHARS:
        message = f"the value breaks the schema's `{error.schema_path[-1]}` rule"
    return f"{place}: {message}" if place else message


def _may_be_accepted(error: "ValidationError", required: list[list[str]]) -> bool:
    """Whether a server may take the value in spite of this error. `required` holds the paths that can't be null."""
    kind, facts, value, path = type(error.kind).__name__, error.kind.as_dict(), error.instance, error.instance_path
    if kind.endswith(_UNDECIDED) or (value is None and path and isinstance(path[-1], str) and path not in required):
        return True
    if "context" in facts:  # a union; servers take the first branch that fits, even for `oneOf`
        return any(all(_may_be_accepted(inner, required) for inner in branch) for branch in facts["context"])
    if "types" in facts:
        return not _readings(value).isdisjoint(facts["types"])
    choices = [facts["expected_value"]] if "expected_value" in facts else facts.get("options", ())
    return isinstance(value, str) and value.strip().encode() in map(msgspec.json.encode, choices)


def _readings(value: object) -> set[str]:
    """The other JSON types that a lax server reads a value as."""
    if not isinstance(value, str):
        return {"boolean"} if value in (0, 1) else set()
    text = value.strip()
    types = {"boolean"} if text.lower() in _BOOLEAN_WORDS else set()
    if _NUMBER_TEXT.fullmatch(text):
        return types | {"number", "integer"}
    with suppress(ValueError, RecursionError):
        msgspec.json.decode(text, type=msgspec.Raw)
        types.add({"[": "array", "{": "object", "n": "null"}.get(text[0], "string"))
    return types


def _compile(schema: JsonObject) -> "Validator | None":
    import jsonschema_rs

    try:
        return jsonschema_rs.validator_for(_relaxed(schema), validate_formats=False, offline=True)
    except (ValueError, RecursionError, jsonschema_rs.ReferencingError):
        return None


def _relaxed(schema: Any) -> Any:
    """Servers accept null where they say OpenAPI's `nullable`, and need no value for a field that has a default."""
    if isinstance(schema, list):
        return [_relaxed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {key: value if key in ("const", "enum") else _relaxed(value) for key, value in schema.items()}
    if isinstance(schema.get("type"), str) and (schema.get("nullable") is True or schema.get("default", 0) is None):
        copy["type"] = list({schema["type"], "null"})
        copy |= {"enum": [*schema["enum"], None]} if isinstance(schema.get("enum"), list) else {}
    if isinstance(schema.get("required"), list):
        defaults = names_with_default(schema)
        copy["required"] = [name for name in schema["required"] if str(name) not in defaults]
    return copy
