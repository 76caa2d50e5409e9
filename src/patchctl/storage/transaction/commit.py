"""The one way in which patchctl changes an environment: journal, stage, swap, verify, commit."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from patchctl.errors import MachineError
from patchctl.files.fingerprint import DIRECTORY, holds
from patchctl.files.node import Node, fingerprint_of
from patchctl.model import Note
from patchctl.storage import names
from patchctl.storage.journal import SPARE_PREFIX, Item, Journal
from patchctl.storage.transaction import disk, recovery
from patchctl.storage.transaction.recovery import SECOND_NS
from patchctl.system import ospath
from patchctl.system.filesystem import is_writable, sync
from patchctl.system.paths import is_within, parents
from patchctl.system.signals import DeferredSignals
from patchctl.system.writing import replace, require_link_possible
from patchctl.target.bytecode import stale_bytecode
from patchctl.target.distribution import LEDGER


class Change(NamedTuple):
    path: str
    old: Node | None
    new: Node | None
    record: str = ""
    """The RECORD, or conda's record, of the install that the path is part of, if any."""
    phase: int = 0
    """Changes are made in the order of their phases."""


class Transaction:
    """The changes for one site folder.

    `outside` lists the other folders that it may write to, such as an archive's destination.
    """

    def __init__(self, site: str, pycache_prefix: str = "") -> None:
        self.site = site
        self.pycache_prefix = pycache_prefix
        self.links: dict[str, str] = {}
        self.changes: dict[str, Change] = {}
        self.purge: list[str] = []
        self.outside: list[str] = []
        self.journal: Journal | None = None
        self._status = cache(os.lstat)
        self._started_ns = time.time_ns()
        self._swept: list[str] = []

    def require_writable(self) -> None:
        touched = [*self.changes, *self.purge, *stale_bytecode(self.changes)]
        for folder in sorted({self.site, *map(self._lasting_folder, touched)}):
            if not is_writable(folder):
                raise MachineError(
                    f"{folder} is not writable",
                    "Nothing was changed. Apply patches when the image is built, as a user who "
                    "may write there; `patchctl check` needs no such right.",
                )

    def begin(self) -> None:
        recovery.tidy_up(self.site)
        self.journal = self._journal()
        draft = self._named(names.JOURNAL_DRAFT)
        status = os.stat(self.site)
        content = Node.file(self.journal.encode(), status.st_mode & 0o644)
        disk.create(draft, content, (status.st_uid, status.st_gid))
        sync([draft])
        replace(draft, self._named(names.JOURNAL))
        sync([self.site])

    def stage(self) -> None:
        assert self.journal
        written = []
        for item, change in zip(self.journal.items, self.changes.values(), strict=True):
            if change.new and item.gets_file:
                self._require_link_possible(item.path, change.new)
                disk.create(item.spare + ".new", change.new, item.old_access[1:], self._mtime(item))
                written.append(item.spare + ".new")
            if (
                change.old
                and item.had_file
                and disk.keep_copy(item.path, change.old, item.spare + ".old")
            ):
                written.append(item.spare + ".old")
        sync(written)
        sync(os.path.dirname(item.spare) for item in self.journal.items)

    def swap(self) -> None:
        assert self.journal
        for phase in sorted({change.phase for change in self.changes.values()}):
            items = [item for item in self.journal.items if self.changes[item.path].phase == phase]
            self._swap(sorted(items))
        self._swept = list(stale_bytecode(self.changes, self.pycache_prefix, self.links))
        for path in self._swept:
            disk.remove_file(path)
        for path, aside in self.journal.purged:
            disk.move_aside(path, aside)

    def settle(self) -> None:
        folders = [path for path, _, new, *_ in self.changes.values() if new and new.is_folder]
        sync([*map(os.path.dirname, [*self.changes, *self.purge, *self._swept]), *folders])

    def commit(self) -> None:
        """Commits by renaming the journal. `tidy_up` syncs the rename before deleting backups."""
        replace(self._named(names.JOURNAL), self._named(names.JOURNAL_COMMITTED))

    def roll_back(self) -> list[Note]:
        if self.journal and os.path.exists(self._named(names.JOURNAL_COMMITTED)):
            replace(self._named(names.JOURNAL_COMMITTED), self._named(names.JOURNAL))
        return recovery.roll_back(self.site, self.journal)

    def _swap(self, items: list[Item]) -> None:
        is_plain = cache(disk.is_plain_folder)

        def recheck(item: Item, fingerprint: str | None) -> None:
            if not is_plain(os.path.dirname(item.path)):
                raise MachineError(f"{item.path} lies behind a link", "Nothing was changed.")
            if not holds(item.path, fingerprint):
                raise MachineError(
                    f"{item.path} changed while patchctl was at work",
                    "Nothing was changed. Try again.",
                )

        for item in reversed(items):
            if item.old and not (item.had_file and item.gets_file):
                recheck(item, item.old)
                if item.had_file:
                    disk.remove_file(item.path)
                else:
                    disk.remove_folder(item.path)
        is_plain.cache_clear()
        for item in items:
            if new := self.changes[item.path].new:
                recheck(item, item.old if item.had_file and item.gets_file else None)
                if item.gets_file:
                    replace(item.spare + ".new", item.path)
                else:
                    disk.create(item.path, new, item.old_access[1:])

    def _require_link_possible(self, path: str, node: Node) -> None:
        if node.link_target is not None:
            target = ospath.normpath(ospath.join(os.path.dirname(path), node.link_target))
            leads_to_folder = os.path.isdir(target)
            if planned := self.changes.get(target):
                leads_to_folder = fingerprint_of(planned.new) == DIRECTORY
            require_link_possible(path, leads_to_folder)

    def _journal(self) -> Journal:
        token = SPARE_PREFIX + os.urandom(4).hex()
        items = []
        for number, (path, old, new, record, _) in enumerate(self.changes.values()):
            # Temporary files go in the site folder, to keep them out of packages, unless that
            # is on another device: a rename cannot cross devices.
            folder = self._lasting_folder(path, and_after=True)
            if (
                is_within(folder, self.site)
                and self._status(folder).st_dev == self._status(self.site).st_dev
            ):
                folder = self.site
            if old:
                mode, status = old.mode, self._status(path)
            else:
                mode, status = 0, self._status(self._lasting_folder(path))
            access = (mode, status.st_uid, status.st_gid)
            spare = ospath.join(folder, f"{token}-{number}")
            items.append(
                Item(path, fingerprint_of(old), fingerprint_of(new), spare, access, record)
            )
        records = {
            record: self._known_records(record) for record in {i.record for i in items} - {""}
        }
        purged = [
            (path, ospath.join(os.path.dirname(path), f"{token}-cache-{number}"))
            for number, path in enumerate(self.purge)
        ]
        return Journal(
            self.site, items, records, purged, self.outside, self.pycache_prefix, self.links
        )

    def _known_records(self, path: str) -> list[tuple[str, int | None]]:
        versions = [(Node.at(path, follow=True), os.stat(path).st_mtime_ns)]
        if path in self.changes:
            versions.append((self.changes[path].new, self._record_mtime))
        return [
            (node.fingerprint, None if LEDGER.encode() in node.read() else mtime)
            for node, mtime in versions
            if node
        ]

    @property
    def _record_mtime(self) -> int:
        """A past mtime for the new RECORD, so that recovery can tell it from an installer's."""
        return (self._started_ns // SECOND_NS - 2) * SECOND_NS

    def _mtime(self, item: Item) -> int | None:
        if item.path == item.record:
            return self._record_mtime
        # Python reuses bytecode if the source's size and mtime, in whole seconds, are unchanged.
        # patchctl cannot find and remove all bytecode, so move the mtime to a later second.
        if item.path.endswith(".py") and os.path.isfile(item.path):
            next_second = (os.stat(item.path).st_mtime_ns // SECOND_NS + 1) * SECOND_NS
            return max(next_second, time.time_ns())
        return None

    def _lasting_folder(self, path: str, *, and_after: bool = False) -> str:
        """Returns the nearest existing folder above `path`.

        With `and_after`, the folder must also be one that the transaction leaves unchanged.
        """
        for folder in parents(path):
            change = self.changes.get(folder)
            if change is None or (fingerprint_of(change.old) == DIRECTORY and not and_after):
                return folder
        return ospath.root_of(path)

    def _named(self, name: str) -> str:
        return ospath.join(self.site, name)


def transact(
    transactions: Sequence[Transaction], verify: Callable[[], bool]
) -> tuple[bool, list[Note]]:
    """Makes every change, or none. Returns whether they were committed, and any notes."""
    committed = False
    notes: list[Note] = []
    try:
        for method in (Transaction.begin, Transaction.stage, Transaction.swap):
            for transaction in transactions:
                method(transaction)
        if verify():
            for transaction in transactions:
                transaction.settle()
            with DeferredSignals() as signals:
                for transaction in transactions:
                    transaction.commit()
                committed = True
                signals.committed()
    finally:
        # Hold back a second Ctrl-C until the rollback or the clean-up is done.
        with DeferredSignals():
            if committed:
                notes += _tidied_up(transactions)
            else:
                notes += _rolled_back(transactions)
    return committed, notes


def _rolled_back(transactions: Iterable[Transaction]) -> list[Note]:
    notes, failures = [], []
    for transaction in transactions:
        try:
            notes += transaction.roll_back()
        except OSError as error:
            failures.append(f"the run failed, and so did rolling {transaction.site} back: {error}")
    if failures:
        raise MachineError(
            "\n".join(failures),
            "Once the cause is mended, the next `patchctl apply` or `revert` finishes it.",
        )
    return notes


def _tidied_up(transactions: Iterable[Transaction]) -> list[Note]:
    notes: list[Note] = []
    for transaction in transactions:
        try:
            recovery.tidy_up(transaction.site, transaction.journal)
        except OSError as error:
            notes.append(f"the change is made, but the next run has to tidy up after it: {error}")
    return notes
