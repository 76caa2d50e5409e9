"""Finds where a diff's paths lie in an installed distribution, from what the distribution owns."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import dropwhile

from patchctl.diffs.unshipped import SOURCE_ROOTS, is_unshipped, passes_unshipped
from patchctl.errors import Conflict
from patchctl.files.paths import is_contained, parents, tidy
from patchctl.files.tree import Tree

CANDIDATES_TO_NAME = 8
_SITE = re.compile(r"(?s)(.*/)?(site|dist)-packages/")
_RUNS_AT_START = ("sitecustomize", "usercustomize")

Parts = tuple[str, ...]
Endings = dict[str, tuple[list[Parts], ...]]
"""The paths that end so: with no folder before the ending, with one, and with more."""


class Placer:
    """Places the paths of one diff. A path that wheels do not ship is placed at None."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._placed: dict[str, str] = {}
        self._homes: dict[Parts, set[Parts]] = {}
        """The installed folders that each of the diff's folders was seen to stand for."""
        self._added: set[str] = set()
        self._absent_folders: set[str] = set()
        self._above_package: set[Parts] = set()
        """The diff's folders that hold the package's own, and those that hold its `src/`."""

    def score(self, path: str) -> int:
        """How surely `path` starts above the package, as in a repository or a site folder."""
        parts = _parts(path)
        if _SITE.match(path) or any(map(self.tree.owns, _endings(parts))):
            return 2
        return self._above(parts) is not None

    def survey(self, sides: Iterable[tuple[str | None, str | None]], *, from_site: bool) -> None:
        """Learns the diff's layout from its sections' paths. `from_site` hints at their start."""
        old_paths = []
        for old, new in sides:
            if old and old not in self._added:
                old_paths.append(old)
            if new and new != old:
                self._added.add(new)
        # A diff that names the package's own folder starts above it, where a repository's
        # `tests/` and `setup.py` lie. Files of those names inside the package are then not meant.
        for path in (*old_paths, *self._added):
            if (above := self._above(_parts(path))) is not None:
                self._above_package.add(above)
                if SOURCE_ROOTS.intersection(above[-1:]):
                    self._above_package.add(above[:-1])
        # A path that can mean only one file goes first, and may settle the others.
        for path in sorted(old_paths, key=lambda path: len(self._candidates(path))):
            found = self._existing(path)
            if len(found) == 1:
                self._learn(path, found[0])
            elif not found:
                self._absent_folders.update(parents(tidy(path)))
        if from_site:
            self._homes.setdefault((), {()})

    def exists(self, path: str) -> bool:
        return path in self._placed or bool(self._existing(path))

    def place(self, path: str, *, is_new: bool) -> str | None:
        parts = _parts(path)
        if not is_contained("/".join(parts).removeprefix("/")):
            raise Conflict(f"{path} is not a path inside the distribution")
        if path in self._placed:
            return self._placed[path]
        if parts[0] == self.tree.disk.dist_info:
            return "/".join(parts)
        found = [] if is_new and not self.tree.owns("/".join(parts)) else self._existing(path)
        found = found or self._beside_neighbours(parts, is_new, from_site=bool(_SITE.match(path)))
        if len(found) > 1:
            raise Conflict(
                f"{path} is ambiguous: it could be {' or '.join(found[:CANDIDATES_TO_NAME])}\n"
                "Say which with the step's `paths` or `file`."
            )
        if found:
            self._placed[path] = found[0]
            return found[0]
        tops = (depth for depth in range(len(parts)) if parts[:depth] in self._above_package)
        if any(is_unshipped(parts[depth:]) for depth in (0, *tops)):
            return None
        raise Conflict(
            f"{path} has no place in {self.tree.disk.name}\n"
            "Map it with the step's `paths` or `strip`, or leave it out with `exclude`."
        )

    def _above(self, parts: Parts) -> Parts | None:
        """What a path has before the package's own folder or module, if it names that."""
        for start, ending in enumerate(_endings(parts)):
            if self.tree.owns(ending) or ("/" in ending and parts[start] in self._tops):
                return parts[:start]
        return None

    def _learn(self, path: str, installed: str) -> None:
        self._placed[path] = installed
        ours, theirs = _parts(path), tuple(installed.split("/"))
        while ours and theirs and ours[-1] == theirs[-1]:
            ours, theirs = ours[:-1], theirs[:-1]
            self._homes.setdefault(ours, set()).add(theirs)

    def _candidates(self, path: str) -> Mapping[Parts, int]:
        parts = _parts(path)
        if self.tree.owns("/".join(parts)):
            return {parts: 0}
        return {} if _SITE.match(path) else self._ranked(parts, is_file=True)

    def _existing(self, path: str) -> list[str]:
        """The owned files that `path` most likely means."""
        parts, ranked = _parts(path), self._candidates(path)
        for depth in range(len(parts) - 1, -1, -1):
            beside = {home + parts[depth:] for home in self._homes.get(parts[:depth], ())}
            if agreed := beside & ranked.keys():
                return _joined(_likeliest({each: ranked[each] for each in agreed}))
        return _joined(_likeliest(ranked))

    def _ranked(self, ours: Parts, *, is_file: bool) -> dict[Parts, int]:
        """The owned files, or folders, that share the longest ending with `ours` and may be it.

        Each comes with the number of folders that `ours` would leave unsaid: 0, 1, or 2 for more.
        """
        index = self._file_endings if is_file else self._folder_endings
        for start, ending in enumerate(_endings(ours)):
            if ending not in index:
                continue
            groups = enumerate(index[ending][: self._most_unsaid(ours, start, is_file) + 1])
            if ranked := {theirs: unsaid for unsaid, group in groups for theirs in group}:
                return ranked
        return {}

    def _most_unsaid(self, ours: Parts, start: int, is_file: bool) -> int:
        """How many folders may be assumed in place of `ours[:start]`; -1 if it must stay."""
        dropped, kept = ours[:start], ours[start:]
        # `include/demo/` is not the package `demo/`, if the wheel has an `include/demo/`.
        if dropped and f"{dropped[-1]}/{kept[0]}" in self._folder_endings:
            return -1
        # Nor is `demo/sub/demo/`, though a checkout's `demo/src/demo/` is.
        inside = list(dropwhile(lambda name: name not in self._tops, dropped))[1:]
        if ours[0] and not SOURCE_ROOTS.issuperset(inside):
            return -1
        # A path through the package's own folder says where it lies.
        if self._tops.intersection(ours[: start + 1]):
            return 0 if kept[0] in self._tops else -1
        if is_unshipped(ours) if is_file else passes_unshipped(ours):
            return 0 if self._above_package or not SOURCE_ROOTS.issuperset(dropped) else 1
        if self._above_package and is_file and len(ours) == 1:
            return 0
        if any(self.tree.disk.other_owner(name) for name in dropped if name):
            return 0
        if not dropped or len(kept) > 1:
            return 2
        return 1 if SOURCE_ROOTS.issuperset(dropped) else 0

    def _beside_neighbours(self, parts: Parts, is_new: bool, *, from_site: bool) -> list[str]:
        """Where a file goes that is not there yet: under the nearest folder that has a place."""
        for depth in range(len(parts) - 1, -1, -1):
            folder, rest = parts[:depth], parts[depth:]
            is_module = self._is_module(folder, rest)
            homes = self._homes_of(folder, from_site)
            if not homes and not self._homes and is_module and set(folder) <= SOURCE_ROOTS:
                # With no neighbour to follow, a new module goes into the package.
                homes = {(top,) for top in self._tops}
            if not homes:
                continue
            if not is_module and self._is_project_top(folder, homes):
                return []
            if self._is_left_out(folder, rest, is_new):
                return []
            for home in homes:
                self._refuse_if_taken("/".join((*home, rest[0])))
            return _joined(home + rest for home in homes)
        return []

    def _homes_of(self, folder: Parts, from_site: bool) -> set[Parts]:
        if from_site:
            return {folder} if not folder or "/".join(folder) in self._folders else set()
        return self._homes.get(folder) or _likeliest(self._ranked(folder, is_file=False))

    def _is_project_top(self, folder: Parts, homes: set[Parts]) -> bool:
        """Whether the diff's `folder` is one that a wheel takes only some folders from."""
        return () in homes or (
            not folder
            and all(len(h) > 1 and not self.tree.owns("/".join((*h, "__init__.py"))) for h in homes)
        )

    def _is_left_out(self, folder: Parts, rest: Parts, is_new: bool) -> bool:
        """Whether a path inside the package is in a part of it that the wheel leaves out."""
        if not passes_unshipped(rest[:-1]):
            return False
        if not is_new or "/".join((*folder, rest[0])) in self._absent_folders:
            return True
        # A folder such as `testing/` may be one that this diff adds to the package. `tests/` is,
        # only if its `__init__.py` is new.
        return any(
            name in ("test", "tests")
            and not (folder and (*folder, *rest[:depth], "__init__.py") in self._added_parts)
            for depth, name in enumerate(rest[:-1], 1)
        )

    def _is_module(self, folder: Parts, rest: Parts) -> bool:
        if is_unshipped(rest) or rest[0].startswith(_RUNS_AT_START):
            return False
        if len(rest) == 1:
            return rest[0].endswith((".py", ".pyi"))
        return (*folder, rest[0], "__init__.py") in self._added_parts

    def _refuse_if_taken(self, path: str) -> None:
        """A site folder, or a namespace package's, holds other distributions' modules too."""
        for name in (path, f"{path}.py"):
            if owner := self.tree.disk.other_owner(name):
                raise Conflict(f"{name} belongs to {owner}, not to {self.tree.disk.name}")

    @cached_property
    def _added_parts(self) -> set[Parts]:
        return set(map(_parts, self._added))

    @cached_property
    def _file_endings(self) -> Endings:
        return _by_ending(self._owned)

    @cached_property
    def _folder_endings(self) -> Endings:
        return _by_ending(self._folders)

    @cached_property
    def _folders(self) -> set[str]:
        nearest = {os.path.dirname(path) for path in self._owned} - {""}
        return nearest.union(*map(parents, nearest))

    @cached_property
    def _owned(self) -> list[str]:
        skipped = ("/", self.tree.disk.dist_info + "/")
        return [path for path in self.tree.owned() if not path.startswith(skipped)]

    @cached_property
    def _tops(self) -> set[str]:
        return {path.partition("/")[0] for path in self._owned if "/" in path}


def _parts(path: str) -> Parts:
    site = _SITE.match(path)
    return tuple(tidy(path[site.end() :] if site else path).split("/"))


def _endings(parts: Parts) -> Iterator[str]:
    """Longest first, up to the first folder that wheels do not ship."""
    for start in range(len(parts)):
        if passes_unshipped(parts[:start]):
            return
        yield "/".join(parts[start:])


def _by_ending(paths: Iterable[str]) -> Endings:
    index: Endings = {}
    for path in paths:
        parts = tuple(path.split("/"))
        for start in range(len(parts)):
            index.setdefault("/".join(parts[start:]), ([], [], []))[min(start, 2)].append(parts)
    return index


def _likeliest(ranked: Mapping[Parts, int]) -> set[Parts]:
    best = min(ranked.values(), default=0)
    return {parts for parts, rank in ranked.items() if rank == best}


def _joined(paths: Iterable[Parts]) -> list[str]:
    return sorted(map("/".join, paths))
