"""Decides which leading folders to strip from the file names in a diff's headers.

`diff -ru old new` puts a folder before every path. It may be a checkout's name, which says nothing,
or the package's own folder, as in `diff -ru demo/sub.orig demo/sub`.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from patchctl.diffs.section import Section

Prefixes = tuple[str, str]


class Sides(NamedTuple):
    """A section's two paths. None stands for a side on which the file does not exist."""

    old: str | None
    new: str | None

    @property
    def path(self) -> str:
        """The path that the section goes by."""
        return self.new or self.old or ""

    def changed(self, change: Callable[[str], str]) -> Sides:
        return Sides(*(change(path) if path else path for path in self))


def stripped(section: Section, count: int) -> Sides:
    """Returns the old and new paths without their first `count` folders, as `patch -p` does."""
    old, new = ("/".join(re.split("/+", name)[count:]) for name in section.names)
    return _with_paths(section, old, new)


def guessed(sections: list[Section], score: Callable[[str], int]) -> dict[Section, Sides]:
    """Returns each section's old and new path.

    A leading folder such as `a/` is stripped, unless the path scores higher with it than without.
    `score` says how well a path names an installed file.
    """
    compared = _compared_folders(sections)
    parted = {section: _parted(section, compared) for section in sections}
    paths: dict[Prefixes, set[str]] = {}
    for pair, sides in parted.values():
        paths.setdefault(pair, set()).update(filter(None, sides))

    def best_prefix(pair: Prefixes) -> str:
        old, new = pair
        return max(("", new, old), key=lambda top: max(score(top + path) for path in paths[pair]))

    kept = {pair: best_prefix(pair) for pair in paths}
    return {section: _under(kept[pair], sides) for section, (pair, sides) in parted.items()}


def _under(prefix: str, sides: Sides) -> Sides:
    return sides.changed(lambda path: prefix + path)


def _with_paths(section: Section, old: str, new: str) -> Sides:
    return Sides(old if section.old_path else None, new if section.new_path else None)


def _compared_folders(sections: list[Section]) -> dict[str, Prefixes]:
    """Maps both OLD and NEW of each `diff -r OLD NEW` to that pair. Edited files show them."""
    pairs = [_prefixes(section) for section in sections if section.in_place]
    compared = {old: (old, new) for old, new in pairs if old != new}
    return compared | {new: (old, new) for old, new in compared.values()}


def _parted(section: Section, compared: dict[str, Prefixes]) -> tuple[Prefixes, Sides]:
    """Parts the section's names into their prefixes and their paths."""
    if not section.in_place:
        # An added, deleted or moved file has no two names to compare, so it cannot show OLD or NEW.
        (old_pair, old), (new_pair, new) = (_split(name, compared) for name in section.names)
        are_known = (old_pair or not section.old_path) and (new_pair or not section.new_path)
        if are_known and (pair := new_pair or old_pair):
            return pair, _with_paths(section, old, new)
    return _prefixes(section), Sides(section.old_path, section.new_path)


def _prefixes(section: Section) -> Prefixes:
    old, new = section.names
    old_path, new_path = section.old_path or "", section.new_path or ""
    return old.removesuffix(old_path or new_path), new.removesuffix(new_path or old_path)


def _split(name: str, compared: dict[str, Prefixes]) -> tuple[Prefixes | None, str]:
    for end in range(len(name) - 1, 0, -1):
        if name[end - 1] == "/" and name[:end] in compared:
            return compared[name[:end]], name[end:]
    return None, name
