"""Upstream's files at one commit, read only as they are asked for."""

from __future__ import annotations

import os
import re
from functools import cached_property

from patchctl.authoring.rebase.git import Repository
from patchctl.errors import MachineError
from patchctl.system.paths import is_contained

_FILE_ENTRY = re.compile(rb"100\d+ blob (\w+)\t([^\0]+)")


class Snapshot:
    def __init__(
        self,
        repository: Repository | None,
        commits: list[str],
        known: dict[str, bytes],
        blobs: dict[str, bytes],
    ) -> None:
        """A path is looked up in `known`, then in each commit in turn. `blobs` is a cache."""
        self._repository = repository
        self._commits = commits
        self._known = known
        self._blobs = blobs

    def preferring(self, commit: str, but_for: list[str]) -> Snapshot:
        """The same files, as `commit` has them wherever it has them."""
        known = {path: self.read(path) for path in but_for}
        return Snapshot(self._repository, [commit, *self._commits], known, self._blobs)

    @cached_property
    def paths(self) -> dict[str, str]:
        """Maps each regular file to its blob's hash, which is "" for a known file."""
        found = {}
        for commit in reversed(self._commits):
            assert self._repository
            for entry in self._repository.read("ls-tree", "-rz", commit).split(b"\0"):
                if match := _FILE_ENTRY.fullmatch(entry):
                    found[os.fsdecode(match[2])] = match[1].decode()
        found |= dict.fromkeys(self._known, "")
        return {path: blob for path, blob in found.items() if is_storable(path)}

    def read(self, path: str) -> bytes:
        if path in self._known:
            return self._known[path]
        assert self._repository
        blob = self.paths[path]
        if blob not in self._blobs:
            if (data := self._repository.blob(blob)) is None:
                raise MachineError(f"{path} cannot be read from {self._repository.shown}")
            self._blobs[blob] = data
        return self._blobs[blob]


def is_storable(path: str) -> bool:
    """Whether the path stays in the folder that it is written to, and means nothing to git."""
    is_plain = path.isprintable() and not re.search(r"(?i)(^|/)\.git|[\\:]", path)
    return is_plain and is_contained(path)
