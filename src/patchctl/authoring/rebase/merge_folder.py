"""The folder in which the user resolves conflicts. Nothing that is saved there is ever lost."""

from __future__ import annotations

import os
import re
import shutil
from contextlib import suppress

from patchctl.diffs.content import blob_id
from patchctl.errors import StateError
from patchctl.files.litter import is_litter
from patchctl.files.node import Node
from patchctl.model import Alert, Note
from patchctl.system import ospath

# Holds, for each file that patchctl offered, the digest of what it wrote.
_INPUTS = ".inputs"
# Upstream's diff, which is there to be read. It never goes into the patch.
UPSTREAM_DIFF = "upstream.diff"
_SUBFOLDERS = re.compile(r"((step|diff|commit)-\d+/)*")


class MergeFolder:
    def __init__(self, path: str, command: str) -> None:
        """`command` is what the user is told to run after editing the files."""
        self.path = path
        self.command = command
        self._taken: set[str] = set()
        self._offered: set[str] = set()

    def locate(self, name: str) -> str:
        return ospath.join(self.path, name)

    def offer(self, name: str, data: bytes) -> None:
        """Writes a file for the user to edit, unless the user has saved one of that name."""
        self._offered.add(name)
        if os.path.lexists(self.locate(name)) and not self._is_as_offered(name):
            return
        for path, content in ((f"{_INPUTS}/{name}", blob_id(data).encode()), (name, data)):
            os.makedirs(os.path.dirname(self.locate(path)), exist_ok=True)
            with open(self.locate(path), "wb") as file:
                file.write(content)

    def was_offered(self, name: str) -> bool:
        return os.path.exists(self.locate(f"{_INPUTS}/{name}"))

    def take(self, name: str, offered: bytes) -> Node:
        """Returns the user's file. If patchctl offered it, that must have been as `offered`."""
        saved = Node.at(self.locate(name), follow=True)
        if not saved or not saved.is_file:
            raise self.refusal(name, "is not a file")
        stamp = Node.at(self.locate(f"{_INPUTS}/{name}"))
        if stamp and stamp.read() != blob_id(offered).encode():
            raise self.refusal(name, "is left from a merge of other text")
        self._taken.add(name)
        return saved

    def untaken(self) -> dict[str, str]:
        """Maps each saved file that is not in the patch yet to its path in the package."""
        return {name: _path_of(name) for name in self.edited() if name not in self._taken}

    def edited(self) -> list[str]:
        """Returns the files of the package that the user has saved."""
        return [
            name
            for name in sorted(self._names())
            if not any(map(is_litter, name.split("/")))
            and _path_of(name) != UPSTREAM_DIFF
            and not self._is_as_offered(name)
        ]

    def withdraw(self) -> None:
        """Deletes what an earlier run offered, if this run did not, and the user left it alone."""
        for name in filter(self._is_as_offered, set(self._names()) - self._offered):
            os.unlink(self.locate(name))
            os.unlink(self.locate(f"{_INPUTS}/{name}"))

    def _is_as_offered(self, name: str) -> bool:
        saved, stamp = Node.at(self.locate(name)), Node.at(self.locate(f"{_INPUTS}/{name}"))
        return bool(saved and stamp and stamp.read() == blob_id(saved.read()).encode())

    def taken_paths(self) -> set[str]:
        return set(map(_path_of, self._taken))

    def require_all_taken(self) -> None:
        for name in self.untaken():
            raise self.refusal(name, "cannot go into the patch, which has no diff to hold it")

    def refusal(self, name: str, cause: str) -> StateError:
        return StateError(
            f"{self.locate(name)} {cause}",
            f"Nothing was changed. Move it away, then run: {self.command}",
        )

    def clear(self) -> list[Note]:
        """Deletes the files that went into the patch. Returns a note if others stay."""
        for name in self._taken.union(filter(self._is_as_offered, self._names())):
            os.unlink(self.locate(name))
        shutil.rmtree(self.locate(_INPUTS), ignore_errors=True)
        for folder, _, _ in os.walk(self.path, topdown=False):
            with suppress(OSError):
                os.rmdir(folder)
        if not os.path.isdir(self.path):
            return []
        return [Alert(f"kept {self.path}, which holds backups that are not in the patch")]

    def _names(self) -> list[str]:
        paths: list[str] = []
        for folder, folders, files in os.walk(self.path):
            links = [name for name in folders if ospath.islink(ospath.join(folder, name))]
            paths += (ospath.join(ospath.slashed(folder), name) for name in files + links)
        names = (ospath.relpath(path, self.path) for path in paths)
        return [name for name in names if not name.startswith(f"{_INPUTS}/")]


def _path_of(name: str) -> str:
    return _SUBFOLDERS.sub("", name, count=1)
