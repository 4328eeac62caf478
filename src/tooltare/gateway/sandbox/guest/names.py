"""What a name in a script certainly stands for. Scopes are ignored: a name with two meanings anywhere has none."""

import ast
import builtins
from collections import Counter, defaultdict

_REBINDERS = frozenset({"globals", "locals", "vars", "exec", "setattr"})


class Names:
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
