"""Decides which leading folders to strip from the file names in a diff's headers.

`diff -ru old new` puts a folder before every path. It may be a checkout's name, which says nothing,
or the package's own folder, as in `diff -ru demo/sub.orig demo/sub`.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from patchctl.diffs.section import Section

Sides = tuple[str | None, str | None]
Prefixes = tuple[str, str]


def stripped(section: Section, count: int) -> Sides:
    """Returns the old and new paths without their first `count` folders, as `patch -p` does."""
    old, new = ("/".join(re.split("/+", name)[count:]) for name in section.names)
    return section.old_path and old, section.new_path and new


def guessed(sections: list[Section], score: Callable[[str], int]) -> dict[Section, Sides]:
    """Returns each section's old and new path.

    A leading folder such as `a/` is stripped, unless the path scores higher with it than without.
    `score` says how well a path names an installed file.
    """
    pairs = {section: _prefixes(section) for section in sections if section.in_place}
    compared = {old: (old, new) for old, new in pairs.values() if old != new}
    compared |= {new: (old, new) for old, new in compared.values()}
    groups: dict[Prefixes, dict[Section, Sides]] = {}
    for section in sections:
        sides = section.old_path, section.new_path
        pair = pairs.get(section) or _prefixes(section)
        if not section.in_place:
            # In `diff -r OLD NEW`, the names OLD and NEW are found by comparing a file's two paths.
            # That fails for an added, deleted or moved file, so take them from the other sections.
            (old_pair, old), (new_pair, new) = (_split(name, compared) for name in section.names)
            if (old_pair or not sides[0]) and (new_pair or not sides[1]):
                pair = new_pair or old_pair or pair
                sides = sides[0] and old, sides[1] and new
        groups.setdefault(pair, {})[section] = sides

    found: dict[Section, Sides] = {}
    for pair, group in groups.items():
        paths = [path for sides in group.values() for path in set(sides) if path]
        scores = {top: max(score(top + path) for path in paths) for top in ("", *pair[::-1])}
        kept = max(scores, key=scores.__getitem__)
        for section, (old_path, new_path) in group.items():
            found[section] = old_path and kept + old_path, new_path and kept + new_path
    return {section: found[section] for section in sections}


def _prefixes(section: Section) -> Prefixes:
    old, new = section.names
    old_path, new_path = section.old_path or "", section.new_path or ""
    return old.removesuffix(old_path or new_path), new.removesuffix(new_path or old_path)


def _split(name: str, compared: dict[str, Prefixes]) -> tuple[Prefixes | None, str]:
    for end in range(len(name) - 1, 0, -1):
        if name[end - 1] == "/" and name[:end] in compared:
            return compared[name[:end]], name[end:]
    return None, name
