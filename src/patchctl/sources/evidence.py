"""What is known of a package's bytes without any index: its lock's hashes, and what is installed.

Settings can be misread, and anyone can publish under a name. Only the bytes tell whose package an
index has.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from typing import IO, NamedTuple

from packaging.version import Version

from patchctl.errors import Conflict
from patchctl.files.fingerprint import digest_of
from patchctl.files.node import Node
from patchctl.files.record import has_hash
from patchctl.sources import cache
from patchctl.sources.compatibility import wheel_fields
from patchctl.sources.locks import Locked
from patchctl.sources.wheels import Wheel
from patchctl.system.paths import is_bytecode, is_in_prefix
from patchctl.versions import parse_version


class Pin(NamedTuple):
    """The only files that a release may have."""

    named_by: str
    version: Version
    hashes: frozenset[str]
    """Each as `sha256:…`."""

    @property
    def is_by_sha256(self) -> bool:
        return all(each.startswith("sha256:") for each in self.hashes)

    def admits(self, sha256: str) -> bool:
        """Unless `is_by_sha256`, the file must be in the cache."""
        algorithms = {each.partition(":")[0] for each in self.hashes} - {"sha256"}
        hashes = {f"sha256:{sha256}"}
        for algorithm in algorithms & hashlib.algorithms_guaranteed:
            node = Node.at(cache.cache_folder("sha256", sha256))
            assert node
            hashes.add(f"{algorithm}:{digest_of(node.chunks(), algorithm)}")
        return not hashes.isdisjoint(self.hashes)


def pin_of(entries: Iterable[Locked], version: str) -> Pin | None:
    """The lock's hashes for a release, or None if it has none."""
    wanted = parse_version(version)
    hashes, path = set(), ""
    for entry in entries:
        release = parse_version(entry.version)
        if wanted and release and not entry.is_patched and is_release_of(release, wanted):
            hashes |= {file.hash for file in entry.files if file.hash}
            path = entry.path
    return Pin(path, wanted, frozenset(hashes)) if wanted and hashes else None


class InstalledRelease(NamedTuple):
    """A release as its installer wrote it, before any patch."""

    named_by: str
    version: Version
    tags: frozenset[str]
    files: Mapping[str, str]
    """Maps each path to its hash in RECORD."""

    def is_from(self, source: str | IO[bytes]) -> bool:
        """Whether the wheel has the installed files, no more and no fewer.

        A build for another platform has other extension modules, so there only Python files count.
        """
        is_same_build = self.tags == set(wheel_fields(source, "WHEEL", "Tag"))
        try:
            files = Wheel(source, "the wheel").as_recorded()
        except Conflict:
            return False
        paths = _compared(files, is_same_build)
        return paths == _compared(self.files, is_same_build) and all(
            has_hash(files[path], self.files[path]) for path in paths
        )


def is_release_of(version: Version, other: Version) -> bool:
    """As with `==`, a version with no local part stands for every build of it."""
    return version == other or Version(version.public) == other or version == Version(other.public)


def _compared(paths: Iterable[str], is_same_build: bool) -> set[str]:
    # An installer rewrites scripts, and adds to the dist-info.
    return {
        path
        for path in paths
        if not (is_bytecode(path) or is_in_prefix(path) or ".dist-info/" in path)
        if is_same_build or path.endswith(".py")
    }
