"""Finds where a module uses its own global names, and when each use runs."""

from __future__ import annotations

import ast
import typing
from collections.abc import Iterator, Set
from typing import Any, Literal, NamedTuple

from patchctl.pysource.imports import bound_name, is_for_type_checkers
from patchctl.pysource.module import DEFINITIONS, last_name, parse_here
from patchctl.pysource.shape import parameters

When = Literal["import", "later"]

CLASS_BODY = "a class's body"
_GENERICS = {*typing.__all__, "list", "dict", "tuple", "set", "frozenset", "type"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Annotation(NamedTuple):
    expression: ast.expr
    owner: ast.AST
    """The function, class or module whose `__annotations__` holds the annotation."""
    local_names: frozenset[str]
    """The class attributes and type parameters that are in scope for the annotation."""


class Use(NamedTuple):
    node: Any
    name: str
    when: When
    role: str
    binds: bool = False
    annotation: Annotation | None = None
    """The whole annotation that the use is part of."""


class _Context(NamedTuple):
    visible: Set[str]
    inherited: Set[str]
    """The globals that a function defined here would see. A class's names do not hide them."""
    scope: ast.AST
    when: When = "import"
    role: str = "code that runs on import"
    annotation: Annotation | None = None
    strings_are_types: bool = False
    local_names: frozenset[str] = frozenset()

    def without(self, names: Set[str]) -> _Context:
        return self._replace(visible=self.visible - names, inherited=self.inherited - names)


def global_uses(module: ast.Module, names: Set[str]) -> list[Use]:
    """Every use or binding of the globals `names`. In a quoted type, the node is the string."""
    return list(_uses(module.body, _Context(names, names, module)))


def _uses(node: Any, context: _Context) -> Iterator[Use]:
    if isinstance(node, list):
        for item in node:
            yield from _uses(item, context)
        return
    if not isinstance(node, ast.AST):
        return
    for name in _bound_by(node):
        if name in context.visible and not isinstance(context.scope, ast.ClassDef):
            yield Use(node, name, context.when, context.role, binds=True)
    if isinstance(node, ast.Name):
        if node.id in context.visible and isinstance(node.ctx, ast.Load):
            yield Use(node, node.id, context.when, context.role, annotation=context.annotation)
    elif isinstance(node, ast.Constant):
        if context.strings_are_types and isinstance(node.value, str):
            for name in sorted({use.name for use in _uses(_quoted_type(node.value), context)}):
                yield Use(node, name, "later", context.role, annotation=context.annotation)
    else:
        for child, child_context in _children(node, context):
            yield from _uses(child, child_context)


def _quoted_type(text: str) -> list[ast.stmt]:
    try:
        return parse_here(f"[{text}\n]").body
    except SyntaxError:
        return []


def _children(node: ast.AST, context: _Context) -> Iterator[tuple[Any, _Context]]:
    def annotation(expression: ast.expr | None, owner: ast.AST) -> tuple[Any, _Context]:
        whole = Annotation(expression, owner, context.local_names) if expression else None
        return expression, context._replace(annotation=whole, strings_are_types=True)

    yield getattr(node, "decorator_list", []), context._replace(role="a decorator")
    if isinstance(node, _FUNCTIONS):
        defaults = [parameter.default for parameter in parameters(node.args)]
        yield defaults, context._replace(role="a default value")
    if type_parameters := getattr(node, "type_params", None):
        # Type parameters hide globals of the same name, and their bounds are evaluated on demand.
        names = {each.name for each in type_parameters}
        context = context.without(names)._replace(local_names=context.local_names | names)
        for each in type_parameters:
            yield list(ast.iter_child_nodes(each)), context._replace(when="later")

    if isinstance(node, _FUNCTIONS):
        for parameter in parameters(node.args):
            yield annotation(parameter.annotation, node)
        yield annotation(getattr(node, "returns", None), node)
        visible = context.inherited - {each.arg for each in parameters(node.args)} - _locals(node)
        yield node.body, _Context(visible, visible, node, "later")
    elif isinstance(node, ast.ClassDef):
        yield [*node.bases, *node.keywords], context._replace(role="a base class")
        # A class body sees a global until it binds that name. So `x = x` reads the global `x`.
        context = context._replace(visible=context.inherited, scope=node, role=CLASS_BODY)
        for statement in node.body:
            yield statement, context
            bound = _locals(ast.Module([statement], []))
            if isinstance(statement, ast.AnnAssign) and not statement.value:
                continue
            context = context._replace(
                visible=context.visible - bound, local_names=context.local_names | bound
            )
    elif _is_type_alias(node):
        yield vars(node)["value"], context._replace(when="later")
    elif isinstance(node, _COMPREHENSIONS):
        targets = {name for each in node.generators for name in _locals(each.target)}
        inner = context._replace(visible=context.inherited).without(targets)
        first = node.generators[0]
        yield first.iter, context
        yield [first.ifs, *(c for c in ast.iter_child_nodes(node) if c is not first)], inner
    elif isinstance(node, ast.AnnAssign):
        yield [node.target, node.value], context
        yield annotation(node.annotation, context.scope)
    elif is_for_type_checkers(node):
        yield [node.test, *node.orelse], context
    elif isinstance(node, ast.Subscript) and _holds_values(node):
        items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        types = 0 if last_name(node.value) == "Literal" else 1
        yield [node.value, *items[:types]], context
        yield items[types:], context._replace(strings_are_types=False)
    elif isinstance(node, ast.Subscript) and context.when == "import":
        # In an alias such as `Engines = list["Engine"]`, the string is looked up later.
        are_types = context.strings_are_types or last_name(node.value) in _GENERICS
        yield node.value, context
        yield node.slice, context._replace(strings_are_types=are_types)
    elif isinstance(node, ast.Call):
        bounds = [each for each in node.keywords if each.arg == "bound"]
        bounds = bounds if last_name(node.func) == "TypeVar" else []
        others = [child for child in ast.iter_child_nodes(node) if child not in bounds]
        yield bounds, context._replace(strings_are_types=True)
        yield others, context._replace(strings_are_types=False)
    else:
        yield list(ast.iter_child_nodes(node)), context


def _holds_values(node: ast.Subscript) -> bool:
    """Whether `node` is `Literal[...]` or `Annotated[...]`, whose strings may be plain values."""
    return last_name(node.value) in ("Literal", "Annotated")


def _is_type_alias(node: ast.AST) -> bool:
    """Compares the class's name, since `ast.TypeAlias` does not exist before Python 3.12."""
    return type(node).__name__ == "TypeAlias"


def _bound_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name):
        return [] if isinstance(node.ctx, ast.Load) else [node.id]
    if isinstance(node, ast.alias):
        return [bound_name(node)]
    if _is_type_alias(node):
        return [vars(node)["name"].id]
    # These fields hold the names bound by definitions, `except ... as` and `match` patterns.
    names = (getattr(node, "name", None), getattr(node, "rest", None))
    return [name for name in names if isinstance(name, str)]


def _locals(scope: Any) -> set[str]:
    bound: set[str] = set()
    declared_global: set[str] = set()
    pending = list(scope.body) if isinstance(getattr(scope, "body", None), list) else [scope]
    for node in pending:
        bound.update(_bound_by(node))
        if isinstance(node, ast.Global):
            declared_global.update(node.names)
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif node is scope or not (
            isinstance(node, (*DEFINITIONS, ast.Lambda)) or _is_type_alias(node)
        ):
            pending.extend(ast.iter_child_nodes(node))
    return bound - declared_global
