"""Finds where a module uses its own global names, and when each use runs."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Set
from typing import Any, Literal, NamedTuple

from patchctl.pysource.imports import bound_name, is_for_type_checkers
from patchctl.pysource.module import DEFINITIONS
from patchctl.pysource.shape import parameters

When = Literal["import", "later", "annotation"]

_CLASS_BODY = "a class's body"
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Use(NamedTuple):
    node: Any
    name: str
    when: When
    role: str
    binds: bool = False
    annotation: ast.expr | None = None
    """The whole annotation that the use is part of."""


class _Place(NamedTuple):
    visible: Set[str]
    inherited: Set[str]
    """What a function defined here would see: it looks past a class's own names."""
    when: When = "import"
    role: str = "code that runs on import"
    annotation: ast.expr | None = None


def global_uses(module: ast.Module, names: Set[str]) -> list[Use]:
    """Uses of `names`. In an annotation, every string counts as one: it may mention them."""
    return list(_uses(module.body, _Place(names, names)))


def _uses(node: Any, place: _Place) -> Iterator[Use]:
    if isinstance(node, list):
        for item in node:
            yield from _uses(item, place)
        return
    if not isinstance(node, ast.AST):
        return
    for name in _bound_by(node):
        if name in place.visible and place.role != _CLASS_BODY:
            yield Use(node, name, place.when, place.role, binds=True)
    if isinstance(node, ast.Name):
        if node.id in place.visible and isinstance(node.ctx, ast.Load):
            yield Use(node, node.id, place.when, place.role, annotation=place.annotation)
    elif isinstance(node, ast.Constant):
        if place.annotation and isinstance(node.value, str):
            for name in place.visible:
                yield Use(node, name, "annotation", place.role, annotation=place.annotation)
    else:
        for child, its_place in _children(node, place):
            yield from _uses(child, its_place)


def _children(node: ast.AST, place: _Place) -> Iterator[tuple[Any, _Place]]:
    def annotation(expression: ast.expr | None) -> tuple[Any, _Place]:
        return expression, place._replace(when="annotation", annotation=expression)

    yield getattr(node, "decorator_list", []), place._replace(role="a decorator")
    if isinstance(node, _FUNCTIONS):
        for parameter in parameters(node.args):
            yield parameter.default, place._replace(role="a default value")
            yield annotation(parameter.annotation)
        yield annotation(getattr(node, "returns", None))
        visible = place.inherited - {each.arg for each in parameters(node.args)} - _locals(node)
        yield node.body, _Place(visible, visible, "later")
    elif isinstance(node, ast.ClassDef):
        yield [*node.bases, *node.keywords], place._replace(role="a base class")
        # A class sees the global until it binds the name itself, as in `x = x`.
        visible = place.inherited
        for statement in node.body:
            yield statement, place._replace(visible=visible, role=_CLASS_BODY)
            visible = visible - _locals(ast.Module([statement], []))
    elif isinstance(node, _COMPREHENSIONS):
        targets = {name for each in node.generators for name in _locals(each.target)}
        inner = place._replace(
            visible=place.inherited - targets, inherited=place.inherited - targets
        )
        first = node.generators[0]
        yield first.iter, place
        yield [first.ifs, *(c for c in ast.iter_child_nodes(node) if c is not first)], inner
    elif isinstance(node, ast.AnnAssign):
        yield [node.target, node.value], place
        yield annotation(node.annotation)
    elif is_for_type_checkers(node):
        yield node.orelse, place
    elif isinstance(node, ast.Subscript) and place.annotation and _holds_values(node):
        yield node.value, place
        items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        is_literal = ast.unparse(node.value).endswith("Literal")
        types = [] if is_literal else items[:1]
        yield [item for item in items if item in types or not isinstance(item, ast.Constant)], place
    else:
        yield list(ast.iter_child_nodes(node)), place


def _holds_values(node: ast.Subscript) -> bool:
    """In these, a string is a value and not the name of a type."""
    return ast.unparse(node.value).endswith(("Literal", "Annotated"))


def _bound_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name):
        return [] if isinstance(node.ctx, ast.Load) else [node.id]
    if isinstance(node, ast.alias):
        return [bound_name(node)]
    # Definitions, `except ... as`, and the captures of `match`.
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
        elif node is scope or not isinstance(node, (*DEFINITIONS, ast.Lambda)):
            pending.extend(ast.iter_child_nodes(node))
    return bound - declared_global
