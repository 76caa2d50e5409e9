"""Finds the names that a change makes a file use, and that nothing defines."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import lru_cache

from pyflakes import messages
from pyflakes.checker import Checker

from patchctl.files.tree import Tree
from patchctl.pysource.imports import absolute_name, from_clause, is_for_type_checkers
from patchctl.pysource.module import parse_here

_UNDEFINED = (messages.UndefinedName, messages.UndefinedLocal, messages.UndefinedExport)
# A module that has one of these may define names that its text does not spell out.
_MAKES_NAMES = re.compile(rb"import \*|__getattr__|globals\(\)|vars\(\)|sys\.modules|exec\(")
_ALWAYS_THERE = {"*", "__doc__", "__file__", "__name__", "__package__", "__path__", "__spec__"}
_EXCUSED = re.compile(rb"(?i)#\s*noqa(?!:)|#\s*noqa:.*F82")


def newly_undefined(tree: Tree, path: str, before: bytes) -> list[str]:
    """Describes each undefined name in the tree's file, except those that `before` had too."""
    after = tree.read(path)
    found = dict(_undefined(tree, path, after))
    if found:
        for name, _ in _undefined(tree, path, before):
            found.pop(name, None)
    lines = after.splitlines()
    return [
        f"{path}:{line}: {name} is not defined"
        for name, line in found.items()
        if not _EXCUSED.search(lines[line - 1])
    ]


def _undefined(tree: Tree, path: str, source: bytes) -> Iterator[tuple[str, int]]:
    """Yields each undefined name with a line that uses it."""
    undefined, imported = _names_in(path, source)
    yield from undefined
    for origin, name, line in imported:
        if name not in _ALWAYS_THERE and _lacks(tree, origin, name, path):
            yield f"{origin}.{name}", line


# A file is often the same in the next release.
@lru_cache(maxsize=32)
def _names_in(path: str, source: bytes) -> tuple[list[tuple[str, int]], list[tuple[str, str, int]]]:
    """The names that pyflakes finds undefined, and the (module, name) pairs that are imported.

    Each comes with its line.
    """
    try:
        module = parse_here(source)
        reported = Checker(module, filename=path).messages
    except (SyntaxError, RecursionError):
        # The target's Python may read what this one cannot. The trial import still covers it.
        return [], []
    undefined = [
        (each.message_args[0], each.lineno) for each in reported if isinstance(each, _UNDEFINED)
    ]
    imported = [
        (absolute_name(from_clause(statement), path), alias.name, statement.lineno)
        for statement in _required_imports(module)
        for alias in statement.names
    ]
    return undefined, imported


def _required_imports(module: ast.Module) -> Iterator[ast.ImportFrom]:
    """Yields the `from` imports, except those that may fail or that never run."""
    nodes: list[ast.AST] = [module]
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            yield node
        elif not (is_for_type_checkers(node) or getattr(node, "handlers", None)):
            # No import stands inside an expression, and expressions are most of a tree.
            nodes += (each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr))


def _lacks(tree: Tree, module: str, name: str, importer: str) -> bool:
    """Whether the distribution's own files show that `from module import name` fails."""
    stem = module.replace(".", "/")
    source = next(filter(tree.owns, (f"{stem}/__init__.py", f"{stem}.py")), "")
    if not source:
        parent, _, child = module.rpartition(".")
        return (
            bool(parent) and not _has_module(tree, stem) and _lacks(tree, parent, child, importer)
        )
    if source == importer or _has_module(tree, f"{stem}/{name}"):
        return False
    text = tree.read(source)
    return name.encode() not in text and not _MAKES_NAMES.search(text)


def _has_module(tree: Tree, stem: str) -> bool:
    folder, _, name = stem.rpartition("/")
    names = (path.rpartition("/")[2].partition(".")[0] for path in tree.children(folder))
    return name in names
