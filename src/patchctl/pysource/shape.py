"""Syntax trees in a form that ignores positions, layout, and which Python parsed them."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable
from typing import Any

_IGNORED = {"ctx", "kind", "type_comment", "type_ignores", "simple", "str"}


class Parameter(ast.AST):
    """A parameter with its default, so that a signature is a flat list in source order."""

    _fields = ("arg", "annotation", "default", "passed")
    arg: str
    annotation: ast.expr | None
    default: ast.expr | None
    passed: str


def parameters(signature: ast.arguments) -> list[Parameter]:
    """The signature's parameters, in source order.

    The list is cached on the signature, so that every call gives the same `Parameter` objects.
    Matches are compared by the identity of their nodes.
    """
    if "run" not in vars(signature):
        positional = signature.posonlyargs + signature.args
        padding = [None] * (len(positional) - len(signature.defaults))
        args = [*positional, signature.vararg, *signature.kwonlyargs, signature.kwarg]
        defaults = [*padding, *signature.defaults, None, *signature.kw_defaults, None]
        # `*`, `**` and `/` are recorded on the parameter that they are written next to.
        marks = {signature.vararg: "*", signature.kwarg: "**"}
        marks |= dict.fromkeys(signature.posonlyargs[-1:], "before /")
        if not signature.vararg:
            marks |= dict.fromkeys(signature.kwonlyargs[:1], "after *")
        vars(signature)["run"] = [
            _parameter(marks.get(arg, ""), arg, default)
            for arg, default in zip(args, defaults, strict=True)
            if arg
        ]
    run: list[Parameter] = vars(signature)["run"]
    return run


def _parameter(passed: str, arg: ast.arg, default: ast.expr | None) -> Parameter:
    node, last = Parameter(), default or arg
    vars(node).update(arg=arg.arg, annotation=arg.annotation, default=default, passed=passed)
    vars(node).update(lineno=arg.lineno, col_offset=arg.col_offset)
    vars(node).update(end_lineno=last.end_lineno, end_col_offset=last.end_col_offset)
    return node


def as_list(value: Any) -> list[Any]:
    """A field or a capture may be one node or a list of them."""
    if isinstance(value, list):
        return value
    return [value]


def is_formatted_string(node: ast.AST) -> bool:
    """An f-string or a t-string. Older Pythons have no class for the latter."""
    return type(node).__name__ in ("JoinedStr", "TemplateStr")


def is_replacement_field(node: ast.AST) -> bool:
    return type(node).__name__ in ("FormattedValue", "Interpolation")


def fields(node: ast.AST) -> dict[str, Any]:
    """A node's fields by name, without the empty ones, since each Python version adds fields."""
    if isinstance(node, ast.Constant):
        return {"value": (type(node.value).__name__, node.value)}
    found = {}
    for name in node._fields:
        value = getattr(node, name, None)
        if name not in _IGNORED and value is not None and value != []:
            found[name] = value
    if not found.get("is_lazy"):
        found.pop("is_lazy", None)
    if "keywords" in found:
        name = "args" if isinstance(node, ast.Call) else "bases"
        merged = found.get(name, []) + found.pop("keywords")
        found[name] = sorted(merged, key=lambda each: (each.lineno, each.col_offset))
    if isinstance(found.get("args"), ast.arguments):
        found["args"] = parameters(found["args"])
    if is_formatted_string(node):
        found["values"] = [
            part for part in vars(node)["values"] if getattr(part, "value", None) != ""
        ]
    return {name: value for name, value in found.items() if value != []}


Override = Callable[[Any], list[Hashable] | None]


def shapes(value: Any, override: Override = lambda _: None) -> list[Hashable]:
    """`value` as nested tuples that can be compared. `override` may replace a node's shapes."""
    if isinstance(value, list):
        return [shape for item in value for shape in shapes(item, override)]
    if (given := override(value)) is not None:
        return given
    if not isinstance(value, ast.AST):
        return [value]
    parts = ((name, tuple(shapes(part, override))) for name, part in fields(value).items())
    return [(type(value).__name__, *sorted(part for part in parts if part[1]))]
