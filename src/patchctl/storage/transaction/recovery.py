"""Rolls back or cleans up after a transaction, including a crashed one. Safe to repeat."""

from __future__ import annotations

import os
from contextlib import suppress

from patchctl.errors import MachineError
from patchctl.files.fingerprint import DIRECTORY, holds
from patchctl.files.node import Node
from patchctl.files.record import Record
from patchctl.model import Alert, Note
from patchctl.storage import names
from patchctl.storage.checksummed import Damaged
from patchctl.storage.journal import SPARE_PREFIX, WAY_OUT, Item, Journal
from patchctl.storage.transaction import disk
from patchctl.system import ospath
from patchctl.system.filesystem import mode_of, sync
from patchctl.system.paths import BYTECODE_FOLDER
from patchctl.system.writing import replace, unlink
from patchctl.target.bytecode import bytecode_folders, stale_bytecode
from patchctl.target.distribution import LEDGER, UNDO, Site

SECOND_NS = 10**9


def require_no_journal(site: str) -> None:
    if os.path.lexists(ospath.join(site, names.JOURNAL)):
        raise MachineError(
            f"an earlier run was interrupted in {site}, which may be half patched",
            "Run `patchctl apply` or `patchctl revert --all`, which first roll that run back.",
        )


def set_aside(site: str) -> list[Note]:
    """Moves a damaged journal and its backups to the rescue folder, without rolling back."""
    from patchctl.storage.transaction.rescue import rescue

    prefixes = (SPARE_PREFIX, names.JOURNAL)
    paths = [ospath.join(site, name) for name in os.listdir(site) if name.startswith(prefixes)]
    copies = rescue(paths)
    # Without the journal it is not known which files were replaced, so remove all bytecode.
    for path in list(stale_bytecode(f"{site}/{name}" for name in Site(site).owners)):
        disk.remove_file(path)
    for path in sorted(paths, reverse=True):
        disk.remove_file(path)
    return [
        Alert(
            f"saved the damaged journal and its files in {os.path.dirname(copies[paths[0]])}\n"
            "that run was not rolled back: reinstall the packages that it was patching to be sure "
            "that nothing of it is left"
        )
    ]


def tidy_up(site: str, journal: Journal | None = None) -> None:
    """Removes the backups of a committed transaction, or the draft journal of an unbegun one."""
    disk.remove_file(ospath.join(site, names.JOURNAL_DRAFT))
    if journal := journal or Journal.read(site, names.JOURNAL_COMMITTED):
        # Make the commit durable first. If a power cut undid it, the backups would be needed.
        sync([site])
        for _, aside in journal.purged:
            if disk.is_plain_folder(os.path.dirname(aside)):
                disk.remove_tree(aside)
        _finish(journal, names.JOURNAL_COMMITTED, [])


def roll_back(site: str, journal: Journal | None = None) -> list[Note]:
    disk.remove_file(ospath.join(site, names.JOURNAL_DRAFT))
    if not os.path.lexists(ospath.join(site, names.JOURNAL)):
        return []
    journal = journal or Journal.read(site, names.JOURNAL)
    assert journal
    reinstalled = {path for path, known in journal.records.items() if not _is_known(path, known)}
    notes: list[Note] = [
        f"left {os.path.dirname(path)} alone, as it was reinstalled since" for path in reinstalled
    ]
    items = sorted(item for item in journal.items if item.record not in reinstalled)
    for item in items:
        _require_old_contents(item)
    # If another site failed to commit, this journal was just renamed back. Make that durable.
    sync([site])
    for record in reinstalled:
        _remove_leftovers(site, [item for item in journal.items if item.record == record])
    notes += _restore_files(items)
    swept = _restore_caches(journal, [item.path for item in items])
    _finish(journal, names.JOURNAL, [*swept, *(os.path.dirname(i.path) for i in journal.items)])
    # Make the journal's removal durable. If it came back after a power cut, `check` would fail.
    sync([site])
    return notes


def _restore_files(items: list[Item]) -> list[Note]:
    """Undoes the swap of the sorted items. Returns notes."""
    notes = []
    for item in reversed(items):
        if not (item.had_file and item.gets_file):
            _remove_if_holding(item.path, item.new)
    folders = [item for item in items if item.old == DIRECTORY]
    for item in folders:
        _remake_folder(item)
    sync(path for item in folders for path in (os.path.dirname(item.path), item.path))
    # Restore RECORD last: a repeated rollback uses it to tell whether there was a reinstall.
    for item in sorted(items, key=lambda item: item.path == item.record):
        if item.had_file:
            notes += _put_back(item)
    return notes


def _restore_caches(journal: Journal, paths: list[str]) -> list[str]:
    """Removes the bytecode of `paths`, and puts purged caches back. Returns the folders to sync."""
    for path in list(stale_bytecode(paths, journal.pycache_prefix, journal.links)):
        disk.remove_file(path)
    for path, aside in journal.purged:
        _put_back_cache(path, aside)
    # Sync every bytecode folder. An earlier rollback may have deleted from one, then crashed.
    return [
        each
        for path in paths
        for each in bytecode_folders(path, journal.pycache_prefix, journal.links)
    ]


def _finish(journal: Journal, name: str, changed_folders: list[str]) -> None:
    spares = [item.spare + suffix for item in journal.items for suffix in (".new", ".old")]
    for path in spares:
        disk.remove_file(path)
    removed = [*spares, *(aside for _, aside in journal.purged)]
    sync([*changed_folders, *map(os.path.dirname, removed)])
    unlink(ospath.join(journal.site, name))


def _is_known(record: str, known: list[tuple[str, int | None]]) -> bool:
    for fingerprint, mtime in known:
        # Container images round mtimes down to whole seconds, so accept that too.
        if holds(record, fingerprint) and (
            mtime is None or os.stat(record).st_mtime_ns in (mtime, mtime - mtime % SECOND_NS)
        ):
            return True
    return False


def _remove_leftovers(site: str, items: list[Item]) -> None:
    """Removes the interrupted run's files that a later reinstall left behind.

    The installer missed them because RECORD did not list them at the time of the crash.
    """
    listed, listed_before = Site(site).owners, _listed_before(items)
    dist_info = os.path.dirname(items[0].record)
    for item in sorted(items, reverse=True):
        name = item.path.removeprefix(site + "/")
        is_state = item.path in (f"{dist_info}/{LEDGER}", f"{dist_info}/{UNDO}")
        is_users_own = item.had_file and not is_state and name not in listed_before
        if name not in listed and not is_users_own:
            _remove_if_holding(item.path, item.new)
            _remove_if_holding(item.path, item.old)
    with suppress(OSError):
        os.rmdir(dist_info)


def _listed_before(items: list[Item]) -> dict[str, str]:
    """The files that RECORD listed before the run. Empty if the run had not yet backed it up."""
    for item in items:
        if item.path == item.record and holds(item.spare + ".old", item.old):
            with open(item.spare + ".old", "rb") as file:
                return Record.parse(file.read()).hashes()
    return {}


def _remove_if_holding(path: str, fingerprint: str | None) -> None:
    """Removes the path only if it still has this fingerprint, and so is not someone else's."""
    if fingerprint and disk.is_plain_folder(os.path.dirname(path)) and holds(path, fingerprint):
        if fingerprint != DIRECTORY:
            unlink(path)
        elif set(os.listdir(path)) <= {BYTECODE_FOLDER}:
            disk.remove_folder(path)


def _require_old_contents(item: Item) -> None:
    """Raises `Damaged` if a replaced file's backup is gone.

    Call this before restoring anything, because a partial rollback would lose the ledger.
    """
    backup = item.spare + ".old"
    is_swapped = item.had_file and holds(item.path, item.new) and not holds(item.path, item.old)
    if is_swapped and not holds(backup, item.old):
        raise Damaged(f"the old contents of {item.path} are gone from {backup}", WAY_OUT)


def _remake_folder(item: Item) -> None:
    mode, user, group = item.old_access
    if not disk.is_plain_folder(os.path.dirname(item.path)):
        return
    if holds(item.path, DIRECTORY):
        disk.set_access(item.path, Node.folder(mode), (user, group))
    else:
        disk.create(item.path, Node.folder(mode), (user, group))


def _put_back(item: Item) -> list[Note]:
    backup = item.spare + ".old"
    # Do not restore an unchanged file, since a copied backup may lack the original mode and mtime.
    is_old = holds(item.path, item.old) and (mode_of(os.lstat(item.path)) == item.old_access[0])
    if is_old or not holds(backup, item.old):
        return []
    # If the `.new` file still exists, the path was never replaced. Leave it, with any user edits.
    if os.path.lexists(item.spare + ".new") and os.path.lexists(item.path):
        return []
    if not disk.is_plain_folder(os.path.dirname(item.path)):
        raise Damaged(f"{item.path} cannot be put back: its folder is gone, or is a link", WAY_OUT)
    notes: list[Note] = []
    if not any(holds(item.path, known) for known in (None, item.new, item.old)):
        from patchctl.storage.transaction.rescue import rescue

        notes.append(Alert(f"saved your edit of {item.path} as {rescue([item.path])[item.path]}"))
    replace(backup, item.path)
    return notes


def _put_back_cache(path: str, aside: str) -> None:
    if disk.is_plain_folder(os.path.dirname(path)):
        disk.remove_tree(aside + ".new")
        if os.path.lexists(aside):
            # A check may have rebuilt this bytecode or purged folder from the patched code.
            disk.remove_tree(path)
            replace(aside, path)
