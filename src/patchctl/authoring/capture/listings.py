"""What the installers put in a site folder and its prefix, by RECORD and by conda's own lists."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from patchctl.files.node import Node
from patchctl.files.record import has_hash, record_hash
from patchctl.storage.ledger import Ledger
from patchctl.system import ospath
from patchctl.system.paths import is_bytecode, is_contained, is_in_prefix, is_within, parents
from patchctl.target.conda import conda_records
from patchctl.target.distribution import Distribution, Site
from patchctl.versions import canonical_name


def _as_specified(recorded: str) -> str:
    """The hash in RECORD's standard form. Some build tools pad it, or write it in hexadecimal."""
    digest = recorded.removeprefix("sha256=")
    if len(digest) == 64 and re.fullmatch("[0-9a-f]+", digest):
        return record_hash(digest)
    return recorded.rstrip("=")


def file_at(path: str) -> Node | None:
    """The file at `path`, or None. Links are followed, since uv can install a file as a symlink."""
    if os.path.isfile(path):
        return Node.at(path, follow=True)
    return None


def is_shared(path: str) -> bool:
    """Whether the file may be a link into an installer's cache.

    uv and conda install files as hard links, and uv also as absolute symbolic links.
    """
    if ospath.islink(path):
        return ospath.isabs(ospath.readlink(path)) and os.path.isfile(path)
    return os.path.isfile(path) and os.stat(path).st_nlink > 1


def own_folders(distribution: Distribution, listed: Iterable[str]) -> list[str]:
    """The distribution's own folders under the prefix, which are those named after it.

    Folders such as `bin` and `share` are shared by all distributions.
    """
    folders = {above for path in listed if is_in_prefix(path) for above in parents(path)}
    named = {
        each
        for each in folders
        if each.count("/") > 1 and canonical_name(os.path.basename(each)) == distribution.name
    }
    return sorted(each for each in named if named.isdisjoint(parents(each)))


class Listings:
    def __init__(self, site: Site) -> None:
        self.site = site

    @cached_property
    def conda(self) -> dict[str, dict[str, str]]:
        """Maps each file's full path to the hashes of the conda package that has the file.

        conda rewrites scripts and libraries without updating RECORD, so its hashes are needed.
        """
        found: dict[str, dict[str, str]] = {}
        for record in conda_records(self.site):
            # Skipping a damaged record hides no change: RECORD is then used for that package.
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                package = record.hashes(self.site)
                found |= dict.fromkeys(package, package)
        return found

    def hashes(self, ledger: Ledger) -> dict[str, str]:
        """The files that can be patched, with their hashes before any patch."""
        distribution = ledger.distribution
        hashes = ledger.unpatched_record().hashes(with_prefix=True)
        if package := self._conda_package(ledger):
            paths = ((path, distribution.locate(path)) for path in hashes)
            return {path: package[full] for path, full in paths if full in package}
        return {path: _as_specified(recorded) for path, recorded in hashes.items()}

    def elsewhere(self, ledger: Ledger) -> dict[str, str]:
        """The hashes, by full path, of the files in RECORD that a patch cannot reach.

        Libraries in the prefix's `lib` are an example.
        """
        found = {}
        for path, recorded, _ in ledger.distribution.record.rows:
            if path and "\0" not in path and not is_contained(path) and not is_bytecode(path):
                found[self._locate(path)] = _as_specified(recorded)
        found.pop("", None)
        if package := self._conda_package(ledger):
            return {full: package[full] for full in found if full in package}
        return found

    def _locate(self, path: str) -> str:
        """The full path for a row of RECORD, or "" if the file was never installed."""
        full = ospath.normpath(ospath.join(self.site.path, path))
        # `pip install --target` writes RECORD in lib/python of a scratch prefix. It then moves
        # that prefix's other folders into the site folder, and drops the rest of `lib`.
        moved = ospath.normpath(ospath.join("lib/python", path))
        if os.path.lexists(full) or not is_contained(moved):
            return full
        in_site = ospath.join(self.site.path, moved)
        if self.site.prefix and not os.path.lexists(in_site):
            return full
        if not self.site.prefix and is_within(moved, "lib"):
            return ""
        return in_site

    def is_listed(self, path: str) -> bool:
        return any(path in hashes for hashes in self._current.values())

    def is_anothers(self, distribution: Distribution, path: str, node: Node | None) -> bool:
        """Whether `node` matches another distribution's RECORD for the same path.

        If two distributions ship one path, the last to be installed overwrites the other's file.
        """
        return any(
            other.dist_info != distribution.dist_info and has_hash(node, hashes.get(path, ""))
            for other, hashes in self._current.items()
        )

    @cached_property
    def _current(self) -> dict[Distribution, dict[str, str]]:
        found = {}
        for each in self.site:
            with suppress(OSError):
                found[each] = each.record.hashes(with_prefix=True)
        return found

    def _conda_package(self, ledger: Ledger) -> dict[str, str]:
        """The hashes of the conda package that installed the distribution, or an empty dict.

        RECORD has to be the one that conda installed, since pip may have reinstalled the package.
        """
        path = f"{ledger.distribution.folder}/RECORD"
        package = self.conda.get(path, {})
        if package and has_hash(Node.file(ledger.unpatched_record().encode()), package[path]):
            return package
        return {}
