"""Patterns: Python with placeholders, called holes. `$X` matches one node, `$$$XS` any number."""

from __future__ import annotations

import ast
import re
import textwrap
from typing import Any, NamedTuple

from patchctl.errors import Invalid
from patchctl.files.document import Document
from patchctl.pysource.module import STRING_OR_COMMENT, Source, parse_here
from patchctl.pysource.shape import Parameter

# `$` is replaced with this letter, so that a pattern parses as Python and keeps its offsets.
HOLE = "\u01c2"
_HOLES = re.compile(f"(?s){STRING_OR_COMMENT}|({HOLE}+\\w*)")

Captures = dict[str, Any]
"""Maps each hole's name to what it matched: a node, a list of nodes or an identifier."""


class Gap(NamedTuple):
    """A pattern's text between two holes, which `before` and `after` name.

    `before` is "" at the start of the pattern, and `after` is "" at its end.
    """

    before: str
    text: str
    after: str
    end: int

    @property
    def meaning(self) -> tuple[str, str, str]:
        return self.before, self.text, self.after


class Pattern(Source):
    def __init__(self, text: str) -> None:
        text = textwrap.dedent(text).strip()
        text = re.sub(
            f"(?s){STRING_OR_COMMENT}|(\\$)", lambda found: HOLE if found[1] else found[0], text
        )
        super().__init__(Document("pattern", text.encode()))
        try:
            self.statements = _parse(self.text).body
        except SyntaxError as error:
            raise Invalid(f"is not valid Python: {error.msg}") from error
        self.gaps: list[Gap] = []
        before, start = "", 0
        for hole in (found for found in _HOLES.finditer(self.text) if found[1]):
            self.gaps.append(Gap(before, self.text[start : hole.start()], hole[1], hole.start()))
            before, start = hole[1], hole.end()
        self.gaps.append(Gap(before, self.text[start:], "", len(self.text)))
        self.holes = {gap.after for gap in self.gaps[:-1]}
        for name in self.holes:
            if not re.fullmatch(f"({HOLE}|{HOLE * 3})[^\\W{HOLE}]+", name):
                raise Invalid(f"{as_written(name)} is neither $NAME nor $$$NAME")
        self.expression: ast.expr | None = None
        if len(self.statements) == 1:
            (only,) = self.statements
            if isinstance(only, ast.Expr) and not is_run(only):
                self.expression = only.value


def _parse(text: str) -> ast.Module:
    try:
        return parse_here(text)
    except SyntaxError:
        # After a keyword argument or a default, a plain name is a syntax error, but `*name` is not.
        # So parse each `$$$XS` that follows a comma as `*$$XS`, and then undo that in the tree.
        starred = re.sub(f"(?s){STRING_OR_COMMENT}|(,\\s*){HOLE}(?={HOLE * 2})", _star, text)
        tree: ast.Module = _Unstar().visit(parse_here(starred))
        return tree


def _star(found: re.Match[str]) -> str:
    if found[1]:
        return found[1] + "*"
    return found[0]


class _Unstar(ast.NodeTransformer):
    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        name = hole_name(node.value) or ""
        if name.startswith(HOLE * 2):
            return ast.copy_location(ast.Name(HOLE + name, ast.Load()), node)
        return self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        node.arg = re.sub(f"^{HOLE}{{2,}}", HOLE * 3, node.arg)
        return node


def as_written(name: str) -> str:
    return name.replace(HOLE, "$")


def hole_name(value: Any) -> str | None:
    """The name of the hole, if `value` is a hole and nothing else."""
    if isinstance(value, ast.Expr):
        value = value.value
    if isinstance(value, ast.Name):
        value = value.id
    elif isinstance(value, ast.alias) and not value.asname:
        value = value.name
    elif isinstance(value, Parameter) and value.arg.startswith(HOLE * 3):
        value = value.arg
    if isinstance(value, str) and value.startswith(HOLE):
        return value
    return None


def is_run(value: Any) -> bool:
    return (hole_name(value) or "").startswith(HOLE * 3)
