"""Finds the tests that a script defines and never runs."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from patchctl.pysource.module import Definition, parse_here, statements_in_scope

# With one of these, a script can reach a test without naming it.
_FINDS_ANY_TEST = {"pytest.main", "globals", "locals", "vars", "inspect.getmembers", "sys.modules"}
_FINDS_TEST_CASES = ("unittest.main", "absltest.main", "run_tests", "TestProgram", "TextTestRunner")


def uncalled_tests(code: bytes) -> list[str]:
    """The names of the tests that the script defines and never runs.

    The list is empty if this Python cannot parse the script, since the target's may be newer.
    """
    try:
        module = parse_here(code)
        used = set(_used_names(module))
    except (SyntaxError, RecursionError):
        return []
    if used & _FINDS_ANY_TEST:
        return []
    runs_cases = any(name.endswith(_FINDS_TEST_CASES) for name in used)
    definitions = _definitions(module)
    own = {each.name for each in definitions}
    # A test's base class counts as used, since the subclass names it. A test with a decorator that
    # the script defines is not reported, since the decorator may call it.
    return [
        each.name
        for each in definitions
        if _is_test(each)
        and each.name not in used
        and not (runs_cases and isinstance(each, ast.ClassDef) and each.bases)
        and own.isdisjoint(name for node in each.decorator_list for name in _used_names(node))
    ]


def _definitions(scope: ast.AST) -> list[Definition]:
    return [each for each in statements_in_scope(scope) if isinstance(each, Definition)]


def _is_test(definition: Definition) -> bool:
    if not isinstance(definition, ast.ClassDef):
        return definition.name.startswith("test")
    names = [definition.name, *map(ast.unparse, definition.bases)]
    return any("Test" in name for name in names) and any(map(_is_test, _definitions(definition)))


def _used_names(tree: ast.AST) -> Iterator[str]:
    """Each dotted name that is read, both as written and as it was imported."""
    imported: dict[str, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported |= {alias.asname or alias.name: alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported |= {a.asname or a.name: f"{node.module}.{a.name}" for a in node.names}
    for node in ast.walk(tree):
        if isinstance(node, (ast.Name, ast.Attribute)):
            written = ast.unparse(node)
            first, dot, rest = written.partition(".")
            yield from (written, imported.get(first, first) + dot + rest)
