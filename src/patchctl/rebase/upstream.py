"""Writes upstream's diffs and commits into the registry, fitted to the installed release."""

from __future__ import annotations

import os
import shlex
from typing import Any, NamedTuple

from patchctl.diffs.mail import as_comment
from patchctl.diffs.parse import parse_diff
from patchctl.diffs.placement import PathKeys, place_sections, refuse_unusable
from patchctl.diffs.render import LARGEST_SHOWN, render
from patchctl.diffs.section import Section
from patchctl.errors import Conflict, Invalid, StateError, UsageError
from patchctl.files.payloads import FolderPayloads
from patchctl.rebase.backport import Backporter
from patchctl.registry.manifest_text import diff_step
from patchctl.system.paths import glob_regex, is_url, tidy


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
    notes: list[str]


def read_diff(file: str) -> bytes:
    folder, name = ("", file) if is_url(file) else os.path.split(file)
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


def fit(backport: Backporter, changes: list[UpstreamDiff], exclude: list[str]) -> Fitted:
    tree, merger = backport.tree, backport.merger
    fitted = Fitted({}, [], set(), [])
    for number, (origin, data, sections) in enumerate(changes, 1):
        name = f"fix-{len(fitted.diffs) + 1}.diff" if fitted.diffs else "fix.diff"
        mark = tree.mark()
        try:
            placed, left_out = place_sections(sections, tree, _keys(exclude), origin)
            paths = {path for each in placed for path in (each.old, each.new) if path}
            is_huge = any(node and node.size > LARGEST_SHOWN for node in map(tree.get, paths))
            # Store the diff unchanged if a file is too large to render, or was edited. The edit may
            # be this same change, made by a script. The planner checks for that later.
            if is_huge or any(map(tree.was_edited, paths)):
                fitted.diffs[name] = data
                fitted.steps.append({"kind": "diff", "source": name})
                fitted.steps[-1].update({"exclude": exclude} if exclude else {})
                fitted.paths.update(paths)
                continue
            backport.make(placed, origin, f"diff-{number}" if changes[1:] else "", by_number=True)
        except Conflict as conflict:
            raise StateError(
                f"{merger.id} does not fit {merger.release}\n{conflict}",
                "Nothing was changed. To leave a file out, add: --exclude PATH\n"
                "To say where its files are, write a manifest with `paths`, `strip` or `file`, "
                f"then run: patchctl refresh {shlex.quote(merger.id)}",
            ) from None
        if left_out:
            names = ", ".join(left_out)
            fitted.notes.append(f"left out of {origin}, as excluded or not shipped: {names}")
        if edits := tree.edits_since(mark):
            fitted.diffs[name] = as_comment(data, sections) + render(edits)
            fitted.steps.append(diff_step(name, edits))
            fitted.paths.update(edits)
        elif placed:
            fitted.notes.append(
                f"{merger.release}, with the registry's patches, has {origin} already, "
                "unless that diff points backwards"
            )
    if not fitted.steps:
        raise StateError(
            "\n".join([f"nothing is left to patch in {merger.release}", *fitted.notes])
        )
    return fitted


def _keys(exclude: list[str]) -> PathKeys:
    return PathKeys(None, [glob_regex(tidy(pattern)) for pattern in exclude], {}, None)
