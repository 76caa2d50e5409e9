"""Writes upstream's diffs and commits into the registry, fitted to the installed release."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable
from typing import Any, NamedTuple

from patchctl.authoring.rebase.backport import Backporter
from patchctl.authoring.surveys.soundness import flaw
from patchctl.diffs.mail import as_comment
from patchctl.diffs.parse import parse_diff
from patchctl.diffs.placement import PathKeys, place_sections, refuse_unusable
from patchctl.diffs.render import LARGEST_SHOWN, render
from patchctl.diffs.section import Section
from patchctl.errors import Conflict, Invalid, StateError, UsageError
from patchctl.files.payloads import FolderPayloads
from patchctl.files.tree import Edits
from patchctl.model import Note
from patchctl.registry.manifest_text import diff_step
from patchctl.system.paths import glob_regex, is_url, tidy
from patchctl.target.environment import Target


class UpstreamDiff(NamedTuple):
    """One of upstream's diffs or commits."""

    origin: str
    data: bytes
    sections: list[Section]


class Fitted(NamedTuple):
    diffs: dict[str, bytes]
    steps: list[dict[str, Any]]
    paths: set[str]
    """The installed files that the steps change."""
    notes: list[Note]

    def add_edits(self, comment: bytes, edits: Edits) -> None:
        name = self._add(comment + render(edits), edits)
        self.steps.append(diff_step(name, edits))

    def add_unchanged(self, diff: bytes, paths: set[str], exclude: list[str]) -> None:
        step: dict[str, Any] = {"kind": "diff", "source": self._add(diff, paths)}
        if exclude:
            step["exclude"] = exclude
        self.steps.append(step)

    def _add(self, diff: bytes, paths: Iterable[str]) -> str:
        name = f"fix-{len(self.diffs) + 1}.diff" if self.diffs else "fix.diff"
        self.diffs[name] = diff
        self.paths.update(paths)
        return name


def read_diff(file: str) -> bytes:
    folder, name = os.path.split(file)
    if is_url(file):
        folder, name = "", file
    try:
        return FolderPayloads(folder).read(name)
    except Invalid as fault:
        raise UsageError(f"--diff: {fault}") from None


def read_change(origin: str, data: bytes, exclude: list[str]) -> UpstreamDiff:
    try:
        sections = parse_diff(data)
        refuse_unusable(sections, _keys(exclude))
    except Invalid as fault:
        raise UsageError(f"{origin}:{fault.line}: {fault}") from None
    return UpstreamDiff(origin, data, sections)


def fit(
    target: Target, backport: Backporter, changes: list[UpstreamDiff], exclude: list[str]
) -> Fitted:
    tree, merger = backport.tree, backport.merger
    fitted, start = Fitted({}, [], set(), []), tree.mark()
    for number, change in enumerate(changes, 1):
        subfolder = f"diff-{number}" if len(changes) > 1 else ""
        try:
            _fit_change(backport, change, exclude, subfolder, fitted)
        except Conflict as conflict:
            raise StateError(
                f"{merger.id} does not fit {merger.release}\n{conflict}",
                "Nothing was changed. To leave a file out, add: --exclude PATH\n"
                "To say where its files are, write a manifest with `paths`, `strip` or `file`, "
                f"then run: patchctl refresh {shlex.quote(merger.id)}",
            ) from None
    mark = tree.mark()
    merger.take_saved(tree, start)
    if edits := tree.edits_since(mark):
        fitted.add_edits(f"# Fitted to {merger.release} by hand.\n".encode(), edits)
    if not fitted.steps:
        raise StateError(
            "\n".join([f"nothing is left to patch in {merger.release}", *map(str, fitted.notes)])
        )
    if why := flaw(target, tree, tree.edits_since(start)):
        raise StateError(
            f"{merger.id} cannot work in {merger.release}\n{why}",
            "No patch was written. It may need an earlier change too: repeat --commit or --diff.\n"
            + merger.offer_results(),
        )
    return fitted


def _fit_change(
    backport: Backporter, change: UpstreamDiff, exclude: list[str], subfolder: str, fitted: Fitted
) -> None:
    """Makes one change in the tree and adds it to `fitted`, or raises `Conflict`."""
    tree, merger = backport.tree, backport.merger
    origin, data, sections = change
    mark = tree.mark()
    placed, left_out = place_sections(sections, tree, _keys(exclude), origin)
    paths = {path for each in placed for path in (each.old, each.new) if path}
    is_huge = any(node.size > LARGEST_SHOWN for node in filter(None, map(tree.get, paths)))
    # Store the diff unchanged if a file is too large to render, or was edited. The edit may be this
    # same change, made by a script. The planner checks for that later.
    if is_huge or any(map(tree.was_edited, paths)):
        fitted.add_unchanged(data, paths, exclude)
        return
    backport.make(placed, origin, subfolder, by_number=True)
    if left_out:
        names = ", ".join(left_out)
        fitted.notes.append(f"left out of {origin}, as excluded or not shipped: {names}")
    if edits := tree.edits_since(mark):
        fitted.add_edits(as_comment(data, sections), edits)
    elif merger.has_users_work:
        fitted.notes.append(f"as resolved in {merger.folder.path}, nothing is left of {origin}")
    elif placed:
        fitted.notes.append(
            f"{merger.release}, with the registry's patches, has {origin} already, "
            "unless that diff points backwards"
        )


def _keys(exclude: list[str]) -> PathKeys:
    return PathKeys(None, [glob_regex(tidy(pattern)) for pattern in exclude], {}, None)
