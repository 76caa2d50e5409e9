"""Points a diff's sections at the names that their files have in the installed release."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy

from patchctl.diffs.hunks import comparable, split_lines
from patchctl.diffs.section import Section
from patchctl.diffs.unshipped import is_document, is_unshipped, passes_unshipped
from patchctl.files.tree import Tree
from patchctl.system.paths import parents

# As in git, a file was renamed if this share of it is the same.
ALIKE = 0.5


def followed(
    section: Section,
    former_names: Callable[[str], Iterable[str]],
    tree: Tree,
    exclude: Sequence[re.Pattern[str]],
) -> Section:
    """Returns the section, or a copy for its file's former name if only that is installed."""
    path = section.old_path
    if not path or installed_as(path, tree) or is_unshipped(path.split("/")) or is_document(path):
        return section
    spellings = (section.new_path or path, section.names[1], *parents(section.new_path or path))
    if any(pattern.fullmatch(name) for pattern in exclude for name in spellings):
        return section
    if not (former := next((name for name in former_names(path) if installed_as(name, tree)), "")):
        return section
    return _made_from(section, former)


def _made_from(section: Section, former: str) -> Section:
    renamed = copy(section)
    renamed.old_path = former
    if section.new_path and (section.in_place or section.new_path == former):
        renamed.new_path, renamed.moves, renamed.copies = former, False, False
    renamed.names = (f"a/{former}", f"b/{renamed.new_path or former}")
    return renamed


def installed_as(path: str, tree: Tree) -> str:
    """Returns the installed file that the repository's `path` ends in, or ""."""
    return next((each for each in endings(path) if tree.owns(each) and tree.resolve(each)), "")


def endings(path: str) -> list[str]:
    """Returns what a repository's `path` may be in a wheel, longest first."""
    parts = path.split("/")
    return ["/".join(parts[n:]) for n in range(len(parts)) if not passes_unshipped(parts[:n])]


def only_alike(data: bytes, files: Mapping[str, bytes]) -> str:
    """Returns the one file that has mostly the lines of `data`, or ""."""
    lines = Counter(comparable(split_lines(data)))
    found = []
    for path, other in files.items():
        shared = lines & Counter(comparable(split_lines(other)))
        if sum(map(len, shared.elements())) > ALIKE * max(len(data), len(other)):
            found.append(path)
    return found[0] if len(found) == 1 else ""
