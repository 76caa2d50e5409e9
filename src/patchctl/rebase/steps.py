"""Merges a patch's diff steps into a release that they no longer fit."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from patchctl.diffs.placement import place_sections
from patchctl.errors import Conflict
from patchctl.files.tree import Edits, Tree
from patchctl.rebase.backport import Backporter
from patchctl.rebase.bases import Bases
from patchctl.rebase.merge import Merger
from patchctl.registry.patch import Part, Patch, active
from patchctl.sources.locations import NoWheel
from patchctl.steps.base import Step
from patchctl.steps.diff import Diff
from patchctl.surveys.scratch import ScratchInstall
from patchctl.surveys.trials import Trials


class Rebased(NamedTuple):
    origin: str | None
    """The release that the step was merged from, or None if it fits no release that was tried."""
    edits: Edits


def rebase(trials: Trials, patch: Patch, to: str, merger: Merger) -> dict[Part[Step], Rebased]:
    """Merges each diff step that does not fit the release `to`, and returns the edits by step.

    The result is empty if a step of another kind does not fit, since only diffs can be merged.
    Raises `Conflict` for a diff that cannot be merged.
    """
    steps = active(patch.steps, trials.variant(patch, to))
    rebased = {}
    with trials.scratch(patch.package, to) as scratch:
        tree = _below(trials, scratch, patch, to)
        backport = Backporter(merger, Bases(trials.releases, patch.package, to), tree)
        for part in steps:
            mark, diff = tree.mark(), part.action
            with suppress(Conflict):
                _apply(scratch, tree, patch, part, to)
                continue
            tree.undo(mark)
            if not isinstance(diff, Diff):
                return {}
            subfolder = f"step-{patch.steps.index(part) + 1}" if len(steps) > 1 else ""
            origin, edits = _where_it_fits(trials, patch, part, to)
            if origin:
                merger.rebase(edits, tree, subfolder, origin)
                merger.require_resolved()
            else:
                placed, _ = place_sections(diff.sections, tree, diff.path_keys, diff.origin)
                backport.make(placed, diff.origin, subfolder, by_number=False)
            rebased[part] = Rebased(origin, _in_memory(tree.edits_since(mark)))
    return rebased


def _where_it_fits(trials: Trials, patch: Patch, wanted: Part[Step], to: str) -> Rebased:
    """Returns a release in the patch's range that the step fits, with the step's edits there."""
    needing = [each for each in trials.releases.needing(patch) if each != to]
    likely = [trials.nearest(patch, to), trials.releases.installed(patch.package)]
    for origin in dict.fromkeys([*likely, *needing[:1], *needing[-1:]]):
        if origin is None or origin not in needing or wanted not in active(patch.steps, origin):
            continue
        with suppress(Conflict, NoWheel), trials.scratch(patch.package, origin) as scratch:
            tree = _below(trials, scratch, patch, origin)
            for part in active(patch.steps, origin):
                mark = tree.mark()
                _apply(scratch, tree, patch, part, origin)
                if part is wanted and (edits := tree.edits_since(mark)):
                    return Rebased(origin, _in_memory(edits))
    return Rebased(None, {})


def _below(trials: Trials, scratch: ScratchInstall, patch: Patch, version: str) -> Tree:
    below = trials.below(patch, version)
    variants = {each.id: trials.variant(each, version) for each in below}
    return scratch.plan(below, variants).copy_of_tree()


def _apply(
    scratch: ScratchInstall, tree: Tree, patch: Patch, part: Part[Step], version: str
) -> None:
    ranges = part.versions or patch.coverage.versions
    by_number = ranges.is_one_release and version in ranges
    context = scratch.context.for_steps((), lambda path: by_number)
    scratch.fetching(lambda: part.action.apply(tree, context))


def _in_memory(edits: Edits) -> Edits:
    """Reads the edited files into memory, because their scratch folder is about to be deleted."""
    for sides in edits.values():
        for node in filter(None, sides):
            node.read()
    return edits
