"""The changes to a script's tree that let it run in a loop that is already running. Line numbers are kept."""

import ast
import re
from collections.abc import Iterator

from .analysis import Names

RETURN = "__return__"  # the exception that carries a value out of the script's top level
ARGUMENTS = "__arguments__"  # of a saved script's function
LAST_VALUE = "__value__"
# These are called for their effect, and the count that they return is no answer.
_WRITERS = frozenset({"write", "writerow", "writeheader"})
_SCOPES = (ast.Module, ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def rewritten(tree: ast.Module, names: Names, literals: dict[str, str]) -> ast.Module:
    if literals:
        _reveal(names, literals)
    if names.words.keys() & {"run", "run_until_complete"}:
        _Awaiting(_blocking_calls(tree, names)).visit(tree)
    if any(isinstance(node, ast.Return) for node in _own_nodes(tree)):
        _Returning().visit(tree)
    match tree.body[-1:]:
        case [ast.Expr(value) as last] if not _is_for_effect(value):
            tree.body[-1] = ast.copy_location(ast.Assign([ast.Name(LAST_VALUE, ast.Store())], value), last)
    return ast.fix_missing_locations(tree)


def _reveal(names: Names, literals: dict[str, str]) -> None:
    placeholders = re.compile("|".join(map(re.escape, sorted(literals, key=len, reverse=True))))
    for node in names.nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = placeholders.sub(lambda match: literals[match[0]], node.value)


def _is_for_effect(value: ast.expr) -> bool:
    return isinstance(value, ast.Call) and isinstance(value.func, ast.Attribute) and value.func.attr in _WRITERS


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """All that is in a scope, but not in the scopes inside it."""
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, _SCOPES):
            pending += ast.iter_child_nodes(node)


def _runs_a_loop(node: ast.AST, names: Names) -> bool:
    if not isinstance(node, ast.Call) or len(node.args) != 1:
        return False
    return names.path(node.func) == "asyncio.run" or getattr(node.func, "attr", "") == "run_until_complete"


def _blocking_calls(tree: ast.Module, names: Names) -> dict[ast.AST, bool]:
    """The nodes to make async: True for an `asyncio.run`, False for a plain function around one and for its calls.

    Empty when one of them is where no `await` can stand, or such a function is also passed around as a value.
    """
    scope_of = {node: scope for scope in names.nodes if isinstance(scope, _SCOPES) for node in _own_nodes(scope)}
    call_of: dict[ast.AST, ast.AST] = {node.func: node for node in names.nodes if isinstance(node, ast.Call)}
    found: dict[ast.AST, bool] = {node: True for node in names.nodes if _runs_a_loop(node, names)}
    pending = list(found)
    while pending:
        scope = scope_of[pending.pop()]
        if scope is tree or isinstance(scope, ast.AsyncFunctionDef) or scope in found:
            continue
        mentions = [node for node in names.nodes if names.definition(node) is scope]
        if not _is_plain_function(scope, scope_of[scope]) or not all(node in call_of for node in mentions):
            return {}
        calls = [call_of[node] for node in mentions]
        found |= dict.fromkeys([scope, *calls], False)
        pending += calls
    return found


def _is_plain_function(scope: ast.AST, parent: ast.AST) -> bool:
    if not isinstance(scope, ast.FunctionDef) or scope.decorator_list or isinstance(parent, ast.ClassDef):
        return False
    return not any(isinstance(node, ast.Yield | ast.YieldFrom) for node in _own_nodes(scope))


class _Awaiting(ast.NodeTransformer):
    def __init__(self, blocking: dict[ast.AST, bool]) -> None:
        self._blocking = blocking

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if node not in self._blocking:
            return node
        return ast.copy_location(ast.Await(node.args[0] if self._blocking[node] else node), node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        self.generic_visit(node)
        if node not in self._blocking:
            return node
        return ast.copy_location(ast.AsyncFunctionDef(**dict(ast.iter_fields(node))), node)

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.AST:
        """With an `await` inside it would become an async generator, which `sum` and the like can't read."""
        blocks = any(inner in self._blocking for inner in ast.walk(node))
        self.generic_visit(node)
        if not blocks:
            return node
        items = ast.Attribute(ast.ListComp(node.elt, node.generators), "__iter__", ast.Load())
        return ast.copy_location(ast.Call(items, [], []), node)


class _Returning(ast.NodeTransformer):
    """Models that know other code tools end a script with `return`."""

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, _SCOPES[1:]):
            return node
        self.generic_visit(node)
        signal = ast.Name(RETURN, ast.Load())
        if isinstance(node, ast.Return):
            return ast.copy_location(ast.Raise(ast.Call(signal, [node.value or ast.Constant(None)], [])), node)
        if isinstance(node, ast.Try) and node.handlers:
            node.handlers.insert(0, ast.ExceptHandler(signal, None, [ast.Raise()]))
        return node
