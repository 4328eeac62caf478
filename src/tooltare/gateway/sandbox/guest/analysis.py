"""Static analysis of a script: what its names refer to, which tools it calls, and whether each call is certain.

A call is not certain behind a condition, after an early exit, or where a handler could catch its error.
"""

import ast
import builtins
import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

DEAD, POSSIBLE, LOOPED, CERTAIN = range(4)  # LOOPED: certain, unless a loop around it is empty

_EXITS = frozenset({"exit", "quit", "_exit"})
# With any of these in a script, an error may be swallowed far from where it is raised.
_SWALLOWING_BLOCKS = frozenset({"suppress", "contextmanager", "asynccontextmanager", "__exit__", "__aexit__"})
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


_REBINDERS = frozenset({"globals", "locals", "vars", "exec", "setattr"})


class Names:
    """Resolves the names in a script. Scopes are ignored, so a name that is bound to two things resolves to nothing."""

    def __init__(self, tree: ast.Module, in_scope: dict[str, str]) -> None:
        """`in_scope` gives the dotted path of each name that needs no import."""
        self.nodes = list(ast.walk(tree))
        self._in_scope = in_scope
        self._bindings: dict[str, list[str | ast.AST]] = defaultdict(list)
        self._values: dict[ast.AST, ast.expr] = {}
        self._assigned_attributes: set[str] = set()
        self.words: Counter[str] = Counter()  # how often each name, attribute and keyword is read
        for node in self.nodes:
            self._read(node)
        self.rebinds_freely = "*" in self._bindings or not _REBINDERS.isdisjoint(self.words)

    def path(self, node: ast.AST) -> str:
        """Such as `servers.crm.query` or `asyncio.run`. Empty when it is not known."""
        match node:
            case ast.Attribute(value, name) if name not in self._assigned_attributes:
                return f"{parent}.{name}" if (parent := self.path(value)) else ""
            case ast.Name(name):
                meanings = set(self._bindings.get(name) or [self._in_scope.get(name, "")])
                return meaning if len(meanings) == 1 and isinstance(meaning := meanings.pop(), str) else ""
        return ""

    def is_undefined(self, name: str) -> bool:
        return name not in self._bindings and name not in self._in_scope and not hasattr(builtins, name)

    def definition(self, node: ast.AST) -> ast.AST | None:
        """The function, or the assigned expression, behind a name that is bound just once."""
        match self._bindings.get(node.id) if isinstance(node, ast.Name) else None:
            case [ast.AST() as binding]:
                return self._values.get(binding, binding)
        return None

    def _read(self, node: ast.AST) -> None:
        match node:
            case ast.Name(name, ast.Load()) | ast.Attribute(_, name, ast.Load()) | ast.keyword(str(name)):
                self.words[name] += 1
            case ast.Attribute(_, name):
                self._assigned_attributes.add(name)
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self._values[target] = value
            case ast.Import(aliases):
                for alias in aliases:
                    root = alias.name.partition(".")[0]
                    self._bindings[alias.asname or root].append(alias.name if alias.asname else root)
            case ast.ImportFrom(module, aliases):
                for alias in aliases:
                    self._bindings[alias.asname or alias.name].append(f"{module}.{alias.name}")
            case ast.Name(name) | ast.arg(name) | ast.MatchMapping(rest=str(name)):
                self._bindings[name].append(node)
            case _ if not isinstance(node, ast.alias) and isinstance(bound := getattr(node, "name", None), str):
                self._bindings[bound].append(node)


def tool_uses(tree: ast.Module, names: Names) -> list[dict[str, Any]]:
    if names.rebinds_freely:
        return []
    reader = _Reader(names)
    with contextlib.suppress(RecursionError):  # what is too deep to read goes unchecked
        reader.block(tree.body, CERTAIN)
    return sorted(reader.uses.values(), key=lambda use: use["line"])


class _Reader:
    def __init__(self, names: Names) -> None:
        self.uses: dict[ast.AST, dict[str, Any]] = {}
        self._names = names
        self._reaches: dict[ast.AST, int] = {}  # the surest so far, of each function and use
        functions = [node for node in names.nodes if isinstance(node, _FUNCTIONS)]
        words = names.words.keys() | {function.name for function in functions}
        self._in_with = CERTAIN if _SWALLOWING_BLOCKS.isdisjoint(words) else POSSIBLE
        waits = [node.value for node in names.nodes if isinstance(node, ast.Await)]
        waits += [n.args[0] for n in names.nodes if isinstance(n, ast.Call) and n.args and self._runs(n)]
        self._awaited = {part for wait in waits for part in self._parts(wait)}
        self._dropped = set(map(self._discarded, names.nodes))
        self._exiting = set(_EXITS)
        while more := {f.name for f in functions if any(map(self._exits, ast.walk(f)))} - self._exiting:
            self._exiting |= more

    def block(self, statements: Iterable[ast.stmt], reach: int) -> None:
        for statement in statements:
            self._node(statement, reach)
            if self._leaves(statement) or (isinstance(statement, ast.Expr) and self._is_exit(statement.value)):
                reach = DEAD
            elif not isinstance(statement, _FUNCTIONS) and self._may_leave(statement):
                reach = min(reach, POSSIBLE)

    def _node(self, node: ast.AST, reach: int) -> None:
        maybe = min(reach, POSSIBLE)
        match node:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                self._enter(node, maybe if name in self._names.words else DEAD)
            case ast.If(test) | ast.While(test) | ast.IfExp(test):
                truth = self._truth(test)
                self._node(test, reach)
                self._any(node.body, {True: reach, False: DEAD, None: maybe}[truth])
                self._any(node.orelse, {True: DEAD, False: reach, None: maybe}[truth])
            case ast.For(_, items) | ast.AsyncFor(_, items):
                self._node(items, reach)
                self.block(node.body, min(reach, self._body_reach(items)))
                self.block(node.orelse, maybe)
            case ast.ListComp() | ast.SetComp() | ast.DictComp():
                inner = min(POSSIBLE if part.ifs else self._body_reach(part.iter) for part in node.generators)
                self._children(node, min(reach, inner))
                self._node(node.generators[0].iter, reach)
            case ast.With() | ast.AsyncWith():
                self._children(node, min(reach, self._in_with))
            case (
                ast.Try()
                | ast.TryStar()
                | ast.Match()
                | ast.BoolOp()
                | ast.Lambda()
                | ast.GeneratorExp()
                | ast.Assert()
            ):
                self._children(node, maybe)
            case ast.ImportFrom(str(module), aliases):
                for alias in aliases:
                    self._use(alias, f"{module}.{alias.name}", reach)
            case ast.Starred(ast.GeneratorExp() as items):
                self._node(ast.ListComp(items.elt, items.generators), reach)
            case ast.Call():
                self._call(node, reach)
            case _:
                self._children(node, reach)

    def _any(self, value: Any, reach: int) -> None:
        if isinstance(value, ast.AST):
            self._node(value, reach)
        elif isinstance(value, list) and value and isinstance(value[0], ast.stmt):
            self.block(value, reach)
        elif isinstance(value, list):
            for item in value:
                self._any(item, reach)

    def _children(self, node: ast.AST, reach: int) -> None:
        for _, value in ast.iter_fields(node):
            self._any(value, reach)

    def _enter(self, function: ast.FunctionDef | ast.AsyncFunctionDef, reach: int) -> None:
        if reach > self._reaches.get(function, DEAD):
            self._reaches[function] = reach
            self.block(function.body, reach)

    def _call(self, call: ast.Call, reach: int) -> None:
        self._children(call, reach)
        function = self._names.definition(call.func)
        if isinstance(function, _FUNCTIONS) and not function.decorator_list:
            lazy = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(function))
            lazy |= isinstance(function, ast.AsyncFunctionDef) and call not in self._awaited
            self._enter(function, min(reach, POSSIBLE) if lazy else reach)
        if reach:
            self._use(call, self._path(call), reach, **self._arguments(call))

    def _use(self, node: ast.Call | ast.alias, path: str, reach: int, **details: object) -> None:
        match path.split("."):
            case ["servers", server, name] | ["servers", server, name, "text"] if (
                name.isidentifier() and not name.startswith("__")
            ):
                self._reaches[node] = reach = max(reach, self._reaches.get(node, DEAD))
                sureness = {"certain": reach >= LOOPED, "looped": reach == LOOPED}
                self.uses[node] = {"line": node.lineno, "tool": f"{server}.{name}", **sureness, **details}

    def _path(self, call: ast.Call) -> str:
        """An awaited call on a name that nothing defines is meant for a server."""
        match call.func:
            case ast.Attribute(ast.Name(server), name) if call in self._awaited and self._names.is_undefined(server):
                return f"servers.{server}.{name}"
        return self._names.path(call.func)

    def _arguments(self, call: ast.Call) -> dict[str, object]:
        return {
            "keywords": [keyword.arg for keyword in call.keywords if keyword.arg],
            "complete": not call.args and all(keyword.arg for keyword in call.keywords),
            "awaited": call in self._awaited,
            "dropped": call in self._dropped,
        }

    def _runs(self, call: ast.Call) -> bool:
        return self._names.path(call.func) == "asyncio.run"

    def _discarded(self, statement: ast.AST) -> ast.expr | None:
        """The expression whose value this statement loses."""
        match statement:
            case ast.Expr(ast.ListComp(value)) | ast.Expr(value):
                return value
            case ast.Assign([ast.Name(name)], value) if not self._names.words[name]:
                return value
        return None

    def _parts(self, awaited: ast.expr) -> Iterator[ast.expr]:
        """What is awaited, and all that it gathers and raises the errors of."""
        yield awaited
        match awaited:
            case ast.Call(function, parts, []) if self._names.path(function) == "asyncio.gather":
                for part in parts:
                    match part:
                        case ast.Starred(ast.ListComp(item) | ast.GeneratorExp(item)) | item:
                            yield from self._parts(item)

    def _body_reach(self, items: ast.AST | None) -> int:
        """How surely a loop over these runs."""
        match items:
            case ast.List(listed) | ast.Tuple(listed) if not any(isinstance(item, ast.Starred) for item in listed):
                return CERTAIN if listed else DEAD
            case ast.Call(ast.Name("range"), [ast.Constant(int(stop))]):
                return CERTAIN if stop else DEAD
            case ast.Name(name) if self._names.words[name] == 1:  # nothing else can have changed it
                if not isinstance(definition := self._names.definition(items), ast.Name):
                    return self._body_reach(definition)
        return LOOPED

    def _truth(self, test: ast.AST) -> bool | None:
        match test:
            case ast.Constant(value):
                return bool(value)
            case ast.UnaryOp(ast.Not(), operand):
                return None if (truth := self._truth(operand)) is None else not truth
            case ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]):
                return True
            case ast.Name() if isinstance(constant := self._names.definition(test), ast.Constant):
                return bool(constant.value)
        return None

    def _leaves(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Return | ast.Raise | ast.Break | ast.Continue)

    def _is_exit(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Call) and self._names.path(node.func) == "sys.exit"

    def _exits(self, node: ast.AST) -> bool:
        word = getattr(node, "id", None) or getattr(node, "attr", None)
        return word == "SystemExit" or word in self._exiting

    def _may_leave(self, statement: ast.stmt) -> bool:
        # A loop's own `break` and `continue` lead to the statement after it.
        jumps = () if isinstance(statement, ast.For | ast.AsyncFor | ast.While) else (ast.Break, ast.Continue)
        return any(isinstance(node, (ast.Return, *jumps)) or self._exits(node) for node in ast.walk(statement))
