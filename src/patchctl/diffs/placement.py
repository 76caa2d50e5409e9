"""Finds where a diff's paths lie in an installed distribution, from what the distribution owns."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from functools import cached_property

from patchctl.errors import Conflict
from patchctl.files.paths import is_contained, parents, tidy
from patchctl.files.tree import Tree

_UNSHIPPED_FOLDER = re.compile(
    r"(?i)\..+|tests?|testing|test_?data|unit_?tests|docs?|examples?|samples?|demos?|notebooks"
    r"|tutorials?|bench|benches|benchmarks?|ci|docker|changelog(\.d)?|changes|news|newsfragments"
    r"|releasenotes|requirements|scripts"
)
_PROJECT_SCRIPTS = re.compile(
    r"(setup|conftest|noxfile|tasks|dodo|fabfile|versioneer|runtests|manage|hatch_build|pdm_build"
    r"|build|build_backend|build_utils|test_.*)\.py"
)
_IMPORTABLE = (".py", ".pyi", ".so", ".pth")
_SOURCE_ROOTS = {"src", "lib", "python"}
_RUNS_AT_START = ("sitecustomize", "usercustomize")

Parts = tuple[str, ...]


class Placer:
    """Places the paths of one diff. A path that wheels do not ship is placed at None."""

    def __init__(
        self, tree: Tree, sides: list[tuple[str | None, str | None]], *, from_site: bool = False
    ) -> None:
        """`sides` has each section's old and new path. `from_site` hints at where they start."""
        self.tree = tree
        self._added = {_inside(new) for old, new in sides if new and new != old}
        self._folders: dict[Parts, set[Parts]] = {}
        self._placed: dict[str, str] = {}
        # A diff that names the package's own folder starts above it, where a repository's
        # `tests/` and `setup.py` lie. Files of those names inside the package are then not meant.
        old_paths = [_inside(old) for old, _ in sides if old]
        self._from_above = any(self._rooted(tuple(path.split("/"))) for path in old_paths)
        self._unplaced: set[str] = set()
        for path in old_paths:
            found = self._best(path, files=True)
            if len(found) == 1:
                self._learn(path, found[0])
            elif not found and path not in self._added:
                self._unplaced.update(parents(path))
        if from_site:
            self._folders.setdefault((), {()})

    def place(self, path: str, *, is_new: bool) -> str | None:
        if not is_contained(_inside(path).removeprefix("/")):
            raise Conflict(f"{path} is not a path inside the distribution")
        path = _inside(path)
        if path in self._placed:
            return self._placed[path]
        found = [] if is_new else self._best(path, files=True)
        found = found or self._beside_neighbours(path, is_new)
        if len(found) > 1:
            raise Conflict(
                f"{path} is ambiguous: it could be {' or '.join(found[:8])}\n"
                "Say which with the step's `paths` or `file`."
            )
        if found:
            self._placed[path] = found[0]
            return found[0]
        if not path.startswith("/") and _is_unshipped(tuple(path.split("/"))):
            return None
        raise Conflict(
            f"{path} has no place in {self.tree.disk.name}\n"
            "Map it with the step's `paths` or `strip`, or leave it out with `exclude`."
        )

    def exists(self, path: str) -> bool:
        path = _inside(path)
        return path in self._placed or bool(self._best(path, files=True))

    def _learn(self, path: str, installed: str) -> None:
        self._placed[path] = installed
        ours, theirs = tuple(path.split("/")), tuple(installed.split("/"))
        while ours and theirs and ours[-1] == theirs[-1]:
            ours, theirs = ours[:-1], theirs[:-1]
            self._folders.setdefault(ours, set()).add(theirs)

    def _rooted(self, parts: Parts) -> bool:
        return any(
            self.tree.owns("/".join(parts[n:])) and not _passes_unshipped(parts[:n])
            for n in range(len(parts))
        )

    def _best(self, path: str, *, files: bool) -> list[str]:
        """The owned files, or folders, that `path` most likely means."""
        if files and self.tree.owns(path):
            return [path]
        parts = tuple(path.split("/"))
        ranked: dict[tuple[int, int], list[str]] = {}
        for candidate in (self._files if files else self._owned_folders).get(parts[-1], ()):
            if rank := self._rank(parts, candidate, files):
                ranked.setdefault(rank, []).append("/".join(candidate))
        return sorted(ranked[max(ranked)]) if ranked else []

    def _rank(self, ours: Parts, theirs: Parts, is_file: bool) -> tuple[int, int] | None:
        """The longer the shared ending the better; then the less that has to be assumed."""
        shared = len(os.path.commonprefix([ours[::-1], theirs[::-1]]))
        dropped, assumed = ours[:-shared], theirs[:-shared]
        if _passes_unshipped(dropped):
            return None
        if not assumed and theirs[0] in self._tops:
            return shared, 3
        # A path through the package's own folder says where it lies; nothing may be assumed.
        if self._tops.intersection((ours[0], *dropped)):
            return None
        if not assumed:
            return shared, 3
        unshipped = _is_unshipped(ours) if is_file else _passes_unshipped(ours)
        if self._from_above and (unshipped or (is_file and len(ours) == 1)):
            return None
        if unshipped and len(assumed) > 1:
            return None
        if not dropped:
            return shared, 2 if len(assumed) == 1 else 1
        if shared > 1 or (set(dropped) <= _SOURCE_ROOTS and len(assumed) == 1):
            return shared, 0
        return None

    def _beside_neighbours(self, path: str, is_new: bool) -> list[str]:
        """Where a file goes that is not there yet: under the nearest folder that has a place."""
        parts = tuple(path.split("/"))
        for depth in range(len(parts) - 1, -1, -1):
            folder, rest = parts[:depth], parts[depth:]
            homes = ["/".join(home) for home in self._folders.get(folder, ())]
            if not homes and folder:
                homes = self._best("/".join(folder), files=False)
            is_module = self._is_module(folder, rest)
            if not homes and not self._folders and is_module and set(folder) <= _SOURCE_ROOTS:
                # With no neighbour to follow, a new module goes into the package.
                homes = sorted(self._tops)
            if "" in homes and not is_module:
                return []
            if homes and self._is_left_out(folder, rest, is_new):
                return []
            for home in homes if len(rest) > 1 else ():
                # A namespace package's folder holds other distributions' packages too.
                if owner := self.tree.disk.other_owner(f"{home}/{rest[0]}".lstrip("/")):
                    raise Conflict(f"{path} would lie in a folder of {owner}")
            if homes:
                return sorted("/".join((home, *rest)).lstrip("/") for home in homes)
        return []

    def _is_left_out(self, folder: Parts, rest: Parts, is_new: bool) -> bool:
        """Whether a path inside the package is in a part of it that the wheel leaves out."""
        if not _passes_unshipped(rest[:-1]):
            return False
        # A folder such as `testing/` may also be one that this diff adds to the package.
        is_test_suite = bool({"test", "tests"}.intersection(rest[:-1]))
        return is_test_suite or not is_new or "/".join((*folder, rest[0])) in self._unplaced

    def _is_module(self, folder: Parts, rest: Parts) -> bool:
        if _is_unshipped(rest) or rest[0].startswith(_RUNS_AT_START):
            return False
        if len(rest) == 1:
            return rest[0].endswith((".py", ".pyi"))
        return "/".join((*folder, rest[0], "__init__.py")) in self._added

    @cached_property
    def _files(self) -> Mapping[str, list[Parts]]:
        return _by_name(self._owned)

    @cached_property
    def _owned_folders(self) -> Mapping[str, list[Parts]]:
        nearest = {os.path.dirname(path) for path in self._owned} - {""}
        return _by_name(nearest.union(*map(parents, nearest)))

    @cached_property
    def _owned(self) -> list[str]:
        skipped = ("/", self.tree.disk.dist_info + "/")
        return [path for path in self.tree.owned() if not path.startswith(skipped)]

    @cached_property
    def _tops(self) -> set[str]:
        return {path.partition("/")[0] for path in self._owned if "/" in path}


def _by_name(paths: Iterable[str]) -> dict[str, list[Parts]]:
    index: dict[str, list[Parts]] = {}
    for path in paths:
        parts = tuple(path.split("/"))
        index.setdefault(parts[-1], []).append(parts)
    return index


def _inside(path: str) -> str:
    return re.sub(r"(?s)^(.*/)?(site|dist)-packages/", "", tidy(path))


def _passes_unshipped(folders: Parts) -> bool:
    # An absolute path may pass through anyone's `/home/ci` or `.venv`.
    return folders[:1] != ("",) and any(map(_UNSHIPPED_FOLDER.fullmatch, folders))


def _is_unshipped(parts: Parts) -> bool:
    if len(parts) == 1 or (len(parts) == 2 and parts[0] in _SOURCE_ROOTS):
        return not parts[-1].endswith(_IMPORTABLE) or bool(_PROJECT_SCRIPTS.fullmatch(parts[-1]))
    return _passes_unshipped(parts[:-1])
