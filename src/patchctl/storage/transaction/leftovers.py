"""Removes the dist-info folders in which an uninstall left only patchctl's files.

conda leaves such a folder if its record does not list those files. pip, uv and
`importlib.metadata` then mistake the folder for a broken install.
"""

from __future__ import annotations

import os
from contextlib import suppress

from patchctl.errors import MachineError
from patchctl.files.fingerprint import holds
from patchctl.files.node import Node
from patchctl.model import Note
from patchctl.storage.ledger import Ledger
from patchctl.storage.transaction import disk
from patchctl.storage.transaction.commit import Change, Transaction, transact
from patchctl.system.paths import BYTECODE_FOLDER, PREFIX, is_in_prefix, parents
from patchctl.target.distribution import LEDGER, UNDO, Distribution, Site


def sweep(folder: str) -> list[Note]:
    """Removes the leftover dist-infos, and the files that their patches added. Returns notes."""
    site = Site(folder)
    transaction = Transaction(folder)
    notes: list[Note] = []
    for leftover in filter(_is_leftover, site):
        paths = _removable(leftover)
        if leftover.dist_info in paths:
            for full in map(leftover.locate, paths):
                transaction.changes[full] = Change(full, Node.at(full), None)
            if any(map(is_in_prefix, paths)):
                transaction.outside.append(site.prefix)
            notes.append(f"removed {leftover.folder}, which an uninstall had left behind")
    if not notes:
        return []
    try:
        transaction.require_writable()
    except MachineError as error:
        return [f"what an uninstall left behind has to stay: {error.message}"]
    return notes + transact([transaction], lambda: True)[1]


def _is_leftover(distribution: Distribution) -> bool:
    return not distribution.has_metadata and os.path.isfile(f"{distribution.folder}/{LEDGER}")


def _removable(leftover: Distribution) -> set[str]:
    """Returns the uninstalled distribution's paths that are safe to remove.

    These are the files that patchctl added, if they are unchanged and no other package lists them,
    and the folders that removing them would leave empty.
    """
    from patchctl.target.conda import listed_by_conda

    added = {}
    # If the ledger cannot be read, only the ledger and undo file are known to be patchctl's.
    with suppress(MachineError):
        added = Ledger.read(leftover).added()
    found = {path for path, after in added.items() if holds(leftover.locate(path), after)}
    # Keep files that an installed package lists. A newer release may ship what a patch had added.
    if found:
        for distribution in leftover.site:
            with suppress(OSError):
                found -= distribution.record.hashes(with_prefix=True).keys()
    found |= {f"{leftover.dist_info}/{name}" for name in (LEDGER, UNDO)}
    taken = listed_by_conda(leftover.site, list(map(leftover.locate, found)))
    found = {
        path
        for path in found
        if (full := leftover.locate(path)) not in taken
        and os.path.lexists(full)
        and disk.is_plain_folder(os.path.dirname(full))
    }
    for folder in sorted({up for path in found for up in parents(path)} - {PREFIX}, reverse=True):
        names = set(os.listdir(leftover.locate(folder))) - {BYTECODE_FOLDER}
        if all(f"{folder}/{name}" in found for name in names):
            found.add(folder)
    return found
