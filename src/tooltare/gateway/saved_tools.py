"""Saved scripts as the tools of one gateway. Each is as risky as the riskiest tool that it uses."""

import builtins
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tooltare.config.saved_scripts import SERVER, project_scripts, user_folder, user_scripts
from tooltare.errors import TooltareError
from tooltare.files import decode, read_bytes, write_atomic
from tooltare.gateway.listing import HINTS
from tooltare.gateway.scope import Scope
from tooltare.store.calls import read_script
from tooltare.store.database import open_store
from tooltare.store.trust import is_trusted
from tooltare.tools.catalog import Catalog, tools_of
from tooltare.tools.names import RESERVED_SERVER, identifier
from tooltare.tools.tool import Listing, Risk, Tool

if TYPE_CHECKING:
    from tooltare.gateway.sandbox.saved import SavedFunction

logger = logging.getLogger(__name__)

MAX_FILE_BYTES = 2**20


class SavedTools:
    """Reads the user's and the project's saved scripts, and offers those whose tools are all in the scope."""

    def __init__(self, scope: Scope) -> None:
        self.functions: dict[str, SavedFunction] = {}
        self.problems: list[str] = []  # why a file gives no tools
        self._scope, self._folder = scope, Path.cwd()
        self._contents: dict[Path, bytes | str] = {}
        self._tools: dict[str, Tool] = {}
        # A server of the user's that has the name keeps it. A gateway without prefixes stands for other servers alone.
        self._enabled = scope.settings.scripts.enabled and scope.prefix and SERVER not in scope.all_aliases.values()

    def reload(self) -> bool:
        """Read the folders again, and tell whether anything has changed."""
        if not self._enabled:
            return False
        contents = {path: _content(path, needs_trust=False) for path in user_scripts()}
        contents |= {path: _content(path, needs_trust=True) for path in project_scripts(self._folder)}
        if contents == self._contents:
            return False
        from tooltare.gateway.sandbox.saved import functions_in

        aliases = [*self._scope.all_aliases.values(), SERVER, RESERVED_SERVER]
        servers = {"servers": "servers"} | {a: f"servers.{a}" for a in aliases if not hasattr(builtins, a)}
        self._contents, self.functions, self.problems = contents, {}, []
        by_name: dict[str, list[SavedFunction]] = defaultdict(list)
        for path, content in contents.items():
            try:
                if isinstance(content, str):
                    raise TooltareError(content)
                if not (found := functions_in(decode(content, path), path, servers)):
                    raise TooltareError(f"{path} has no async function with a docstring, so it gives no tool.")
                for function in found:
                    by_name[function.name].append(function)
            except TooltareError as error:
                self.problems.append(str(error))
        for name, namesakes in by_name.items():
            # The nearest folder wins. Within one folder nothing says which file is meant, and one may be an old copy.
            nearest = namesakes[-1]
            if rival := next((one.path for one in namesakes if _is_beside(one.path, nearest.path)), None):
                self.problems.append(f"{rival} and {nearest.path} both define {name}, so it is no tool. Rename one.")
            else:
                self.functions[name] = nearest
        for problem in self.problems:
            logger.warning("%s", problem)
        return True

    def tools(self, others: Sequence[Tool]) -> list[Tool]:
        """The functions that use only tools among `others`, or each other. Those that form a cycle are left out."""
        found: list[Tool] = []
        waiting = dict(self.functions)
        while waiting:
            catalog = Catalog([*others, *found])
            risks = {name: _risk(function.uses, catalog) for name, function in waiting.items()}
            ready = [self._tool(waiting.pop(name), risk) for name, risk in risks.items() if risk is not None]
            if not ready:
                break
            found += filter(self._scope.admits, ready)
        return found

    def servers_of(self, name: str) -> set[str]:
        """The servers that a saved tool uses, itself or through other saved tools."""
        reached, waiting = set(), {name}
        while waiting:
            reached |= waiting
            functions = (one for key, one in self.functions.items() if {SERVER, f"{SERVER}.{key}"} & waiting)
            waiting = {use for function in functions for use in function.uses} - reached
        return {use.partition(".")[0] for use in reached - {name}}

    def unavailable(self, name: str, catalog: Catalog) -> str:
        """Why a saved function is no tool here. Empty if there is no such function."""
        if function := self.functions.get(name.removeprefix(f"{SERVER}.")):
            lacking = sorted(use for use in function.uses if _risk(frozenset([use]), catalog) is None)
            return f"The saved script uses {', '.join(lacking)}, which this gateway does not offer." if lacking else ""
        return " ".join(self.problems) if name.startswith(SERVER) else ""

    def _tool(self, function: "SavedFunction", risk: Risk) -> Tool:
        """`[risk]` can raise its class, but not lower it. An unchanged function keeps its `Tool` object."""
        listing = Listing(SERVER, (function.definition | {"annotations": HINTS[risk]},))
        (tool,) = tools_of(listing, SERVER, self._scope.settings)
        tool = replace(tool, risk=max(tool.risk, risk))
        known = self._tools.get(tool.id)
        if not known or (known.definition, known.risk) != (tool.definition, tool.risk):
            self._tools[tool.id] = tool
        return self._tools[tool.id]


def save_from_log(name: str, script: str | None, description: str | None) -> Path:
    """Write a logged script, or else the newest, into the user's folder as a function."""
    from tooltare.gateway.sandbox.saved import as_function, functions_in

    if identifier(name) != name or name.startswith("_"):
        raise TooltareError(f"{name!r} can't name a function. Use letters, digits and `_`, as in weekly_report.")
    path = user_folder() / f"{name}.py"
    if path.exists():
        raise TooltareError(f"{path} exists. Choose another name, or delete that file first.")
    with open_store() as store:
        logged = read_script(store, script)
    if logged is None or not logged.code:
        raise TooltareError(f"The log has no script{f' {script!r}' if script else ''}. `tooltare log` lists them.")
    if logged.outcome != "ok":
        raise TooltareError(
            f"Script {logged.script} ended as {logged.outcome}. Pick one that worked from `tooltare log`."
        )
    source = as_function(logged.code, name, (description or "").strip() or name.replace("_", " ").capitalize() + ".")
    functions_in(source, path, {})
    try:
        write_atomic(path, source.encode())
    except OSError as error:
        raise TooltareError(f"Can't write {path}: {error.strerror}.") from error
    return path


def _content(path: Path, *, needs_trust: bool) -> bytes | str:
    """The file's bytes, or the reason why they are not used."""
    try:
        content = read_bytes(path, MAX_FILE_BYTES)
        if needs_trust and not is_trusted(path, content):
            return f"{path} is not trusted, so it gives no tool. See `tooltare trust`."
    except TooltareError as error:
        return str(error)
    return content


def _is_beside(file: Path, other: Path) -> bool:
    return file != other and file.parent == other.parent


def _risk(uses: frozenset[str], catalog: Catalog) -> Risk | None:
    """None if the catalog lacks something that is used. A bare server counts as all its tools."""
    groups = [
        [catalog.by_id[use]] if use in catalog.by_id else catalog.servers.get(use, ())
        for use in uses
        if use.partition(".")[0] != RESERVED_SERVER
    ]
    return max((tool.risk for group in groups for tool in group), default=Risk.READ) if all(groups) else None
