"""Gives each section of a diff its installed paths, or leaves it out.

The step's `strip`, `exclude`, `paths` and `file` keys take priority. Otherwise `prefixes` strips
the names in the headers, and `layout` maps them to installed paths. `omissions` checks that the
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
from patchctl.diffs.layout import Layout, no_place_hint, score
from patchctl.diffs.prefixes import Sides
from patchctl.diffs.section import Section
from patchctl.diffs.unshipped import is_document, passes_unshipped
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
    if keys.strip is None:
        all_sides = prefixes.guessed(sections, lambda path: score(as_installed(path, disk), wheel))
    else:
        all_sides = {section: prefixes.stripped(section, keys.strip) for section in sections}
    sides = {
        section: (old and as_installed(old, disk), new and as_installed(new, disk))
        for section, (old, new) in all_sides.items()
        if not _is_excluded(section, (old, new), keys) and not _edits_record(section, tree)
    }
    if keys.file and len({new or old for old, new in sides.values()}) > 1:
        raise Conflict(f"{origin} changes several files, so `file` cannot stand for them")
    unmapped = {s: (old, new) for s, (old, new) in sides.items() if not _mapped(new or old, keys)}
    layout = Layout(wheel, unmapped, from_site=keys.strip is not None)
    placed = {}
    errors = []
    for section, pair in sides.items():
        try:
            if found := _place(section, pair, tree, keys, layout):
                placed[section] = found
        except Conflict as conflict:
            errors.append(f"{origin}:{section.line}: {conflict}")
    if not errors and len(placed) < len(sides):
        from patchctl.diffs.omissions import Omissions

        omissions = Omissions(wheel, list(placed.values()))
        for section in (each for each in sides if each not in placed):
            path = tidy(sides[section][1] or sides[section][0] or "")
            parts = tuple(path.split("/"))
            if why := omissions.objection(section, parts, is_customary=layout.is_customary(path)):
                cause = f"{path} has no place in {tree.disk.name}, and cannot be left out: {why}"
                errors.append(f"{origin}:{section.line}: {cause}\n{no_place_hint(path)}")
    if len(errors) > ERRORS_TO_SHOW:
        errors[ERRORS_TO_SHOW:] = [f"and {len(errors) - ERRORS_TO_SHOW} more"]
    if errors:
        raise Conflict("\n".join(errors))
    left_out = [new or old or "" for s, (old, new) in all_sides.items() if s not in placed]
    return list(placed.values()), list(dict.fromkeys(left_out))


def _place(
    section: Section, sides: Sides, tree: Tree, keys: PathKeys, layout: Layout
) -> Placed | None:
    def place(path: str | None, *, is_new: bool) -> str | None:
        if not path or not (mapped := _mapped(path, keys)):
            return path and layout.place(path, is_new=is_new)
        if not is_contained(mapped):
            raise Conflict(f"{path} is not a path inside the distribution")
        return as_installed(tree.expand(mapped), tree.disk)

    old, new = sides
    if "" in sides:
        raise Conflict(f"`strip` leaves nothing of {section.names[1]}")
    if old and new and section.in_place:
        # Of `m.py.orig` and `m.py`, or `m.py` and `m.py.new`, take the one that is installed.
        name = old if old != new and layout.exists(old) and not layout.exists(new) else new
        target = place(name, is_new=section.may_create and not layout.exists(name))
        creates = section.may_create and target and not tree.get(target)
        source = None if creates else target
    else:
        source, target = place(old, is_new=False), place(new, is_new=True)
        if section.copies and not target:
            return None
        if old and new and bool(source) != bool(target):
            raise Conflict(f"{new} is made from {old}, and the wheel ships only one of them")
    if not source and not target:
        return None
    if section.lacks:
        raise Conflict(section.lacks)
    return Placed(section, source, target)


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


def _mapped(path: str | None, keys: PathKeys) -> str | None:
    """The installed path, where the step's `file` or `paths` gives it."""
    path = tidy(path or "")
    known = [prefix for prefix in keys.paths if not prefix or is_within(path, prefix)]
    if keys.file or not known:
        return keys.file
    prefix = max(known, key=len)
    return tidy(f"./{keys.paths[prefix]}/{path[len(prefix) :]}")
