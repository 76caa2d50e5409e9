"""Applies a stack of patches in memory, in order, to a distribution's original files."""

from __future__ import annotations

from collections.abc import Sequence

from patchctl.engine.planning.attempt import Attempt
from patchctl.engine.planning.context import PlanContext
from patchctl.engine.planning.foreign_edits import ForeignEdits
from patchctl.engine.planning.layer import Layer
from patchctl.engine.planning.line_numbers import step_context
from patchctl.engine.planning.undo import Undoer, made_by_script
from patchctl.files.node import fingerprint_of
from patchctl.files.tree import Tree
from patchctl.storage.ledger import Entry, Ledger


def replay(
    layers: Sequence[Layer], tree: Tree, ledger: Ledger, context: PlanContext
) -> tuple[list[Layer], Tree]:
    """Returns the layers with their edits or their conflicts, and the files that result.

    If a file differs from RECORD, a patch script may have made some of the steps already. The
    stack is then replayed a second time, knowing which.
    """
    foreign = ForeignEdits(tree, {})
    made = [_make(layer, tree, foreign, ledger, context) for layer in layers]
    if not any(tree.was_edited(path) for layer in made for path in layer.looked_at):
        return made, tree

    undoers: list[Undoer] = []
    for layer in layers:
        # The search looks for the files as they were installed, in which no line has shifted.
        for_steps = step_context(layer, tree, ledger, context, lambda path: False)
        undoers += (Undoer(part.action, for_steps) for part in layer.steps)
    by_script = made_by_script(tree.fresh(), undoers)
    if not by_script:
        return made, tree
    tree = tree.fresh()
    foreign = ForeignEdits(tree, by_script)
    return [_make(layer, tree, foreign, ledger, context) for layer in layers], tree


def _make(
    layer: Layer, tree: Tree, foreign: ForeignEdits, ledger: Ledger, context: PlanContext
) -> Layer:
    """Makes the layer's steps in `tree`, and notes what they changed and read."""
    for_steps = step_context(layer, tree, ledger, context, foreign.may_have_shifted)
    mark = tree.mark()
    tree.reads = {}
    entry = ledger.entries.get(layer.patch.id)
    if entry and _can_reuse(layer, entry, tree):
        for path in entry.touched:
            tree.put(path, tree.on_disk(path))
        made = layer._replace(proof=entry.proof)
    else:
        made = Attempt(layer, tree, foreign, for_steps, ledger.distribution).result()
    foreign.leave_behind(part.action for part in layer.steps)

    edits = tree.edits_since(mark)
    inputs = {}
    if layer.downloads:
        unedited = sorted(tree.reads.keys() - edits.keys())
        inputs = {path: fingerprint_of(tree.reads[path]) for path in unedited}
    return made._replace(
        edits=edits, looked_at=set(tree.reads), inputs=inputs, notes=for_steps.notes
    )


def _can_reuse(layer: Layer, entry: Entry, tree: Tree) -> bool:
    """Whether an applied patch's files can be taken from disk, so as not to repeat its downloads.

    They can if the patch, the files that it started from and those that it made are all unchanged.
    """
    if not layer.downloads or entry.lacks_proof:
        return False
    if entry.revision != layer.patch.revision or not layer.patch.copies_match(entry.payloads):
        return False
    for path, (before, after) in entry.touched.items():
        if fingerprint_of(tree.get(path)) != before or fingerprint_of(tree.on_disk(path)) != after:
            return False
    return all(fingerprint_of(tree.resolve(path)) == was for path, was in entry.inputs.items())
