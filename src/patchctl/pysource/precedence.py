"""Whether an expression needs parentheses in a new place."""

from __future__ import annotations

import ast

from patchctl.pysource.shape import is_replacement_field

_LEVELS = (
    "Yield YieldFrom",
    "Tuple",
    "NamedExpr",
    "Lambda",
    "IfExp",
    "Or",
    "And",
    "Not",
    "Compare",
    "BitOr",
    "BitXor",
    "BitAnd",
    "LShift RShift",
    "Add Sub",
    "Mult MatMult Div FloorDiv Mod",
    "UAdd USub Invert",
    "Pow",
    "Await",
    "Atom",
)
_LEVEL = {name: level for level, names in enumerate(_LEVELS) for name in names.split()}


def _level(node: ast.AST) -> int:
    if isinstance(node, (ast.BinOp, ast.BoolOp, ast.UnaryOp)):
        node = node.op
    return _LEVEL.get(type(node).__name__, _LEVEL["Atom"])


def _least_level(parent: ast.AST, slot: ast.AST) -> int:
    """The lowest precedence that an expression can have in place of `slot`, unparenthesised."""
    own = _level(parent)
    if isinstance(parent, ast.BinOp):
        is_power = isinstance(parent.op, ast.Pow)
        # `**` groups from the right, and its exponent may have a sign. Others group leftwards.
        if is_power and slot is parent.right:
            return own - 1
        if is_power or slot is parent.right:
            return own + 1
        return own
    if isinstance(parent, (ast.BoolOp, ast.Compare, ast.Await)):
        return own + 1
    if isinstance(parent, ast.UnaryOp):
        return own
    if isinstance(parent, ast.IfExp) and slot is not parent.orelse:
        return _LEVEL["Or"]
    if isinstance(parent, (ast.Attribute, ast.Subscript)) and slot is parent.value:
        return _LEVEL["Atom"]
    if isinstance(parent, ast.Call) and slot is parent.func:
        return _LEVEL["Atom"]
    if isinstance(parent, ast.Starred):
        return _LEVEL["BitOr"]
    if isinstance(parent, ast.comprehension) or is_replacement_field(parent):
        return _LEVEL["Or"]
    return _LEVEL["Lambda"]


def needs_parentheses(new: ast.AST, new_text: str, parent: ast.AST, slot: ast.AST) -> bool:
    """Whether `new`, written as `new_text`, needs parentheses to replace `slot` in `parent`."""
    if isinstance(new, ast.Tuple) and new.elts:
        first = new.elts[0]
        if (new.lineno, new.col_offset) != (first.lineno, first.col_offset):
            return False
    if isinstance(new, (ast.Tuple, ast.Yield, ast.YieldFrom)):
        return new_text != "()" and not isinstance(parent, (ast.Assign, ast.Expr))
    # `1.real` is a syntax error, so it has to be `(1).real`.
    if isinstance(parent, ast.Attribute) and new_text[:1].isdigit():
        return True
    return _level(new) < _least_level(parent, slot)
