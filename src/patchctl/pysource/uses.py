"""Finds where a module uses its own global names, and when each use runs."""

from __future__ import annotations

import ast
import typing
from collections.abc import Callable, Iterator, Set
from typing import Any, Literal, NamedTuple

from patchctl.pysource.imports import bound_name, is_for_type_checkers
from patchctl.pysource.module import DEFINITIONS, last_name, parse_here
from patchctl.pysource.shape import parameters

When = Literal["import", "later"]

CLASS_BODY = "a class's body"
_GENERICS = {*typing.__all__, "list", "dict", "tuple", "set", "frozenset", "type"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
# After this many items, the strings in these subscripts are plain values.
_TYPES_BEFORE_VALUES = {"Literal": 0, "Annotated": 1}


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


_Children = Iterator[tuple[Any, _Context]]
"""The nodes or lists of nodes below a node, each with the context in which it runs."""


def _children(node: ast.AST, context: _Context) -> _Children:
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
    yield from _BY_KIND.get(type(node).__name__, _of_other)(node, context)


def _of_other(node: ast.AST, context: _Context) -> _Children:
    yield list(ast.iter_child_nodes(node)), context


def _annotation(expression: ast.expr | None, owner: ast.AST, context: _Context) -> _Children:
    if expression:
        whole = Annotation(expression, owner, context.local_names)
        yield expression, context._replace(annotation=whole, strings_are_types=True)


def _of_function(node: ast.FunctionDef | ast.Lambda, context: _Context) -> _Children:
    for parameter in parameters(node.args):
        yield from _annotation(parameter.annotation, node, context)
    yield from _annotation(getattr(node, "returns", None), node, context)
    visible = context.inherited - {each.arg for each in parameters(node.args)} - _locals(node)
    yield node.body, _Context(visible, visible, node, "later")


def _of_class(node: ast.ClassDef, context: _Context) -> _Children:
    yield [*node.bases, *node.keywords], context._replace(role="a base class")
    # A class body sees a global until it binds that name. So `x = x` reads the global `x`.
    context = context._replace(visible=context.inherited, scope=node, role=CLASS_BODY)
    for statement in node.body:
        yield statement, context
        if isinstance(statement, ast.AnnAssign) and not statement.value:
            continue
        bound = _locals(ast.Module([statement], []))
        context = context._replace(
            visible=context.visible - bound, local_names=context.local_names | bound
        )


def _of_type_alias(node: Any, context: _Context) -> _Children:
    yield node.value, context._replace(when="later")


def _of_comprehension(node: ast.ListComp, context: _Context) -> _Children:
    targets = {name for each in node.generators for name in _locals(each.target)}
    inner = context._replace(visible=context.inherited).without(targets)
    first = node.generators[0]
    yield first.iter, context
    yield [first.ifs, *(c for c in ast.iter_child_nodes(node) if c is not first)], inner


def _of_annotated_assignment(node: ast.AnnAssign, context: _Context) -> _Children:
    yield [node.target, node.value], context
    yield from _annotation(node.annotation, context.scope, context)


def _of_if(node: ast.If, context: _Context) -> _Children:
    yield node.test, context
    if not is_for_type_checkers(node):
        yield node.body, context
    yield node.orelse, context


def _of_subscript(node: ast.Subscript, context: _Context) -> _Children:
    name = last_name(node.value)
    yield node.value, context
    if name in _TYPES_BEFORE_VALUES:
        items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        yield items[: _TYPES_BEFORE_VALUES[name]], context
        yield items[_TYPES_BEFORE_VALUES[name] :], context._replace(strings_are_types=False)
    elif context.when == "import" and name in _GENERICS:
        # In an alias such as `Engines = list["Engine"]`, the string is looked up later.
        yield node.slice, context._replace(strings_are_types=True)
    else:
        yield node.slice, context


def _of_call(node: ast.Call, context: _Context) -> _Children:
    bounds = []
    if last_name(node.func) == "TypeVar":
        bounds = [each for each in node.keywords if each.arg == "bound"]
    others = [child for child in ast.iter_child_nodes(node) if child not in bounds]
    yield bounds, context._replace(strings_are_types=True)
    yield others, context._replace(strings_are_types=False)


# The keys are names, since `ast.TypeAlias` does not exist before Python 3.12.
_BY_KIND: dict[str, Callable[[Any, _Context], _Children]] = {
    "FunctionDef": _of_function,
    "AsyncFunctionDef": _of_function,
    "Lambda": _of_function,
    "ClassDef": _of_class,
    "TypeAlias": _of_type_alias,
    "ListComp": _of_comprehension,
    "SetComp": _of_comprehension,
    "DictComp": _of_comprehension,
    "GeneratorExp": _of_comprehension,
    "AnnAssign": _of_annotated_assignment,
    "If": _of_if,
    "Subscript": _of_subscript,
    "Call": _of_call,
}


def _is_type_alias(node: ast.AST) -> bool:
    """Compares the class's name, since `ast.TypeAlias` does not exist before Python 3.12."""
    return type(node).__name__ == "TypeAlias"


def _bound_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name):
        if isinstance(node.ctx, ast.Load):
            return []
        return [node.id]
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
