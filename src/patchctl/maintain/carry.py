"""Works out what a patch's diffs have to do on a release that they no longer fit."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from patchctl.errors import Conflict, StateError
from patchctl.files.tree import Edits, Tree
from patchctl.maintain.bench import Bench
from patchctl.maintain.merge import Merger
from patchctl.maintain.trials import Trials
from patchctl.planning.context import StepContext
from patchctl.registry.patch import Part, Patch, active
from patchctl.sources.index import NoWheel
from patchctl.steps.base import Step


class Carried(NamedTuple):
    origin: str
    """The release that it was merged from."""
    edits: Edits


def carry(trials: Trials, patch: Patch, to: str, merger: Merger) -> dict[Part[Step], Carried]:
    """Empty if merging cannot help, as when a step that is no diff does not fit."""
    steps = active(patch.steps, trials.variant(patch, to))
    carried = {}
    with trials.bench(patch.package, to) as bench:
        tree = _below(trials, bench, patch, to)
        for part in steps:
            mark = tree.mark()
            with suppress(Conflict):
                _apply(bench, tree, part)
                continue
            tree.undo(mark)
            if part.kind != "diff":
                return {}
            origin, edits = _where_it_fits(trials, patch, part, to)
            subfolder = f"step-{patch.steps.index(part) + 1}" if len(steps) > 1 else ""
            merger.carry(edits, tree, subfolder)
            merger.require_resolved(patch.id)
            carried[part] = Carried(origin, _in_memory(tree.edits_since(mark)))
    return carried if any(each.edits for each in carried.values()) else {}


def _where_it_fits(trials: Trials, patch: Patch, wanted: Part[Step], to: str) -> Carried:
    """A covered release on which the step applies, and what it does there."""
    needing = trials.releases.needing(patch)
    likely = [trials.nearest(patch, to), trials.releases.installed(patch.package)]
    for origin in dict.fromkeys([*likely, *needing[:1], *needing[-1:]]):
        if origin is None or origin not in needing or wanted not in active(patch.steps, origin):
            continue
        with suppress(Conflict, NoWheel), trials.bench(patch.package, origin) as bench:
            tree = _below(trials, bench, patch, origin)
            for part in active(patch.steps, origin):
                mark = tree.mark()
                ranges = part.versions or patch.coverage.versions
                _apply(bench, tree, part, by_number=ranges.is_one_release)
                if part is wanted and (edits := tree.edits_since(mark)):
                    return Carried(origin, _in_memory(edits))
    raise StateError(f"{patch.id}: no release was found that {wanted} fits, to merge from")


def _below(trials: Trials, bench: Bench, patch: Patch, version: str) -> Tree:
    below = trials.below(patch, version)
    tree = bench.plan(below, {each.id: trials.variant(each, version) for each in below}).tree
    assert tree
    return tree


def _apply(bench: Bench, tree: Tree, part: Part[Step], *, by_number: bool = False) -> None:
    context = StepContext(bench.context, lambda path: by_number)
    bench.fetching(lambda: part.action.apply(tree, context))


def _in_memory(edits: Edits) -> Edits:
    """The scratch folder that they lie in is about to go."""
    for sides in edits.values():
        for node in filter(None, sides):
            node.read()
    return edits
