"""Groups a script's changes by distribution, and reports the changes that no patch can hold."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import NamedTuple

from patchctl.capture.hand_edits import NOT_IN_PATCH, listing_notes, newly_imported
from patchctl.capture.listings import Listings, file_at, own_folders
from patchctl.capture.script import Recording, ledgers_in, package_sites
from patchctl.capture.threads import filter_in_threads
from patchctl.errors import StateError, first_few
from patchctl.files.fingerprint import DIRECTORY, holds
from patchctl.files.litter import is_litter
from patchctl.files.node import Node, fingerprint_of, same, with_execute_bits
from patchctl.files.record import can_judge, has_hash
from patchctl.model import Note
from patchctl.storage.ledger import Ledger
from patchctl.system import ospath
from patchctl.system.paths import PREFIX, is_bytecode, is_outside, is_within, parents
from patchctl.target.distribution import Distribution

_INSTALLED = "the script installed, replaced or removed them; keep that in your requirements"
_UNOWNED = "they lie outside any package that can be patched"
_LITTER = "they look like leftovers; a `copy` step adds one"
_UNLISTED = "a fresh install does not have them, so there is nothing to delete"
_NOT_FILES = "a patch holds only files and links"
_ACCESS = "of a mode, a patch holds only a file's execute bit"
_EARLIER = "they were changed before the script ran; to include that, reinstall and record again"


class Package(NamedTuple):
    """A distribution that can be patched, and that the script did not install or replace."""

    ledger: Ledger
    listings: Listings
    hashes: dict[str, str]
    touched: set[str]
    """The tree's paths that the script wrote, made or removed."""


class ScriptEdits:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.backup = recording.backup
        self.touched = {
            path: now
            for path, now in self.backup.touched().items()
            if not is_bytecode(path) and not os.path.basename(path).startswith(".patchctl")
        }
        self.packages: list[Package] = []
        self._left_out: dict[str, list[str]] = {}
        self._owners: dict[str, dict[str, tuple[Package, str]]] = {}
        """Maps the full path of a file or folder to its owners: {dist-info: (package, path)}."""
        self._installers_work: set[str] = set()
        recording.target.refresh()
        self._find_packages()
        self._name_unowned(self._take_imported(self._assign()))

    def left_out(self) -> list[Note]:
        return listing_notes(NOT_IN_PATCH, self._left_out)

    def _leave_out(self, why: str, paths: Iterable[str]) -> None:
        self._left_out.setdefault(why, []).extend(paths)

    def _find_packages(self) -> None:
        target, gone = self.recording.target, dict(self.recording.ledgers)
        for site in filter(lambda site: site.path in self.backup.before, package_sites(target)):
            listings = Listings(site)
            for ledger in ledgers_in(site):
                distribution = ledger.distribution
                earlier = gone.pop(distribution.folder, None)
                if not earlier or not self._is_same_install(earlier, ledger):
                    self._note_installed(ledger, *filter(None, [earlier]))
                elif not (distribution.refusal() or distribution.checkout):
                    visible = target.find(distribution.name)
                    if visible and visible.folder == distribution.folder:
                        # Read the ledger again, since `_is_same_install` may have restored RECORD.
                        fresh = Ledger.read(Distribution(site, distribution.dist_info))
                        self._add(Package(fresh, listings, listings.hashes(fresh), set()))
        self._note_installed(*gone.values())

    def _is_same_install(self, earlier: Ledger, ledger: Ledger) -> bool:
        """Whether the distribution is still the install that was there before the script.

        If the script edited RECORD itself, that edit is undone, since patchctl updates RECORD when
        it applies the patch.
        """
        record = f"{ledger.distribution.folder}/RECORD"
        if record not in self.touched:
            return True
        if earlier.unpatched_record().encode() == ledger.unpatched_record().encode():
            return True
        if f"{ledger.distribution.folder}/INSTALLER" in self.touched:
            return False
        if ledger.entries != earlier.entries:
            raise StateError(f"the script both edits {record} and has patchctl change it")
        self.backup.write(record, earlier.distribution.record.encode())
        return True

    def _note_installed(self, *ledgers: Ledger) -> None:
        for ledger in ledgers:
            distribution = ledger.distribution
            self._leave_out(_INSTALLED, [distribution.dist_info.removesuffix(".dist-info")])
            listed = [*distribution.record.hashes(with_prefix=True), *ledger.files]
            paths = [
                *map(distribution.locate, listed),
                *Listings(distribution.site).elsewhere(ledger),
            ]
            self._installers_work.update(paths, *map(parents, paths))

    def _add(self, package: Package) -> None:
        self.packages.append(package)
        distribution = package.ledger.distribution
        paths = {*package.hashes, *package.ledger.files}
        folders = {os.path.dirname(path) for path in paths if not is_outside(path)}
        for path in paths.union(folders, *map(parents, folders)) - {"", PREFIX}:
            owners = self._owners.setdefault(distribution.locate(path), {})
            owners[distribution.dist_info] = (package, path)

    def _assign(self) -> list[str]:
        """Assigns each touched path to its package, and returns the paths that have no package."""
        unowned = []
        for full in self.touched:
            owners = list(self._owners.get(full, {}).values())
            if full in self._installers_work and not (owners and self._is_folder(full)):
                continue
            if len(owners) > 1 and not self._is_folder(full):
                before = self.backup.node(full)
                wrote_it = [
                    (p, path) for p, path in owners if has_hash(before, p.hashes.get(path, ""))
                ]
                owners = (wrote_it or owners)[:1]
            owners = owners or self._owner_of_new(full)
            for package, path in owners:
                package.touched.add(path)
            if not owners:
                unowned.append(full)
        return unowned

    def _is_folder(self, full: str) -> bool:
        status = self.backup.before.get(full)
        return bool(status and status.is_folder)

    def _owner_of_new(self, full: str) -> list[tuple[Package, str]]:
        """The package that owns the nearest folder above a new path, and the path in its tree.

        The list is empty if the folder is shared, as `bin` or a namespace package is.
        """
        folder = next((each for each in parents(full) if each in self._owners), "")
        between = (each for each in parents(full) if len(each) >= len(folder))
        owners = list(self._owners.get(folder, {}).values())
        if len(owners) != 1 or not self._installers_work.isdisjoint(between):
            return []
        ((package, path),) = owners
        own = own_folders(package.ledger.distribution, [f"{path}/"])
        is_everyones = is_outside(path) or (is_within(path, PREFIX) and not own)
        return [] if is_everyones else [(package, path + full.removeprefix(folder))]

    def _take_imported(self, unowned: list[str]) -> list[str]:
        """Assigns each new top-level module to the package whose edits add an import of it.

        Returns the paths that still have no package.
        """
        for package in self.packages:
            distribution = package.ledger.distribution
            site = f"{distribution.site.path}/"
            pending = sorted(package.touched)
            for path in pending:
                if unowned and path.endswith((".py", ".pth")):
                    full = distribution.locate(path)
                    names = newly_imported(self.backup.node(full), file_at(full))
                    tops = {each: each.removeprefix(site).partition("/")[0] for each in unowned}
                    taken = {
                        each
                        for each, top in tops.items()
                        if top.partition(".")[0] in names and site + top not in self.backup.before
                    }
                    unowned = [each for each in unowned if each not in taken]
                    pending += (each.removeprefix(site) for each in sorted(taken))
            package.touched.update(pending)
        return unowned

    def _name_unowned(self, unowned: list[str]) -> None:
        changed = {full for full in unowned if not same(self.backup.node(full), self._now(full))}
        self._leave_out(_UNOWNED, (full for full in changed if changed.isdisjoint(parents(full))))

    def _now(self, full: str) -> Node | None:
        status = self.touched[full]
        is_storable = status and (status.is_file or status.is_folder or status.link)
        return Node.at(full) if is_storable else None

    def originals(self, package: Package) -> dict[str, Node | None]:
        """The paths that belong in the package's patch, as a fresh install has them."""
        ledger, distribution = package.ledger, package.ledger.distribution
        earlier = self.recording.ledgers[distribution.folder]
        found: dict[str, Node | None] = {}
        for path in sorted(package.touched - {*distribution.bookkeeping}):
            full = distribution.locate(path)
            before, now = self.backup.node(full), self._now(full)
            self._name_access(full, before, now)
            if path in ledger.files:
                file = ledger.files[path]
                found[path] = (
                    ledger.node(file.before, file.before_mode) if path in earlier.files else before
                )
            elif path in earlier.files and earlier.files[path].before == fingerprint_of(now):
                continue  # The script had patchctl or an installer take a patch out.
            elif path in package.hashes or (before and before.is_folder):
                if not same(before, now):
                    found[path] = before
            elif self.touched[full] and not now:
                self._leave_out(_NOT_FILES, [full])
            elif not now:
                self._leave_out(_UNLISTED, [full])
            elif not same(before, now):
                new = [each for each in (full, *parents(full)) if each not in self._owners]
                if any(is_litter(os.path.basename(each)) for each in new if each in self.touched):
                    self._leave_out(_LITTER, [full])
                else:
                    found[path] = None
        self._require_fresh(package, earlier, found)
        self._drop_empty_folders(distribution, found)
        for path in found:
            self._make_relative(distribution, path)
        return found

    def _name_access(self, full: str, before: Node | None, now: Node | None) -> None:
        if before and now and (before.is_file, before.is_folder) == (now.is_file, now.is_folder):
            modes = {with_execute_bits(each.mode, False) for each in (before, now)}
            if len(modes) > 1:
                self._leave_out(_ACCESS, [full])

    def _drop_empty_folders(
        self, distribution: Distribution, found: dict[str, Node | None]
    ) -> None:
        new = {path for path, before in found.items() if before is None}
        is_folder = {path: holds(distribution.locate(path), DIRECTORY) for path in new}
        needed = {above for path in new if not is_folder[path] for above in parents(path)}
        for path in new - needed:
            if is_folder[path]:
                del found[path]
                self._leave_out(_NOT_FILES, [distribution.locate(path)])

    def _make_relative(self, distribution: Distribution, path: str) -> None:
        """Makes an absolute link into this environment relative, so the patch works in others."""
        full, site = distribution.locate(path), distribution.site
        status = self.touched[full]
        if status and ospath.isabs(status.link):
            target = ospath.in_real_folder(ospath.normpath(status.link))
            if is_within(target, site.prefix or site.path):
                self.backup.link(full, ospath.relpath(target, os.path.dirname(full)))

    def _require_fresh(self, package: Package, earlier: Ledger, found: Iterable[str]) -> None:
        """Raises `StateError` if a patch made from these edits would not fit a fresh install.

        That is so if one of its files was edited before the script ran, or if the script reverted a
        patch in a file and then edited the file.
        """
        distribution = earlier.distribution

        def was_edited(path: str) -> bool:
            before = self.backup.node(distribution.locate(path))
            if path in earlier.files:
                return fingerprint_of(before) != earlier.files[path].after
            if before and before.link_target:
                return False
            recorded = package.hashes[path]
            is_intact = has_hash(before, recorded) or not can_judge(recorded)
            return not is_intact and not package.listings.is_anothers(distribution, path, before)

        # Files that are older than the install are assumed intact, to avoid hashing all of a large
        # package such as torch.
        installer = self.backup.before.get(f"{distribution.folder}/INSTALLER")

        def is_in_doubt(path: str) -> bool:
            status = self.backup.before.get(distribution.locate(path))
            is_old = status and installer and status.modified < installer.modified
            return path in package.touched or not is_old

        paths = list({*filter(is_in_doubt, package.hashes), *earlier.files})
        what = f"Comparing {distribution.name} with its RECORD"
        edited = set(filter_in_threads(was_edited, paths, what, self.recording.options.progress))
        # Warn of edits from before this run. If the same script made them, it may have skipped
        # that work this time, and the patch would lack it.
        self._leave_out(_EARLIER, map(distribution.locate, edited))
        reverted = earlier.files.keys() & set(found) - package.ledger.files.keys()
        if in_the_way := sorted(edited & {*found, *package.ledger.files}):
            raise StateError(
                f"changed before the script ran, so a patch would not fit: {first_few(in_the_way)}",
                f"Reinstall {distribution.name}, apply any patches that it has, and record again.",
            )
        if reverted:
            raise StateError(
                f"the script takes a patch out of {first_few(sorted(reverted))}, and then edits it",
                "Revert that patch first, and record again.",
            )
