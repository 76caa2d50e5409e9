"""Applies a whole diff to a tree: every section, or none."""

from __future__ import annotations

import os
from typing import NamedTuple

from patchctl.diffs.content import blob_id, patched, unpatched
from patchctl.diffs.hunks import comparable, split_lines
from patchctl.diffs.section import Section
from patchctl.errors import Conflict, NoTrace, PartlyPresent
from patchctl.files.node import Node
from patchctl.files.paths import link_stays_inside
from patchctl.files.tree import Tree

CONFLICTS_TO_SHOW = 5


class Placed(NamedTuple):
    """A section, and the installed paths of its two sides."""

    section: Section
    old: str | None
    new: str | None


def apply_sections(tree: Tree, sections: list[Placed], origin: str) -> bool:
    """Returns False, and changes nothing, if the whole diff is in the files already."""
    start = tree.mark()
    made: list[Placed] = []
    there: list[Placed] = []
    conflicts: list[Conflict] = []
    batches = _batches(sections)
    for batch in batches:
        # Within a commit, git reads every source as it was before the commit.
        sources = [_source(tree, placed) for placed in batch]
        tree.remove(*filter(tree.get, _vacated(batch)))
        for placed, source in zip(batch, sources, strict=True):
            try:
                (made if _apply(tree, placed, source, origin) else there).append(placed)
            except Conflict as conflict:
                conflicts.append(conflict)
    if not there and not conflicts:
        return True

    tree.undo(start)
    if there and not made and all(isinstance(conflict, NoTrace) for conflict in conflicts):
        return False
    if len(batches) > 1 and _rewinds(tree, sections):
        return False
    lines = [str(conflict) for conflict in conflicts[:CONFLICTS_TO_SHOW]]
    if len(conflicts) > CONFLICTS_TO_SHOW:
        lines.append(f"and {len(conflicts) - CONFLICTS_TO_SHOW} more files")
    if there:
        names = ", ".join(placed.new or placed.old or "" for placed in there[:CONFLICTS_TO_SHOW])
        lines.append(f"{origin}: only part of the diff is in the files already: {names}")
    kinds = {type(conflict) for conflict in conflicts}
    if there or PartlyPresent in kinds:
        raise PartlyPresent("\n".join(lines))
    raise (NoTrace if kinds == {NoTrace} and not made else Conflict)("\n".join(lines))


def _batches(sections: list[Placed]) -> list[list[Placed]]:
    """Splits where a commit ends, or where a section goes on from an earlier one's result."""
    batches: list[list[Placed]] = []
    written: set[str | None] = set()
    for placed in sections:
        section = placed.section
        goes_on = placed.new in written or (
            placed.old in written and not (section.copies or section.moves)
        )
        if not batches or goes_on or section.commit != batches[-1][0].section.commit:
            batches.append([])
            written = set()
        batches[-1].append(placed)
        written |= {placed.new} - {None}
    return batches


def _vacated(batch: list[Placed]) -> list[str]:
    return [old for section, old, new in batch if old and old != new and not section.copies]


class _Source(NamedTuple):
    data: bytes
    executable: bool
    is_link: bool = False


def _source(tree: Tree, placed: Placed) -> _Source | None:
    return _read(tree, placed.section, placed.old) if placed.old else None


def _read(tree: Tree, section: Section, path: str) -> _Source | None:
    node = tree.get(path)
    # A renamed link carries no mode, and uv's links to its cache are absolute.
    is_plain_move = not section.hunks and not section.binary
    target = node.link_target if node else None
    if target and (section.is_link or (is_plain_move and not os.path.isabs(target))):
        return _Source(os.fsencode(target), False, is_link=True)
    node = tree.resolve(path)
    return _Source(node.read(), node.executable) if node else None


def _apply(tree: Tree, placed: Placed, source: _Source | None, origin: str) -> bool:
    """Returns False if the section's change is there already."""
    section, old, new = placed
    where = f"{origin}:{section.line}"
    if old and source is None:
        if new is None:
            if old in tree.listed:
                return False
            raise NoTrace(f"{where}: {old} is to be deleted, but is not there")
        moved = _read(tree, section, new) if new != old else None
        if moved and unpatched(section, moved.data) is not None:
            return False
        tree.file(old)
        raise Conflict(f"{where}: {old} is missing")

    source = source or _Source(b"", False)
    data = patched(section, source.data, new or old or "", origin)
    if new is None:
        is_known = section.old_blob and blob_id(source.data).startswith(section.old_blob)
        if data != b"" and not is_known:
            raise Conflict(f"{where}: {old} is to be deleted, but holds more than the diff shows")
        return True

    executable = source.executable
    if section.new_mode is not None and section.new_mode != section.old_mode:
        executable = bool(section.new_mode & 0o100)
    result = _Source(source.data if data is None else data, executable)
    if new == old and data is None and executable == source.executable:
        return False
    standing = _read(tree, section, new) if new != old else None
    if standing and (standing.data or not result.data):
        if comparable(split_lines(standing.data)) == comparable(split_lines(result.data)):
            return section.moves
        raise Conflict(f"{where}: {new} is to be created, but exists with other contents")
    _write(tree, new, result, section.is_link or source.is_link)
    return True


def _write(tree: Tree, path: str, content: _Source, is_link: bool) -> None:
    if not is_link:
        tree.write(path, content.data, content.executable)
        return
    target = os.fsdecode(content.data)
    if not link_stays_inside(path.partition("/")[2], target):
        raise Conflict(f"{path} would be a link to {target}, outside the package")
    tree.place(path, Node.link(target))


def _rewinds(tree: Tree, sections: list[Placed]) -> bool:
    """Whether the series is there as a whole, though its later commits hide the earlier ones."""
    files: dict[str, bytes | None] = {}
    for section, old, new in reversed(sections):
        path = new or old or ""
        if path not in files:
            source = _read(tree, section, path)
            files[path] = source.data if source else None
        data = files[path]
        if (data is None) != (new is None):
            return False
        before = unpatched(section, data or b"")
        if before is None or (old is None and before):
            return False
        files[path] = None
        if old and not section.copies:
            files[old] = before
    return True
