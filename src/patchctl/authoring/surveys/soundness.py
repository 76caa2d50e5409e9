"""Asks whether a change can work in a release, whatever checks its patch has."""

from __future__ import annotations

import os
from collections.abc import Mapping

from patchctl.engine.mirrored import mirrored
from patchctl.files.node import Node, data_of
from patchctl.files.tree import Edits, Tree
from patchctl.pysource.imports import module_of
from patchctl.pysource.undefined import newly_undefined
from patchctl.registry.checks.base import Script
from patchctl.target.environment import Target
from patchctl.target.scripts import Failure, Job, run_scripts

NAMES_TO_SHOW = 12
LINES_TO_SHOW = 8


def flaw(target: Target, tree: Tree, edits: Edits, variables: Mapping[str, str] = {}) -> str:
    """Says why the edits cannot work, or returns "". `tree` has them made.

    `variables` are those that the patch sets.
    """
    sources = {
        path: tree.read(path) for path in edits if path.endswith(".py") and tree.resolve(path)
    }
    if target.interpreter.compile_errors(sources):
        # The planner reports that, with its line.
        return ""
    undefined = []
    for path in sorted(sources):
        undefined += newly_undefined(tree, path, data_of(edits[path][0]))
    if undefined:
        excuse = "if a name is made at run time, end its line with `# noqa: F821`"
        return "\n".join([*undefined[:NAMES_TO_SHOW], excuse])
    return _broken_import(target, tree, edits, variables)


def _broken_import(target: Target, tree: Tree, edits: Edits, variables: Mapping[str, str]) -> str:
    """Describes a module that imports without the edits and fails with them, or returns ""."""
    modules = sorted({_module_to_import(path, *sides) for path, sides in edits.items()} - {""})
    # They share one process first, since as a rule they all import.
    if not modules or not any(_imports(target, tree, {}, [modules], variables)):
        return ""
    before = {path: node for path, (node, _) in edits.items()}
    results = _imports(target, tree, before, [[each] for each in modules], {})
    worked = [module for module, failure in zip(modules, results, strict=True) if not failure]
    results = _imports(target, tree, {}, [[each] for each in worked], variables)
    for module, failure in zip(worked, results, strict=True):
        if failure:
            shown = failure._replace(output=failure.output[-LINES_TO_SHOW:])
            return f"`import {module}` works without the change, but with it {shown}"
    return ""


def _module_to_import(path: str, before: Node | None, after: Node | None) -> str:
    """The changed module, or the package around one that is added or removed, or ""."""
    module = module_of(path)
    # Importing `__main__` would run the program.
    if module.endswith("__main__"):
        return ""
    if before and after:
        return module
    return module.rpartition(".")[0]


def _imports(
    target: Target,
    tree: Tree,
    files: Mapping[str, Node | None],
    groups: list[list[str]],
    variables: Mapping[str, str],
) -> list[Failure | None]:
    """Imports each group of modules in a process of its own, from a mirror with `files` in it."""
    if not groups:
        return []
    environment = {**target.script_variables(), **variables}
    scripts = [
        Script("".join(f"__import__({each!r})\n" for each in group).encode(), must_finish=True)
        for group in groups
    ]
    with mirrored(tree, files) as site:
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [site, environment["PYTHONPATH"]]))
        python = target.interpreter.executable
        return run_scripts([Job(python, script, environment) for script in scripts])
