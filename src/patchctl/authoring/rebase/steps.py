"""Merges a patch's diff steps into a release that they no longer fit."""

from __future__ import annotations

from typing import NamedTuple

from patchctl.authoring.rebase.backport import Backporter
from patchctl.authoring.rebase.bases import Bases
from patchctl.authoring.rebase.merge import Merger
from patchctl.authoring.surveys.carrying import detached, in_memory, is_compared
from patchctl.authoring.surveys.scratch import ScratchInstall
from patchctl.authoring.surveys.trials import Trials
from patchctl.diffs.placement import place_sections
from patchctl.errors import Conflict
from patchctl.files.tree import Edits, Tree
from patchctl.registry.patch import Part, Patch, active
from patchctl.registry.steps.base import Step
from patchctl.registry.steps.diff import Diff


class Rebased(NamedTuple):
    origin: str | None
    """The release that the step was merged from, or None if it fits no release that was tried."""
    edits: Edits


def rebase(trials: Trials, patch: Patch, to: str, merger: Merger) -> dict[Part[Step], Rebased]:
    """Merges each diff step that does not fit the release `to`, and returns the edits by step.

    The last diff also gets the files that the user saved in the merge folder.
    The result is empty if a step of another kind does not fit, since only diffs can be merged.
    Raises `Conflict` for a diff that cannot be merged.
    """
    steps = active(patch.steps, trials.variant(patch, to))
    last_diff = next((part for part in reversed(steps) if part.kind == "diff"), None)
    rebased = {}
    with trials.scratch(patch.package, to) as scratch:
        tree = trials.tree_below(scratch, patch, to)
        start = tree.mark()
        backport = Backporter(merger, Bases(trials.releases, patch.package, to), tree)
        for part in steps:
            mark, diff = tree.mark(), part.action
            fits = _made_as_meant(trials, scratch, tree, patch, part, to)
            if not isinstance(diff, Diff):
                if not fits:
                    return {}
                continue
            subfolder = f"step-{patch.steps.index(part) + 1}" if len(steps) > 1 else ""
            merged_from = None
            if not fits:
                if origin := trials.origin(patch, part, to):
                    merged_from = origin.version
                    merger.rebase(origin.edits, tree, subfolder, origin.version)
                    merger.require_resolved()
                else:
                    placed, _ = place_sections(diff.sections, tree, diff.path_keys, diff.origin)
                    backport.make(placed, diff.origin, subfolder, by_number=False)
            merged = tree.mark()
            if part is last_diff:
                merger.take_saved(tree, start)
            if not fits or tree.edits_since(merged):
                edits = in_memory(tree.edits_since(mark))
                rebased[part] = Rebased(merged_from, edits)
    return rebased


def _made_as_meant(
    trials: Trials, scratch: ScratchInstall, tree: Tree, patch: Patch, part: Part[Step], to: str
) -> bool:
    """Makes the step if it fits, and makes the change that it does on a release that it covers.

    Raises `Conflict` if it would overwrite a file that is not seen to be the same there.
    """
    mark = tree.mark()
    try:
        scratch.apply_step(tree, patch, part, to)
    except Conflict:
        return False
    if not is_compared(part):
        return True
    objection = trials.objection(patch, part, to, detached(part, tree, mark))
    if not objection:
        return True
    if part.kind != "diff":
        raise Conflict(objection[1])
    tree.undo(mark)
    return False
