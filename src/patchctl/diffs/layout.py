"""Learns how a diff's folders map to installed folders, and maps each path of the diff.

An existing file maps to the installed file whose path has the same ending (see `endings`). If
several match, the diff's other files decide, or else the file's hunks. A new file goes under its
nearest parent folder that maps to an installed folder.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

from patchctl.diffs.endings import NONE, Matches, above_package, closest, matches, splits
from patchctl.diffs.fits import fits, has_result
from patchctl.diffs.inventory import Inventory, Parts
from patchctl.diffs.prefixes import Sides
from patchctl.diffs.section import Section
from patchctl.diffs.unshipped import (
    LACKS_SOURCE_HINT,
    SOURCE_ROOTS,
    is_compiled,
    is_document,
    is_unshipped,
    passes_unshipped,
)
from patchctl.errors import Conflict
from patchctl.system.paths import is_contained, tidy

CANDIDATES_TO_NAME = 8
_SITE = re.compile(r"(?s)(.*/)?(site|dist)-packages/")
_RUNS_AT_START = ("sitecustomize", "usercustomize")


def no_place_hint(path: str) -> str:
    if is_compiled(path):
        return LACKS_SOURCE_HINT
    return "Map it with the step's `paths` or `strip`, or leave it out with `exclude`."


def score(path: str, wheel: Inventory) -> int:
    """2 if the path ends in an installed path, 1 if it names the package's folder, else 0."""
    parts = _parts(path)
    if _SITE.match(path) or any(wheel.owns(kept) for _, kept in splits(parts)):
        return 2
    return 0 if above_package(parts, wheel) is None else 1


class Layout:
    def __init__(
        self, wheel: Inventory, sides: Mapping[Section, Sides], *, from_site: bool
    ) -> None:
        """`from_site` says that paths start at the site folder, unless they show otherwise."""
        self._wheel = wheel
        self._placed: dict[str, Parts] = {}
        self._homes: dict[Parts, set[Parts]] = {}
        """Maps each of the diff's folders to the installed folders that it corresponds to."""
        self._absent_folders: set[Parts] = set()
        """The diff's folders in which it expects a file that is not installed."""
        self._added: set[Parts] = set()
        existing: dict[str, Section] = {}
        for section, (old, new) in sides.items():
            if old and _parts(old) not in self._added:
                existing.setdefault(old, section)
                # Of `m.py.orig` and `m.py`, either may be the installed name.
                if new and section.in_place:
                    existing.setdefault(new, section)
            if new and new != old:
                self._added.add(_parts(new))
        self._roots = _project_roots([*map(_parts, existing), *self._added], wheel)
        # Learn from the least ambiguous paths first, since their folders may decide the others.
        for path in sorted(existing, key=lambda path: len(self._candidates(path))):
            self._learn(path, existing[path])
        if from_site:
            self._homes.setdefault((), {()})

    def exists(self, path: str) -> bool:
        return path in self._placed or bool(self._existing(path))

    def place(self, path: str, *, is_new: bool) -> str | None:
        """The installed path, or None for a file that the wheel does not ship."""
        parts, disk = _parts(path), self._wheel.tree.disk
        if not is_contained("/".join(parts).removeprefix("/")):
            raise Conflict(f"{path} is not a path inside the distribution")
        if path in self._placed or parts[0] == disk.dist_info:
            return "/".join(self._placed.get(path, parts))
        found = set() if is_new and not self._wheel.owns(parts) else self._existing(path)
        if not found and not is_new and self._is_unshipped_document(path):
            return None
        found = found or self._under_nearest_folder(path, is_new)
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

    def _learn(self, path: str, section: Section) -> None:
        """Records the installed file that `path` means, and what that implies for its folders.

        If `a/sub/x.py` is `demo/sub/x.py`, then `a/sub` is `demo/sub`, and `a` is `demo`.
        """
        ours, found = _parts(path), self._existing(path)
        if len(found) > 1 or (len(ours) == 1 and () not in self._homes):
            found = self._only_fit(path, section) or found
        if not found:
            self._absent_folders.update(ours[:depth] for depth in range(len(ours)))
        elif len(found) == 1:
            theirs = self._placed[path] = found.pop()
            while ours and theirs and ours[-1] == theirs[-1]:
                ours, theirs = ours[:-1], theirs[:-1]
                self._homes.setdefault(ours, set()).add(theirs)

    def _only_fit(self, path: str, section: Section) -> set[Parts]:
        """Returns the only one of several candidate files that the hunks fit, or an empty set."""
        tree, candidates = self._wheel.tree, self._candidates(path)
        if len(candidates) < 2:
            return set()
        # An already patched file counts as fitting. Otherwise a similar file would be patched.
        fitting = {
            each
            for each in candidates
            if any(test(section, tree, "/".join(each)) for test in (fits, has_result))
        }
        return fitting if len(fitting) == 1 else set()

    def _matches(self, parts: Parts, *, is_file: bool) -> Matches:
        return matches(parts, self._wheel, is_file=is_file, from_project=bool(self._roots))

    def _candidates(self, path: str) -> Matches:
        parts = _parts(path)
        if self._wheel.owns(parts):
            return {parts: NONE}
        return {} if _SITE.match(path) else self._matches(parts, is_file=True)

    def _existing(self, path: str) -> set[Parts]:
        """Returns the installed files that `path` may mean, preferring folders already mapped."""
        parts, candidates = _parts(path), self._candidates(path)
        for depth in reversed(range(len(parts))):
            beside = {home + parts[depth:] for home in self._homes.get(parts[:depth], ())}
            if agreed := beside & candidates.keys():
                return closest({each: candidates[each] for each in agreed})
        return closest(candidates)

    def _under_nearest_folder(self, path: str, is_new: bool) -> set[Parts]:
        """Returns the possible installed paths for a file that is not installed."""
        parts = _parts(path)
        for depth in reversed(range(len(parts))):
            folder, rest = parts[:depth], parts[depth:]
            if _SITE.match(path):
                homes = {folder} if not folder or folder in self._wheel.folders else set()
            else:
                homes = self._homes.get(folder) or closest(self._matches(folder, is_file=False))
            is_module = self._is_module(folder, rest)
            # If no other file of the diff shows how folders map, a new module goes into the
            # package.
            if is_module and not homes and not self._homes and set(folder) <= SOURCE_ROOTS:
                homes = {(package,) for package in self._wheel.packages}
            if not homes:
                continue
            # A wheel takes only modules and packages from the top of a project. If the wheel has no
            # top-level modules, an existing file there is a project script that is not shipped.
            if () in homes and not is_new and len(rest) == 1 and not self._wheel.has_top_modules:
                break
            is_project_file = not is_module and self._is_project_top(folder, homes)
            if is_project_file or self._is_in_unshipped_folder(folder, rest, is_new):
                break
            for home in homes:
                self._refuse_if_taken("/".join((*home, rest[0])))
            return {home + rest for home in homes}
        return set()

    def _is_module(self, folder: Parts, rest: Parts) -> bool:
        """Whether `rest` is a module, or lies in a package that the diff adds to `folder`."""
        if is_unshipped(rest) or rest[0].startswith(_RUNS_AT_START):
            return False
        if len(rest) == 1:
            return rest[0].endswith((".py", ".pyi"))
        return (*folder, rest[0], "__init__.py") in self._added

    def _is_project_top(self, folder: Parts, homes: set[Parts]) -> bool:
        """Whether the diff's `folder` lies above the package, as a repository's root does.

        `homes` are the installed folders that it corresponds to. It lies above the package if one
        is the site folder. So does the diff's root, if none of them is a Python package.
        """
        are_data = all(len(h) > 1 and not self._wheel.owns((*h, "__init__.py")) for h in homes)
        return () in homes or (not folder and are_data)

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
            and not (folder and (*folder, *rest[:depth], "__init__.py") in self._added)
            for depth, name in enumerate(rest[:-1], 1)
        )

    def _refuse_if_taken(self, path: str) -> None:
        """Raises `Conflict` if another distribution owns `path`, as it may in a shared folder."""
        disk = self._wheel.tree.disk
        for name in (path, f"{path}.py"):
            if owner := disk.other_owner(name):
                raise Conflict(f"{name} belongs to {owner}, not to {disk.name}")


def _project_roots(paths: list[Parts], wheel: Inventory) -> set[Parts]:
    """The diff's folders that hold the package, or hold its `src/`."""
    roots = {root for path in paths if (root := above_package(path, wheel)) is not None}
    return roots | {root[:-1] for root in roots if root and root[-1] in SOURCE_ROOTS}


def _is_from_install(path: str) -> bool:
    """Whether the path looks as if it came from an install, so that it must not be left out."""
    is_site_file = path.endswith(".pth") or path.startswith(_RUNS_AT_START) or ".dist-info/" in path
    return is_site_file or path.startswith("/") or bool(_SITE.match(path))


def _parts(path: str) -> Parts:
    site = _SITE.match(path)
    return tuple(tidy(path[site.end() :] if site else path).split("/"))
