"""Groups a script's changes by distribution, and reports the changes that no patch can hold."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import NamedTuple

from patchctl.authoring.capture.comparison import Match, RecordComparison
from patchctl.authoring.capture.imports import take_imported
from patchctl.authoring.capture.left_out import LITTER, LeftOut
from patchctl.authoring.capture.listings import Listings, own_folders
from patchctl.authoring.capture.script import Recording, ledgers_in, package_sites
from patchctl.authoring.capture.threads import filter_in_threads
from patchctl.errors import StateError, first_few
from patchctl.files.fingerprint import DIRECTORY, holds
from patchctl.files.litter import is_litter
from patchctl.files.node import Node, fingerprint_of, same, with_execute_bits
from patchctl.files.record import has_hash
from patchctl.storage.ledger import Ledger
from patchctl.system import ospath
from patchctl.system.paths import PREFIX, is_bytecode, is_outside, is_within, parents
from patchctl.target.distribution import Distribution

_INSTALLED = "the script installed, replaced or removed them; keep that in your requirements"
_UNOWNED = "they lie outside any package that can be patched"
_UNLISTED = "a fresh install does not have them, so there is nothing to delete"
_NOT_FILES = "a patch holds only files and links"
_ACCESS = "of a mode, a patch holds only a file's execute bit"
_EARLIER = "they were changed before the script ran; to include that, reinstall and record again"


class Package(NamedTuple):
    """A distribution that can be patched, and that the script did not install or replace."""

    comparison: RecordComparison
    earlier: Ledger
    """The ledger from before the script, which may have run patchctl."""
    touched: set[str]
    """The tree's paths that the script wrote, made or removed."""


class _Owner(NamedTuple):
    package: Package
    path: str
    """The path in that package's tree."""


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
        self.left_out = LeftOut()
        self._owners: dict[str, list[_Owner]] = {}
        """The owners of each file and folder, by its full path."""
        self._installers_work: set[str] = set()
        recording.target.refresh()
        self._find_packages()
        self._unowned: set[str] = set()
        self._assign()
        for package in self.packages:
            self._take_imported(package)
        self._name_unowned()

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
                        self._add(Package(RecordComparison(fresh, listings), earlier, set()))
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
            self.left_out.add(_INSTALLED, [distribution.dist_info.removesuffix(".dist-info")])
            listed = [*distribution.record.hashes(with_prefix=True), *ledger.files]
            paths = [
                *map(distribution.locate, listed),
                *Listings(distribution.site).elsewhere(ledger),
            ]
            self._installers_work.update(paths, *map(parents, paths))

    def _add(self, package: Package) -> None:
        self.packages.append(package)
        comparison = package.comparison
        paths = {*comparison.hashes, *comparison.ledger.files}
        folders = {os.path.dirname(path) for path in paths if not is_outside(path)}
        for path in paths.union(folders, *map(parents, folders)) - {"", PREFIX}:
            self._owners.setdefault(comparison.locate(path), []).append(_Owner(package, path))

    def _assign(self) -> None:
        """Gives each touched path to its packages, or else to `_unowned`."""
        for full in self.touched:
            owners = self._owners.get(full, [])
            is_package_folder = owners and self._is_folder(full)
            if full in self._installers_work and not is_package_folder:
                continue
            if not owners:
                owners = self._owner_of_new(full)
            elif len(owners) > 1 and not is_package_folder:
                owners = [self._last_installed(full, owners)]
            for package, path in owners:
                package.touched.add(path)
            if not owners:
                self._unowned.add(full)

    def _last_installed(self, full: str, owners: list[_Owner]) -> _Owner:
        """Of several packages that list one file, the one whose file was there."""
        before = self.backup.node(full)
        for owner in owners:
            if has_hash(before, owner.package.comparison.recorded(owner.path)):
                return owner
        return owners[0]

    def _is_folder(self, full: str) -> bool:
        status = self.backup.before.get(full)
        return bool(status and status.is_folder)

    def _owner_of_new(self, full: str) -> list[_Owner]:
        """The package that owns the nearest folder above a new path, and the path in its tree.

        The list is empty if the folder is shared, as `bin` or a namespace package is.
        """
        folder = next((each for each in parents(full) if each in self._owners), "")
        between = (each for each in parents(full) if len(each) >= len(folder))
        owners = self._owners.get(folder, [])
        if len(owners) != 1 or not self._installers_work.isdisjoint(between):
            return []
        ((package, path),) = owners
        own = own_folders(package.comparison.distribution, [f"{path}/"])
        is_everyones = is_outside(path) or (is_within(path, PREFIX) and not own)
        if is_everyones:
            return []
        return [_Owner(package, path + full.removeprefix(folder))]

    def _take_imported(self, package: Package) -> None:
        """Gives the package each top-level module that the script made, and its edits import."""
        if not package.touched:
            return
        comparison = package.comparison
        site = f"{comparison.distribution.site.path}/"
        modules: dict[str, list[str]] = {}
        for full in self._unowned:
            path = full.removeprefix(site)
            top = path.partition("/")[0]
            if site + top not in self.backup.before:
                modules.setdefault(top, []).append(path)

        def take(name: str) -> list[str]:
            package.touched.update(modules[name])
            self._unowned.difference_update(map(comparison.locate, modules[name]))
            return modules[name]

        originals = {path: self.backup.node(comparison.locate(path)) for path in package.touched}
        take_imported(comparison, originals, modules, take)

    def _name_unowned(self) -> None:
        changed = set(filter(self._has_changed, self._unowned))
        self.left_out.add(_UNOWNED, (full for full in changed if changed.isdisjoint(parents(full))))

    def _now(self, full: str) -> Node | None:
        status = self.touched[full]
        if status and (status.is_file or status.is_folder or status.link):
            return Node.at(full)
        return None

    def _has_changed(self, full: str) -> bool:
        return not same(self.backup.node(full), self._now(full))

    def originals(self, package: Package) -> dict[str, Node | None]:
        """The paths that belong in the package's patch, as a fresh install has them."""
        comparison, earlier = package.comparison, package.earlier
        distribution, patched = comparison.distribution, comparison.ledger.files
        found: dict[str, Node | None] = {}
        for path in sorted(package.touched - {*distribution.bookkeeping}):
            full = distribution.locate(path)
            before, now = self.backup.node(full), self._now(full)
            self._name_access(full, before, now)
            if path in patched and path in earlier.files:
                found[path] = comparison.before_patches(path)
            elif path in patched:
                found[path] = before
            elif path in earlier.files and earlier.files[path].before == fingerprint_of(now):
                continue  # The script had patchctl or an installer take a patch out.
            elif path in comparison.hashes or self._is_folder(full):
                if not same(before, now):
                    found[path] = before
            elif why := self._why_not_to_add(full):
                self.left_out.add(why, [full])
            elif not same(before, now):
                found[path] = None
        self._require_fresh(package, found.keys())
        self._drop_empty_folders(distribution, found)
        for path in found:
            self._make_relative(distribution, path)
        return found

    def _why_not_to_add(self, full: str) -> str:
        """Why the patch leaves out a change to a path that RECORD does not list, or ""."""
        if not self.touched[full]:
            return _UNLISTED
        if not self._now(full):
            return _NOT_FILES
        for each in (full, *parents(full)):
            is_new = each in self.touched and each not in self._owners
            if is_new and is_litter(os.path.basename(each)) and self._has_changed(full):
                return LITTER
        return ""

    def _name_access(self, full: str, before: Node | None, now: Node | None) -> None:
        if before and now and (before.is_file, before.is_folder) == (now.is_file, now.is_folder):
            modes = {with_execute_bits(each.mode, False) for each in (before, now)}
            if len(modes) > 1:
                self.left_out.add(_ACCESS, [full])

    def _drop_empty_folders(
        self, distribution: Distribution, found: dict[str, Node | None]
    ) -> None:
        new = {path for path, before in found.items() if before is None}
        is_folder = {path: holds(distribution.locate(path), DIRECTORY) for path in new}
        needed = {above for path in new if not is_folder[path] for above in parents(path)}
        for path in new - needed:
            if is_folder[path]:
                del found[path]
                self.left_out.add(_NOT_FILES, [distribution.locate(path)])

    def _make_relative(self, distribution: Distribution, path: str) -> None:
        """Makes an absolute link into this environment relative, so the patch works in others."""
        full, site = distribution.locate(path), distribution.site
        status = self.touched[full]
        if status and ospath.isabs(status.link):
            target = ospath.in_real_folder(ospath.normpath(status.link))
            if is_within(target, site.prefix or site.path):
                self.backup.link(full, ospath.relpath(target, os.path.dirname(full)))

    def _edited_earlier(self, package: Package) -> set[str]:
        """The package's files that were edited before the script ran."""
        comparison, earlier = package.comparison, package.earlier
        distribution = comparison.distribution

        def was_edited(path: str) -> bool:
            before = self.backup.node(distribution.locate(path))
            if path in earlier.files:
                return fingerprint_of(before) != earlier.files[path].after
            if before and before.link_target:
                return False
            return comparison.match(path, before) is Match.DIFFERENT

        # Files that are older than the install are assumed intact, to avoid hashing all of a large
        # package such as torch.
        installer = self.backup.before.get(f"{distribution.folder}/INSTALLER")

        def is_in_doubt(path: str) -> bool:
            status = self.backup.before.get(distribution.locate(path))
            is_old = status and installer and status.modified < installer.modified
            return path in package.touched or not is_old

        paths = list({*filter(is_in_doubt, comparison.hashes), *earlier.files})
        what = f"Comparing {distribution.name} with its RECORD"
        return set(filter_in_threads(was_edited, paths, what, self.recording.options.progress))

    def _require_fresh(self, package: Package, found: Collection[str]) -> None:
        """Raises `StateError` if a patch made from these edits would not fit a fresh install.

        That is so if one of its files was edited before the script ran, or if the script reverted a
        patch in a file and then edited the file.
        """
        distribution, patched = package.comparison.distribution, package.comparison.ledger.files
        edited = self._edited_earlier(package)
        # Warn of edits from before this run. If the same script made them, it may have skipped
        # that work this time, and the patch would lack it.
        self.left_out.add(_EARLIER, map(distribution.locate, edited))
        reverted = package.earlier.files.keys() & set(found) - patched.keys()
        if in_the_way := sorted(edited & {*found, *patched}):
            raise StateError(
                f"changed before the script ran, so a patch would not fit: {first_few(in_the_way)}",
                f"Reinstall {distribution.name}, apply any patches that it has, and record again.",
            )
        if reverted:
            raise StateError(
                f"the script takes a patch out of {first_few(sorted(reverted))}, and then edits it",
                "Revert that patch first, and record again.",
            )
