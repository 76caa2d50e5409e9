"""Gives each section of a diff its installed paths, or leaves it out.

The step's `strip`, `exclude`, `paths` and `file` keys take priority. Otherwise `prefixes` strips
the names in the headers, and `mapping` maps them to installed paths. `omissions` checks that the
remaining sections are safe to leave out.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from patchctl.diffs import prefixes
from patchctl.diffs.apply import Placed
from patchctl.diffs.dist_info import as_installed
from patchctl.diffs.inventory import Inventory
from patchctl.diffs.mapping import Layout, score
from patchctl.diffs.prefixes import Sides
from patchctl.diffs.section import Section
from patchctl.diffs.unshipped import is_document, no_place_hint, passes_unshipped
from patchctl.errors import Conflict, Invalid
from patchctl.files.tree import Tree
from patchctl.system.paths import is_contained, is_within, parents, tidy
from patchctl.versions import canonical_name

ERRORS_TO_SHOW = 12


class PathKeys(NamedTuple):
    """The keys of a `diff` step that say where its paths go."""

    strip: int | None
    exclude: Sequence[re.Pattern[str]]
    paths: Mapping[str, str]
    file: str | None


def refuse_unusable(sections: list[Section], keys: PathKeys) -> None:
    """Raises `Invalid` for a section that cannot be applied, whatever is installed."""
    for section in sections:
        paths = [path for path in (section.old_path, section.new_path) if path]
        outside = [path for path in paths if ".." in path.split("/")]
        # A section that edits in place needs only one of its names, so the other may have `..`.
        if len(outside) > section.in_place and not keys.file and keys.strip is None:
            raise Invalid(f"{outside[0]} leads out of the distribution", line=section.line)
        if not section.lacks:
            continue
        # A pull request's diff omits binary files such as images. That matters only if the wheel
        # ships them.
        may_be_left_out = any(
            is_document(p) or passes_unshipped(p.split("/")[:-1]) for p in paths[-1:]
        )
        if not may_be_left_out and not _is_excluded(section, paths, keys):
            raise Invalid(section.lacks, line=section.line)


def place_sections(
    sections: list[Section], tree: Tree, keys: PathKeys, origin: str
) -> tuple[list[Placed], list[str]]:
    """The sections to apply, and the paths of those that are left out."""
    wheel, disk = Inventory(tree), tree.disk
    keys = keys._replace(paths={as_installed(old, disk): new for old, new in keys.paths.items()})
    all_sides = _without_prefixes(sections, wheel, keys.strip)
    wanted = {
        section: sides.changed(lambda path: as_installed(path, disk))
        for section, sides in all_sides.items()
        if not _is_excluded(section, sides, keys) and not _edits_record(section, tree)
    }
    if keys.file and len({sides.path for sides in wanted.values()}) > 1:
        raise Conflict(f"{origin} changes several files, so `file` cannot stand for them")
    placed = _Placer(wheel, wanted, keys).place_all(origin)
    left_out = [sides.path for section, sides in all_sides.items() if section not in placed]
    return list(placed.values()), list(dict.fromkeys(left_out))


def _without_prefixes(
    sections: list[Section], wheel: Inventory, strip: int | None
) -> dict[Section, Sides]:
    if strip is not None:
        return {section: prefixes.stripped(section, strip) for section in sections}
    disk = wheel.tree.disk
    return prefixes.guessed(sections, lambda path: score(as_installed(path, disk), wheel))


class _Placer:
    def __init__(self, wheel: Inventory, wanted: dict[Section, Sides], keys: PathKeys) -> None:
        self._wheel = wheel
        self._tree = wheel.tree
        self._wanted = wanted
        self._keys = keys
        unmapped = {each: sides for each, sides in wanted.items() if not _mapped(sides.path, keys)}
        self._layout = Layout(wheel, unmapped, from_site=keys.strip is not None)

    def place_all(self, origin: str) -> dict[Section, Placed]:
        """The sections that the wheel has a place for. Raises one `Conflict` for all faults."""
        placed = {}
        faults = {}
        for section, sides in self._wanted.items():
            try:
                if found := self._section(section, sides):
                    placed[section] = found
            except Conflict as conflict:
                faults[section] = str(conflict)
        if not faults and len(placed) < len(self._wanted):
            faults = self._unsafe_omissions(placed)
        if not faults:
            return placed
        errors = [f"{origin}:{section.line}: {fault}" for section, fault in faults.items()]
        if len(errors) > ERRORS_TO_SHOW:
            errors[ERRORS_TO_SHOW:] = [f"and {len(errors) - ERRORS_TO_SHOW} more"]
        raise Conflict("\n".join(errors))

    def _unsafe_omissions(self, placed: dict[Section, Placed]) -> dict[Section, str]:
        from patchctl.diffs.omissions import Omissions

        omissions = Omissions(self._wheel, list(placed.values()))
        faults = {}
        for section, sides in self._wanted.items():
            if section in placed:
                continue
            path = tidy(sides.path)
            parts, is_customary = tuple(path.split("/")), self._layout.is_customary(path)
            if why := omissions.objection(section, parts, is_customary=is_customary):
                faults[section] = (
                    f"{path} has no place in {self._tree.disk.name}, and cannot be left out: "
                    f"{why}\n{no_place_hint(path)}"
                )
        return faults

    def _section(self, section: Section, sides: Sides) -> Placed | None:
        old, new = sides
        if "" in sides:
            raise Conflict(f"`strip` leaves nothing of {section.names[1]}")
        if old and new and section.in_place:
            source, target = self._edited(section, old, new)
        else:
            source, target = self._path(old, is_new=False), self._path(new, is_new=True)
            if section.copies and not target:
                return None
            if old and new and bool(source) != bool(target):
                raise Conflict(f"{new} is made from {old}, and the wheel ships only one of them")
        if not source and not target:
            return None
        if section.lacks:
            raise Conflict(section.lacks)
        return Placed(section, source, target)

    def _edited(self, section: Section, old: str, new: str) -> Sides:
        """The installed paths for a section that edits one file."""
        exists, name = self._layout.exists, new
        # Of `m.py.orig` and `m.py`, or `m.py` and `m.py.new`, take the one that is installed.
        if old != new and exists(old) and not exists(new):
            name = old
        target = self._path(name, is_new=section.may_create and not exists(name))
        if section.may_create and target and not self._tree.get(target):
            return Sides(None, target)
        return Sides(target, target)

    def _path(self, path: str | None, *, is_new: bool) -> str | None:
        if not path:
            return None
        mapped = _mapped(path, self._keys)
        if not mapped:
            return self._layout.place(path, is_new=is_new)
        if not is_contained(mapped):
            raise Conflict(f"{path} is not a path inside the distribution")
        return as_installed(self._tree.expand(mapped), self._tree.disk)


def _edits_record(section: Section, tree: Tree) -> bool:
    """Whether the section edits this package's RECORD, which patchctl updates itself.

    Any version matches, since the diff may have been made on another release.
    """
    found = re.search(r"([^/]+)-[^-/]+\.dist-info/RECORD$", section.names[1])
    return bool(found and section.in_place and canonical_name(found[1]) == tree.disk.name)


def _is_excluded(section: Section, paths: Iterable[str | None], keys: PathKeys) -> bool:
    spellings = filter(None, (section.new_path or section.old_path, section.names[1], *paths))
    names = (name for path in spellings for name in (tidy(path), *parents(path)))
    return any(pattern.fullmatch(name) for name in names for pattern in keys.exclude)


def _mapped(path: str, keys: PathKeys) -> str | None:
    """The installed path, where the step's `file` or `paths` gives it."""
    path = tidy(path)
    known = [prefix for prefix in keys.paths if not prefix or is_within(path, prefix)]
    if keys.file or not known:
        return keys.file
    prefix = max(known, key=len)
    return tidy(f"./{keys.paths[prefix]}/{path[len(prefix) :]}")
