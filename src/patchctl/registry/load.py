"""Reads registry folders into an ordered set of patches, or reports all their problems at once."""

from __future__ import annotations

import os
import re
from bisect import insort
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from patchctl import limits
from patchctl.errors import Problem, RegistryError, UsageError
from patchctl.fields import suggest
from patchctl.files.facts import Facts
from patchctl.files.fingerprint import digest_of
from patchctl.files.litter import is_litter
from patchctl.files.payloads import FolderPayloads
from patchctl.model import Alert, Note, State
from patchctl.projects.installed import SHARED, RegistryFolder
from patchctl.projects.settings import PYPROJECT, is_registry_package, read_settings
from patchctl.registry.bare import (
    SERIES,
    BareName,
    bare_name,
    bare_release,
    doubt,
    is_successor,
    read_series,
)
from patchctl.registry.location import MANIFEST, is_packaging
from patchctl.registry.manifest import build_patch, parse_manifest
from patchctl.registry.patch import Patch
from patchctl.system import ospath
from patchctl.system.layout import HOME_VARIABLE
from patchctl.system.paths import BYTECODE_FOLDER, parents
from patchctl.versions import without_label

_KERNEL_MARKERS = ("platform_release", "platform_version", "platform.version")


def id_fault(id: str) -> str:
    if re.fullmatch(r"\w[\w.+=!@ -]*", id):
        return ""
    return f"the id {id!r} may hold only letters, digits, spaces and . _ + = ! @ -"


def _is_ignored(name: str) -> bool:
    about = r"(?i)(readme|licen[cs]e|notice|codeowners)\b.*|.*\.md"
    is_about = bool(re.fullmatch(about, name)) and not _is_diff(name)
    return name.startswith(".") or is_about or is_litter(name)


def _is_diff(name: str) -> bool:
    return name.lower().endswith((".patch", ".diff")) and not (name[0] == "." or is_litter(name))


class Registry:
    def __init__(self, registries: list[RegistryFolder]) -> None:
        self.registries = registries
        self.folders = [each.path for each in registries]
        self.facts = Facts("registry")
        self._listings: dict[str, list[str]] = {}
        self._problems: list[Problem] = []
        self._diffs: list[str] = []
        self._ids: dict[str, str] = {}
        self._switched_off: dict[str, set[str]] = {}
        """Maps a patch id to the registries whose `disable` setting names it.

        A registry's `disable` does not affect its own patch with that id.
        """
        self._unexpected: dict[str, Problem] = {}
        self._bare_files: dict[str, BareName] = {}
        self._bare_folders: dict[str, BareName] = {}
        patches = [patch for each in registries for patch in self._read_folder(each)]
        patches += self._read_bare_entries()
        patches = self._prevailing(patches)
        # An unexpected file or folder is no problem if a patch uses it.
        used = self._used()
        self._problems += [
            problem for path, problem in self._unexpected.items() if path not in used
        ]
        unused = (path for path in self._diffs if ospath.abspath(path) not in used)
        self.notes: list[Note] = [
            Alert(f"warning: {path} is in no step, so it is never applied") for path in unused
        ]
        if any(each.rank == SHARED for each in registries):
            self.notes += (
                Alert(f"warning: no registry has the patch {id!r}, which `disable` names")
                for id in sorted(self._switched_off.keys() - self._ids.keys())
            )
        self.patches = {patch.id: patch for patch in self._ordered(patches)}
        if self._problems:
            raise RegistryError(self._problems)
        for patch in self.patches.values():
            self.facts.observe_conditions(patch.coverage.when.env)
            if any(part.action.outside for part in patch.steps):
                self.facts.observe_variable(HOME_VARIABLE)

    def select(self, ids: Iterable[str]) -> list[Patch]:
        """The named patches in order, or all of them if none is named."""
        ids = list(ids)
        for id in ids:
            if id not in self.patches:
                raise UsageError(f"the registry has no patch {id!r}; {suggest(id, self.patches)}")
        return [patch for patch in self.patches.values() if not ids or patch.id in ids]

    def prefer(self, is_installed: Callable[[str], object]) -> Registry:
        """Points each patch at the first of its `packages` that is installed, and returns `self`.

        This is for verbs that try the releases of only one package.
        """
        for patch in self.patches.values():
            patch.package = next(filter(is_installed, patch.packages), patch.package)
        return self

    @property
    def depends_on_kernel(self) -> bool:
        """Whether a marker names the kernel's version. If so, no answer may be cached.

        The kernel differs between the machine that builds an image and the one that runs it.
        """
        markers = " ".join(patch.coverage.marker or "" for patch in self.patches.values())
        return any(name in markers for name in _KERNEL_MARKERS)

    def folder_of(self, patch: Patch) -> str:
        folder = os.path.dirname(patch.file)
        return os.path.dirname(folder) if patch.has_folder else folder

    def judge(
        self, patch: Patch, version: str | None, marker_holds: Callable[[str], bool]
    ) -> tuple[State, str] | None:
        """The patch's state and the reason for it, or None if that version needs the patch."""
        judged = patch.coverage.judge(patch.package, version, marker_holds)
        is_uncovered = judged is not None and judged[0] == "uncovered"
        if not (is_uncovered and version and (name := bare_release(patch.id))):
            return judged
        # A registry may have a bare diff for each of several releases. If another of them covers
        # this version, this one is not needed.
        covering = [
            sibling
            for other in self.patches.values()
            if other.package == patch.package
            and (sibling := bare_release(other.id))
            and version in other.coverage.versions
        ]
        if patch.is_bare and (why := doubt(name, without_label(version), covering)):
            return "uncovered", why
        if covering:
            return "not-needed", f"{covering[0].id} is for this release"
        # A later sibling has taken this diff's place, so what retires that one retires both.
        for other in self.patches.values():
            is_retired = other.package == patch.package and other.coverage.claim(version)
            if patch.is_bare and is_retired and is_successor(other.id, name, version):
                return "not-needed", f"{other.id} took its place, and is not needed here"
        return judged

    def _used(self) -> set[str]:
        read = self.facts.names("fingerprint")
        return {above for path in read for above in (path, *parents(path))}

    def _list(self, folder: str) -> list[str]:
        names = self._listings[folder] = sorted(os.listdir(folder))
        self.facts.add("listing", ospath.abspath(folder), names)
        return names

    def _read_folder(self, registry: RegistryFolder) -> list[Patch]:
        folder = registry.path
        if registry.fault:
            message = (
                f"cannot be read as a registry: {registry.fault}; restore it, or install it again"
            )
            self._problems.append(Problem(folder, message))
            return []
        if registry.entry:
            self.facts.observe_type(registry.entry)
        try:
            names = self._list(folder)
        except OSError as error:
            self._problems.append(
                Problem(folder, f"cannot be read as a registry: {error.strerror}")
            )
            return []
        if MANIFEST in names:
            self._problems.append(Problem(folder, "is one patch; the registry is the folder above"))
            return []
        paths = [ospath.join(folder, name) for name in names]
        if is_registry_package(folder):
            paths = [path for path in paths if not is_packaging(path)]
            file = ospath.join(folder, PYPROJECT)
            self._read_text(file)
            try:
                for id in read_settings(file, ("disable",)).get("disable", ()):
                    self._switched_off.setdefault(id, set()).add(ospath.normpath(folder))
            except UsageError as error:
                self._problems.append(Problem(file, error.message.removeprefix(file).strip(": ")))
        patches = []
        for path in paths:
            if os.path.isdir(path):
                patches += self._attempt(path, partial(self._read_manifest, path))
            else:
                self._sort_file(path)
        return patches

    def _attempt(self, path: str, read: Callable[[], Patch | None]) -> list[Patch]:
        """Calls `read`, and returns its patch in a list. On failure, notes the problems."""
        try:
            if patch := read():
                return [patch]
        except RegistryError as error:
            self._problems += error.problems
        except OSError as error:
            self._problems.append(Problem(error.filename or path, error.strerror or str(error)))
        return []

    def _read_manifest(self, folder: str) -> Patch | None:
        id, file = os.path.basename(folder), ospath.join(folder, MANIFEST)
        if id.startswith(".") or id == BYTECODE_FOLDER:
            return None
        names = self._list(folder)
        if MANIFEST not in names:
            near = [name for name in names if ".toml" in name.lower()]
            if near:
                self._note_unexpected(folder, f"has no {MANIFEST}; rename {near[0]}")
            elif release := bare_release(id):
                self._bare_folders[folder] = release
            else:
                self._note_unexpected(folder, f"has no {MANIFEST}")
            return None
        self._reserve_id(id, file)
        data = self._read_text(file)
        with self._payloads(folder) as payloads:
            patch = parse_manifest(id, file, data, payloads)
        self._diffs += (ospath.join(folder, name) for name in names if _is_diff(name))
        return patch

    def _read_text(self, file: str) -> bytes:
        with open(file, "rb") as stream:
            data = stream.read(limits.MANIFEST_BYTES + 1)
        self.facts.add("fingerprint", ospath.abspath(file), digest_of([data]))
        return data

    def _sort_file(self, file: str) -> None:
        name = os.path.basename(file)
        stem, extension = os.path.splitext(name)
        if is_litter(name):
            return
        if extension[1:].isalpha() and (parsed := bare_name(stem)):
            self._bare_files[file] = parsed
        elif not _is_ignored(name):
            message = f"is not named NAME+VERSION.patch, and no {MANIFEST} uses it"
            if not os.path.exists(file):
                message = "is a link that leads nowhere"
            self._note_unexpected(file, message)

    def _read_bare_entries(self) -> list[Patch]:
        """Reads the patches that have no manifest.

        Call this after the manifests are read, since a folder or a numbered diff that a manifest
        uses is a payload, and not a patch of its own.
        """
        used = self._used()
        series: dict[tuple[str, str], list[str]] = {}
        for file, name in self._bare_files.items():
            if name.number is None or ospath.abspath(file) not in used:
                series.setdefault((os.path.dirname(file), name.id), []).append(file)
        patches = []
        for files in series.values():
            patches += self._attempt(files[0], partial(self._read_bare_files, files))
        for folder in self._bare_folders:
            if ospath.abspath(folder) not in used:
                patches += self._attempt(folder, partial(self._read_bare_folder, folder))
        return patches

    def _read_bare_files(self, files: list[str]) -> Patch:
        by_number: dict[int, str] = {}
        for file in files:
            number = self._bare_files[file].number
            first = by_number.setdefault(-1 if number is None else number, file)
            if first != file:
                message = f"has the same place in its series as {first}; give each its own number"
                raise RegistryError([Problem(file, message)])
        files = [by_number[number] for number in sorted(by_number)]
        steps = [{"kind": "diff", "source": os.path.basename(file)} for file in files]
        patch = self._bare_patch(self._bare_files[files[0]], files[0], steps)
        patch.paths = files
        return patch

    def _read_bare_folder(self, folder: str) -> Patch:
        listed = self._listings[folder]
        names = [name for name in listed if not _is_ignored(name) and name != SERIES]
        paths = [ospath.join(folder, name) for name in names]
        if SERIES in listed:
            file = ospath.join(folder, SERIES)
            steps = read_series(file, self._read_text(file))
            self._diffs += paths
        else:
            steps = [{"kind": "diff", "source": name} for name in names if _is_diff(name)]
            file = ospath.join(folder, steps[0]["source"]) if steps else folder
            for path in paths:
                self._note_unexpected(
                    path, f"is not named *.patch or *.diff, and there is no {SERIES} file"
                )
        if not steps:
            raise RegistryError([Problem(file, f"has no diff, and there is no {MANIFEST}")])
        return self._bare_patch(self._bare_folders[folder], file, steps)

    def _bare_patch(self, name: BareName, file: str, steps: list[dict[str, Any]]) -> Patch:
        self._reserve_id(name.id, file)
        table = {"package": name.package, "versions": f"=={name.version}", "steps": steps}
        with self._payloads(os.path.dirname(file)) as payloads:
            return build_patch(name.id, file, table, payloads)

    @contextmanager
    def _payloads(self, folder: str) -> Iterator[FolderPayloads]:
        payloads = FolderPayloads(folder)
        succeeded = False
        try:
            yield payloads
            succeeded = True
        finally:
            for name, node in payloads.used.items():
                # Do not hash after an error, which may be that the file is too large.
                fingerprint = node.fingerprint if succeeded else ""
                path = ospath.abspath(payloads.shown(name))
                self.facts.add("fingerprint", path, fingerprint)
                self.facts.add("execute bit", path, node.executable)
            for path, names in payloads.listed.items():
                self.facts.add("listing", ospath.abspath(path), names)

    def _note_unexpected(self, path: str, message: str) -> None:
        self._unexpected[ospath.abspath(path)] = Problem(path, message)

    def _reserve_id(self, id: str, file: str) -> None:
        if fault := id_fault(id):
            self._problems.append(Problem(file, fault))
        self._ids[id] = file

    def _prevailing(self, patches: list[Patch]) -> list[Patch]:
        """The patches that no other registry disables or overrides."""
        ranks = {ospath.normpath(each.path): each.rank for each in self.registries}
        homes = {patch: ospath.normpath(self.folder_of(patch)) for patch in patches}
        kept: dict[str, Patch] = {}
        for patch in sorted(patches, key=lambda patch: -ranks[homes[patch]]):
            if self._switched_off.get(patch.id, set()) - {homes[patch]}:
                continue
            first = kept.setdefault(patch.id, patch)
            if first is patch or ranks[homes[first]] != ranks[homes[patch]]:
                continue
            message = f"the id {patch.id!r} is taken by {first.file}"
            if homes[first] != homes[patch]:
                if first.is_equal(patch):
                    first.fixes = list(dict.fromkeys([*first.fixes, *patch.fixes]))
                    continue
                message += (
                    f", which differs; name it in `disable` in the {PYPROJECT} of the one to keep"
                )
            self._problems.append(Problem(patch.file, message))
        for patch in kept.values():
            for id in sorted((self._switched_off.keys() - kept.keys()) & {*patch.requires}):
                self._after_problem(patch, f"needs {id!r}, which `disable` switches off")
        return list(kept.values())

    def _ordered(self, patches: list[Patch]) -> list[Patch]:
        """Sorts the patches by id, except that each comes after those that its `after` names."""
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
            ordered.append(by_id[ready.pop(0)])
            for follower in followers.get(ordered[-1].id, ()):
                waits_for[follower].remove(ordered[-1].id)
                if not waits_for[follower]:
                    insort(ready, follower)
        for id, others in waits_for.items():
            if others:
                self._after_problem(
                    by_id[id], f"leads into a cycle, by {', '.join(sorted(others))}"
                )
        return ordered

    def _after_problem(self, patch: Patch, message: str) -> None:
        key = "requires" if len(patch.requires) == len(patch.after) else "after"
        self._problems.append(Problem(patch.file, message, key, patch.line_of(key)))
