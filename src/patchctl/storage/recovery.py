"""Ends a transaction, whether it is this process's or one that a crash left. Safe to repeat."""

from __future__ import annotations

import os
from contextlib import suppress

from patchctl.errors import MachineError
from patchctl.files.node import Node
from patchctl.files.paths import BYTECODE_FOLDER
from patchctl.files.signature import DIRECTORY, holds
from patchctl.storage import disk, names
from patchctl.storage.bytecode import stale_bytecode
from patchctl.storage.journal import SPARE_PREFIX, WAY_OUT, Item, Journal
from patchctl.storage.sealed import Damaged
from patchctl.target.distribution import LEDGER, UNDO, Site

SECOND_NS = 10**9


def require_no_journal(site: str) -> None:
    if os.path.lexists(os.path.join(site, names.JOURNAL)):
        raise MachineError(
            f"an earlier run was interrupted in {site}, which may be half patched",
            "Run `patchctl apply` or `patchctl revert --all`, which first roll that run back.",
        )


def recover(site: str) -> list[str]:
    """Puts right whatever an earlier run left. Returns notes for the user."""
    was_interrupted = os.path.lexists(os.path.join(site, names.JOURNAL))
    notes = roll_back(site) if was_interrupted else []
    # What is left after a commit does no harm, so a read-only tree may keep it.
    if os.access(site, os.W_OK):
        tidy_up(site)
    return [f"rolled back an interrupted run in {site}"] * was_interrupted + notes


def set_aside(site: str) -> list[str]:
    """The way out of a damaged journal. Nothing is restored, and nothing is lost."""
    from patchctl.storage.rescue import rescue

    prefixes = (SPARE_PREFIX, names.JOURNAL)
    paths = [os.path.join(site, name) for name in os.listdir(site) if name.startswith(prefixes)]
    copies = rescue(paths)
    # The bytecode of files that were swapped may still be there, and there is no list of them.
    for distribution in (each for found in Site(site).distributions.values() for each in found):
        if os.path.exists(f"{distribution.folder}/{LEDGER}"):
            sources = map(distribution.locate, distribution.record.hashes())
            for path in list(stale_bytecode(sources)):
                disk.remove_file(path)
    for path in sorted(paths, reverse=True):
        disk.remove_file(path)
    return [f"saved the damaged journal and its files in {os.path.dirname(copies[paths[0]])}"]


def tidy_up(site: str, journal: Journal | None = None) -> None:
    """Removes what a committed transaction leaves, or one that never got to begin."""
    disk.remove_file(os.path.join(site, names.JOURNAL_DRAFT))
    if journal := journal or Journal.read(site, names.JOURNAL_COMMITTED):
        for path, aside in journal.purged:
            if disk.is_plain_folder(os.path.dirname(path)):
                disk.remove_tree(aside if os.path.lexists(aside) else path)
        _finish(journal, names.JOURNAL_COMMITTED, [])


def roll_back(site: str, journal: Journal | None = None) -> list[str]:
    disk.remove_file(os.path.join(site, names.JOURNAL_DRAFT))
    if not os.path.lexists(os.path.join(site, names.JOURNAL)):
        return []
    journal = journal or Journal.read(site, names.JOURNAL)
    assert journal
    reinstalled = {path for path, known in journal.records.items() if not _is_known(path, known)}
    notes = [
        f"left {os.path.dirname(path)} alone, as it was reinstalled since" for path in reinstalled
    ]
    if reinstalled:
        _remove_leftovers(site, [item for item in journal.items if item.record in reinstalled])
    items = sorted(item for item in journal.items if item.record not in reinstalled)

    for item in reversed(items):
        if item.new and not (item.had_file and item.gets_file):
            _take_back(item)
    for item in items:
        if item.old == DIRECTORY:
            _remake_folder(item)
    # RECORD goes back last, since it says whether all this is still ours to touch.
    for item in sorted(items, key=lambda item: item.path == item.record):
        if item.had_file:
            notes += _put_back(item)
    swept = list(stale_bytecode((item.path for item in items), journal.pycache_prefix))
    for path in swept:
        disk.remove_file(path)
    for path, aside in journal.purged:
        if os.path.lexists(aside) and disk.is_plain_folder(os.path.dirname(path)):
            # What a check built there in the meantime was built from the patched code.
            disk.remove_tree(path)
            os.replace(aside, path)
    _finish(journal, names.JOURNAL, [*swept, *(item.path for item in journal.items)])
    return notes


def _finish(journal: Journal, name: str, changed: list[str]) -> None:
    spares = [item.spare + suffix for item in journal.items for suffix in (".new", ".old")]
    for path in spares:
        disk.remove_file(path)
    disk.sync(map(os.path.dirname, [*changed, *spares, *(path for path, _ in journal.purged)]))
    os.unlink(os.path.join(journal.site, name))


def _is_known(record: str, known: list[tuple[str, int | None]]) -> bool:
    for signature, mtime in known:
        # An image layer keeps only whole seconds.
        if holds(record, signature) and (
            mtime is None or os.stat(record).st_mtime_ns in (mtime, mtime - mtime % SECOND_NS)
        ):
            return True
    return False


def _remove_leftovers(site: str, items: list[Item]) -> None:
    """Removes our own files that the installer did not know of, and so left behind."""
    listed = Site(site).owners
    for item in sorted(items, reverse=True):
        dist_info = os.path.dirname(item.record)
        is_ours = item.old is None or os.path.basename(item.path) in (LEDGER, UNDO)
        if is_ours and item.path.removeprefix(site + "/") not in listed:
            _take_back(item)
            if os.path.dirname(item.path) == dist_info:
                disk.remove_file(item.path)
                with suppress(OSError):
                    os.rmdir(dist_info)


def _take_back(item: Item) -> None:
    """Removes what the transaction made, unless someone has put something of their own there."""
    if not item.new or not disk.is_plain_folder(os.path.dirname(item.path)):
        return
    if not holds(item.path, item.new):
        return
    if item.gets_file:
        os.unlink(item.path)
    elif set(os.listdir(item.path)) <= {BYTECODE_FOLDER}:
        disk.remove_folder(item.path)


def _remake_folder(item: Item) -> None:
    mode, user, group = item.old_access
    if disk.is_plain_folder(os.path.dirname(item.path)):
        make = disk.set_access if holds(item.path, DIRECTORY) else disk.create
        make(item.path, Node.folder(mode), (user, group))


def _put_back(item: Item) -> list[str]:
    backup = item.spare + ".old"
    if not holds(backup, item.old):
        # It was not made yet, or has been put back. Either way the swap is not in effect.
        if item.old != item.new and holds(item.path, item.new):
            raise Damaged(f"the old contents of {item.path} are gone from {backup}", WAY_OUT)
        return []
    # Someone else's edit of a file that was never swapped stays where it is.
    if os.path.lexists(item.spare + ".new") and os.path.lexists(item.path):
        return []
    if not disk.is_plain_folder(os.path.dirname(item.path)):
        raise Damaged(f"{item.path} cannot be put back: its folder is gone, or is a link", WAY_OUT)
    notes = []
    if not any(holds(item.path, known) for known in (None, item.new, item.old)):
        from patchctl.storage.rescue import rescue

        notes.append(f"saved your edit of {item.path} as {rescue([item.path])[item.path]}")
    os.replace(backup, item.path)
    return notes
