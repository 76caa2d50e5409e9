"""Puts right whatever an earlier run or an uninstall left in a site folder."""

from __future__ import annotations

import os

from patchctl.model import Note
from patchctl.storage import names
from patchctl.storage.transaction.leftovers import sweep
from patchctl.storage.transaction.recovery import roll_back, tidy_up
from patchctl.system import ospath
from patchctl.system.filesystem import is_writable


def repair(site: str) -> list[Note]:
    """Returns notes for the user."""
    notes: list[Note] = []
    if os.path.lexists(ospath.join(site, names.JOURNAL)):
        notes += [f"rolled back an interrupted run in {site}", *roll_back(site)]
    # Backups that a committed run left are harmless, so they can stay in a read-only folder.
    if is_writable(site):
        tidy_up(site)
        notes += sweep(site)
    return notes
