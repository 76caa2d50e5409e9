"""Reads registry folders: every patch in order, or every problem in one report."""

from __future__ import annotations

import heapq
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from patchctl import limits
from patchctl.errors import Problem, RegistryError, UsageError
from patchctl.fields import suggest
from patchctl.files.paths import BYTECODE_FOLDER, parents
from patchctl.files.payloads import FolderPayloads
from patchctl.files.signature import digest_of
from patchctl.registry.location import MANIFEST
from patchctl.registry.manifest import build_patch, parse_manifest
from patchctl.registry.patch import Patch
from patchctl.versions import is_version

if TYPE_CHECKING:
    from patchctl.model import State


def id_fault(id: str) -> str:
    is_valid = re.fullmatch(r"\w[\w.+=!@ -]*", id)
    return (
        "" if is_valid else f"the id {id!r} may hold only letters, digits, spaces and . _ + = ! @ -"
    )


def bare_release(id: str) -> tuple[str, str] | None:
    """The package and version in an id such as `requests+2.32.3`."""
    found = re.fullmatch(r"([A-Za-z0-9][A-Za-z0-9._-]*)(?:\+|==)(\S+)", id)
    return (found[1], found[2]) if found and is_version(found[2]) else None


def _is_ignored(name: str) -> bool:
    about = r"(?i)(readme|licen[cs]e|notice|codeowners)\b.*|.*\.md"
    return name.startswith(".") or (bool(re.fullmatch(about, name)) and not _is_diff(name))


def _is_diff(name: str) -> bool:
    return name.lower().endswith((".patch", ".diff")) and not name.startswith(".")


class Registry:
    def __init__(self, folders: list[str]) -> None:
        self.folders = folders
        self.signatures: dict[str, str] = {}
        self.executable: dict[str, bool] = {}
        self.listings: dict[str, list[str]] = {}
        """With those two, everything that was read, so that a change can be noticed."""
        self._problems: list[Problem] = []
        self._diffs: list[str] = []
        self._ids: dict[str, str] = {}
        self._strays: dict[str, Problem] = {}
        patches = [patch for folder in folders for patch in self._read_folder(folder)]
        # A file or folder that manifests share is not a stray.
        used = {above for path in self.signatures for above in (path, *parents(path))}
        self._problems += [problem for path, problem in self._strays.items() if path not in used]
        unused = (path for path in self._diffs if os.path.abspath(path) not in used)
        self.notes = [f"warning: {path} is in no step, so it is never applied" for path in unused]
        self.patches = {patch.id: patch for patch in self._ordered(patches)}
        if self._problems:
            raise RegistryError(self._problems)

    def select(self, ids: Iterable[str]) -> list[Patch]:
        """The named patches in order, or all of them if none is named."""
        ids = list(ids)
        for id in ids:
            if id not in self.patches:
                raise UsageError(f"the registry has no patch {id!r}; {suggest(id, self.patches)}")
        return [patch for patch in self.patches.values() if not ids or patch.id in ids]

    def folder_of(self, patch: Patch) -> str:
        folder = os.path.dirname(patch.file)
        return folder if patch.is_bare else os.path.dirname(folder)

    def judge(
        self, patch: Patch, version: str | None, marker_holds: Callable[[str], bool]
    ) -> tuple[State, str] | None:
        """The state and why, or None if that version needs the patch."""
        judged = patch.coverage.judge(patch.package, version, marker_holds)
        if judged and judged[0] == "uncovered" and version and bare_release(patch.id):
            # One bare diff for each release is how a fleet on several releases is served.
            for other in self.patches.values():
                is_sibling = other.package == patch.package and bare_release(other.id)
                if is_sibling and version in other.coverage.versions:
                    return "not-needed", f"{other.id} is for this release"
        return judged

    def _read_folder(self, folder: str) -> list[Patch]:
        try:
            names = self.listings[os.path.abspath(folder)] = sorted(os.listdir(folder))
        except OSError as error:
            self._problems.append(
                Problem(folder, f"cannot be read as a registry: {error.strerror}")
            )
            return []
        if MANIFEST in names:
            self._problems.append(Problem(folder, "is one patch; the registry is the folder above"))
            return []
        patches = []
        for name in names:
            path = os.path.join(folder, name)
            try:
                read = self._read_manifest if os.path.isdir(path) else self._read_bare_diff
                if patch := read(path):
                    patches.append(patch)
            except RegistryError as error:
                self._problems += error.problems
            except OSError as error:
                self._problems.append(Problem(error.filename or path, error.strerror or str(error)))
        return patches

    def _read_manifest(self, folder: str) -> Patch | None:
        id, file = os.path.basename(folder), os.path.join(folder, MANIFEST)
        if id.startswith(".") or id == BYTECODE_FOLDER:
            return None
        names = self.listings[os.path.abspath(folder)] = sorted(os.listdir(folder))
        if MANIFEST not in names:
            near = [name for name in names if ".toml" in name.lower()]
            self._stray(folder, f"has no {MANIFEST}" + f"; rename {''.join(near[:1])}" * bool(near))
            return None
        self._claim(id, file)
        with open(file, "rb") as stream:
            data = stream.read(limits.MANIFEST_BYTES + 1)
        self.signatures[os.path.abspath(file)] = digest_of([data])
        with self._payloads(folder) as payloads:
            patch = parse_manifest(id, file, data, payloads)
        self._diffs += (os.path.join(folder, name) for name in names if _is_diff(name))
        return patch

    def _read_bare_diff(self, file: str) -> Patch | None:
        folder, name = os.path.split(file)
        id, extension = os.path.splitext(name)
        release = bare_release(id) if extension[1:].isalpha() else None
        if release is None:
            if not _is_ignored(name):
                self._stray(file, f"is not named NAME+VERSION.patch, and no {MANIFEST} uses it")
            return None
        self._claim(id, file)
        table = {
            "package": release[0],
            "versions": f"=={release[1]}",
            "steps": [{"kind": "diff", "source": name}],
        }
        with self._payloads(folder) as payloads:
            return build_patch(id, file, table, payloads)

    @contextmanager
    def _payloads(self, folder: str) -> Iterator[FolderPayloads]:
        payloads = FolderPayloads(folder)
        succeeded = False
        try:
            yield payloads
            succeeded = True
        finally:
            for name, node in payloads.used.items():
                # After an error it may be a file that is too large to read.
                signature = node.signature if succeeded else ""
                self.signatures[os.path.abspath(payloads.shown(name))] = signature
                self.executable[os.path.abspath(payloads.shown(name))] = node.executable
            for path, names in payloads.listed.items():
                self.listings[os.path.abspath(path)] = names

    def _stray(self, path: str, message: str) -> None:
        self._strays[os.path.abspath(path)] = Problem(path, message)

    def _claim(self, id: str, file: str) -> None:
        if fault := id_fault(id):
            self._problems.append(Problem(file, fault))
        if id in self._ids:
            self._problems.append(Problem(file, f"the id {id!r} is taken by {self._ids[id]}"))
        self._ids[id] = file

    def _ordered(self, patches: list[Patch]) -> list[Patch]:
        """By id, except that a patch waits for those in its `after`."""
        by_id = {patch.id: patch for patch in patches}
        waits_for = {patch.id: set(patch.after) & by_id.keys() for patch in by_id.values()}
        followers: dict[str, list[str]] = {}
        for patch in by_id.values():
            for other in waits_for[patch.id]:
                followers.setdefault(other, []).append(patch.id)
            for other in sorted(set(patch.after) - self._ids.keys()):
                self._after_problem(
                    patch, f"names no patch: {other!r}; {suggest(other, self._ids)}"
                )
        ready = sorted(id for id, others in waits_for.items() if not others)
        ordered = []
        while ready:
            ordered.append(by_id[heapq.heappop(ready)])
            for follower in followers.get(ordered[-1].id, ()):
                waits_for[follower].remove(ordered[-1].id)
                if not waits_for[follower]:
                    heapq.heappush(ready, follower)
        for id, others in waits_for.items():
            if others:
                self._after_problem(
                    by_id[id], f"leads into a cycle, by {', '.join(sorted(others))}"
                )
        return ordered

    def _after_problem(self, patch: Patch, message: str) -> None:
        self._problems.append(Problem(patch.file, message, "after", patch.line_of("after")))
