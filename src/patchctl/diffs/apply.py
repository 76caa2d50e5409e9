"""Applies a whole diff to a tree: every section, or none."""

import os
from typing import Literal, NamedTuple

from patchctl.diffs.content import Content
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

    @property
    def vacated(self) -> str | None:
        return None if self.old == self.new or self.section.copies else self.old


class _File(NamedTuple):
    data: bytes
    executable: bool = False
    is_link: bool = False


def apply_sections(
    tree: Tree, sections: list[Placed], origin: str
) -> Literal["made", "found", "ensured"]:
    """After a `Conflict` the caller undoes what was done to the tree."""
    batches = _batches(sections)
    rewound = _Rewind(tree)
    is_there = rewound.through(batches)
    if is_there and rewound.has_evidence:
        return "found"

    start = tree.mark()
    conflicts: list[Conflict] = []
    for batch in batches:
        # Within a commit, git reads every source as it was before the commit.
        sources = [_read(tree, placed.section, placed.old) for placed in batch]
        tree.remove(*(each.vacated for each in batch if each.vacated and tree.get(each.vacated)))
        for placed, source in zip(batch, sources, strict=True):
            try:
                _apply(tree, placed, source, origin, len(conflicts) < CONFLICTS_TO_SHOW)
            except Conflict as conflict:
                conflicts.append(conflict)
        if conflicts:
            raise _gathered(conflicts, NoTrace if is_there else Conflict)
    return "made" if tree.mark() > start else "ensured"


def _gathered(conflicts: list[Conflict], kind: type[Conflict]) -> Conflict:
    lines = [str(conflict) for conflict in conflicts[:CONFLICTS_TO_SHOW]]
    if len(conflicts) > CONFLICTS_TO_SHOW:
        lines.append(f"and {len(conflicts) - CONFLICTS_TO_SHOW} more files")
    if kind is NoTrace or not any(isinstance(each, PartlyPresent) for each in conflicts):
        return kind("\n".join(lines))
    return PartlyPresent("\n".join([*lines, "only part of the diff is in the files already"]))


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


def _read(tree: Tree, section: Section, path: str | None) -> _File | None:
    if path is None:
        return None
    node = tree.get(path)
    # A renamed link carries no mode, and uv's links to its cache are absolute.
    is_plain_move = not section.hunks and not section.binary
    target = node.link_target if node else None
    if target and (section.is_link or (is_plain_move and not os.path.isabs(target))):
        tree.resolve(path)
        return _File(os.fsencode(target), is_link=True)
    node = tree.resolve(path)
    return _File(node.read(), node.executable) if node else None


def _same_lines(one: bytes, other: bytes) -> bool:
    return comparable(split_lines(one)) == comparable(split_lines(other))


def _apply(tree: Tree, placed: Placed, source: _File | None, origin: str, explains: bool) -> None:
    section, old, new = placed
    where = f"{origin}:{section.line}"
    if old and source is None:
        if not new or (new != old and tree.get(new)):
            kind = PartlyPresent if new or old in tree.listed else Conflict
            raise kind(f"{where}: {old} is to be {'moved' if new else 'deleted'}, but is not there")
        try:
            tree.file(old)
        except Conflict as missing:
            raise Conflict(f"{where}: {missing}") from None

    source = source or _File(b"")
    content = Content(section, source.data)
    if old == new and content.unpatched() is not None and content.is_evidence:
        raise PartlyPresent(f"{where}: {new} has this change already")
    data = content.patched(new or old or "", origin, explains=explains)
    if new is None:
        if data and not content.is_old:
            raise Conflict(f"{where}: {old} is to be deleted, but holds more than the diff shows")
        return

    standing = _read(tree, section, new) if new != old else None
    if standing and standing.data:
        if not _same_lines(standing.data, data):
            raise Conflict(f"{where}: {new} is to be created, but exists with other contents")
        if not section.moves:
            raise PartlyPresent(f"{where}: {new} is to be created, and is there already")
    executable = source.executable if section.makes_executable is None else section.makes_executable
    try:
        _write(tree, new, _File(data, executable, section.is_link or source.is_link))
    except Conflict as refusal:
        raise Conflict(f"{where}: {refusal}") from None


def _write(tree: Tree, path: str, file: _File) -> None:
    if not file.is_link:
        tree.write(path, file.data, file.executable)
        return
    target = os.fsdecode(file.data)
    inner = path.partition("/")[2]
    if not inner or not link_stays_inside(inner, target):
        raise Conflict(f"{path} would be a link to {target}, outside the package")
    tree.place(path, Node.link(target))


class _Rewind:
    """Undoes a diff on paper, last commit first, to see whether all of it is in the files."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._files: dict[str | None, _File | None] = {}
        self.has_evidence = False
        """Whether anything shows that the diff was made, and is not just without effect."""

    def through(self, batches: list[list[Placed]]) -> bool:
        return all(map(self._undo, reversed(batches)))

    def _get(self, section: Section, path: str | None) -> _File | None:
        return self._files[path] if path in self._files else _read(self._tree, section, path)

    def _undo(self, batch: list[Placed]) -> bool:
        written = {placed.new for placed in batch}
        sources = []
        for placed in batch:
            section, old, _ = placed
            if placed.vacated and old not in written:
                if self._get(section, old):
                    return False
                self.has_evidence |= section.moves or old in self._tree.listed
            source = self._source(placed)
            if source is None:
                return False
            sources.append(source)

        pairs = list(zip(batch, sources, strict=True))
        self._files.update(dict.fromkeys(written))
        self._files.update({old: file for (s, old, _), file in pairs if old and not s.copies})
        return all(
            (original := self._get(section, old)) and _same_lines(original.data, file.data)
            for (section, old, _), file in pairs
            if section.copies
        )

    def _source(self, placed: Placed) -> _File | None:
        """What the section started from, or None if its result is not there."""
        section, old, new = placed
        deleted = _File(b"", bool((section.old_mode or 0) & 0o100), section.is_link)
        result = self._get(section, new) if new else deleted
        if result is None or (section.is_link and not result.is_link):
            return None
        # Wheels lose and add execute bits, so only a change of mode is held against the file.
        changes_mode = bool(old) and section.makes_executable is not None
        if changes_mode and result.executable != section.makes_executable:
            return None
        content = Content(section, result.data)
        data = content.unpatched()
        if data is None or (old is None and data):
            return None
        self.has_evidence |= bool(new) and (content.is_evidence or section.copies)
        return _File(data, result.executable != changes_mode, result.is_link)
