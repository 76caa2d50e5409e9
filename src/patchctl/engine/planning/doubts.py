"""Asks a patch's checks whether a change that seems to be in the files is really the patch's."""

from __future__ import annotations

from patchctl.engine.planning.context import PlanContext
from patchctl.engine.planning.layer import Layer, inspected
from patchctl.engine.planning.outcome import Outcome
from patchctl.engine.planning.proof import Evidence, judge
from patchctl.engine.planning.undo import Undoer, old_files, ways_to_undo
from patchctl.files.tree import Edits, Tree


def checked_in_memory(layer: Layer, tree: Tree, context: PlanContext) -> Layer:
    """Runs the checks that only read files, and returns the updated layer.

    If `layer.doubt` is set, the checks also run with the change undone. If they pass with the
    change and fail without it, that proves that the patch is present.
    """
    layer = inspected(layer, tree, context)
    if layer.problem or not layer.doubt:
        return layer
    # Any check would fail on code that does not compile, which proves nothing.
    undone = [way for way in without_change(layer, tree, context) if _compiles(way, context)]
    fails = False
    for way in undone:
        with tree.temporarily(old_files(way)):
            fails |= bool(inspected(layer._replace(steps=[]), tree, context).problem)
    evidence = Evidence(undone=undone, checks_hold=True, checks_fail_undone=fails)
    if proof := judge(evidence):
        return layer._replace(evidence=evidence, proof=proof, doubt=None)
    if undone and layer.scripts:
        # The check scripts run later and confirm this proof. If they do not, nothing is stored.
        return layer._replace(evidence=evidence, proof="checks")
    return layer._replace(evidence=evidence, problem=unproved_by_checks(layer.doubt))


def without_change(layer: Layer, tree: Tree, context: PlanContext) -> list[Edits]:
    """Returns the ways to undo the layer's edits in the finished tree, by their text alone."""
    for_steps = context.for_steps(layer.patch.packages, lambda path: False)
    return ways_to_undo(tree, [Undoer(part.action, for_steps) for part in layer.editing_steps])


def unproved_by_checks(doubt: Outcome) -> Outcome:
    return doubt._replace(detail=f"{doubt.detail}\nits checks do not show it to be the patch's")


def _compiles(way: Edits, context: PlanContext) -> bool:
    sources = {path: old.read() for path, (old, _) in way.items() if old and path.endswith(".py")}
    return not context.interpreter.compile_errors(sources)
