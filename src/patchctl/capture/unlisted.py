"""Finds what lies in or beside a package that its RECORD does not account for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from patchctl.files.node import Node
from patchctl.files.record import record_hash
from patchctl.system.paths import BYTECODE_FOLDER, is_bytecode, is_contained
from patchctl.target.distribution import Distribution, Site
from patchctl.versions import canonical_name

_LITTER = re.compile(
    r".*(\.\w+~|\.un~|___jb_\w+___)|\..*\.sw[a-p]|#.*#|\.#.*|\.DS_Store|Thumbs\.db"
    rf"|{BYTECODE_FOLDER}|\.((mypy|pytest|ruff)_cache|ipynb_checkpoints|idea|vscode|git|pc)"
)
_LIKELY_LITTER = re.compile(r".*(~|\.py[co]|\.orig|\.rej|\.bak|\.tmp)|\._.*|4913|\.\w+_cache")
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
        self.search(sorted(tops - {distribution.dist_info}))

    def search(self, tops: Iterable[str]) -> list[str]:
        """Returns the files that it adds."""
        distribution, known = self.distribution, len(self.files)
        pending = list(tops)
        for path in pending:
            full, name = distribution.locate(path), os.path.basename(path)
            if path in self.listed or not os.path.lexists(full) or _LITTER.fullmatch(name):
                continue
            is_folder = os.path.isdir(full) and not os.path.islink(full)
            inside = [f"{path}/{each}" for each in sorted(os.listdir(full))] if is_folder else []
            if any(each in self.listed for each in inside):
                pending += inside
            elif distribution.other_owner(path):
                continue
            elif _LIKELY_LITTER.fullmatch(name):
                self.likely_litter.append(path)
            elif inside:
                pending += inside
            elif os.path.isfile(full) or os.path.islink(full):
                self.files.append(path)
            elif not any(each.startswith(f"{path}/") for each in self.listed):
                self.not_files.append(path)
        return self.files[known:]


def unowned_names(site: Site) -> list[str]:
    """The names in a site folder that no distribution claims."""
    # An egg-info has no RECORD, and lists only its top-level modules.
    modules: set[str] = set()
    for name in site.names:
        if name.endswith(".egg-info"):
            with suppress(OSError), open(f"{site.path}/{name}/top_level.txt", "rb") as file:
                modules.update(map(os.fsdecode, file.read().split()))
    return [
        name
        for name in sorted(site.names)
        if name not in site.owners
        and not (_LITTER.fullmatch(name) or _OF_THE_ENVIRONMENT.fullmatch(name))
        and name.partition(".")[0] not in modules
        and all(each.folder.endswith(".dist-info") for each in site.installed(canonical_name(name)))
    ]


def changed_outside(distribution: Distribution) -> Iterator[str]:
    """Scripts and data files outside the site folder that were changed, removed or added."""
    outside = dict(_rows_outside(distribution))
    for path, recorded in outside.items():
        node = Node.at(path, follow=True) if os.path.isfile(path) else None
        if not node or (
            recorded.startswith("sha256=") and record_hash(node.fingerprint) != recorded
        ):
            yield path
    # Only a folder that is named after the package, since `bin` or `share/man` is everyone's.
    for folder in sorted({os.path.dirname(path) for path in outside}):
        if canonical_name(os.path.basename(folder)) == distribution.name:
            for parent, _, names in os.walk(folder):
                paths = (f"{parent}/{name}" for name in names if not _LITTER.fullmatch(name))
                yield from (p for p in paths if p not in outside and not is_bytecode(p))


def _rows_outside(distribution: Distribution) -> Iterator[tuple[str, str]]:
    for path, recorded, _ in distribution.record.rows:
        if path and "\0" not in path and not is_contained(path) and not is_bytecode(path):
            yield os.path.normpath(os.path.join(distribution.site.path, path)), recorded
