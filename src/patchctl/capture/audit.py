"""Compares a site folder's files with what its installers and its patches put there."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from patchctl.capture.listings import Listings, file_at, own_folders
from patchctl.capture.threads import filter_in_threads
from patchctl.capture.unlisted import unowned_names
from patchctl.files.fingerprint import DIRECTORY, LINK, holds
from patchctl.files.record import can_judge, has_hash
from patchctl.findings import ChangeKind
from patchctl.model import Progress
from patchctl.storage.checksummed import Damaged
from patchctl.storage.ledger import Entry, Ledger
from patchctl.system import ospath
from patchctl.system.paths import BYTECODE_FOLDER, DIST_INFO, PREFIX, matcher, parents
from patchctl.target.distribution import Distribution, Site


class Mismatch(NamedTuple):
    distribution: Distribution
    path: str
    """The path in the distribution's tree, or a full path if the file lies outside it."""
    change: ChangeKind
    recorded: str = ""


class _Row(NamedTuple):
    ledger: Ledger
    path: str
    recorded: str


def _may_change(entry: Entry, path: str) -> bool:
    patterns = (step.get("file") or "**" for step in entry.behaviour["steps"])
    return any(matcher(each.replace(DIST_INFO, "*.dist-info"))(path) for each in patterns)


class Audit:
    def __init__(self, site: Site, progress: Progress) -> None:
        self.site = site
        self.listings = Listings(site)
        self.found: list[Mismatch] = []
        self.unjudged: dict[str, list[str]] = {}
        """The paths that could not be checked, grouped by the reason."""
        self._known = set(self.listings.conda)
        self._folders: dict[str, tuple[Distribution, str]] = {}
        """Maps a package folder's full path to its distribution and the path that reports show."""
        rows = [row for ledger in self._ledgers() for row in self._rows(ledger)]
        self.count = len(rows)
        for row in filter_in_threads(self._differs, rows, f"Hashing {site.path}", progress):
            self._judge(row)
        self._find_unlisted()
        strays = (f"{site.path}/{name}" for name in unowned_names(site))
        self._skip("no package owns them", *(path for path in strays if not self._is_known(path)))

    def _skip(self, why: str, *names: str) -> None:
        self.unjudged.setdefault(why, []).extend(names)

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

    def _rows(self, ledger: Ledger) -> list[_Row]:
        distribution = ledger.distribution
        hashes = self.listings.hashes(ledger)
        folders = {path.partition("/")[0] for path in hashes if "/" in path} - {PREFIX}
        for path in (*folders, *own_folders(distribution, hashes)):
            full = self._locate(ledger, path)
            self._folders.setdefault(full, (distribution, full if distribution.checkout else path))
        hashes = dict.fromkeys(ledger.files, "") | hashes | self.listings.elsewhere(ledger)
        kept = distribution.bookkeeping
        self._known.update(self._locate(ledger, path) for path in (*hashes, *kept))
        for entry in ledger.entries.values():
            if entry.state == "present":
                # Something else, such as a script, made this patch's change. Files that it added
                # are not in RECORD. Do not report them as long as they match the patch's witnesses.
                added = {
                    self._locate(ledger, p): was
                    for p, was in entry.witnesses.items()
                    if p not in hashes
                }
                self._known.update(full for full, was in added.items() if holds(full, was))
        return [
            _Row(ledger, path, recorded) for path, recorded in hashes.items() if path not in kept
        ]

    def _locate(self, ledger: Ledger, path: str) -> str:
        """The full path of a file that RECORD or the ledger lists.

        An editable install's RECORD lists files in the site folder, and not in its checkout.
        """
        distribution = ledger.distribution
        if distribution.checkout and path not in ledger.files and not path.startswith(PREFIX):
            return ospath.join(self.site.path, path)
        return distribution.locate(path)

    def _differs(self, row: _Row) -> bool:
        """Whether the file needs a closer look: it is patched, unreadable or unlike RECORD."""
        try:
            node = file_at(self._locate(row.ledger, row.path))
            return row.path in row.ledger.files or not has_hash(node, row.recorded)
        except PermissionError:
            return True

    def _judge(self, row: _Row) -> None:
        ledger, path, recorded = row
        full = self._locate(ledger, path)
        try:
            if self._is_explained(row, full):
                return
            os.lstat(full)
            change: ChangeKind = "changed"
        except PermissionError:
            self._skip("they cannot be read", full)
            return
        except (FileNotFoundError, NotADirectoryError):
            change = "missing"
        path = full if ledger.distribution.checkout else path
        self.found.append(Mismatch(ledger.distribution, path, change, recorded))

    def _is_explained(self, row: _Row, full: str) -> bool:
        ledger, path, recorded = row
        node = file_at(full)
        present = [entry for entry in ledger.entries.values() if entry.state == "present"]
        if patched := ledger.files.get(path):
            if patched.is_folder or has_hash(node, recorded):
                return True
            if not holds(full, patched.after):
                return not recorded and holds(full, patched.before)
            # The patch may have been applied on top of an edit, so check the original too.
            is_file = patched.before and not patched.before.startswith((LINK, DIRECTORY))
            before = ledger.node(patched.before, patched.before_mode)
            if not (is_file and can_judge(recorded)) or has_hash(before, recorded):
                return True
            node = before
            present = [entry for entry in present if _may_change(entry, path)]
        elif not can_judge(recorded) and (os.path.lexists(full) or path.endswith(".pyc")):
            self._skip("RECORD has no hash for them", *filter(os.path.lexists, [full]))
            return True
        else:
            present = [e for e in present if path in e.witnesses and holds(full, e.witnesses[path])]
        if self.listings.is_anothers(ledger.distribution, path, node):
            return True
        # Tell the user if a `present` patch may not explain the whole change. For example, the
        # ledger does not say whether a step read the file, or only a check did.
        if present and (patched or all(entry.behaviour.get("checks") for entry in present)):
            self._skip("a patch is `present` there, but may not be all that changed", full)
        return bool(present)

    def _is_known(self, full: str) -> bool:
        return full in self._known or any(path.startswith(f"{full}/") for path in self._known)

    def _find_unlisted(self) -> None:
        for top, (distribution, path) in self._folders.items():
            for found, folders, files in os.walk(top, onerror=self._unreadable):
                folder = ospath.slashed(found)
                folders[:] = (name for name in folders if name != BYTECODE_FOLDER)
                links = (name for name in folders if ospath.islink(f"{folder}/{name}"))
                for full in (f"{folder}/{name}" for name in (*files, *links)):
                    if full not in self._known:
                        inner = path + full.removeprefix(top)
                        self.found.append(
                            Mismatch(self._owner(distribution, inner), inner, "added")
                        )

    def _owner(self, default: Distribution, path: str) -> Distribution:
        """The distribution that owns the nearest folder above `path`, as in a namespace package."""
        owners = next(filter(None, map(self.site.owners.get, parents(path))), {default.dist_info})
        return default if default.dist_info in owners else Distribution(self.site, min(owners))

    def _unreadable(self, error: OSError) -> None:
        if isinstance(error, PermissionError):
            self._skip("they cannot be read", error.filename)
