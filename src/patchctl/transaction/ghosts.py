"""Removes ghosts: dist-info folders in which an uninstall left only patchctl's files.

conda leaves a ghost if its record does not list those files. pip, uv and `importlib.metadata` then
mistake the folder for a broken install.
"""

from __future__ import annotations

import os
from contextlib import suppress

from patchctl.errors import MachineError
from patchctl.files.fingerprint import holds
from patchctl.files.node import Node
from patchctl.storage.ledger import Ledger
from patchctl.system.paths import BYTECODE_FOLDER, PREFIX, is_in_prefix, parents
from patchctl.target.conda import listed_by_conda
from patchctl.target.distribution import LEDGER, UNDO, Distribution, Site
from patchctl.transaction import disk
from patchctl.transaction.commit import Change, Transaction, transact


def sweep(folder: str) -> list[str]:
    """Removes a site folder's ghosts and the files that their patches added. Returns notes."""
    site = Site(folder)
    transaction = Transaction(folder)
    notes = []
    for ghost in filter(_may_be_ghost, site):
        paths = _leftovers(ghost)
        if ghost.dist_info in paths:
            for full in map(ghost.locate, paths):
                transaction.changes[full] = Change(full, Node.at(full), None)
            transaction.outside += [site.prefix] if any(map(is_in_prefix, paths)) else []
            notes.append(f"removed {ghost.folder}, which an uninstall had left behind")
    if not notes:
        return []
    try:
        transaction.require_writable()
    except MachineError as error:
        return [f"what an uninstall left behind has to stay: {error.message}"]
    return notes + transact([transaction], lambda: True)[1]


def _may_be_ghost(distribution: Distribution) -> bool:
    return not distribution.has_metadata and os.path.isfile(f"{distribution.folder}/{LEDGER}")


def _leftovers(ghost: Distribution) -> set[str]:
    """Returns the ghost's paths that are safe to remove.

    These are the files that patchctl added, if they are unchanged and no other package lists them,
    and the folders that removing them would leave empty.
    """
    added = {}
    # If the ledger cannot be read, only the ledger and undo file are known to be patchctl's.
    with suppress(MachineError):
        added = Ledger.read(ghost).added()
    found = {path for path, after in added.items() if holds(ghost.locate(path), after)}
    # The next release may well ship the very file that a patch had added.
    for distribution in ghost.site if found else ():
        with suppress(OSError):
            found -= distribution.record.hashes(with_prefix=True).keys()
    found |= {f"{ghost.dist_info}/{name}" for name in (LEDGER, UNDO)}
    taken = listed_by_conda(ghost.site, list(map(ghost.locate, found)))
    found = {
        path
        for path in found
        if (full := ghost.locate(path)) not in taken
        and os.path.lexists(full)
        and disk.is_plain_folder(os.path.dirname(full))
    }
    for folder in sorted({up for path in found for up in parents(path)} - {PREFIX}, reverse=True):
        names = set(os.listdir(ghost.locate(folder))) - {BYTECODE_FOLDER}
        if all(f"{folder}/{name}" in found for name in names):
            found.add(folder)
    return found
