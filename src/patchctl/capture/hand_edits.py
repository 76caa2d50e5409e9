"""Finds the edits that someone made to an installed package, and the files as they were before."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping

from patchctl.capture.baseline import read_baseline
from patchctl.capture.listings import Listings, file_at
from patchctl.capture.shebang import as_installed
from patchctl.capture.unlisted import Unlisted, unowned_names
from patchctl.errors import MachineError, StateError, UsageError, first_few
from patchctl.files.node import Node, fingerprint_of, with_execute_bits
from patchctl.files.record import can_judge, has_hash, record_hash, sha256_in
from patchctl.model import Alert, Note
from patchctl.sources.cache import cached
from patchctl.sources.wheels import Wheel
from patchctl.storage.ledger import Ledger
from patchctl.system import ospath
from patchctl.system.filesystem import HAS_EXECUTE_BIT
from patchctl.system.paths import is_in_prefix, is_within, parents
from patchctl.target.distribution import Distribution
from patchctl.target.environment import Target
from patchctl.versions import canonical_name

NOT_IN_PATCH = "warning: these are not in the patch"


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
        self.listings = Listings(distribution.site)
        self.hashes = self.listings.hashes(ledger)
        baseline = read_baseline(ledger)
        self.was_executable = baseline.executable if baseline else None
        if baseline:
            self.hashes |= {path: record_hash(each) for path, each in baseline.digests.items()}
        unpatched = [path for path in self.hashes if path not in ledger.files]
        self.changed = [
            path
            for path in unpatched
            if can_judge(self.hashes[path]) and not self._is_original(path)
        ]
        self.unhashed = [
            path
            for path in unpatched
            if not can_judge(self.hashes[path]) and not is_within(path, distribution.dist_info)
        ]
        self.without_original: list[str] = []
        self.unlisted = Unlisted(distribution, self.hashes)
        self.unowned = unowned_names(distribution.site)

    def _file(self, path: str) -> Node | None:
        return file_at(self.distribution.locate(path))

    def _is_original(self, path: str) -> bool:
        node = self._file(path)
        is_recorded = has_hash(node, self.hashes[path])
        return is_recorded or self.listings.is_anothers(self.distribution, path, node)

    def originals(self, get_wheel: Callable[[], Wheel]) -> dict[str, Node | None]:
        """The edited files as they were before the edits, with None for each added path.

        Each original comes from the copy that `patchctl edit` cached, or else from the wheel, and
        must match its recorded hash.
        """
        found: dict[str, Node | None] = {}
        for path in self.changed:
            kept = cached(sha256_in(self.hashes[path]))
            found[path] = Node.at(kept) if kept else None
        if lacking := [path for path in self.changed if found[path] is None]:
            try:
                wheel = get_wheel()
            except MachineError:
                if not all(map(is_in_prefix, lacking)):
                    raise
            else:
                prefix = self.distribution.site.prefix
                for path in lacking:
                    found[path] = as_installed(wheel.files.get(path), self._file(path), prefix)
                self._compare_with(wheel)
        wrong = [path for path in self.changed if not has_hash(found[path], self.hashes[path])]
        # An installer generates entry-point scripts, so the wheel has no originals for them.
        self.without_original = list(filter(is_in_prefix, wrong))
        for path in self.without_original:
            self.changed.remove(path)
            del found[path]
        if wrong := [path for path in wrong if path in found]:
            raise StateError(
                f"the index's wheel does not have the originals of {first_few(wrong)}",
                f"Save your edits, reinstall, and "
                f"begin with `patchctl edit {self.distribution.name}`.",
            )
        self._take_imported_modules(found)
        self._restore_modes(found)
        added = [path for path in self.unlisted.files if path not in self.ledger.files]
        added = [p for p in added if not (is_in_prefix(p) and self.listings.is_listed(p))]
        installed_folders = {above for path in self.hashes for above in parents(path)}
        new_folders = {above for path in added for above in parents(path)} - installed_folders
        return dict.fromkeys([*sorted(new_folders), *added]) | found

    def _compare_with(self, wheel: Wheel) -> None:
        """Uses the wheel to rule out edits to unhashed files, and to learn the original modes."""
        self.unhashed = [
            path
            for path in self.unhashed
            if not (node := wheel.files.get(path))
            or node.fingerprint != fingerprint_of(self._file(path))
        ]
        if self.was_executable is None:
            self.was_executable = {
                path: node.executable
                for path, node in wheel.files.items()
                if path in self.hashes
                and not is_within(path, wheel.dist_info)
                # An installer makes scripts executable, whatever the wheel says.
                and not is_in_prefix(path)
            }

    def _take_imported_modules(self, originals: dict[str, Node | None]) -> None:
        """Counts an unowned top-level module as an added file if the edits add an import of it."""
        pending = [*self.changed, *self.ledger.files, *self.unlisted.files]
        for path in pending:
            if self.unowned and path.endswith((".py", ".pth")):
                patched = self.ledger.files.get(path)
                before = self.ledger.node(patched.before, 0) if patched else originals.get(path)
                names = newly_imported(before, self._file(path))
                taken = [name for name in self.unowned if name.partition(".")[0] in names]
                self.unowned = [name for name in self.unowned if name not in taken]
                pending += self.unlisted.search(taken)

    def _restore_modes(self, originals: dict[str, Node | None]) -> None:
        """Gives each original its earlier mode, and adds files whose mode alone changed."""
        metadata = self._file(f"{self.distribution.dist_info}/METADATA")
        # An executable METADATA means that modes cannot be trusted. After a `chmod -R`, or on a
        # mount that has no modes, every file is executable.
        if metadata and metadata.executable:
            self.was_executable = None
        else:
            for path, file in self.ledger.files.items():
                now = self._file(path)
                if now and now.executable != file.ends_executable:
                    originals[path] = self.ledger.node(file.before, file.before_mode)
        was_executable = self.was_executable or {}
        for path in {*self.changed, *was_executable} - {*self.ledger.files, *self.without_original}:
            now, original = self._file(path), originals.get(path)
            if now:
                mode = with_execute_bits(now.mode, was_executable.get(path, now.executable))
                if original or mode != now.mode:
                    originals[path] = (original or Node.file(now.read())).with_mode(mode)
            elif original and was_executable.get(path):
                originals[path] = original.with_mode(with_execute_bits(original.mode, True))

    def left_out(self) -> list[Note]:
        """Warnings about possible changes that the patch leaves out. Call `originals` first."""
        distribution = self.distribution
        listed = distribution.record.hashes()
        in_metadata = (f"{distribution.dist_info}/{n}" for n in os.listdir(distribution.folder))
        edit = f"`patchctl edit {distribution.name}`"
        kinds: dict[str, Iterable[str]] = {
            "a patch cannot reach them": (
                path
                for path, recorded in self.listings.elsewhere(self.ledger).items()
                if can_judge(recorded) and not has_hash(file_at(path), recorded)
            ),
            f"their originals are not known; begin with {edit}": map(
                distribution.locate, self.without_original
            ),
            "no package owns them, and no edit imports them; a `copy` step adds one": self.unowned,
            "they look like leftovers; a `copy` step adds one": self.unlisted.likely_litter,
            "a diff holds only files and links": set(self.unlisted.not_files).difference(
                self.ledger.files
            ),
            "they are new in the dist-info; a `copy` step adds one": (
                path
                for path in in_metadata
                if path not in listed and os.path.isfile(distribution.locate(path))
            ),
            f"RECORD has no sha256 to tell an edit by; begin with {edit}": self.unhashed,
        }
        notes = listing_notes(NOT_IN_PATCH, kinds)
        if self.was_executable is None and HAS_EXECUTE_BIT:
            notes.append(f"modes were not compared: that needs {edit} before the edits")
        return notes

    def shared(self, edited: Iterable[str]) -> list[str]:
        """The edited files that are links to an installer's cache."""
        locate = self.distribution.locate
        return [path for path in edited if path in self.hashes and is_shared(locate(path))]


def listing_notes(heading: str, by_reason: Mapping[str, Iterable[str]]) -> list[Note]:
    return [
        Alert("\n  ".join([f"{heading}, since {why}:", *paths]))
        for why, found in by_reason.items()
        if (paths := sorted(set(found)))
    ]


def is_shared(path: str) -> bool:
    """Whether the file may be a link into an installer's cache.

    uv and conda install files as hard links, and uv also as absolute symbolic links.
    """
    if ospath.islink(path):
        return ospath.isabs(ospath.readlink(path)) and os.path.isfile(path)
    return os.path.isfile(path) and os.stat(path).st_nlink > 1


def newly_imported(before: Node | None, now: Node | None) -> set[str]:
    return _imported(now) - _imported(before)


def _imported(node: Node | None) -> set[str]:
    """The top-level names that are imported, by a statement or by `import_module("name")`."""
    text = node.read().decode(errors="replace") if node else ""
    found = re.findall(
        r"""(?m)(?:^|[;:])[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([^#;\n]+))"""
        r"""|(?:import_module|__import__)\(\s*["'](\w+)""",
        text,
    )
    names = (name for groups in found for name in "".join(groups).split(","))
    return {re.split(r"\W", name.strip())[0] for name in names} - {""}
