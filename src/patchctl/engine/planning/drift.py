"""Compares a ledger with the files. States come from hashes, never from a stored flag alone."""

import os
from collections.abc import Set
from typing import NamedTuple

from patchctl.engine.planning.outcome import Outcome
from patchctl.errors import first_few
from patchctl.files.fingerprint import holds
from patchctl.files.node import Node
from patchctl.storage.ledger import Ledger
from patchctl.system import ospath
from patchctl.system.filesystem import execute_bit_is, mode_of

UNPROVED = Outcome("pending", "an earlier patchctl took it for present, with no proof")


class OnDisk(NamedTuple):
    """A distribution as it is on disk."""

    ledger: Ledger
    drifted: Set[str]
    """Patched files that someone has changed."""
    reset: Set[str]
    """Patched files that are back to their originals, as after `pip install --ignore-installed`."""

    def outcome(self, id: str, revision: str) -> Outcome:
        entry = self.ledger.entries.get(id)
        if entry is None:
            return Outcome("pending", "not applied")
        if drifted := sorted(self.drifted & entry.touched.keys()):
            return Outcome("drifted", f"changed since it was patched: {first_few(drifted)}")
        if entry.revision != revision:
            return Outcome("outdated", "an earlier revision is applied")
        if reset := sorted(self.reset & entry.touched.keys()):
            return Outcome("pending", f"no longer patched: {first_few(reset)}")
        locate = self.ledger.distribution.locate
        if stale := [path for path, was in entry.witnesses.items() if not holds(locate(path), was)]:
            return Outcome("pending", f"changed since its checks ran: {first_few(stale)}")
        if entry.lacks_proof:
            return UNPROVED
        return Outcome(entry.state)

    def originals(self) -> dict[str, Node | None]:
        """The patched paths as they were before any patch."""
        found = {}
        for path, file in self.ledger.files.items():
            mode = file.before_mode
            full = self.ledger.distribution.locate(path)
            if mode == file.after_mode and os.path.isfile(full) and not ospath.islink(full):
                mode = mode_of(os.stat(full))
            found[path] = self.ledger.node(file.before, mode)
        return found


def compare(ledger: Ledger) -> OnDisk:
    drifted: set[str] = set()
    reset: set[str] = set()
    for path, file in ledger.files.items():
        full = ledger.distribution.locate(path)
        if file.is_folder:
            continue
        if holds(full, file.after):
            if file.changes_execute_bit and not execute_bit_is(full, file.ends_executable):
                reset.add(path)
        elif holds(full, file.before):
            reset.add(path)
        else:
            drifted.add(path)
    return OnDisk(ledger, drifted, reset)
