"""Runs a patch's checks on mirrors: temporary copies of its package with the change undone."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from patchctl.engine.mirrored import mirrored, mirrored_paths
from patchctl.engine.planning.context import PlanContext
from patchctl.engine.planning.layer import Layer, inspected
from patchctl.engine.planning.plan import Plan
from patchctl.engine.planning.undo import old_files
from patchctl.files.tree import Tree
from patchctl.pysource.imports import module_name
from patchctl.registry.checks.base import Script
from patchctl.registry.steps.base import Nodes
from patchctl.target.environment import Target
from patchctl.target.scripts import Failure, Job, run_scripts

# pytest puts an `E` before the lines of an exception.
_BROKEN_CODE = re.compile(r"(E +)?(NameError|UnboundLocalError)\b")


class Comparison(NamedTuple):
    """What the checks did on an unchanged mirror, and on those with the change undone."""

    script_fails: bool
    """Whether a script passed on the first, and failed on another."""
    reading_fails: bool
    """The same, for a check that only reads files."""
    all_pass: bool
    """Whether every check passed on every mirror."""


class _Run(NamedTuple):
    failed_imports: set[int]
    """The positions of the modules that could not be imported."""
    scripts: dict[str, Failure | None]
    """By the check's key in the manifest."""
    unmet: set[str]
    """The keys of the checks that failed from reading the files."""


def checks_fail_undone(target: Target, plan: Plan, layer: Layer) -> bool:
    """Whether some script passes on the current files and fails with the patch's change undone."""
    variants = list(map(old_files, layer.evidence.undone))
    return compare_checks(target, plan, layer, variants).script_fails


def compare_checks(
    target: Target, plan: Plan, layer: Layer, variants: Sequence[Nodes]
) -> Comparison:
    """Runs the checks on the current files, and with each variant laid over them.

    If the patch's old text has a typo, undoing it gives broken code that fails any check. So the
    undone modules must still import, and the failing check must pass on an unchanged mirror.
    """
    modules = {p for files in variants for p, old in files.items() if old and p.endswith(".py")}
    imports = [Script(f"__import__({module_name(path)!r})".encode()) for path in sorted(modules)]
    control, *others = (_run(target, plan, layer, imports, each) for each in ({}, *variants))
    sound = [run for run in others if run.failed_imports <= control.failed_imports]
    passed = {part.key for part in layer.checks if not control.scripts.get(part.key)}
    passed -= control.unmet
    return Comparison(
        any(_is_real_failure(run.scripts.get(key)) for run in sound for key in passed),
        any(run.unmet & passed for run in sound),
        not any(run.unmet or any(run.scripts.values()) for run in (control, *others)),
    )


def _run(target: Target, plan: Plan, layer: Layer, imports: list[Script], files: Nodes) -> _Run:
    assert plan.tree
    with mirrored(plan.tree, files) as site:
        mirror = Target(target.interpreter, site, target.site)
        tree = Tree(
            mirror.sites[0].only_wheel(), dict.fromkeys(mirrored_paths(plan.tree, files), ""), {}
        )
        context = PlanContext(target.interpreter, ())
        alone = {
            part.key: inspected(Layer(layer.patch, [], [part]), tree, context)
            for part in layer.checks
        }
        own = {key: script for key, each in alone.items() for _, script in each.scripts}
        variables = mirror.script_variables() | layer.patch.env
        python = target.interpreter.executable
        results = run_scripts([Job(python, each, variables) for each in [*imports, *own.values()]])
    return _Run(
        {at for at in range(len(imports)) if results[at]},
        dict(zip(own, results[len(imports) :], strict=True)),
        {key for key, each in alone.items() if each.problem},
    )


def _is_real_failure(failure: Failure | None) -> bool:
    return bool(
        failure and not failure.timed_out and not any(map(_BROKEN_CODE.match, failure.output))
    )
