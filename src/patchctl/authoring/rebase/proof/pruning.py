"""Cuts a test module, a conftest.py or a helper down to the statements that some tests need.

What is left is short enough to review, and no longer imports what only other tests need.
"""

from __future__ import annotations

import ast
import copy
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterator
from itertools import accumulate

from patchctl.authoring.rebase.proof.changed import (
    Function,
    is_fixture,
    is_test,
    mentioned,
    parsed,
    strings_in,
)
from patchctl.pysource.imports import Import, bound_name, is_future
from patchctl.pysource.module import is_docstring

_CALLED_BY_PYTEST = re.compile(r"(?i)pytest(mark|_\w+)|(setup|teardown)_?(module|function)")
_CALLED_IN_A_CLASS = re.compile(r"(?i)_?(async)?(setup|teardown)\w*|__\w+__|run")
_PLAIN_BASES = {"object", "TestCase", "unittest.TestCase"}
_HEADER = re.compile(rb"(?:[ \t]*(?:#.*)?\r?\n)*")
ALWAYS = "*"
"""Stands for the statements that act without being named, such as autouse fixtures and hooks."""

_Edit = tuple[int, int, bytes]


class Pruned:
    def __init__(self, data: bytes, tests: Collection[str] | None) -> None:
        """`tests` are those to keep, as `Class::test_it`. With None, nothing is cut."""
        self._data = data.removeprefix(BOM_UTF8)
        self._starts = [0, *accumulate(map(len, self._data.splitlines(keepends=True)))]
        self._body = parsed(self._data).body
        self._is_whole = tests is None
        self._tests = set(tests or ())
        own = {name for each in self._body if not isinstance(each, Import) for name in _bound(each)}
        self._provides = {each: _provided(each, own) for each in self._body}
        self.wanted = {name.partition("::")[0] for name in self._tests}
        """The names that are used. An attribute has a dot before its name."""

    def kept(self) -> Iterator[ast.stmt]:
        """Yields the statements that provide a wanted name, less their unwanted parts."""
        return filter(None, map(self._cut, self._body))

    def _cut(self, node: ast.stmt) -> ast.stmt | None:
        if self._is_whole or is_future(node) or (node is self._body[0] and is_docstring(node)):
            return node
        if isinstance(node, Import):
            node = copy.copy(node)
            node.names = [a for a in node.names if a.name == "*" or bound_name(a) in self.wanted]
            return node if node.names else None
        if not self._provides[node] & self.wanted:
            return None
        if isinstance(node, ast.ClassDef):
            node = copy.copy(node)
            node.body = [each for each in node.body if self._keeps_member(node, each)]
        return node

    def _keeps_member(self, owner: ast.ClassDef, node: ast.stmt) -> bool:
        names = _provided(node, set())
        if self.wanted & {f".{name}" for name in names}:
            return True
        if is_test(node):
            return not self._tests or any(each.endswith(f"::{node.name}") for each in self._tests)
        # A base class or a decorator may use any other member.
        is_plain = _PLAIN_BASES.issuperset(map(ast.unparse, owner.bases + owner.decorator_list))
        has_tests = any(each.startswith(f"{owner.name}::") for each in self._tests)
        if not (is_plain and has_tests) or isinstance(node, ast.ClassDef):
            return True
        return bool(self.wanted & names) or any(map(_CALLED_IN_A_CLASS.fullmatch, names))

    def is_empty(self) -> bool:
        return all(is_future(each) or is_docstring(each) for each in self.kept())

    def text(self, source_of: Callable[[ast.ImportFrom], str]) -> bytes:
        """Returns what is kept, with the module that `source_of` gives in each `from` clause."""
        header = _HEADER.match(self._data)
        assert header
        edits: list[_Edit] = []
        start = header.end()
        for node in self._body:
            kept, end = self._cut(node), self._end(node)
            if not kept:
                edits.append((start, end, b""))
            else:
                edits += self._import_edits(node, kept, source_of)
            if isinstance(node, ast.ClassDef) and isinstance(kept, ast.ClassDef):
                edits += self._class_edits(node, kept)
            start = end
        pieces, at = [], 0
        for start, end, new in sorted(edits):
            pieces += [self._data[at:start], new]
            at = max(at, end)
        return b"".join([*pieces, self._data[at:]])

    def _class_edits(self, node: ast.ClassDef, kept: ast.ClassDef) -> Iterator[_Edit]:
        first = node.body[0]
        lines = [each.lineno for each in (first, *getattr(first, "decorator_list", ()))]
        start = self._starts[min(lines) - 1]
        if not kept.body:
            yield start, start, self._data[start : start + first.col_offset] + b"pass\n"
        for each in node.body:
            if each not in kept.body:
                yield start, self._end(each), b""
            start = self._end(each)

    def _import_edits(
        self, node: ast.stmt, kept: ast.stmt, source_of: Callable[[ast.ImportFrom], str]
    ) -> Iterator[_Edit]:
        for each in ast.walk(kept):
            if not isinstance(each, Import):
                continue
            new = each
            if isinstance(each, ast.ImportFrom):
                new = ast.ImportFrom(source_of(each), each.names, 0)
            if (text := ast.unparse(new)) != ast.unparse(node if each is kept else each):
                assert each.end_lineno and each.end_col_offset
                start = self._starts[each.lineno - 1] + each.col_offset
                yield start, self._starts[each.end_lineno - 1] + each.end_col_offset, text.encode()

    def _end(self, node: ast.stmt) -> int:
        return self._starts[node.end_lineno or node.lineno]


def as_fixture(name: str) -> str:
    """The wanted name that only a fixture provides."""
    return f"fixture {name}"


def fixtures_of(node: ast.stmt) -> set[str]:
    """The names that the code may ask pytest for, by a parameter or by a string."""
    names = set(map(as_fixture, filter(str.isidentifier, strings_in(node))))
    for each in ast.walk(node):
        if is_test(each) or is_fixture(each):
            parameters = [one.arg for one in (*each.args.args, *each.args.kwonlyargs)]
            names.update(parameters, map(as_fixture, parameters))
    return names


def _bound(node: ast.AST) -> Iterator[str]:
    if isinstance(node, Function | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.alias):
        yield bound_name(node)
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _bound(child)


def _provided(node: ast.stmt, own: set[str]) -> set[str]:
    """The names for which the statement is needed. `own` are those that its module defines."""
    if isinstance(node, ast.If) and "__name__" in mentioned(node.test):
        return set()
    names = set(_bound(node))
    if is_fixture(node):
        names.update(_fixture_names(node))
    elif isinstance(node, Function | ast.ClassDef) and not is_test(node):
        # A decorator such as `@app.route` adds to its object.
        names |= own & {ast.unparse(each).rpartition(".")[0] for each in _decorators(node)}
    elif not names or isinstance(node, ast.For | ast.With):
        # It is there for its effect: on the objects that it names, or else on the process.
        names |= (mentioned(node) & own) - names or {ALWAYS}
    if any(map(_CALLED_BY_PYTEST.fullmatch, names)):
        names.add(ALWAYS)
    return names


def _decorators(node: Function | ast.ClassDef) -> list[ast.expr]:
    """The decorators, without their arguments."""
    return [getattr(each, "func", each) for each in node.decorator_list]


def _fixture_names(node: Function) -> Iterator[str]:
    yield as_fixture(node.name)
    for decorator in node.decorator_list:
        for option in getattr(decorator, "keywords", ()):
            if option.arg == "name":
                yield from map(as_fixture, strings_in(option))
            elif option.arg == "autouse":
                yield ALWAYS
