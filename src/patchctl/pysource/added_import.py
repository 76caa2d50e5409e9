"""Decides whether a module needs an import added, and finds what would keep it from working."""

from __future__ import annotations

import ast
import sys

from patchctl.pysource.imports import (
    Import,
    bound_name,
    bound_object,
    from_clause,
    is_lazy,
    postpones_annotations,
)
from patchctl.pysource.module import Module, is_docstring, statements_in_scope
from patchctl.pysource.uses import global_uses


def import_of(module: Module, wanted: Import, alias: ast.alias) -> Import | None:
    """The first top-level statement that imports `alias` from the same place as `wanted`."""

    def key(statement: Import, each: ast.alias) -> tuple[object, ...]:
        kind = isinstance(statement, ast.Import), is_lazy(statement)
        return _source(statement, each), kind, each.name, each.asname

    for node in module.tree.body:
        if isinstance(node, Import) and key(wanted, alias) in (key(node, a) for a in node.names):
            return node
    return None


def _source(statement: Import, alias: ast.alias) -> str:
    """The module that the alias comes from, as the statement spells it."""
    if isinstance(statement, ast.ImportFrom):
        return from_clause(statement)
    return alias.name


def needs_adding(module: Module, wanted: Import, alias: ast.alias) -> bool:
    """Whether to add the import at the top of the module.

    That is so if the import is missing, or if it is from the standard library and comes only after
    other code. Any other import may have been put late on purpose, to avoid a cycle or to follow a
    change to `sys.path`.
    """
    existing = import_of(module, wanted, alias)
    if existing is None:
        return True
    source = _source(wanted, alias)
    above = module.tree.body[: module.tree.body.index(existing)]
    return source.partition(".")[0] in sys.stdlib_module_names and not all(map(_is_header, above))


def _is_header(node: ast.stmt) -> bool:
    """Whether the statement is of a kind that usually stands among a module's imports."""
    if isinstance(node, (ast.If, ast.Try)):
        return any(isinstance(inner, Import) for inner in statements_in_scope(node))
    if isinstance(node, ast.Assign):
        return ast.unparse(node.targets[0]).startswith("__")
    return isinstance(node, Import) or is_docstring(node)


def use_above(module: Module, wanted: Import, alias: ast.alias) -> str:
    """Describes a use of the name that runs before its import. Returns "" if there is none."""
    existing, name = import_of(module, wanted, alias), bound_name(alias)
    if existing is None:
        return ""
    above = ast.Module(module.tree.body[: module.tree.body.index(existing)], [])
    uses = global_uses(above, {name})
    has_star = any(isinstance(node, ast.alias) and node.name == "*" for node in ast.walk(above))
    if has_star or any(use.binds for use in uses):
        return ""
    # Calling a function that needs the name counts as a use of it.
    needing = _with_dependents(name, above)
    called = {node.func for node in ast.walk(above) if isinstance(node, ast.Call)}
    postponed = postpones_annotations(module)
    for use in global_uses(above, needing):
        runs = use.when == "import" and not (use.annotation and postponed)
        if runs and (use.name == name or use.node in called):
            return (
                f"{module.path}:{use.node.lineno}: {name} is needed here, "
                f"but is not imported until line {existing.lineno}"
            )
    return ""


def _with_dependents(name: str, code: ast.Module) -> set[str]:
    """The name, and the top-level functions that use it, directly or through each other."""
    functions = [node for node in code.body if isinstance(node, ast.FunctionDef)]
    needing = {name}
    while more := {
        function.name
        for function in functions
        if function.name not in needing and global_uses(ast.Module([function], []), needing)
    }:
        needing |= more
    return needing


def other_binding(module: Module, wanted: Import, alias: ast.alias) -> str:
    """Describes a place that binds the name to something else. Returns "" if there is none."""
    meant = bound_object(wanted, alias, module.path)
    same = {
        each
        for node in ast.walk(module.tree)
        if isinstance(node, Import)
        for each in node.names
        if bound_object(node, each, module.path) == meant
    }
    for use in global_uses(module.tree, {bound_name(alias)} - {"*"}):
        if use.binds and use.node not in same:
            return (
                f"{module.path}:{use.node.lineno}: {use.name} is bound to something else here; "
                "import it under another name, with `as`"
            )
    return ""
