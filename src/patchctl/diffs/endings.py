"""Matches one path of a diff with the installed paths that end like it.

To match `src/sub/x.py` with `demo/sub/x.py`, the diff's `src` is *dropped*, the ending `sub/x.py`
is *kept*, and the folder `demo` is *assumed*. The longest ending wins, then the fewest assumed.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import dropwhile

from patchctl.diffs.inventory import Inventory, Parts
from patchctl.diffs.unshipped import SOURCE_ROOTS, is_unshipped, passes_unshipped

NO_MATCH, NONE, ONE, MANY = -1, 0, 1, 2
Matches = dict[Parts, int]
"""Maps each matching installed path to its number of assumed folders: NONE, ONE or MANY."""


def splits(path: Parts) -> Iterator[tuple[Parts, Parts]]:
    """Yields each split of `path` into (dropped, kept), longest kept part first.

    A folder that wheels usually leave out, such as `tests/`, is never dropped.
    """
    for start in range(len(path)):
        if not passes_unshipped(path[:start]):
            yield path[:start], path[start:]


def above_package(path: Parts, wheel: Inventory) -> Parts | None:
    """Returns the `src` of `src/demo/x.py`, or None if `path` is not in one of the packages."""
    for dropped, kept in splits(path):
        if wheel.owns(kept) or (len(kept) > 1 and kept[0] in wheel.packages):
            return dropped
    return None


def matches(path: Parts, wheel: Inventory, *, is_file: bool, from_project: bool) -> Matches:
    """Returns the installed paths that share the longest allowed ending with `path`.

    `from_project` says that the diff's paths start above the package, as in a repository.
    """
    index = wheel.files_by_ending if is_file else wheel.folders_by_ending
    for dropped, kept in splits(path):
        if kept in index:
            most = _most_assumed(dropped, kept, wheel, is_file, from_project)
            assumed = {each: min(len(each) - len(kept), MANY) for each in index[kept]}
            if found := {each: count for each, count in assumed.items() if count <= most}:
                return found
    return {}


def closest(found: Matches) -> set[Parts]:
    fewest = min(found.values(), default=NONE)
    return {path for path, assumed in found.items() if assumed == fewest}


def _most_assumed(
    dropped: Parts, kept: Parts, wheel: Inventory, is_file: bool, from_project: bool
) -> int:
    """Returns how many installed folders may be assumed before `kept`, or NO_MATCH."""
    path = dropped + kept
    drops_only_src = SOURCE_ROOTS.issuperset(dropped)
    # `include/demo/` is not the package `demo/`, if the wheel has an `include/demo/`.
    if dropped and (dropped[-1], kept[0]) in wheel.folders_by_ending:
        return NO_MATCH
    # Folders that follow the package's name may be dropped only if they are source roots. So
    # `demo/src/demo/` is a checkout that holds the package, but `demo/sub/demo/` is a subpackage.
    # An absolute path is exempt, since the folders above an environment may have any names.
    inside_package = list(dropwhile(lambda name: name not in wheel.packages, dropped))[1:]
    if path[0] and not SOURCE_ROOTS.issuperset(inside_package):
        return NO_MATCH
    # A path that names the package's folder must match from that folder on.
    if wheel.packages.intersection((*dropped, kept[0])):
        return NONE if kept[0] in wheel.packages else NO_MATCH
    # `tests/` or `setup.py` may match inside the package only if the diff was made from inside it.
    if is_unshipped(path) if is_file else passes_unshipped(path):
        return ONE if drops_only_src and not from_project else NONE
    # A file at the top of a project must not match a file inside the package.
    if from_project and is_file and len(path) == 1:
        return NONE
    # A file in another distribution's folder must not match a file inside this package.
    if any(wheel.tree.disk.other_owner(name) for name in dropped if name):
        return NONE
    # If the whole path matches, or at least a folder and a name, allow any depth. A match of the
    # last name alone is weaker evidence.
    if not dropped or len(kept) > 1:
        return MANY
    return ONE if drops_only_src else NONE
