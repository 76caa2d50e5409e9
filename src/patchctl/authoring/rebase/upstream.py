"""Writes upstream's diffs and commits into the registry, fitted to the installed release."""

from __future__ import annotations

import os
import shlex
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from patchctl.authoring.rebase.backport import Backporter
from patchctl.authoring.rebase.earlier import HistorySearch, Obstacle, advice
from patchctl.authoring.rebase.git import Repository
from patchctl.authoring.rebase.merge_folder import UPSTREAM_DIFF, MergeFolder
from patchctl.authoring.rebase.renames import followed
from patchctl.authoring.surveys.soundness import flaw
from patchctl.diffs.apply import Placed
from patchctl.diffs.mail import as_comment
from patchctl.diffs.parse import parse_diff
from patchctl.diffs.placement import PathKeys, place_sections, refuse_unusable
from patchctl.diffs.render import LARGEST_SHOWN, render
from patchctl.diffs.section import Section
from patchctl.errors import Conflict, Invalid, MachineError, StateError, UsageError, first_few
from patchctl.files.payloads import FolderPayloads
from patchctl.files.tree import Edits
from patchctl.model import Note
from patchctl.registry.manifest_text import diff_step
from patchctl.system import ospath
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
    target: Target,
    backport: Backporter,
    changes: list[UpstreamDiff],
    exclude: list[str],
    command_for: Callable[[list[str]], str] | None = None,
) -> Fitted:
    """Makes the changes in the backporter's tree, or raises `StateError`.

    `command_for` returns the user's command with other `--commit` options. With it, the error also
    names the earlier commits that the changes need.
    """
    unchanged = Backporter(backport.merger, backport.bases, backport.tree.copy())
    try:
        return _fit(target, backport, changes, exclude)
    except Obstacle as obstacle:
        hints = [_offer_diffs(backport.merger.folder, changes), obstacle.hint]
        if command_for and (lineage := backport.bases.lineage):
            attempt = partial(_try_commits, target, unchanged, lineage.repository, exclude)
            search = HistorySearch(lineage, unchanged.tree, attempt)
            # The user must hear of the conflict, even if the history cannot be read.
            with suppress(MachineError):
                earlier = search.find([change.origin for change in changes], obstacle)
                hints.insert(0, advice(earlier, lineage, backport.merger, command_for))
        raise StateError(obstacle.message, "\n".join(filter(None, hints))) from None


def _try_commits(
    target: Target,
    backport: Backporter,
    repository: Repository,
    exclude: list[str],
    revisions: list[str],
) -> None:
    """Fits the commits to a copy of the tree, and leaves the merge folder alone."""
    changes = [read_change(*repository.commit(each), exclude) for each in revisions]
    with tempfile.TemporaryDirectory(prefix="patchctl-") as folder:
        trial = Backporter(backport.merger.on_trial(folder), backport.bases, backport.tree.copy())
        _fit(target, trial, changes, exclude)


def _offer_diffs(folder: MergeFolder, changes: list[UpstreamDiff]) -> str:
    """Puts upstream's diffs beside the files to edit, and returns the hint that says so."""
    names = [ospath.join(_subfolder(n, changes), UPSTREAM_DIFF) for n in range(len(changes))]
    for name, change in zip(names, changes, strict=True):
        folder.offer(name, change.data)
    folder.withdraw()
    return f"Upstream's own change is in {first_few(list(map(folder.locate, names)))}."


def _subfolder(index: int, changes: list[UpstreamDiff]) -> str:
    return f"diff-{index + 1}" if len(changes) > 1 else ""


def _fit(
    target: Target, backport: Backporter, changes: list[UpstreamDiff], exclude: list[str]
) -> Fitted:
    tree, merger = backport.tree, backport.merger
    fitted, start = Fitted({}, [], set(), []), tree.mark()
    for index, change in enumerate(changes):
        try:
            _fit_change(backport, change, exclude, _subfolder(index, changes), fitted)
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
        raise Obstacle(
            f"{merger.id} cannot work in {merger.release}\n{why}",
            "No patch was written. It may need an earlier change too: repeat --commit or --diff.\n"
            + merger.offer_results(),
            {path: [] for path in tree.edits_since(start)},
        )
    return fitted


def _fit_change(
    backport: Backporter, change: UpstreamDiff, exclude: list[str], subfolder: str, fitted: Fitted
) -> None:
    """Makes one change in the tree and adds it to `fitted`, or raises `Conflict`."""
    tree, merger = backport.tree, backport.merger
    origin, data, sections = change
    mark = tree.mark()
    renamed = _as_in_release(backport, change, exclude)
    placed, left_out = place_sections(list(renamed), tree, _keys(exclude), origin)
    paths = {path for each in placed for path in (each.old, each.new) if path}
    is_huge = any(node.size > LARGEST_SHOWN for node in filter(None, map(tree.get, paths)))
    # Store the diff unchanged if a file is too large to render, or was edited. The edit may be this
    # same change, made by a script. The planner checks for that later.
    if is_huge or any(map(tree.was_edited, paths)):
        fitted.add_unchanged(data, paths, exclude)
        return
    try:
        backport.make(placed, origin, subfolder, by_number=True)
    except StateError as error:
        if not merger.disputed:
            raise
        lines = _by_upstreams_path(merger.disputed, placed, renamed)
        raise Obstacle(error.message, error.hint, lines, origin) from None
    fitted.notes.extend(
        f"followed {theirs.old_path} to {ours.old_path}, its name in {merger.release}"
        for ours, theirs in renamed.items()
        if ours is not theirs
    )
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


def _by_upstreams_path(
    disputed: dict[str, list[range]], placed: list[Placed], renamed: dict[Section, Section]
) -> dict[str, list[range]]:
    found = {}
    for section, old, new in placed:
        if (lines := disputed.get(new or old or "")) and (path := renamed[section].old_path):
            found[path] = lines
    return found


def _as_in_release(
    backport: Backporter, change: UpstreamDiff, exclude: list[str]
) -> dict[Section, Section]:
    """Maps each section, under its file's name in the release, to upstream's own."""
    bases, tree = backport.bases, backport.tree
    names = partial(bases.former_names, tree)
    if bases.lineage and (span := bases.lineage.repository.spans.get(change.origin)):
        names = partial(bases.lineage.former_names, span.old)
    return {followed(each, names, tree, _keys(exclude).exclude): each for each in change.sections}


def _keys(exclude: list[str]) -> PathKeys:
    return PathKeys(None, [glob_regex(tidy(pattern)) for pattern in exclude], {}, None)
