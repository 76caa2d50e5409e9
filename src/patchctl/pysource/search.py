"""Finds a pattern in a syntax tree."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from patchctl.pysource.matcher import Matcher
from patchctl.pysource.pattern import Captures, Pattern, hole_name
from patchctl.pysource.shape import Parameter, as_list, is_formatted_string


class Hit(NamedTuple):
    nodes: list[Any]
    parent: Any
    block: list[ast.stmt]
    """The block that holds the matched statements. It is empty if an expression matched."""
    captures: Captures


def search(pattern: Pattern, scopes: Sequence[ast.AST], *, as_expression: bool) -> list[Hit]:
    """Every match in `scopes`. Matches overlap only where one is inside another's capture."""
    hits: list[Hit] = []
    matcher = Matcher(pattern)
    # Wrap each def or class in a module, so that the definition itself can match too.
    roots = [ast.Module([scope], []) if isinstance(scope, ast.stmt) else scope for scope in scopes]
    walk = ast.walk if as_expression else _walk_statements
    for parent in chain.from_iterable(map(walk, roots)):
        for _, value in ast.iter_fields(parent):
            values = as_list(value)
            if as_expression:
                hits += _expressions(matcher, parent, values)
            elif values and isinstance(values[0], ast.stmt):
                found = matcher.statements(values)
                hits += (Hit(nodes, parent, values, captures) for nodes, captures in found)
    if len(hits) > 1:
        return _without_overlaps(hits)
    return hits


def _walk_statements(root: ast.AST) -> Iterator[ast.AST]:
    """As `ast.walk`, but enters no expression, since none holds a statement."""
    pending = [root]
    for node in pending:
        yield node
        pending += (each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr))


def _expressions(matcher: Matcher, parent: ast.AST, values: list[Any]) -> Iterator[Hit]:
    pattern = matcher.pattern.expression
    kind: Any = ast.expr if hole_name(pattern) else type(pattern)
    # The plain parts of an f-string are not expressions that could be rewritten.
    if not is_formatted_string(parent):
        for node in values:
            if isinstance(node, kind) and (found := matcher.expression(node)) is not None:
                yield Hit([node], parent, [], found)


def _without_overlaps(hits: list[Hit]) -> list[Hit]:
    """Drops a match that lies in the part of an outer match that no hole captured."""
    taken: set[int] = set()
    kept = []
    for hit in hits:
        if not any(id(node) in taken for node in hit.nodes):
            kept.append(hit)
            taken.update(map(id, spelled_out(hit)))
    return kept


def spelled_out(hit: Hit) -> Iterator[ast.AST]:
    """The nodes of a match, except those that its holes captured."""
    captured = {
        id(node)
        for value in hit.captures.values()
        for item in as_list(value)
        for node in _nodes_in(item)
    }
    pending = list(hit.nodes)
    for node in pending:
        if id(node) not in captured:
            yield node
            pending.extend(ast.iter_child_nodes(node))


def _nodes_in(captured: Any) -> list[Any]:
    """A `Parameter` is not in the syntax tree, but its annotation and its default are."""
    if isinstance(captured, Parameter):
        return [captured.annotation, captured.default]
    return [captured]
