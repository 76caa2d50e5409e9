"""Finds what `module:qualname` means by reading source, through re-exports and star imports."""

from __future__ import annotations

import ast
import os
from typing import NamedTuple, TypeGuard

from patchctl.errors import Conflict
from patchctl.files.tree import Tree
from patchctl.pysource import Parser
from patchctl.pysource.imports import (
    absolute_name,
    bound_name,
    bound_object,
    from_clause,
    module_name,
)
from patchctl.pysource.module import (
    DEFINITIONS,
    Definition,
    Module,
    definitions,
    statements_in_scope,
)


class Unsettled(Exception):
    """The answer cannot be found by reading source, without running it."""


class Found(NamedTuple):
    module: Module
    node: ast.Module | Definition


class Lookup:
    def __init__(self, tree: Tree, parse: Parser) -> None:
        self.tree = tree
        self.parse = parse
        self._modules: dict[str, Module] = {}
        self._open: set[tuple[int, str]] = set()

    def find(self, target: str) -> Found:
        name, _, qualname = target.partition(":")
        found = self.module(name)
        first = found.module
        for attribute in qualname.split("."):
            if not is_module(found) and any(
                _assigns(each, attribute) for each in (first, found.module)
            ):
                raise Unsettled(f"{attribute} is assigned to from outside its class")
            found = self.required(found, attribute)
        return found

    def module(self, name: str) -> Found:
        stem = name.replace(".", "/")
        for path in (f"{stem}/__init__.py", f"{stem}.py"):
            if node := self.tree.resolve(path):
                try:
                    if path not in self._modules:
                        self._modules[path] = Module(path, node.read(), self.parse)
                except Conflict as error:
                    raise Unsettled(str(error)) from error
                return Found(self._modules[path], self._modules[path].tree)
        raise Unsettled(f"{self.tree.disk.name} has no source for the module {name}")

    def required(self, scope: Found, name: str) -> Found:
        found = self.attribute(scope, name)
        if found is None and scope.module.path.endswith("/__init__.py") and is_module(scope):
            return self.module(f"{module_name(scope.module.path)}.{name}")
        if found is None:
            raise Unsettled(f"{scope.module.path} does not define {name}")
        return found

    def attribute(self, scope: Found, name: str) -> Found | None:
        key = (id(scope.node), name)
        if key in self._open:
            return None
        self._open.add(key)
        try:
            return self._own(scope, name) or self._inherited(scope, name)
        finally:
            self._open.remove(key)

    def _own(self, scope: Found, name: str) -> Found | None:
        """The scope's last binding of `name`, or None.

        Raises `Unsettled` if a conditional binding could give `name` another value.
        """
        conditional = None
        for statement in reversed(list(statements_in_scope(scope.node))):
            found = self._bound_by(statement, scope, name)
            if found and conditional and found.node is not conditional.node:
                raise Unsettled(f"{scope.module.path} binds {name} in more than one way")
            if found and statement in scope.node.body:
                return found
            conditional = conditional or found
        return conditional

    def _inherited(self, scope: Found, name: str) -> Found | None:
        bases = [base for base in getattr(scope.node, "bases", []) if ast.unparse(base) != "object"]
        if len(bases) > 1:
            raise Unsettled(f"{name} would be inherited from one of several classes")
        if not bases:
            return None
        return self.attribute(self._value(scope.module, bases[0]), name)

    def _bound_by(self, statement: ast.stmt, scope: Found, name: str) -> Found | None:
        module = scope.module
        if isinstance(statement, DEFINITIONS) and statement.name == name:
            return Found(module, statement)
        if (
            isinstance(statement, (ast.Assign, ast.AnnAssign))
            and statement.value
            and name in _assigned_names(statement)
        ):
            return self._value(module, statement.value, scope)
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                if bound_name(alias) == name:
                    return self.module(bound_object(statement, alias, module.path))
        if isinstance(statement, ast.ImportFrom):
            source = absolute_name(from_clause(statement), module.path)
            return self._imported_from(source, statement.names, name)
        return None

    def _imported_from(self, source: str, aliases: list[ast.alias], name: str) -> Found | None:
        for alias in aliases:
            if bound_name(alias) == name:
                return self.required(self.module(source), alias.name)
        if aliases[0].name == "*" and not self._is_absent(source):
            exporter = self.module(source)
            if _exports(exporter, name):
                return self.attribute(exporter, name)
        return None

    def _is_absent(self, name: str) -> bool:
        """Whether the distribution owns the module's package, and has no file for the module."""
        stem = name.replace(".", "/")
        has_parent = self.tree.owns(f"{os.path.dirname(stem)}/__init__.py")
        forms = (self.tree.get(path) for path in (f"{stem}.py", stem))
        return has_parent and not any(forms) and not self.tree.glob(f"{stem}.*")

    def _value(self, module: Module, expression: ast.expr, scope: Found | None = None) -> Found:
        if isinstance(expression, ast.Attribute):
            return self.required(self._value(module, expression.value, scope), expression.attr)
        if isinstance(expression, ast.Name):
            if scope and not is_module(scope) and (found := self.attribute(scope, expression.id)):
                return found
            return self.required(Found(module, module.tree), expression.id)
        raise Unsettled(f"{module.path}:{expression.lineno} computes it at run time")


def is_module(found: Found) -> bool:
    return isinstance(found.node, ast.Module)


def _assigns(module: Module, attribute: str) -> bool:
    return any(
        isinstance(target, ast.Attribute) and target.attr == attribute
        for statement in statements_in_scope(module.tree)
        if isinstance(statement, ast.Assign)
        for target in statement.targets
    )


def namesakes(found: Found) -> list[ast.AST]:
    """Every definition with the same name and scope as `found`, such as overloads or a setter."""
    for scope in ast.walk(found.module.tree):
        if isinstance(scope, (ast.Module, *DEFINITIONS)):
            same_name = definitions(scope, getattr(found.node, "name", ""))
            if found.node in same_name:
                return list(same_name)
    return [found.node]


def _assigned_names(statement: ast.Assign | ast.AnnAssign) -> list[str]:
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    return [node.id for each in targets for node in ast.walk(each) if _is_stored_name(node)]


def _is_stored_name(node: ast.AST) -> TypeGuard[ast.Name]:
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)


def _exports(exporter: Found, name: str) -> bool:
    mentions = [
        statement
        for statement in statements_in_scope(exporter.node)
        if isinstance(statement, (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr))
        and exporter.module.segment(statement).startswith("__all__")
    ]
    if not mentions:
        return not name.startswith("_")
    nodes = [
        node for statement in mentions if statement.value for node in ast.walk(statement.value)
    ]
    if any(isinstance(node, ast.Constant) and node.value == name for node in nodes):
        return True
    if any(isinstance(node, ast.Name) and node.id != "__all__" for node in nodes):
        raise Unsettled(f"{exporter.module.path} computes __all__ at run time")
    return False
