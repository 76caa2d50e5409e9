"""Compares a site folder's files with what its installers and its patches put there."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from patchctl.authoring.capture.comparison import Match, RecordComparison
from patchctl.authoring.capture.left_out import LeftOut
from patchctl.authoring.capture.listings import Listings
from patchctl.authoring.capture.threads import filter_in_threads
from patchctl.authoring.capture.unlisted import unowned_names
from patchctl.files.fingerprint import holds
from patchctl.files.record import has_hash
from patchctl.findings import ChangeKind
from patchctl.model import Progress
from patchctl.storage.checksummed import Damaged
from patchctl.storage.ledger import Entry, Ledger
from patchctl.system.paths import DIST_INFO, matcher, parents
from patchctl.target.distribution import Distribution, Site


class Mismatch(NamedTuple):
    distribution: Distribution
    path: str
    """The path in the distribution's tree, or a full path if the file lies outside it."""
    change: ChangeKind
    recorded: str = ""


class _Row(NamedTuple):
    comparison: RecordComparison
    path: str


_UNREADABLE = "they cannot be read"
# For example, the ledger does not say whether a step read the file, or only a check did.
_MAYBE_MORE = "a patch is `present` there, but may not be all that changed"


def _present(ledger: Ledger) -> list[Entry]:
    """The patches whose change was made by something else, such as a script."""
    return [entry for entry in ledger.entries.values() if entry.state == "present"]


def _as_reported(comparison: RecordComparison, path: str) -> str:
    if comparison.distribution.checkout:
        return comparison.locate(path)
    return path


def _may_change(entry: Entry, path: str) -> bool:
    patterns = (step.get("file") or "**" for step in entry.behaviour["steps"])
    return any(matcher(each.replace(DIST_INFO, "*.dist-info"))(path) for each in patterns)


class Audit:
    def __init__(self, site: Site, progress: Progress) -> None:
        self.site = site
        self.listings = Listings(site)
        self.found: list[Mismatch] = []
        self.unjudged = LeftOut("not judged")
        self._known = set(self.listings.conda)
        """The full paths that an installer or a patch accounts for."""
        comparisons = [RecordComparison(ledger, self.listings) for ledger in self._ledgers()]
        rows = [row for each in comparisons for row in self._rows(each)]
        self.count = len(rows)
        for row in filter_in_threads(self._differs, rows, f"Hashing {site.path}", progress):
            self._judge(row)
        self._find_unlisted(comparisons)
        strays = (f"{site.path}/{name}" for name in unowned_names(site))
        self._skip("no package owns them", *(path for path in strays if not self._is_known(path)))

    def _skip(self, why: str, *names: str) -> None:
        self.unjudged.add(why, names)

    def _ledgers(self) -> Iterator[Ledger]:
        for each in self.site:
            if not each.has_record:
                self._skip("they have no RECORD", each.folder)
                continue
            if each.refusal() and len(self.site.installed(each.name)) == 1:
                # A system package manager strips libraries and moves scripts without updating
                # RECORD, so the hashes cannot be trusted.
                self._skip("the operating system's package manager owns them", each.folder)
                continue
            if each.checkout:
                self._skip("they are the checkouts of editable installs", each.checkout)
            try:
                yield Ledger.read(each)
            except Damaged:
                self._skip("their list of patches is damaged", each.folder)
                yield Ledger(each)

    def _rows(self, comparison: RecordComparison) -> list[_Row]:
        listed = dict.fromkeys(
            [*comparison.ledger.files, *comparison.hashes, *comparison.elsewhere]
        )
        kept = comparison.distribution.bookkeeping
        self._known.update(map(comparison.locate, [*listed, *kept]))
        # RECORD lacks the files that came with a `present` patch. They are known for as long as
        # they match the patch's witnesses.
        for entry in _present(comparison.ledger):
            for path, was in entry.witnesses.items():
                if path not in listed and holds(comparison.locate(path), was):
                    self._known.add(comparison.locate(path))
        return [_Row(comparison, path) for path in listed if path not in kept]

    def _differs(self, row: _Row) -> bool:
        """Whether the file needs a closer look: it is patched, unreadable or unlike RECORD."""
        comparison, path = row
        if path in comparison.ledger.files:
            return True
        try:
            return comparison.match_on_disk(path) is not Match.SAME
        except PermissionError:
            return True

    def _judge(self, row: _Row) -> None:
        comparison, path = row
        full = comparison.locate(path)
        try:
            if self._is_explained(comparison, path):
                return
            os.lstat(full)
            change: ChangeKind = "changed"
        except PermissionError:
            self._skip(_UNREADABLE, full)
            return
        except (FileNotFoundError, NotADirectoryError):
            change = "missing"
        shown, recorded = _as_reported(comparison, path), comparison.recorded(path)
        self.found.append(Mismatch(comparison.distribution, shown, change, recorded))

    def _is_explained(self, comparison: RecordComparison, path: str) -> bool:
        if path in comparison.ledger.files:
            return self._is_only_patched(comparison, path)
        full = comparison.locate(path)
        # Read the file again, so that an unreadable one raises here.
        if comparison.match_on_disk(path) is Match.NO_HASH:
            if os.path.lexists(full):
                self._skip("RECORD has no hash for them", full)
                return True
            if path.endswith(".pyc"):
                return True
        present = [
            entry
            for entry in _present(comparison.ledger)
            if path in entry.witnesses and holds(full, entry.witnesses[path])
        ]
        if present and all(entry.behaviour.get("checks") for entry in present):
            self._skip(_MAYBE_MORE, full)
        return bool(present)

    def _is_only_patched(self, comparison: RecordComparison, path: str) -> bool:
        """Whether a patched file was edited neither before its patches nor after them."""
        full, recorded = comparison.locate(path), comparison.recorded(path)
        patched = comparison.ledger.files[path]
        if patched.is_folder or has_hash(comparison.on_disk(path), recorded):
            return True
        if not holds(full, patched.after):
            return not recorded and holds(full, patched.before)
        before = comparison.before_patches(path)
        if not (before and before.is_file and comparison.match(path, before) is Match.DIFFERENT):
            return True
        if any(_may_change(entry, path) for entry in _present(comparison.ledger)):
            self._skip(_MAYBE_MORE, full)
            return True
        return False

    def _is_known(self, full: str) -> bool:
        return full in self._known or any(path.startswith(f"{full}/") for path in self._known)

    def _find_unlisted(self, comparisons: list[RecordComparison]) -> None:
        # Several distributions may share a folder, which is to be searched once.
        tops: dict[str, _Row] = {}
        for comparison in comparisons:
            for top in comparison.top_folders():
                tops.setdefault(comparison.locate(top), _Row(comparison, top))
        for comparison, top in tops.values():
            for path in comparison.unlisted(top, on_error=self._unreadable):
                if comparison.locate(path) not in self._known:
                    shown = _as_reported(comparison, path)
                    owner = self._owner(comparison.distribution, shown)
                    self.found.append(Mismatch(owner, shown, "added"))

    def _owner(self, default: Distribution, path: str) -> Distribution:
        """The distribution that owns the nearest folder above `path`, as in a namespace package."""
        owners = next(filter(None, map(self.site.owners.get, parents(path))), {default.dist_info})
        if default.dist_info in owners:
            return default
        return Distribution(self.site, min(owners))

    def _unreadable(self, error: OSError) -> None:
        if isinstance(error, PermissionError):
            self._skip(_UNREADABLE, error.filename)
