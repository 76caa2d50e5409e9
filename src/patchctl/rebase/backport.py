"""Applies a diff to a release that it was not written for, merging the files that do not match."""

from __future__ import annotations

from contextlib import suppress

from patchctl.diffs.apply import Placed, apply_sections, batches
from patchctl.diffs.content import is_blob, is_result
from patchctl.errors import Conflict
from patchctl.files.tree import Execute, Tree
from patchctl.model import Alert
from patchctl.rebase.bases import Base, Bases, with_section
from patchctl.rebase.merge import Merger
from patchctl.rebase.rebuilt import rebuilt_base
from patchctl.system import ospath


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
        tree, commits = self.tree, batches(sections)
        self._take_as_whole(sections, origin)
        for number, commit in enumerate(commits, 1):
            folder = ospath.join(subfolder, f"commit-{number}") if commits[1:] else subfolder
            matching, merging = [], []
            for placed in commit:
                source = tree.resolve(placed.old) if placed.old else None
                is_source = bool(source and is_blob(source.read(), placed.section.old_blob))
                # Merge whenever the repository has the diff's original file, even if the hunks fit.
                # A hunk may fit similar code in the wrong place.
                has_text = bool(placed.section.hunks) and not placed.section.is_link
                base = (
                    self.bases.in_repository(placed.section) if has_text and not is_source else None
                )
                misfit = self._misfit(placed, origin, by_number)
                if misfit and (is_source or placed.section.is_link):
                    raise misfit
                if misfit or base:
                    merging.append((placed, source, base, misfit))
                else:
                    matching.append(placed)
            apply_sections(tree, matching, origin, lambda path: by_number)
            for placed, source, base, misfit in merging:
                section, old, new = placed
                if source and new and new != old:
                    if tree.get(new):
                        raise misfit or Conflict(f"{origin}: {new} is there already")
                    tree.place(new, source, Execute(source.executable))
                    tree.remove(*filter(None, [placed.vacated]))
                self._merge(placed, base, origin, folder, misfit)
                if new and section.makes_executable is not None and (node := tree.resolve(new)):
                    tree.place(new, node, Execute(section.makes_executable))
            self.merger.require_resolved()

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

    def _merge(
        self, placed: Placed, base: Base | None, origin: str, folder: str, misfit: Conflict | None
    ) -> None:
        section, old, new = placed
        path = new or old or ""
        standing = self.tree.resolve(path)
        is_done = standing and (
            is_result(section, standing.read()) or not (section.hunks or section.binary)
        )
        if is_done if new else not standing:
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
            data = standing.read() if standing else b""
            before, after = rebuilt_base(section.hunks, data, self.merger.marked)
            source = "the diff's own lines"
            if self.bases.failure:
                self.merger.notes.append(f"no other release was tried: {self.bases.failure}")
        self.merger.merge(self.tree, path, before, after if new else None, source, folder)
