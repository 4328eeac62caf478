"""What the model is told when a script goes wrong: enough for the next try to succeed.

Data is shown whole or not at all. This text is masked afterwards, and masking does not recognise half of a value.
"""

import re
from collections.abc import Iterable, Sequence

from tooltare.gateway.protocol.result import ToolResult
from tooltare.gateway.results.parts import Parts
from tooltare.gateway.sandbox.calls import ScriptCalls, list_writes
from tooltare.gateway.sandbox.check import alternatives
from tooltare.gateway.sandbox.messages import Raised, ScriptEnd
from tooltare.settings import ScriptSettings
from tooltare.text import plural
from tooltare.tools.catalog import Catalog
from tooltare.tools.outline import THOROUGH_SEARCH
from tooltare.tools.shape import Scalar
from tooltare.tools.signature import signature, type_text

MAX_FAULTS = 5
MAX_CALLERS = 3
MAX_SHAPES = 8
SHAPE_CHARS = 600
LINE_CHARS = 200
WRITES_SO_FAR = "Writes so far (don't repeat those that are done):"
CRASH_CAUSE = "If nothing killed it, the usual cause is very deep recursion or nesting."

_JAVASCRIPT = re.compile(
    r"\b(?:const|let|var) +[\w{\[][^=\n]*=|\) *=>|\w +=> |[=!]==|console\.log\(|\bfunction\b *\w*\("
)
_NOT_PYTHON = "This looks like JavaScript, but scripts are Python."
_NO_HOST = "A script has no files, network or processes: use tools for those, and `tempfile` for scratch files."
_USE_AWAIT = "Use `await` here; it works at the top level."
_HINTS = (
    (r"NameError: name '(?:console|true|false|null|undefined|JSON|Promise)'", _NOT_PYTHON),
    (
        r"AttributeError: '(?:dict|list)' object has no attribute '(?:split|splitlines|strip|replace|encode|lower)'"
        r"|TypeError: the JSON object must be str",
        "JSON results come parsed. For a result's exact text, use `await server.tool.text(...)`.",
    ),
    (r"(?:Type|Attribute)Error: .*'coroutine'", "A call is missing its `await`."),
    (r"RuntimeError: .*(?:running event loop|loop is already running)", _USE_AWAIT),
    (r"ValueError: Invalid file descriptor: -1", _USE_AWAIT),  # `asyncio.Runner` tried to make a second loop
    (r"RuntimeError: can't start new thread", "There are no threads: use asyncio.gather."),
    (r"(?:FileNotFound|Permission|OS|Connection\w*|urllib\.error\.URL|socket\.\w+?)Error|socket\.error", _NO_HOST),
)


def refusal(code: str, faults: Iterable[tuple[int, str]]) -> str:
    found = [f"Line {line}: {_source(code, line)}\n{cause}" for line, cause in list(faults)[:MAX_FAULTS]]
    return "\n".join(["The script was not run.", *found])


def unreadable(code: str, raised: Raised) -> str:
    cause = f"{raised.text}\n{_NOT_PYTHON}" if _JAVASCRIPT.search(code) else raised.text
    return refusal(code, [(raised.lines[0], cause)]) if raised.lines else f"The script was not run.\n{cause}"


def exception(code: str, raised: Raised, catalog: Catalog, settings: ScriptSettings) -> str:
    places = [f"line {line}: {_source(code, line)}" for line in raised.lines[: 1 + MAX_CALLERS]]
    where = " at " + "\n  called from ".join(places) if places else "."
    return "\n".join(filter(None, [f"The script failed{where}", raised.text, _hint(raised, catalog, settings)]))


def background_jobs(code: str, cut_off: Sequence[int], failed: Sequence[Raised] = ()) -> list[str]:
    """A line for the jobs that did not finish, and one for each that failed without the script noticing."""
    lines = [
        f"A background job failed{f' at line {job.lines[0]}' if job.lines else ''}: {job.text}"
        for job in failed[:MAX_FAULTS]
    ]
    if len(failed) > MAX_FAULTS:
        lines.append(f"{len(failed) - MAX_FAULTS:,} more failed.")
    if cut_off:
        places = [f"line {line}: {_source(code, line)}" for line in dict.fromkeys(cut_off) if line][:MAX_FAULTS]
        heading = f"Cut off unfinished: {plural(len(cut_off), 'background job')}. Await jobs to see them through."
        lines.append("\n  at ".join([heading, *places]))
    return lines


def out_of_memory(settings: ScriptSettings) -> str:
    return f"It passed the memory limit of {settings.memory_mb:,} MB (scripts.memory_mb). Hold less data at once."


def cut_short(ending: ScriptEnd, settings: ScriptSettings) -> str:
    if ending.cause == "time":
        return (
            f"It passed the time limit of {settings.timeout:g} s (scripts.timeout), which counts computing and"
            " sleeping, but not waiting for tools."
        )
    if ending.cause == "output":
        limit = f"{settings.max_output_chars:,} characters (scripts.max_output_chars)"
        return f"It passed the output limit of {limit}. Print a summary instead."
    if "memory" in ending.detail.lower():
        return out_of_memory(settings)
    last_line = ending.detail.strip().rpartition("\n")[2].strip()
    return f"The interpreter crashed ({last_line}). {CRASH_CAUSE}"


def progress(calls: ScriptCalls, printed: str) -> list[str]:
    """What the script had done before it failed: its writes, the shapes of its results, and its output."""
    sections = []
    if calls.writes:
        sections.append(list_writes(WRITES_SO_FAR, calls.writes))
    if calls.latest:
        shapes = [f"{tool}: {_shape(result)}" for tool, result in list(calls.latest.items())[-MAX_SHAPES:]]
        sections.append("\n  ".join(["Results received:", *shapes]))
    return [*sections, f"Printed:\n{printed}"] if printed else sections


def _source(code: str, number: int) -> str:
    lines = re.split(r"\r\n?|\n", code)
    line = lines[number - 1].strip() if 0 < number <= len(lines) else ""
    return line if len(line) <= LINE_CHARS else line[:LINE_CHARS].rpartition(" ")[0] + " ..."


def _hint(raised: Raised, catalog: Catalog, settings: ScriptSettings) -> str:
    if tool := catalog.by_id.get(raised.tool):
        return "" if signature(tool) in raised.text else signature(tool)
    if raised.tool:
        return alternatives(raised.tool, catalog)
    if raised.text.startswith("MemoryError"):
        return out_of_memory(settings)
    if hint := next((hint for pattern, hint in _HINTS if re.match(pattern, raised.text)), None):
        return hint
    if found := re.match(r"AttributeError: module '(\w+)' has no attribute '(\w+)'", raised.text):
        name = f"{found[1]}.{found[2]}"
        if name in catalog.by_id:
            return f"That is Python's own module. The tool is servers.{name}."
    if re.match(r"NameError|ModuleNotFoundError|(?:Import|Attribute)Error: .*'servers", raised.text):
        return f"A script has the standard library and these servers: {', '.join(catalog.servers)}."
    return ""


def _shape(result: ToolResult) -> str:
    parts = Parts(result)
    if (shape := parts.shape(THOROUGH_SEARCH)) == Scalar("str"):
        return f"text ({plural(len(parts.exact_text), 'character')})"
    return type_text(shape, SHAPE_CHARS, with_sizes=True)
