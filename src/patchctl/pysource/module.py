"""A parsed Python file, with its nodes' positions as offsets into its text."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from functools import cache
from typing import Any

from patchctl.errors import Conflict
from patchctl.files.document import Document, Splice
from patchctl.pysource import Parser

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

_POSITION = ("lineno", "col_offset", "end_lineno", "end_col_offset")

STRING_OR_COMMENT = (
    r"#[^\n]*"
    r'|"""(?:\\.|[^\\])*?"""|'
    r"'''(?:\\.|[^\\])*?'''"
    r'|"(?:\\.|[^\\"\n])*"|'
    r"'(?:\\.|[^\\'\n])*'"
)


def parse_here(text: str | bytes) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(text)
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error) or "too complex") from error


def tree_from_plain(plain: Any) -> Any:
    """Rebuilds a syntax tree that another interpreter sent as lists and dicts.

    If this Python's `ast` lacks a node class, a class of that name is created.
    """
    if isinstance(plain, list):
        return [tree_from_plain(item) for item in plain]
    if not isinstance(plain, dict):
        return plain
    node = ast.AST.__new__(_node_class(plain["kind"], plain["base"]))
    parts = {name: tree_from_plain(part) for name, part in plain["parts"].items()}
    vars(node).update(parts, _fields=tuple(name for name in parts if name not in _POSITION))
    return node


@cache
def _node_class(name: str, base: str) -> Any:
    return getattr(ast, name, None) or type(name, (getattr(ast, base, ast.AST),), {})


class Source:
    """The text of a file or a pattern, with methods to locate syntax nodes in it."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.text = document.text

    def offset(self, line: int, column: int) -> int:
        start = self.document.line_starts[line - 1]
        # `ast` counts columns in bytes of UTF-8.
        return start + len(self.text[start : start + column].encode()[:column].decode())

    def span(self, node: Any) -> tuple[int, int]:
        start = self.offset(node.lineno, node.col_offset)
        if decorators := getattr(node, "decorator_list", None):
            start = self.text.rfind("@", 0, self.span(decorators[0])[0])
        return start, self.offset(node.end_lineno, node.end_col_offset)

    def segment(self, node: ast.AST) -> str:
        start, end = self.span(node)
        return self.text[start:end]

    def indentation(self, offset: int) -> str:
        line = self.text[self.document.line_start(offset) : offset]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def stands_alone(self, start: int, end: int) -> bool:
        """Whether the span has its lines to itself, apart from a trailing comment."""
        before = self.text[self.document.line_start(start) : start]
        after = self.text[end : self.document.line_end(end - 1)].strip()
        return not before.strip() and (not after or after.startswith("#"))

    def removal(self, start: int, end: int) -> Splice:
        """Removes statements that have their lines to themselves. A trailing comment stays."""
        line_end = self.document.line_end(end - 1)
        rest = self.text[end:line_end]
        if rest.strip():
            return Splice(start, line_end - len(rest.lstrip()), "")
        return Splice(self.document.line_start(start), line_end, "")


class Module(Source):
    def __init__(self, path: str, data: bytes, parse: Parser) -> None:
        super().__init__(Document(path, data))
        self.path = path
        try:
            self.tree = parse(self.text)
        except SyntaxError as error:
            raise Conflict(
                f"{path}:{error.lineno or 1}: is not valid Python: {error.msg}"
            ) from error


def reindented(text: str, old: str, new: str) -> str:
    """Moves the lines after the first from one indentation to another, but not inside strings."""
    if old == new:
        return text
    pattern = f"(?s){STRING_OR_COMMENT}|(\n{re.escape(old)})(?=[^\n])"
    return re.sub(pattern, lambda found: "\n" + new if found[1] else found[0], text)


def statements_in_scope(scope: ast.AST) -> Iterator[ast.stmt]:
    """A module's, class's or function's own statements, those under `if` and `try` included."""
    for child in ast.iter_child_nodes(scope):
        if isinstance(child, ast.stmt):
            yield child
        if not isinstance(child, (*DEFINITIONS, ast.expr)):
            yield from statements_in_scope(child)


def definitions(scope: ast.AST, dotted_name: str) -> list[Definition]:
    """Every def or class of that name. Overloads and property setters give several results."""
    name, _, rest = dotted_name.partition(".")
    found = [
        node
        for node in statements_in_scope(scope)
        if isinstance(node, DEFINITIONS) and node.name == name
    ]
    if not rest:
        return found
    return [inner for node in found for inner in definitions(node, rest)]


def is_docstring(node: ast.AST) -> bool:
    return (
        isinstance(node, ast.Expr)
        and isinstance(node.value, ast.Constant)
        and isinstance(node.value.value, str)
    )


def last_name(node: ast.expr) -> str:
    """`c` for `a.b.c`, `c(...)` and `c[...]`, and "" for other expressions."""
    if isinstance(node, ast.Call):
        return last_name(node.func)
    if isinstance(node, ast.Subscript):
        return last_name(node.value)
    if isinstance(node, ast.Attribute):
        return node.attr
    if isinstance(node, ast.Name):
        return node.id
    return ""
