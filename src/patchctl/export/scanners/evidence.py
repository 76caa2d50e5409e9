"""Finds out whether a check fails without a patch that claims to fix an advisory."""

from __future__ import annotations

from collections.abc import Set

from patchctl.engine.mirror import compare_checks
from patchctl.engine.planning.context import NotFetched, PlanContext
from patchctl.engine.planning.doubts import without_change
from patchctl.engine.planning.layer import Layer
from patchctl.engine.planning.plan import Plan, Stack, replay_stack
from patchctl.engine.planning.undo import old_files
from patchctl.errors import PatchctlError
from patchctl.registry.patch import Patch
from patchctl.registry.steps.base import Nodes
from patchctl.storage.ledger import Entry
from patchctl.system.paths import is_in_prefix, is_outside
from patchctl.target.environment import Target


class _CannotRun(Exception):
    """The checks cannot be run with this patch, and only this patch, undone."""


def why_unproved(target: Target, found: Plan, id: str, in_place: Set[str]) -> str:
    """Returns "" if a check passes with the patch and fails without it, and otherwise why not."""
    entries = found.ledger.entries
    # Judge what is installed, and leave out what the next `apply` would bring.
    stack: list[Patch | Entry] = []
    for item in found.stack:
        if item.id in in_place:
            stack.append(item)
        elif item.id in entries:
            stack.append(entries[item.id])
    try:
        return _tried(target, found, stack, id)
    except NotFetched:
        cause = "a download is not in the cache"
    except (_CannotRun, PatchctlError, OSError) as error:
        cause = str(error).partition("\n")[0]
    return f"its checks could not run, as {cause}"


def sentence(id: str, reason: str) -> str:
    if reason:
        return f"no check was seen to fail without {id}: {reason}"
    return f"a check was seen to fail without {id} and to pass with it"


def _tried(target: Target, found: Plan, stack: Stack, id: str) -> str:
    if not any(item.behaviour.get("checks") for item in stack if item.id == id):
        return "it has no checks"
    context = PlanContext(target.interpreter, target.protected)
    whole = replay_stack(found.installed, stack, context)
    layer = whole.layers[id]
    if not layer.checks:
        return "it has no checks for this release"
    if not layer.steps:
        return "it changes no file"
    if whole.changes:
        raise _CannotRun("the package's files are not as its patches leave them")
    variants = _without(whole, layer, context)
    for files in variants:
        _require_mirrorable(files)
    seen = compare_checks(target, whole, layer, variants)
    if seen.script_fails or seen.reading_fails:
        return ""
    if seen.all_pass:
        return "its checks also pass on an unpatched copy"
    return "its checks fail on a patched copy too, time out, or meet code that does not run"


def _require_mirrorable(files: Nodes) -> None:
    for path, node in files.items():
        if is_outside(path) or is_in_prefix(path) or (node and node.link_target):
            raise _CannotRun(f"{path} cannot be put back in a copy of the package")


def _without(whole: Plan, layer: Layer, context: PlanContext) -> list[Nodes]:
    """Returns the ways in which the files may be without this patch, but with all the others."""
    if layer.edits:
        others = [item for item in whole.stack if item.id != layer.patch.id]
        rest = replay_stack(whole.installed, others, context)
        for id, other in rest.layers.items():
            if other.problem and other.problem.state == "conflict":
                raise _CannotRun(f"{id} does not fit without it")
        return [{path: change.new for path, change in rest.changes.items()}]
    # The patch is `present`, so no original was kept. Its steps have to be run backwards.
    ways = list(map(old_files, without_change(layer, whole.copy_of_tree(), context)))
    if not ways:
        raise _CannotRun("its change was there already and cannot be undone")
    return ways
