"""Making a call's arguments out of what a model sent, and checking them against the tool's own schema."""

import itertools
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import msgspec

from tooltare.errors import TooltareError
from tooltare.jsondata import MAX_DEPTH, JsonObject, as_object, too_deep
from tooltare.tools.tool import Tool

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

MAX_FAULTS = 3
MAX_FAULT_CHARS = 240
_WRAPPERS = ("args", "arguments")
# `wait_for_previous` is added to every tool by Gemini CLI.
_NOT_ARGUMENTS = frozenset({"name", "code", "wait_for_previous"})
# The validator could not tell, which is no fault of the arguments.
_UNDECIDED = ("BacktrackLimitExceeded", "Referencing", "FromUtf8")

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
            value = msgspec.json.decode(value)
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
    validator = _validators[tool]
    try:
        if validator is None or validator.is_valid(arguments):
            return []
        decided = (error for error in validator.iter_errors(arguments) if not _undecided(error))
        return list(itertools.islice(decided, MAX_FAULTS))
    except ValueError:
        return []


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


def _undecided(error: "ValidationError") -> bool:
    return type(error.kind).__name__.endswith(_UNDECIDED)


def _compile(schema: JsonObject) -> "Validator | None":
    import jsonschema_rs

    try:
        return jsonschema_rs.validator_for(_with_nullable(schema), validate_formats=False, offline=True)
    except (ValueError, RecursionError, jsonschema_rs.ReferencingError):
        return None


def _with_nullable(schema: Any) -> Any:
    """Servers accept null where they say OpenAPI's `nullable`, or give null as the default."""
    if isinstance(schema, list):
        return [_with_nullable(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {key: value if key in ("const", "enum") else _with_nullable(value) for key, value in schema.items()}
    if isinstance(schema.get("type"), str) and (schema.get("nullable") is True or schema.get("default", 0) is None):
        copy["type"] = list({schema["type"], "null"})
        copy |= {"enum": [*schema["enum"], None]} if isinstance(schema.get("enum"), list) else {}
    return copy
