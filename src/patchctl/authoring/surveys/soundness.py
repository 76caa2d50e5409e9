"""Asks whether a change can work in a release, whatever checks its patch has."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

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


class PlannedChange(NamedTuple):
    """A change whose soundness is in question."""

    target: Target
    tree: Tree
    """It has the edits made."""
    edits: Edits
    variables: Mapping[str, str] = {}
    """Those that the patch sets."""

    @property
    def sources(self) -> dict[str, bytes]:
        paths = (path for path in sorted(self.edits) if path.endswith(".py"))
        return {path: self.tree.read(path) for path in paths if self.tree.resolve(path)}

    @property
    def modules(self) -> list[str]:
        modules = {_module_to_import(path, *sides) for path, sides in self.edits.items()}
        return sorted(modules - {""})


def flaw(target: Target, tree: Tree, edits: Edits, variables: Mapping[str, str] = {}) -> str:
    """Says why the edits cannot work, or returns ""."""
    return flaws([PlannedChange(target, tree, edits, variables)])[0]


def flaws(changes: Sequence[PlannedChange]) -> list[str]:
    """As `flaw`, side by side."""
    # The planner reports a file that does not compile, with its line.
    compiling = {
        at: each
        for at, each in enumerate(changes)
        if not each.target.interpreter.compile_errors(each.sources)
    }
    importing = {at: each for at, each in compiling.items() if each.modules}
    found = [""] * len(changes)

    def find_undefined_names() -> None:
        for at, change in compiling.items():
            found[at] = _undefined_names(change)

    with ExitStack() as stack:
        jobs = []
        for change in importing.values():
            # A change's modules share one process first, since as a rule they all import.
            jobs += stack.enter_context(_import_jobs(change, {}, [change.modules]))
        failures = run_scripts(jobs, meanwhile=find_undefined_names)
    for (at, change), failure in zip(importing.items(), failures, strict=True):
        if failure and not found[at]:
            found[at] = _broken_import(change)
    return found


def _undefined_names(change: PlannedChange) -> str:
    undefined = []
    for path in change.sources:
        undefined += newly_undefined(change.tree, path, data_of(change.edits[path][0]))
    if not undefined:
        return ""
    excuse = "if a name is made at run time, end its line with `# noqa: F821`"
    return "\n".join([*undefined[:NAMES_TO_SHOW], excuse])


def _broken_import(change: PlannedChange) -> str:
    """Describes a module that imports without the edits and fails with them, or returns ""."""
    modules = change.modules
    before = {path: node for path, (node, _) in change.edits.items()}
    results = _imports(change._replace(variables={}), before, modules)
    worked = [module for module, failure in zip(modules, results, strict=True) if not failure]
    results = _imports(change, {}, worked)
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
    change: PlannedChange, files: Mapping[str, Node | None], modules: list[str]
) -> list[Failure | None]:
    """Imports each module in a process of its own."""
    if not modules:
        return []
    with _import_jobs(change, files, [[each] for each in modules]) as jobs:
        return run_scripts(jobs)


@contextmanager
def _import_jobs(
    change: PlannedChange,
    files: Mapping[str, Node | None],
    groups: list[list[str]],
) -> Iterator[list[Job]]:
    """Yields a job for each group of modules, which imports them from a mirror with `files`."""
    environment = {**change.target.script_variables(), **change.variables}
    scripts = [
        Script("".join(f"__import__({each!r})\n" for each in group).encode(), must_finish=True)
        for group in groups
    ]
    with mirrored(change.tree, files) as site:
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [site, environment["PYTHONPATH"]]))
        yield [Job(change.target.interpreter.executable, each, environment) for each in scripts]
