"""Finds the edits that someone made to an installed package, and the files as they were before."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable

from patchctl.authoring.capture.baseline import read_baseline
from patchctl.authoring.capture.comparison import Match, RecordComparison
from patchctl.authoring.capture.imports import take_imported
from patchctl.authoring.capture.left_out import LITTER, LeftOut
from patchctl.authoring.capture.listings import Listings, is_shared
from patchctl.authoring.capture.shebang import as_installed
from patchctl.authoring.capture.unlisted import Unlisted, unowned_names
from patchctl.errors import MachineError, StateError, UsageError, first_few
from patchctl.files.node import Node, fingerprint_of, with_execute_bits
from patchctl.files.record import has_hash, record_hash, sha256_in
from patchctl.model import Note
from patchctl.sources.cache import cached
from patchctl.sources.wheels import Wheel
from patchctl.storage.ledger import Ledger
from patchctl.system.filesystem import HAS_EXECUTE_BIT
from patchctl.system.paths import is_in_prefix, is_within, parents
from patchctl.target.distribution import Distribution
from patchctl.target.environment import Target
from patchctl.versions import canonical_name

_UNOWNED = "no package owns them, and no edit imports them; a `copy` step adds one"


def installed(target: Target, package: str) -> Distribution:
    found = target.find(canonical_name(package))
    if found is None:
        raise StateError(f"{package} is not installed in {target.name}", "Is --python right?")
    if refusal := found.refusal():
        raise StateError(f"{found.name} cannot be patched: {refusal}")
    return found


def editable_in_place(target: Target, package: str) -> Distribution:
    found = installed(target, package)
    if found.checkout:
        raise UsageError(
            f"{found.name} is an editable install, so RECORD does not know its files",
            "Edit the checkout, save `git diff` to a file, and run: "
            f"patchctl new ID --package {found.name} --diff FILE",
        )
    return found


class HandEdits:
    """Finds edits to unpatched files, and changed modes. An edit to a patched file is drift."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.distribution = distribution = ledger.distribution
        self.comparison = comparison = RecordComparison(ledger, Listings(distribution.site))
        self.was_executable: dict[str, bool] | None = None
        """Which files were executable before the edits, or None if that is not known."""
        if baseline := read_baseline(ledger):
            self.was_executable = baseline.executable
            comparison.hashes |= {p: record_hash(each) for p, each in baseline.digests.items()}
        self.changed: list[str] = []
        self.unhashed: list[str] = []
        for path in comparison.unpatched:
            match = comparison.match_on_disk(path)
            if match is Match.DIFFERENT:
                self.changed.append(path)
            elif match is Match.NO_HASH and not is_within(path, distribution.dist_info):
                self.unhashed.append(path)
        self.without_original: list[str] = []
        self.unlisted = Unlisted(comparison)
        self.unowned = unowned_names(distribution.site)

    def originals(self, get_wheel: Callable[[], Wheel]) -> dict[str, Node | None]:
        """The edited files as they were before the edits, with None for each added path.

        Each original comes from the copy that `patchctl edit` cached, or else from the wheel, and
        must match its recorded hash.
        """
        found: dict[str, Node | None] = {}
        for path in self.changed:
            if kept := cached(sha256_in(self.comparison.hashes[path])):
                found[path] = Node.at(kept)
        if lacking := [path for path in self.changed if not found.get(path)]:
            found |= self._from_wheel(get_wheel, lacking)
        found = self._proven(found)
        patched = {path: self.comparison.before_patches(path) for path in self.ledger.files}
        edited = dict.fromkeys(self.unlisted.files) | found | patched
        take_imported(self.comparison, edited, self.unowned, self._take_module)
        if self._are_modes_kept():
            found |= self._patched_with_new_modes()
        else:
            self.was_executable = None
        self._restore_modes(found)
        return dict.fromkeys(self._added()) | found

    def _from_wheel(
        self, get_wheel: Callable[[], Wheel], paths: list[str]
    ) -> dict[str, Node | None]:
        try:
            wheel = get_wheel()
        except MachineError:
            if all(map(is_in_prefix, paths)):
                return {}
            raise
        self._compare_with(wheel)
        prefix = self.distribution.site.prefix
        return {
            path: as_installed(wheel.files.get(path), self.comparison.on_disk(path), prefix)
            for path in paths
        }

    def _proven(self, found: dict[str, Node | None]) -> dict[str, Node | None]:
        """The originals that match their hashes. Only a file under the prefix may lack one."""
        proven, wrong = {}, []
        for path in self.changed:
            if has_hash(found.get(path), self.comparison.hashes[path]):
                proven[path] = found[path]
            elif is_in_prefix(path):
                # An installer generates entry-point scripts, so the wheel has no originals of them.
                self.without_original.append(path)
            else:
                wrong.append(path)
        if wrong:
            raise StateError(
                f"the index's wheel does not have the originals of {first_few(wrong)}",
                f"Save your edits, reinstall, and "
                f"begin with `patchctl edit {self.distribution.name}`.",
            )
        return proven

    def _added(self) -> list[str]:
        """The new folders, and then the new files."""
        files = []
        for path in self.unlisted.files:
            is_anothers = is_in_prefix(path) and self.comparison.listings.is_listed(path)
            if not is_anothers and path not in self.ledger.files:
                files.append(path)
        folders = {above for path in files for above in parents(path)} - self.comparison.folders
        return [*sorted(folders), *files]

    def _compare_with(self, wheel: Wheel) -> None:
        """Uses the wheel to rule out edits to unhashed files, and to learn the original modes."""
        self.unhashed = [
            path
            for path in self.unhashed
            if not (node := wheel.files.get(path))
            or node.fingerprint != fingerprint_of(self.comparison.on_disk(path))
        ]
        if self.was_executable is None:
            self.was_executable = {
                path: node.executable
                for path, node in wheel.files.items()
                if path in self.comparison.hashes
                and not is_within(path, wheel.dist_info)
                # An installer makes scripts executable, whatever the wheel says.
                and not is_in_prefix(path)
            }

    def _take_module(self, name: str) -> list[str]:
        self.unowned.remove(name)
        return self.unlisted.search(name)

    def _are_modes_kept(self) -> bool:
        """After a `chmod -R`, or on a mount that has no modes, even METADATA is executable."""
        metadata = self.comparison.on_disk(f"{self.distribution.dist_info}/METADATA")
        return not (metadata and metadata.executable)

    def _patched_with_new_modes(self) -> dict[str, Node | None]:
        """The originals of the patched files whose execute bit has changed since."""
        found = {}
        for path, file in self.ledger.files.items():
            now = self.comparison.on_disk(path)
            if now and now.executable != file.ends_executable:
                found[path] = self.comparison.before_patches(path)
        return found

    def _restore_modes(self, originals: dict[str, Node | None]) -> None:
        """Gives each original its earlier mode, and adds files whose mode alone changed."""
        was_executable = self.was_executable or {}
        for path in {*self.changed, *was_executable} - {*self.ledger.files, *self.without_original}:
            now, original = self.comparison.on_disk(path), originals.get(path)
            if now:
                mode = with_execute_bits(now.mode, was_executable.get(path, now.executable))
                if original or mode != now.mode:
                    originals[path] = (original or Node.file(now.read())).with_mode(mode)
            elif original and was_executable.get(path):
                originals[path] = original.with_mode(with_execute_bits(original.mode, True))

    def left_out(self) -> list[Note]:
        """Warnings about possible changes that the patch leaves out. Call `originals` first."""
        distribution, comparison = self.distribution, self.comparison
        edit = f"`patchctl edit {distribution.name}`"
        unreachable = [
            full
            for full in comparison.elsewhere
            if comparison.match_on_disk(full) is Match.DIFFERENT
        ]
        in_metadata = {f"{distribution.dist_info}/{n}" for n in os.listdir(distribution.folder)}
        new_metadata = filter(comparison.on_disk, in_metadata - distribution.record.hashes().keys())
        without_original = map(distribution.locate, self.without_original)
        not_files = set(self.unlisted.not_files).difference(self.ledger.files)

        left_out = LeftOut()
        left_out.add("a patch cannot reach them", unreachable)
        left_out.add(f"their originals are not known; begin with {edit}", without_original)
        left_out.add(_UNOWNED, self.unowned)
        left_out.add(LITTER, self.unlisted.likely_litter)
        left_out.add("a diff holds only files and links", not_files)
        left_out.add("they are new in the dist-info; a `copy` step adds one", new_metadata)
        left_out.add(f"RECORD has no sha256 to tell an edit by; begin with {edit}", self.unhashed)
        notes = left_out.notes()
        if self.was_executable is None and HAS_EXECUTE_BIT:
            notes.append(f"modes were not compared: that needs {edit} before the edits")
        return notes

    def shared(self, edited: Iterable[str]) -> list[str]:
        """The edited files that are links to an installer's cache."""
        hashes, locate = self.comparison.hashes, self.distribution.locate
        return [path for path in edited if path in hashes and is_shared(locate(path))]
