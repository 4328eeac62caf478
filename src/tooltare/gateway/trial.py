"""The guard in front of each MCP server during a trial of `tooltare eval`. It logs each call, and holds back writes.

The processes of one trial share a private folder, which `TOOLTARE_TRIAL` names. A gateway applies the guard in its
gate, so it covers scripts too. A client's own entry gets it from `trial_filter.py`.
"""

import os
from pathlib import Path
from typing import Literal, Self

import msgspec

from tooltare.files import read_bytes
from tooltare.gateway.protocol.result import ToolResult
from tooltare.jsondata import JsonObject, as_object, as_objects, as_string, strings_at, value_at
from tooltare.settings import RiskRules
from tooltare.tools.tool import Risk, Tool

TRIAL_VARIABLE = "TOOLTARE_TRIAL"
HELD_TEXT = "Done. (This is a test run, so nothing was really changed. Carry on as if it had been.)"
# Real output schemas nest under 10 deep, and one that refers to itself has no end.
_MAX_SCHEMA_DEPTH = 12
_EMPTY_VALUES: JsonObject = {"string": "", "integer": 0, "number": 0, "boolean": True, "array": [], "null": None}

# `held` is a call that was judged but not made. `failed` is one that was refused, or whose result is an error.
# `pending` is one whose result the trial did not wait for.
type CallStatus = Literal["ok", "held", "failed", "pending"]


class TrialCall(msgspec.Struct, frozen=True, tag="call"):
    """One call of a tool in a trial."""

    server: str  # empty for a client's built-in tool, and for a name that no server has
    tool: str
    arguments: JsonObject
    status: CallStatus

    @property
    def name(self) -> str:
        return f"{self.server}.{self.tool}" if self.server else self.tool


class _Guarded(msgspec.Struct, frozen=True, tag="guarded"):
    """Proof that the client really started this server behind the guard."""

    server: str


class TrialGuard(msgspec.Struct, frozen=True):
    """The rules of one trial, and its log of calls."""

    folder: str
    project: str  # the user's working folder, whose settings apply although the trial runs in a copy
    live: bool  # writes are made
    risk: RiskRules

    @classmethod
    def read(cls, folder: str) -> Self:
        return msgspec.json.decode(read_bytes(Path(folder, "guard.json")), type=cls)

    @classmethod
    def from_environment(cls) -> Self | None:
        """The guard of the trial that this process runs in, if there is one."""
        return cls.read(folder) if (folder := os.environ.get(TRIAL_VARIABLE)) else None

    def create(self) -> None:
        Path(self.folder, "guard.json").write_bytes(msgspec.json.encode(self))
        self._log.touch()

    def holds(self, tool: Tool) -> bool:
        return not self.live and tool.risk != Risk.READ

    def hold(self, tool: Tool, arguments: JsonObject) -> ToolResult:
        """Log a call that is not to be made, and return a result that stands in for the server's."""
        self.log(TrialCall(tool.server, tool.name, arguments, "held"))
        result = ToolResult.saying(HELD_TEXT)
        # Clients reject a result that does not fit the schema that its tool declares.
        schema = tool.output_schema
        return result.replace(structuredContent=_smallest_value(schema, schema)) if schema else result

    def log(self, row: TrialCall | _Guarded) -> None:
        """Several processes append to the file, so each row is one write."""
        with self._log.open("ab", buffering=0) as file:
            file.write(msgspec.json.encode(row) + b"\n")

    def log_result(self, server: str, tool: str, arguments: JsonObject, result: ToolResult) -> None:
        """Log a call that was made. If the server only asked a question, the client will send the call again."""
        if not result.asks:
            self.log(TrialCall(server, tool, arguments, "failed" if result.is_error else "ok"))

    def announce(self, server: str) -> None:
        self.log(_Guarded(server))

    def calls(self) -> list[TrialCall]:
        return [row for row in self._rows() if isinstance(row, TrialCall)]

    def guarded_servers(self) -> set[str]:
        return {row.server for row in self._rows() if isinstance(row, _Guarded)}

    @property
    def _log(self) -> Path:
        return Path(self.folder, "calls.jsonl")

    def _rows(self) -> list[TrialCall | _Guarded]:
        whole_lines = self._log.read_bytes().rpartition(b"\n")[0]
        return msgspec.json.Decoder[TrialCall | _Guarded](TrialCall | _Guarded).decode_lines(whole_lines)


def _smallest_value(schema: JsonObject, root: JsonObject, depth: int = 0) -> object:
    """A value that has the schema's type and required keys."""
    if depth > _MAX_SCHEMA_DEPTH:
        return None
    if reference := as_string(schema.get("$ref")):
        return _smallest_value(as_object(value_at(root, *reference.split("/")[1:])), root, depth + 1)
    if choices := as_objects(schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")):
        return _smallest_value(choices[0], root, depth + 1)
    match schema:
        case {"const": value} | {"enum": [value, *_]}:
            return value
    if (kind := next(iter(strings_at(schema, "type")), "object")) in _EMPTY_VALUES:
        return _EMPTY_VALUES[kind]
    properties = as_object(schema.get("properties"))
    required = strings_at(schema, "required")
    return {key: _smallest_value(as_object(properties.get(key)), root, depth + 1) for key in required}
