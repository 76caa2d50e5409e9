"""Edits a registry. All the edits are undone if one fails or leaves the registry invalid."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from patchctl.errors import UsageError
from patchctl.projects.installed import RegistryFolder
from patchctl.registry.load import Registry, id_fault
from patchctl.registry.location import default_registry
from patchctl.system import ospath
from patchctl.system.writing import NEW_FOLDER_MODE


class RegistryEdit:
    def __init__(self, registries: list[RegistryFolder]) -> None:
        if not registries or registries[-1].is_installed_copy:
            registries = [*registries, RegistryFolder(default_registry())]
        self.registries = registries
        self.folders = [each.path for each in registries]
        self.files: list[str] = []
        self._undo: list[Callable[[], object]] = []
        self.scratch_folders: dict[str, str] = {}

    def read(self) -> Registry:
        """Loads the registry as it is now, first creating its folder if that is missing."""
        self._make_folder(self.folders[-1])
        return Registry(self.registries)

    def new_folder(self, id: str) -> str:
        if fault := id_fault(id):
            raise UsageError(fault)
        there = self.read().patches.get(id)
        if there and not self._installed_copy_with(there.file):
            hint = f"To add your edits to it: patchctl new {shlex.quote(id)} --update"
            raise UsageError(f"the registry has a patch {id!r} already", hint)
        return ospath.join(self.folders[-1], id)

    def write(self, path: str, data: bytes) -> None:
        self._require_own(path)
        # Write to the link's target, so that a linked manifest stays a link.
        real = ospath.realpath(path)
        self._make_folder(os.path.dirname(real))
        draft = ospath.join(self._scratch_folder(path), "draft")
        with open(draft, "wb") as file:
            file.write(data)
        if os.path.exists(real):
            shutil.copymode(real, draft)
            self._move_aside(real, path)
        else:
            self._undo.append(lambda: os.unlink(real))
        shutil.move(draft, real)
        self.files.append(path)

    def remove(self, path: str) -> None:
        self._require_own(path)
        self._move_aside(path, path)
        self.files.append(path)

    def notes(self) -> list[str]:
        return [f"{'wrote' if os.path.lexists(path) else 'removed'} {path}" for path in self.files]

    def _installed_copy_with(self, path: str) -> str:
        copies = (each.path for each in self.registries if each.is_installed_copy)
        return next((each for each in copies if path.startswith(each + "/")), "")

    def _require_own(self, path: str) -> None:
        if copy := self._installed_copy_with(path):
            raise UsageError(
                f"{path} is part of an installed package, and the next install would undo a change",
                f"Change it where {os.path.basename(copy).partition('.')[0]} is maintained, "
                f"or copy the patch into {self.folders[-1]} to override it.",
            )

    def _move_aside(self, real: str, path: str) -> None:
        aside = ospath.join(self._scratch_folder(path), str(len(self._undo)))
        shutil.move(real, aside)
        self._undo.append(lambda: shutil.move(aside, real))

    def _make_folder(self, folder: str) -> None:
        if folder and not os.path.lexists(folder):
            self._make_folder(os.path.dirname(folder.rstrip("/")))
            os.mkdir(folder)
            self._undo.append(lambda: os.rmdir(folder))

    def _scratch_folder(self, path: str) -> str:
        """A temporary folder in the registry that holds `path`. The loader skips hidden folders."""
        holders = (each for each in self.folders if path.startswith(ospath.join(each, "")))
        folder = next(holders, self.folders[-1])
        if folder not in self.scratch_folders:
            # Avoid `tempfile.mkdtemp`. On Windows, a file made in such a folder stays private to
            # its owner, even after it is moved out.
            scratch = self.scratch_folders[folder] = f"{folder}/.patchctl-{os.urandom(4).hex()}"
            os.mkdir(scratch, NEW_FOLDER_MODE)
            self._undo.append(lambda: shutil.rmtree(scratch))
        return self.scratch_folders[folder]

    def undo(self) -> None:
        while self._undo:
            with suppress(FileNotFoundError):
                self._undo.pop()()
        self.scratch_folders.clear()
        self.files.clear()


@contextmanager
def editing(registries: list[RegistryFolder], *, validates: bool = True) -> Iterator[RegistryEdit]:
    edit = RegistryEdit(registries)
    try:
        yield edit
        if edit.files and validates:
            edit.read()
    except BaseException:
        edit.undo()
        raise
    for scratch in edit.scratch_folders.values():
        shutil.rmtree(scratch)
