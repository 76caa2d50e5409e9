"""Finds what lies in or beside a package that its RECORD does not account for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from patchctl.capture.listings import own_folders
from patchctl.files.litter import is_certain_litter, is_litter
from patchctl.system import ospath
from patchctl.system.paths import PREFIX
from patchctl.target.distribution import Distribution, Site
from patchctl.versions import canonical_name

_OF_THE_ENVIRONMENT = re.compile(
    r"_virtualenv\.(py|pth)|README(\.txt)?|\.patchctl.*|\.lock|.*\.(dist|egg)-info"
)


class Unlisted:
    """New files in the package's folders, and in the top-level names given to `search`."""

    def __init__(self, distribution: Distribution, listed: Mapping[str, str]) -> None:
        self.distribution = distribution
        self.listed = listed
        self.files: list[str] = []
        self.likely_litter: list[str] = []
        self.not_files: list[str] = []
        """Empty folders, sockets and the like, which a diff cannot hold."""
        tops = {path.partition("/")[0] for path in listed if "/" in path}
        self.search(sorted(tops - {distribution.dist_info, PREFIX}))
        self.search(own_folders(distribution, listed))

    def search(self, tops: Iterable[str]) -> list[str]:
        """Looks for unlisted files at or below `tops`, adds them to `files`, and returns them."""
        distribution, known = self.distribution, len(self.files)
        pending = list(tops)
        for path in pending:
            full, name = distribution.locate(path), os.path.basename(path)
            if path in self.listed or not os.path.lexists(full) or is_certain_litter(name):
                continue
            is_folder = os.path.isdir(full) and not ospath.islink(full)
            inside = [f"{path}/{each}" for each in sorted(os.listdir(full))] if is_folder else []
            if any(each in self.listed for each in inside):
                pending += inside
            elif distribution.other_owner(path):
                continue
            elif is_litter(name):
                self.likely_litter.append(path)
            elif inside:
                pending += inside
            elif os.path.isfile(full) or ospath.islink(full):
                self.files.append(path)
            elif not any(each.startswith(f"{path}/") for each in self.listed):
                self.not_files.append(path)
        return self.files[known:]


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
