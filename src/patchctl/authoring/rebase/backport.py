"""Applies a diff to a release that it was not written for, merging the files that do not match."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from patchctl.authoring.rebase.bases import Base, Bases, with_section
from patchctl.authoring.rebase.merge import Merger
from patchctl.authoring.rebase.rebuilt import rebuilt_base
from patchctl.diffs.apply import Placed, apply_sections, batches
from patchctl.diffs.content import is_blob, is_result
from patchctl.errors import Conflict
from patchctl.files.node import Node, data_of
from patchctl.files.tree import Execute, Tree
from patchctl.model import Alert
from patchctl.system import ospath


class _ToMerge(NamedTuple):
    """A section that is merged instead of applied."""

    placed: Placed
    source: Node | None
    """The release's file at the section's old path, before any of the commit is made."""
    base: Base | None
    """The repository's file that the section was made from."""
    misfit: Conflict | None


class Backporter:
    def __init__(self, merger: Merger, bases: Bases, tree: Tree) -> None:
        self.merger = merger
        self.bases = bases
        self.tree = tree

    def make(self, sections: list[Placed], origin: str, subfolder: str, *, by_number: bool) -> None:
        """Applies the sections to the tree, and merges those that do not fit.

        Raises `Conflict` if a section cannot be merged, and `StateError` if the user has conflict
        markers to resolve.
        """
        commits = batches(sections)
        self._take_as_whole(sections, origin)
        for number, commit in enumerate(commits, 1):
            folder = subfolder
            if len(commits) > 1:
                folder = ospath.join(subfolder, f"commit-{number}")
            matching, merging = [], []
            for placed in commit:
                if to_merge := self._to_merge(placed, origin, by_number):
                    merging.append(to_merge)
                else:
                    matching.append(placed)
            apply_sections(self.tree, matching, origin, lambda path: by_number)
            for to_merge in merging:
                self._merge_section(to_merge, origin, folder)
            self.merger.require_resolved()

    def _to_merge(self, placed: Placed, origin: str, by_number: bool) -> _ToMerge | None:
        """Returns None if the section can simply be applied."""
        section = placed.section
        source = self.tree.resolve(placed.old) if placed.old else None
        is_exact = source is not None and is_blob(source.read(), section.old_blob)
        is_mergeable = not (is_exact or section.is_link)
        base = None
        # Merge whenever the repository has the diff's original file, even if the hunks fit.
        # A hunk may fit similar code in the wrong place.
        if is_mergeable and section.hunks:
            base = self.bases.in_repository(section)
        misfit = self._misfit(placed, origin, by_number)
        if misfit and not is_mergeable:
            raise misfit
        if misfit or base:
            return _ToMerge(placed, source, base, misfit)
        return None

    def _merge_section(self, to_merge: _ToMerge, origin: str, folder: str) -> None:
        """Renames or copies the file, merges its text, and sets its mode."""
        tree, (placed, source, _, misfit) = self.tree, to_merge
        section, old, new = placed
        if source and new and new != old:
            if tree.get(new):
                raise misfit or Conflict(f"{origin}: {new} is there already")
            tree.place(new, source, Execute(source.executable))
            tree.remove(*filter(None, [placed.vacated]))
        self._merge_text(to_merge, origin, folder)
        if new and section.changes_mode and (node := tree.resolve(new)):
            tree.place(new, node, Execute(section.is_executable))

    def _take_as_whole(self, sections: list[Placed], origin: str) -> None:
        """Goes by the hunks of a diff that `apply` would call cut short, and warns of that."""
        for placed in (each for each in sections if each.section.may_be_cut):
            was_refused = self._misfit(placed, origin, by_number=True)
            placed.section.may_be_cut = False
            if was_refused and not self._misfit(placed, origin, by_number=True):
                self.merger.notes.append(
                    Alert(
                        f"warning: {origin} may be cut short, since {placed.new} does not come out "
                        "as its `index` line says\nIts hunks were taken as they stand."
                    )
                )

    def _misfit(self, placed: Placed, origin: str, by_number: bool) -> Conflict | None:
        try:
            with self.tree.temporarily():
                apply_sections(self.tree, [placed], origin, lambda path: by_number)
        except Conflict as conflict:
            return conflict
        return None

    def _unpatched(self, placed: Placed) -> Base | None:
        """Returns the unpatched file as the merge base, if the section fits that file."""
        if placed.old and (released := self.tree.original(placed.old)):
            with suppress(Conflict):
                with_section(placed.section, released.read())
                return Base(released.read(), f"the unpatched file of {self.merger.release}")
        return None

    def _merge_text(self, to_merge: _ToMerge, origin: str, folder: str) -> None:
        placed, _, base, misfit = to_merge
        section, old, new = placed
        path = new or old
        assert path
        standing = self.tree.resolve(path)
        if _is_made(placed, standing):
            self.merger.notes.append(f"{self.merger.release} has the change to {path} already")
            return
        if not section.hunks and misfit:
            raise misfit
        if not base and not (old and new):
            # A diff that adds or deletes a file has the file's whole text, so it gives the base.
            whole = b"".join(line for hunk in section.hunks for line in hunk.old)
            base = Base(whole, "the diff's own text")
        if base := base or self._unpatched(placed) or self.bases.in_releases(placed):
            before, source = base
            after = with_section(section, before, origin)
        else:
            before, after = rebuilt_base(section.hunks, data_of(standing), self.merger.marked)
            source = "the diff's own lines"
            if self.bases.failure:
                self.merger.notes.append(f"no other release was tried: {self.bases.failure}")
        self.merger.merge(self.tree, path, before, after if new else None, source, folder)


def _is_made(placed: Placed, standing: Node | None) -> bool:
    """Whether the file that stands at the section's path has its change already."""
    section = placed.section
    if not placed.new:
        return standing is None
    if standing is None:
        return False
    return is_result(section, standing.read()) or not (section.hunks or section.binary)
