"""Finds what lies in or beside a package that its RECORD does not account for."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from patchctl.authoring.capture.comparison import RecordComparison
from patchctl.files.fingerprint import DIRECTORY, holds
from patchctl.files.litter import is_certain_litter, is_litter
from patchctl.system import ospath
from patchctl.target.distribution import Site
from patchctl.versions import canonical_name

_OF_THE_ENVIRONMENT = re.compile(
    r"_virtualenv\.(py|pth)|README(\.txt)?|\.patchctl.*|\.lock|.*\.(dist|egg)-info"
)


class Unlisted:
    """Sorts what is new in the package's folders, and in the top-level names given to `search`."""

    def __init__(self, comparison: RecordComparison) -> None:
        self.comparison = comparison
        self.files: list[str] = []
        self.likely_litter: list[str] = []
        self.not_files: list[str] = []
        """Empty folders, sockets and the like, which a diff cannot hold."""
        for top in comparison.top_folders():
            if top != comparison.distribution.dist_info:
                self.search(top)

    def search(self, top: str) -> list[str]:
        """Looks for unlisted files at or below `top`, adds them to `files`, and returns them."""
        known = len(self.files)
        if self._enters(top):
            for path in self.comparison.unlisted(top, self._enters):
                self._sort(path)
        else:
            self._sort(top)
        return self.files[known:]

    def _is_ignored(self, path: str) -> bool:
        if path in self.comparison.hashes or is_certain_litter(os.path.basename(path)):
            return True
        return bool(self.comparison.distribution.other_owner(path))

    def _enters(self, path: str) -> bool:
        full = self.comparison.locate(path)
        if not holds(full, DIRECTORY) or self._is_ignored(path):
            return False
        if path in self.comparison.folders:
            return True
        return not is_litter(os.path.basename(path)) and bool(os.listdir(full))

    def _sort(self, path: str) -> None:
        full = self.comparison.locate(path)
        if self._is_ignored(path):
            return
        if is_litter(os.path.basename(path)):
            self.likely_litter.append(path)
        elif os.path.isfile(full) or ospath.islink(full):
            self.files.append(path)
        elif os.path.lexists(full):
            self.not_files.append(path)


def unowned_names(site: Site) -> list[str]:
    """The names in a site folder that no distribution claims."""
    # An egg-info has no RECORD, and lists only its top-level modules.
    modules: set[str] = set()
    for egg in (each for each in site if each.dist_info.endswith(".egg-info")):
        with suppress(OSError), open(f"{egg.folder}/top_level.txt", "rb") as file:
            modules.update(map(os.fsdecode, file.read().split()))
    return [
        name
        for name in sorted(site.names)
        if name not in site.owners
        and not (is_certain_litter(name) or _OF_THE_ENVIRONMENT.fullmatch(name))
        and name.partition(".")[0] not in modules
        and all(each.folder.endswith(".dist-info") for each in site.installed(canonical_name(name)))
    ]
