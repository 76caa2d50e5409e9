"""Finds the tests that a fix adds or changes."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from typing import TypeGuard

Function = ast.FunctionDef | ast.AsyncFunctionDef

_TEST_FILE = re.compile(r"(.*/)?((unit)?tests?_[^/]*|[^/]*_tests?|tests)\.py")
_TEST_FOLDER = re.compile(r"(.*/)?(\w+_)?(tests?|testsuite|unittests)/.*")


def is_test_file(path: str) -> bool:
    return bool(_TEST_FILE.fullmatch(path))


def is_among_tests(path: str) -> bool:
    is_conftest = path.rpartition("/")[2] == "conftest.py"
    return is_conftest or is_test_file(path) or bool(_TEST_FOLDER.fullmatch(path))


def parsed(data: bytes) -> ast.Module:
    """Returns the module's tree, which is empty if this Python cannot parse it."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(data)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def is_fixture(node: ast.AST) -> TypeGuard[Function]:
    return isinstance(node, Function) and any(
        "fixture" in mentioned(each) for each in node.decorator_list
    )


def is_test(node: ast.AST) -> TypeGuard[Function]:
    return isinstance(node, Function) and node.name.startswith("test") and not is_fixture(node)


def mentioned(node: ast.AST) -> set[str]:
    """The variables, attributes and parameters that the code names."""
    fields = ("id", "attr", "arg")
    return {name for each in ast.walk(node) for key in fields if (name := getattr(each, key, ""))}


def strings_in(node: ast.AST) -> set[str]:
    constants = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
    return {each for each in constants if isinstance(each, str)}


def members(body: list[ast.stmt], owner: str = "") -> Iterator[tuple[str, ast.stmt]]:
    """Yields the statements of a module and of its classes, each with a prefix like `Class::`."""
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from members(node.body, f"{owner}{node.name}::")
        elif isinstance(node, ast.If):
            yield from members([*node.body, *node.orelse], owner)
        else:
            yield owner, node


def changed_tests(before: bytes, after: bytes) -> list[str]:
    """Returns names like `Class::test_it`, of the tests whose code or cases have changed."""
    old = {(owner, ast.dump(node)) for owner, node in members(parsed(before).body)}
    module = parsed(after)
    changed = [node for owner, node in members(module.body) if (owner, ast.dump(node)) not in old]
    return _tests_of(changed, module)


def tests_naming(word: str, data: bytes) -> list[str]:
    """Returns the tests that have `word` as a part of some path."""
    module = parsed(data)
    naming = [
        node
        for _, node in members(module.body)
        if any(word in text.split("/") for text in strings_in(node))
    ]
    return _tests_of(naming, module)


def _tests_of(nodes: list[ast.stmt], module: ast.Module) -> list[str]:
    """The tests that are among `nodes` or take cases from them, or else those that use them."""
    names = set().union(*map(_defined, nodes))
    for _, node in members(module.body):
        if not isinstance(node, Function) and names & mentioned(node):
            names |= _defined(node)
    tests = [(owner, node) for owner, node in members(module.body) if is_test(node)]
    found = [
        (owner, node.name)
        for owner, node in tests
        if node in nodes or any(names & mentioned(each) for each in node.decorator_list)
    ]
    found = found or [(owner, node.name) for owner, node in tests if names & mentioned(node)]
    every = (heir + name for owner, name in found for heir in _with_heirs(owner, module))
    return list(dict.fromkeys(every))


def _defined(node: ast.stmt) -> set[str]:
    if isinstance(node, Function):
        return {node.name}
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return {each.id for each in names if isinstance(each.ctx, ast.Store)}


def _with_heirs(owner: str, module: ast.Module) -> list[str]:
    """A mixin's tests run only in the classes that inherit them."""
    family, mixins = [owner], set()
    for node in module.body:
        if isinstance(node, ast.ClassDef):
            bases = {f"{ast.unparse(base)}::" for base in node.bases}
            if not bases.isdisjoint(family):
                family.append(f"{node.name}::")
            elif bases <= {"object::"} and not node.name.startswith("Test"):
                mixins.add(f"{node.name}::")
    return [name for name in family if name not in mixins] or family
