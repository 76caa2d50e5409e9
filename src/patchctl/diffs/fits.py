"""Tells by its contents whether a section could be meant for an installed file."""

from __future__ import annotations

from patchctl.diffs.hunks import Lines, comparable
from patchctl.diffs.section import Section
from patchctl.files.tree import Tree


def fits(section: Section, tree: Tree, path: str) -> bool:
    """Whether the file has the old lines of every hunk."""
    return _has_all(section, tree, path, [hunk.old for hunk in section.hunks])


def has_result(section: Section, tree: Tree, path: str) -> bool:
    """Whether the file has the new lines of every hunk."""
    return _has_all(section, tree, path, [hunk.new for hunk in section.hunks])


def _has_all(section: Section, tree: Tree, path: str, runs: list[list[bytes]]) -> bool:
    # An empty run of lines would match any file, so it is no evidence.
    if not any(runs) or not (node := tree.resolve(path)):
        return False
    lines = Lines(node.read(), section.hunks)
    return all(lines.find(comparable(run)) for run in runs if run)
