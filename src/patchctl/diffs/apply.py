"""Applies a whole diff to a tree, or undoes it there: every section, or none."""

import os
from codecs import BOM_UTF8 as BOM
from collections.abc import Callable
from typing import NamedTuple

from patchctl.diffs.content import is_blob, is_result, patched, unpatched
from patchctl.diffs.lines import comparable_text
from patchctl.diffs.section import Section
from patchctl.diffs.unshipped import LACKS_SOURCE_HINT, is_compiled
from patchctl.errors import Conflict, PartlyPresent
from patchctl.files.node import Node, data_of
from patchctl.files.tree import Execute, Tree
from patchctl.system import ospath
from patchctl.system.paths import link_stays_inside

CONFLICTS_TO_SHOW = 5


class Placed(NamedTuple):
    """A section, and the installed paths of its two sides."""

    section: Section
    old: str | None
    new: str | None

    @property
    def vacated(self) -> str | None:
        if self.old == self.new or self.section.copies:
            return None
        return self.old


class _File(NamedTuple):
    data: bytes
    executable: bool = False
    is_link: bool = False


Patcher = Callable[[Placed, bytes], bytes]


def apply_sections(
    tree: Tree, sections: list[Placed], origin: str, trusts_line_numbers: Callable[[str], bool]
) -> None:
    """Applies the sections to `tree`. After a `Conflict`, the caller must roll the tree back."""
    conflicts: list[Conflict] = []

    def patch(placed: Placed, data: bytes) -> bytes:
        if _may_remove_twice(tree, placed, data):
            raise Conflict(
                f"{origin}:{placed.section.line}: a hunk with no context removes lines, and "
                f"{placed.old} has been edited, so they may be gone already; give it context"
            )
        return patched(
            placed.section,
            data,
            placed.new or placed.old or "",
            origin,
            by_number=not placed.old or trusts_line_numbers(placed.old),
            explains=len(conflicts) < CONFLICTS_TO_SHOW,
        )

    for batch in batches(sections):
        for placed, source in _take_sources(tree, batch):
            try:
                _apply(tree, placed, source, origin, patch)
            except Conflict as conflict:
                conflicts.append(conflict)
        if conflicts:
            raise _gathered(conflicts)


def _may_remove_twice(tree: Tree, placed: Placed, data: bytes) -> bool:
    """A removal with no context leaves no trace, so after an edit its match may be a twin."""
    section, old, new = placed
    if not (old and new and any(set(hunk.marks) == {"-"} for hunk in section.hunks)):
        return False
    return tree.was_edited(old) and data == data_of(tree.original(old))


def undo_sections(tree: Tree, sections: list[Placed]) -> None:
    """Reverses the diff in `tree`, last commit first.

    A hunk that matches several places is undone nearest to its stated line. That is only a guess,
    which the caller tests by applying the diff again.
    """
    for batch in reversed(batches(sections)):
        tree.remove(*(new for section, _, new in batch if section.copies and new))
        turned = [
            Placed(section.reversed(), new, old)
            for section, old, new in batch
            if section.is_reversible
        ]
        for placed, source in _take_sources(tree, turned):
            _apply(tree, placed, source, "", lambda each, data: unpatched(each.section, data))


def has_results(tree: Tree, sections: list[Placed]) -> bool:
    """Whether every file is already as the diff would leave it.

    A file must have the git hash in its last section, and the result of every hunk. A new text
    file is compared with the lines that the diff gives.
    """
    last = _last_sections(sections)
    # A missing file proves a deletion only if RECORD lists it. Otherwise the path may be a typo.
    has_evidence = any(placed or path in tree.listed for path, placed in last.items())
    if sections and not has_evidence:
        return False
    modes = {
        new: section.is_executable
        for section, old, new in sections
        if old and new and section.changes_mode
    }
    if not all(_has_result(tree, path, placed, modes) for path, placed in last.items()):
        return False
    return _has_earlier_commits(tree, sections)


def _last_sections(sections: list[Placed]) -> dict[str, Placed | None]:
    """For each path, the last section that describes its contents, or None if it ends up gone."""
    last: dict[str, Placed | None] = {}
    for batch in batches(sections):
        written = {}
        for placed in batch:
            section, old, new = placed
            if not new:
                continue
            written[new] = placed
            # A rename or mode change does not describe the contents, but an earlier section may.
            if not section.hunks and not section.new_blob and (earlier := last.get(old or "")):
                written[new] = earlier
        last |= dict.fromkeys(filter(None, (each.vacated for each in batch)))
        last |= written
    return last


def _has_result(tree: Tree, path: str, placed: Placed | None, modes: dict[str, bool]) -> bool:
    """`modes` says, of each file whose mode the diff changes, whether it ends up executable."""
    if placed is None:
        node = tree.resolve(path) or tree.get(path)
        return node is None or node.is_folder
    section = placed.section
    file = _read(tree, section, path)
    if file is None or modes.get(path, file.executable) != file.executable:
        return False
    if (section.old_path is None or section.may_create) and not section.binary:
        return _same_lines(file.data, b"".join(b"".join(hunk.new) for hunk in section.hunks))
    if section.new_blob:
        return is_result(section, file.data)
    # git gives no hash for a rename, copy or mode change that leaves the contents unchanged.
    is_copied = not section.copies or file == _read(tree, section, placed.old)
    return not section.hunks and is_copied


def _has_earlier_commits(tree: Tree, sections: list[Placed]) -> bool:
    """Whether a series can be undone. A file's last hash says nothing of its earlier hunks."""
    if len(batches(sections)) < 2:
        return True
    try:
        with tree.temporarily():
            undo_sections(tree, sections)
    except Conflict:
        return False
    return True


def _take_sources(tree: Tree, batch: list[Placed]) -> list[tuple[Placed, _File | None]]:
    """Returns each section with its old file, and removes the files that are moved or deleted.

    All are read first, because each section of a commit starts from the files before the commit.
    """
    sources = [(placed, _read(tree, placed.section, placed.old)) for placed in batch]
    tree.remove(*(each.vacated for each in batch if each.vacated and tree.get(each.vacated)))
    return sources


def _gathered(conflicts: list[Conflict]) -> Conflict:
    lines = [str(conflict) for conflict in conflicts[:CONFLICTS_TO_SHOW]]
    if len(conflicts) > CONFLICTS_TO_SHOW:
        lines.append(f"and {len(conflicts) - CONFLICTS_TO_SHOW} more files")
    if any(isinstance(each, PartlyPresent) for each in conflicts):
        return PartlyPresent("\n".join(lines))
    return Conflict("\n".join(lines))


def batches(sections: list[Placed]) -> list[list[Placed]]:
    """Groups the sections by commit. A second section for the same file starts a new group."""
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
    # A diff that only renames a file does not say whether the file is a link. Move a relative link
    # as a link, but follow an absolute link, since uv installs files as links into its cache.
    is_plain_move = not section.hunks and not section.binary
    target = node.link_target if node else None
    if target and (section.is_link or (is_plain_move and not ospath.isabs(target))):
        tree.resolve(path)
        return _File(os.fsencode(target), is_link=True)
    node = tree.resolve(path)
    if node is None:
        return None
    return _File(node.read(), node.executable)


def _same_lines(one: bytes, other: bytes) -> bool:
    return comparable_text(one) == comparable_text(other)


def _apply(tree: Tree, placed: Placed, source: _File | None, origin: str, patch: Patcher) -> None:
    section, old, new = placed
    where = f"{origin}:{section.line}"
    if old and source is None:
        _refuse_missing(tree, old, new, where)
    source = source or _File(b"")
    data = patch(placed, source.data)
    if new is None:
        # The hash stands in for the contents only where the diff gives none.
        is_known = not section.hunks and is_blob(source.data, section.old_blob)
        if data.removeprefix(BOM) and not is_known:
            raise Conflict(f"{where}: {old} is to be deleted, but holds more than the diff shows")
        return
    if new != old:
        _refuse_standing(tree, section, new, data, where)
    executable = source.executable
    if section.changes_mode:
        executable = section.is_executable
    try:
        _write(tree, new, _File(data, executable, section.is_link or source.is_link))
    except Conflict as refusal:
        raise Conflict(f"{where}: {refusal}") from None


def _refuse_missing(tree: Tree, old: str, new: str | None, where: str) -> None:
    """Raises for a section whose old file is not there, and says if it may have been applied."""
    if not new:
        cause = f"{where}: {old} is to be deleted, but is not there"
        if old in tree.listed:
            raise PartlyPresent(cause)
        raise Conflict(cause)
    if new != old and tree.get(new):
        raise PartlyPresent(f"{where}: {old} is to be moved, but is not there")
    try:
        tree.file(old)
    except Conflict as missing:
        if is_compiled(old) and old not in tree.listed:
            raise Conflict(f"{where}: {missing}\n{LACKS_SOURCE_HINT}") from None
        raise Conflict(f"{where}: {missing}") from None


def _refuse_standing(tree: Tree, section: Section, new: str, data: bytes, where: str) -> None:
    """Raises if a file stands where the section is to create one that holds `data`."""
    standing = _read(tree, section, new)
    if not standing or not standing.data:
        return
    if not _same_lines(standing.data, data):
        raise Conflict(f"{where}: {new} is to be created, but exists with other contents")
    if not section.moves:
        raise PartlyPresent(f"{where}: {new} is to be created, and is there already")


def _write(tree: Tree, path: str, file: _File) -> None:
    if not file.is_link:
        tree.write(path, file.data, Execute(file.executable))
        return
    target = os.fsdecode(file.data)
    inner = path.partition("/")[2]
    if not inner or not link_stays_inside(inner, target):
        raise Conflict(f"{path} would be a link to {target}, outside the package")
    tree.place(path, Node.link(target))
