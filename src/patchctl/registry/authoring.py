"""Edits a registry. All the edits are undone if one fails or leaves the registry invalid."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from patchctl.errors import UsageError
from patchctl.registry.load import Registry, id_fault
from patchctl.registry.location import DEFAULT_REGISTRY


class RegistryEdit:
    def __init__(self, folders: list[str]) -> None:
        self.folders = folders or [DEFAULT_REGISTRY]
        self.files: list[str] = []
        self._undo: list[Callable[[], object]] = []
        self._scratch_folders: dict[str, str] = {}

    def read(self) -> Registry:
        """The registry as it is now, made if it is not there yet."""
        self._make_folder(self.folders[-1])
        return Registry(self.folders)

    def new_folder(self, id: str) -> str:
        if fault := id_fault(id):
            raise UsageError(fault)
        if id in self.read().patches:
            hint = "To add your edits to it: patchctl new ID --update"
            raise UsageError(f"the registry has a patch {id!r} already", hint)
        return os.path.join(self.folders[-1], id)

    def write(self, path: str, data: bytes) -> None:
        # Write to the link's target, so that a linked manifest stays a link.
        real = os.path.realpath(path)
        self._make_folder(os.path.dirname(real))
        draft = os.path.join(self._scratch_folder(path), "draft")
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
        self._move_aside(path, path)
        self.files.append(path)

    def _move_aside(self, real: str, path: str) -> None:
        aside = os.path.join(self._scratch_folder(path), str(len(self._undo)))
        shutil.move(real, aside)
        self._undo.append(lambda: shutil.move(aside, real))

    def _make_folder(self, folder: str) -> None:
        if folder and not os.path.lexists(folder):
            self._make_folder(os.path.dirname(folder.rstrip("/")))
            os.mkdir(folder)
            self._undo.append(lambda: os.rmdir(folder))

    def _scratch_folder(self, path: str) -> str:
        """A hidden folder in the registry that `path` is in, which the loader ignores."""
        folder = next((each for each in self.folders if path.startswith(each)), self.folders[-1])
        if folder not in self._scratch_folders:
            scratch = self._scratch_folders[folder] = tempfile.mkdtemp(
                prefix=".patchctl-", dir=folder
            )
            self._undo.append(lambda: shutil.rmtree(scratch))
        return self._scratch_folders[folder]

    def undo(self) -> None:
        while self._undo:
            with suppress(FileNotFoundError):
                self._undo.pop()()
        self._scratch_folders.clear()
        self.files.clear()

    def keep(self) -> None:
        for scratch in self._scratch_folders.values():
            shutil.rmtree(scratch)


@contextmanager
def editing(folders: list[str]) -> Iterator[RegistryEdit]:
    edit = RegistryEdit(folders)
    try:
        yield edit
        if edit.files:
            edit.read()
    except BaseException:
        edit.undo()
        raise
    edit.keep()
