"""Runs a patch's checks on mirrors: temporary copies of its package with the change undone."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Mapping

from patchctl.checks.base import Script
from patchctl.files.node import Node
from patchctl.files.tree import Tree
from patchctl.planning.context import PlanContext
from patchctl.planning.layer import Layer, inspected
from patchctl.planning.plan import Plan
from patchctl.pysource.imports import module_name
from patchctl.system import ospath
from patchctl.system.paths import is_outside
from patchctl.system.writing import stand_in
from patchctl.target.environment import Target
from patchctl.target.scripts import Failure, Job, run_scripts

# pytest puts an `E` before the lines of an exception.
_BROKEN_CODE = re.compile(r"(E +)?(NameError|UnboundLocalError)\b")


def checks_fail_undone(target: Target, plan: Plan, layer: Layer) -> bool:
    """Whether some check passes on the current files and fails with the patch's change undone.

    If the patch's old text has a typo, undoing it gives broken code that fails any check. So the
    undone modules must still import, and the failing check must pass on an unchanged mirror.
    """
    variants = [{path: old for path, (old, _) in way.items()} for way in layer.evidence.undone]
    modules = {p for files in variants for p, old in files.items() if old and p.endswith(".py")}
    imports = [Script(f"__import__({module_name(path)!r})".encode()) for path in sorted(modules)]

    def run(files: Mapping[str, Node | None]) -> list[Failure | None]:
        with tempfile.TemporaryDirectory(prefix="patchctl-") as scratch:
            site = ospath.realpath(scratch)
            listed = _mirror(plan, files, site)
            mirror = Target(target.interpreter, site, target.site)
            distribution = mirror.sites[0].only_wheel()
            tree = Tree(distribution, dict.fromkeys(listed, ""), {})
            scripts = inspected(layer, tree, PlanContext(target.interpreter, ())).scripts
            variables = mirror.script_variables() | layer.patch.env
            own = [script for part, script in scripts if part in layer.checks]
            return run_scripts(
                [Job(target.interpreter.executable, each, variables) for each in [*imports, *own]]
            )

    control = run({})
    for files in variants:
        results = [new if not old else None for old, new in zip(control, run(files), strict=False)]
        if not any(results[: len(imports)]) and any(map(_is_real_failure, results[len(imports) :])):
            return True
    return False


def _is_real_failure(failure: Failure | None) -> bool:
    return bool(
        failure and not failure.timed_out and not any(map(_BROKEN_CODE.match, failure.output))
    )


def _mirror(plan: Plan, files: Mapping[str, Node | None], site: str) -> list[str]:
    """Fills `site` with links to the package's files, overridden by `files`. Returns the paths."""
    assert plan.tree
    distribution = plan.distribution
    # Leave out direct_url.json, or the mirror of an editable install would lead to the checkout.
    skipped = {f"{distribution.dist_info}/direct_url.json", *files}
    linked = [path for path in plan.tree.owned() if path not in skipped and not is_outside(path)]
    written = {path: node for path, node in files.items() if node and node.is_file}
    for path in [*linked, *written]:
        copy = ospath.join(site, path)
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        if path in written:
            with open(copy, "xb") as file:
                file.writelines(written[path].chunks())
            os.chmod(copy, written[path].mode)
        else:
            stand_in(distribution.locate(path), copy)
    return [*linked, *written]
