"""Finds the installed file that each path of a diff means.

A mapping drops some leading folders from a path and adds others. To find `demo/sub/x.py` from
`src/sub/x.py`, it drops `src` and adds `demo`. The rule is that **a path takes the mapping that
finds most of the diff's files**. There are three kinds of exception:

- `_may_drop` and `_most_added` rule out mappings that find a file by chance, as `docs/core.py`
  would find `demo/core.py`.
- `_best` lets the hunks, or the top of the package, settle a tie. Any other tie is refused, and so
  is a majority that a path's own evidence contradicts, unless a clearer path proves it.
- A file that is not installed cannot be found, so it goes under its nearest folder that is.
"""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import dropwhile
from typing import NamedTuple

from patchctl.diffs.fits import fits, has_result
from patchctl.diffs.inventory import Inventory, Parts
from patchctl.diffs.prefixes import Sides
from patchctl.diffs.section import Section
from patchctl.diffs.unshipped import (
    SOURCE_ROOTS,
    is_document,
    is_unshipped,
    no_place_hint,
    passes_unshipped,
)
from patchctl.errors import Conflict
from patchctl.system.paths import is_contained, tidy

CANDIDATES_TO_NAME = 8
_SITE = re.compile(r"(?s)(.*/)?(site|dist)-packages/")
_RUNS_AT_START = ("sitecustomize", "usercustomize")


class PathMapping(NamedTuple):
    dropped: Parts
    added: Parts

    def applied_to(self, path: Parts) -> Parts:
        return self.added + path[len(self.dropped) :]


class Layout:
    """Where the paths of one diff lie in one distribution."""

    def __init__(self, wheel: Inventory, sides: dict[Section, Sides], *, from_site: bool) -> None:
        """`from_site` says that paths start at the site folder, unless they show otherwise."""
        self._wheel = wheel
        self._expected, self._created = _expected_and_created(sides)
        self._roots = _project_roots([*map(_parts, self._expected), *self._created], wheel)
        self._finds: dict[PathMapping, list[str]] = {}
        """The diff's paths that each mapping finds."""
        self._in_folder: Counter[tuple[PathMapping, Parts]] = Counter()
        """How many of those lie in each of the diff's folders."""
        for path in self._expected:
            for mapping in self._file_mappings(path):
                self._finds.setdefault(mapping, []).append(path)
                self._in_folder[mapping, _parts(path)[:-1]] += 1
        self._fitting: dict[PathMapping, set[str]] = {}

        self._proven: set[PathMapping] = set()
        """The mappings that a path took on its own evidence. The least ambiguous go first."""
        self._ties: dict[str, list[PathMapping]] = {}
        self._placed: dict[str, Parts] = {}
        self._homes: dict[Parts, set[Parts]] = {}
        """The installed folders that each of the diff's folders stands for."""
        self._absent_folders: set[Parts] = set()
        """The diff's folders in which it expects a file that is not installed."""
        for path in sorted(self._expected, key=lambda path: len(self._file_mappings(path))):
            parts, best = _parts(path), self._best(path)
            if not best:
                self._absent_folders.update(parts[:depth] for depth in range(len(parts)))
            elif len(best) > 1:
                self._ties[path] = best
            else:
                if best == self._best_alone(path):
                    self._proven.update(best)
                self._placed[path] = best[0].applied_to(parts)
                for depth in range(len(best[0].dropped), len(parts)):
                    folder = parts[:depth]
                    self._homes.setdefault(folder, set()).add(best[0].applied_to(folder))
        if from_site:
            self._homes.setdefault((), {()})

    def exists(self, path: str) -> bool:
        return path in self._placed or bool(self._file_mappings(path))

    def place(self, path: str, *, is_new: bool) -> str | None:
        """The installed path, or None for a file that the wheel does not ship."""
        parts, disk = _parts(path), self._wheel.tree.disk
        if not is_contained("/".join(parts).removeprefix("/")):
            raise Conflict(f"{path} is not a path inside the distribution")
        if path in self._placed or parts[0] == disk.dist_info or self._wheel.owns(parts):
            return "/".join(self._placed.get(path, parts))
        found: set[Parts] = set()
        if not is_new:
            found = {mapping.applied_to(parts) for mapping in self._best(path)}
            if not found and self._is_unshipped_document(path):
                return None
        if not found:
            found = self._under_nearest_folder(path, is_new)
        names = sorted(map("/".join, found))
        if len(found) > 1:
            raise Conflict(
                f"{path} is ambiguous: it could be {' or '.join(names[:CANDIDATES_TO_NAME])}\n"
                "Say which with the step's `paths` or `file`."
            )
        if found:
            self._placed[path] = found.pop()
            return names[0]
        if self.is_customary(path) or self._is_outside_package(path):
            return None
        raise Conflict(f"{path} has no place in {disk.name}\n{no_place_hint(path)}")

    # The rule.

    def _best(self, path: str) -> list[PathMapping]:
        """The best of the mappings that find `path`. Several are a tie."""
        if path in self._ties:
            return self._ties[path]
        mappings, folder = self._file_mappings(path), _parts(path)[:-1]
        best = _highest(
            mappings,
            lambda mapping: self._in_folder[mapping, folder],
            lambda mapping: len(self._finds.get(mapping, ())),
            # A bare name says nothing of its folder, so its hunks count for more than depth does.
            lambda mapping: sum(len(_parts(each)) == 1 for each in self._fits_under(mapping)),
            _shallowness,
            lambda mapping: len(self._fits_under(mapping)),
        )
        if self._proven.issuperset(best):
            return best
        alone = self._best_alone(path)
        if len(alone) == 1 and alone[0] not in best:
            return best + alone
        return best

    def _best_alone(self, path: str) -> list[PathMapping]:
        """The best mappings if `path` were the diff's only file."""
        mappings = self._file_mappings(path)
        shallowest = _highest(mappings, _shallowness)
        is_bare_name = len(_parts(path)) == 1
        if len(mappings) > 1 and (is_bare_name or len(shallowest) > 1):
            fitting = [each for each in mappings if path in self._fits_under(each)]
            if len(fitting) == 1:
                return fitting
        return shallowest

    def _fits_under(self, mapping: PathMapping) -> set[str]:
        """The paths that the mapping finds, and whose hunks fit the file that it finds."""
        if mapping not in self._fitting:
            tree, fitting = self._wheel.tree, set()
            for path in self._finds.get(mapping, ()):
                section, found = self._expected[path], "/".join(mapping.applied_to(_parts(path)))
                # An already patched file counts, or else a similar file would be patched.
                if fits(section, tree, found) or has_result(section, tree, found):
                    fitting.add(path)
            self._fitting[mapping] = fitting
        return self._fitting[mapping]

    def _file_mappings(self, path: str) -> list[PathMapping]:
        parts = _parts(path)
        if self._wheel.owns(parts):
            return [PathMapping((), ())]
        if _SITE.match(path):
            return []
        return self._mappings(parts, self._wheel.files_by_ending, is_file=True)

    def _mappings(
        self, path: Parts, by_ending: dict[Parts, list[Parts]], *, is_file: bool
    ) -> list[PathMapping]:
        """The mappings that find an installed file or folder, and keep most of `path`."""
        for dropped, kept in _splits(path):
            if kept in by_ending and self._may_drop(dropped, kept):
                most = self._most_added(dropped, kept, is_file)
                additions = (each[: -len(kept)] for each in by_ending[kept])
                if found := [PathMapping(dropped, each) for each in additions if len(each) <= most]:
                    return found
        return []

    # Mappings that would find a file by chance.

    def _may_drop(self, dropped: Parts, kept: Parts) -> bool:
        packages = self._wheel.packages
        # `include/demo/` is not the package `demo/`, if the wheel has an `include/demo/`.
        if dropped and (dropped[-1], kept[0]) in self._wheel.folders_by_ending:
            return False
        if packages.isdisjoint(dropped):
            return True
        # The package's name may be dropped only as the name of a checkout that holds the package.
        # `demo/src/demo/` is one, but `demo/sub/demo/` is a subpackage. The folders of an absolute
        # path may have any names.
        between = list(dropwhile(lambda name: name not in packages, dropped))[1:]
        is_absolute = not dropped[0]
        return kept[0] in packages and (is_absolute or SOURCE_ROOTS.issuperset(between))

    def _most_added(self, dropped: Parts, kept: Parts, is_file: bool) -> int:
        """How many installed folders a mapping may put before `kept`."""
        path, disk = dropped + kept, self._wheel.tree.disk
        drops_only_src = SOURCE_ROOTS.issuperset(dropped)
        starts_above_package = bool(self._roots)
        if kept[0] in self._wheel.packages:
            return 0
        # A project's own files and another distribution's are not inside the package.
        if starts_above_package and is_file and len(path) == 1:
            return 0
        looks_unshipped = is_unshipped(path) if is_file else passes_unshipped(path)
        if looks_unshipped:
            # `tests/` or `setup.py` is inside the package only if the diff was made from there.
            return int(drops_only_src and not starts_above_package)
        if any(map(disk.other_owner, filter(None, dropped))):
            return 0
        # The whole path, or a folder and a name, may lie at any depth. A last name is weaker.
        if not dropped or len(kept) > 1:
            return sys.maxsize
        return int(drops_only_src)

    # Files that are not installed.

    def _under_nearest_folder(self, path: str, is_new: bool) -> set[Parts]:
        parts = _parts(path)
        for depth in reversed(range(len(parts))):
            folder, rest = parts[:depth], parts[depth:]
            if homes := self._homes_of(folder, rest, is_in_site=bool(_SITE.match(path))):
                break
        else:
            return set()
        if self._is_project_file(folder, rest, homes, is_new):
            return set()
        if self._is_in_unshipped_folder(folder, rest, is_new):
            return set()
        for home in homes:
            self._refuse_if_taken("/".join((*home, rest[0])))
        return {home + rest for home in homes}

    def _homes_of(self, folder: Parts, rest: Parts, *, is_in_site: bool) -> set[Parts]:
        """The installed folders that the diff's `folder` may stand for, in order to hold `rest`."""
        if is_in_site:
            homes = {folder} & {(), *self._wheel.folders}
        elif folder in self._homes:
            homes = self._homes[folder]
        else:
            mappings = self._mappings(folder, self._wheel.folders_by_ending, is_file=False)
            homes = {each.applied_to(folder) for each in _highest(mappings, _shallowness)}
        # If nothing shows how the diff's folders map, a new module goes into the package.
        is_unknown = not homes and not self._homes
        if is_unknown and SOURCE_ROOTS.issuperset(folder) and self._is_module(folder, rest):
            return {(package,) for package in self._wheel.packages}
        return homes

    def _is_module(self, folder: Parts, rest: Parts) -> bool:
        """Whether `rest` is a module, or lies in a package that the diff adds to `folder`."""
        if is_unshipped(rest) or rest[0].startswith(_RUNS_AT_START):
            return False
        if len(rest) == 1:
            return rest[0].endswith((".py", ".pyi"))
        return (*folder, rest[0], "__init__.py") in self._created

    def _is_project_file(self, folder: Parts, rest: Parts, homes: set[Parts], is_new: bool) -> bool:
        """Whether `folder` lies above the package, and the wheel does not take `rest` from it."""
        is_site_folder = () in homes
        if self._is_module(folder, rest):
            # If the wheel has no top-level modules, an existing one is a script of the project.
            is_existing_top = is_site_folder and not is_new and len(rest) == 1
            return is_existing_top and not self._wheel.has_top_modules
        # The diff's root lies above the package too, if it stands only for folders of data.
        are_data = all(len(h) > 1 and not self._wheel.owns((*h, "__init__.py")) for h in homes)
        return is_site_folder or (not folder and are_data)

    def _is_in_unshipped_folder(self, folder: Parts, rest: Parts, is_new: bool) -> bool:
        """Whether the path is in a folder like `demo/tests`, which the wheel leaves out."""
        if not passes_unshipped(rest[:-1]):
            return False
        if not is_new or (*folder, rest[0]) in self._absent_folders:
            return True
        # A new file in a folder like `testing/` may be meant as a new subpackage, so install it.
        # For `tests/`, believe that only if the diff also adds the folder's `__init__.py`.
        return any(
            name in ("test", "tests")
            and not (folder and (*folder, *rest[:depth], "__init__.py") in self._created)
            for depth, name in enumerate(rest[:-1], 1)
        )

    def _refuse_if_taken(self, path: str) -> None:
        """Raises `Conflict` if another distribution owns `path`, as it may in a shared folder."""
        disk = self._wheel.tree.disk
        for name in (path, f"{path}.py"):
            if owner := disk.other_owner(name):
                raise Conflict(f"{name} belongs to {owner}, not to {disk.name}")

    # Files that have no place.

    def is_customary(self, path: str) -> bool:
        """Whether the path is a test, an example, a project's `setup.py` or the like."""
        parts = _parts(path)
        depths = (depth for depth in range(len(parts)) if parts[:depth] in self._roots)
        return any(is_unshipped(parts[depth:]) for depth in (0, *depths))

    def _is_outside_package(self, path: str) -> bool:
        """Whether a path that matches nothing installed can be taken to lie outside the package.

        It can if it is a document, or if the diff's paths show where the package's folder is.
        """
        return not _is_from_install(path) and (bool(self._roots) or is_document(path))

    def _is_unshipped_document(self, path: str) -> bool:
        """Whether `path` is a document of a type, such as `.md`, that the wheel has no file of."""
        is_shipped_kind = path.rpartition(".")[2] in self._wheel.suffixes
        return is_document(path) and not is_shipped_kind and not _is_from_install(path)


def score(path: str, wheel: Inventory) -> int:
    """2 if the path ends in an installed path, 1 if it names the package's folder, else 0."""
    parts = _parts(path)
    if _SITE.match(path) or any(wheel.owns(kept) for _, kept in _splits(parts)):
        return 2
    return int(_above_package(parts, wheel) is not None)


def _highest(
    mappings: list[PathMapping], *measures: Callable[[PathMapping], int]
) -> list[PathMapping]:
    """The mappings that are highest by the first measure. Each later one is asked only of a tie."""
    for measure in measures:
        if len(mappings) > 1:
            highest = max(map(measure, mappings))
            mappings = [each for each in mappings if measure(each) == highest]
    return mappings


def _shallowness(mapping: PathMapping) -> int:
    """The site folder ranks first, then the top of a package. All deeper folders rank alike."""
    return -min(len(mapping.added), 2)


def _expected_and_created(sides: dict[Section, Sides]) -> tuple[dict[str, Section], set[Parts]]:
    """The paths that the diff expects to exist, each with its first section, and those it makes."""
    expected: dict[str, Section] = {}
    created: set[Parts] = set()
    for section, (old, new) in sides.items():
        if old and _parts(old) not in created:
            expected.setdefault(old, section)
            # Of `m.py.orig` and `m.py`, either may be the installed name.
            if new and section.in_place:
                expected.setdefault(new, section)
        if new and new != old:
            created.add(_parts(new))
    return expected, created


def _splits(path: Parts) -> Iterator[tuple[Parts, Parts]]:
    """Each (dropped, kept) of `path`, most kept first. A folder like `tests/` is never dropped."""
    for start in range(len(path)):
        if not passes_unshipped(path[:start]):
            yield path[:start], path[start:]


def _above_package(path: Parts, wheel: Inventory) -> Parts | None:
    """The `src` of `src/demo/x.py`, or None if `path` is not in one of the packages."""
    for dropped, kept in _splits(path):
        if wheel.owns(kept) or (len(kept) > 1 and kept[0] in wheel.packages):
            return dropped
    return None


def _project_roots(paths: list[Parts], wheel: Inventory) -> set[Parts]:
    """The diff's folders that hold the package, or hold its `src/`."""
    roots = {root for path in paths if (root := _above_package(path, wheel)) is not None}
    return roots | {root[:-1] for root in roots if root and root[-1] in SOURCE_ROOTS}


def _is_from_install(path: str) -> bool:
    """Whether the path looks as if it came from an install, so that it must not be left out."""
    is_site_file = path.endswith(".pth") or path.startswith(_RUNS_AT_START) or ".dist-info/" in path
    return is_site_file or path.startswith("/") or bool(_SITE.match(path))


def _parts(path: str) -> Parts:
    if site := _SITE.match(path):
        path = path[site.end() :]
    return tuple(tidy(path).split("/"))
