"""Compares what a step does to a new release with what it does to one that the patch covers."""

from __future__ import annotations

from typing import NamedTuple

from patchctl.diffs.placement import place_sections
from patchctl.errors import Conflict
from patchctl.files.node import data_of, fingerprint_of
from patchctl.files.tree import Edits, Tree
from patchctl.pysource.scopes import moved
from patchctl.registry.patch import Part
from patchctl.registry.steps.base import Step
from patchctl.registry.steps.copy import Copy
from patchctl.registry.steps.diff import Diff
from patchctl.system.paths import portable

StepEdits = dict[Part[Step], Edits]


class Origin(NamedTuple):
    """A release that the patch covers, and what one step does there."""

    version: str
    edits: Edits


def overwrites_blindly(part: Part[Step]) -> bool:
    """Whether the step replaces whole files, and does not say what it expects there."""
    is_declared = isinstance(part.action, Copy) and part.action.replaces is not None
    return part.action.replaces_files and not is_declared


def is_compared(part: Part[Step]) -> bool:
    """Whether it is no proof that the step fits. The other kinds name what they change."""
    return part.kind == "diff" or overwrites_blindly(part)


def detached(part: Part[Step], tree: Tree, mark: int) -> Edits:
    """The step's edits since `mark`, in a form that outlives the scratch install."""
    edits = tree.edits_since(mark)
    if part.kind == "diff":
        in_memory(edits)
    for before, _ in edits.values():
        # A node keeps its digest once that is worked out.
        fingerprint_of(before)
    return {portable(path, tree.disk.dist_info): sides for path, sides in edits.items()}


def in_memory(edits: Edits) -> Edits:
    """Reads the edited files into memory, because their scratch folder is about to be deleted."""
    for sides in edits.values():
        for node in filter(None, sides):
            node.read()
    return edits


def difference(part: Part[Step], origin: Origin, edits: Edits) -> str:
    """Says how `edits` are not the change that the step makes to its origin, or returns ""."""
    for path, (theirs, result) in sorted(edits.items()):
        base, ours = origin.edits.get(path, (None, None))
        if part.kind != "diff":
            if fingerprint_of(base) != fingerprint_of(theirs):
                return (
                    f"{part} replaces {path}, which is not as in {origin.version}, "
                    "so this release's own file would be lost"
                )
        elif base and ours and theirs and result:
            why = moved(path, (base.read(), ours.read()), (theirs.read(), result.read()))
            if why:
                return f"{part} fits {path}, but {why}"
    return ""


def has_old_lines(part: Part[Step], tree: Tree) -> bool:
    """Whether the step is a diff that removes lines, and its files have them all, in any place."""
    diff = part.action
    if not isinstance(diff, Diff):
        return False
    try:
        placed, _ = place_sections(diff.sections, tree, diff.path_keys, diff.origin)
    except Conflict:
        return False
    found: list[bool] = []
    for section, old, _ in placed:
        lines: set[bytes] = set()
        if old:
            lines.update(map(bytes.strip, data_of(tree.resolve(old)).splitlines()))
        for hunk in section.hunks:
            removed, added = (set(map(bytes.strip, hunk.marked(mark))) for mark in "-+")
            found += (line in lines for line in removed - added - {b""})
    return bool(found) and all(found)
