"""Holds a ledger against the files. States come from hashes, never from a stored flag alone."""

import os
from typing import TYPE_CHECKING, NamedTuple

from patchctl.files.node import Node
from patchctl.files.signature import holds
from patchctl.storage.ledger import Entry, Ledger

if TYPE_CHECKING:
    from patchctl.model import State

FILES_TO_NAME = 5


class Outcome(NamedTuple):
    state: "State"
    detail: str = ""
    key: str = ""
    """The manifest's key that it is about."""
    partial: bool = False

    @property
    def blocks(self) -> bool:
        return self.state in ("drifted", "conflict", "failed", "uncovered", "missing")


def named(paths: list[str]) -> str:
    more = f" and {len(paths) - FILES_TO_NAME} more" * (len(paths) > FILES_TO_NAME)
    return ", ".join(paths[:FILES_TO_NAME]) + more


class Condition:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.drifted: set[str] = set()
        self.reset: set[str] = set()
        """Patched files that are as they were before, as after `pip install --ignore-installed`."""
        for path, file in ledger.files.items():
            full = ledger.distribution.locate(path)
            if file.is_folder:
                continue
            if not holds(full, file.after):
                (self.reset if holds(full, file.before) else self.drifted).add(path)
            elif file.changes_execute_bit and (os.stat(full).st_mode ^ file.after_mode) & 0o100:
                self.reset.add(path)

    def outcome(self, id: str, revision: str) -> Outcome:
        entry = self.ledger.entries.get(id)
        if entry is None:
            return Outcome("pending", "not applied")
        if drifted := sorted(self.drifted.intersection(entry.touched)):
            return Outcome("drifted", f"changed since it was patched: {named(drifted)}")
        if entry.revision != revision:
            return Outcome("outdated", "an earlier revision is applied")
        if reset := sorted(self.reset.intersection(entry.touched)):
            return Outcome("pending", f"no longer patched: {named(reset)}")
        if stale := self._stale_witnesses(entry):
            return Outcome("pending", f"changed since its checks ran: {named(stale)}")
        return Outcome(entry.state)

    def _stale_witnesses(self, entry: Entry) -> list[str]:
        locate = self.ledger.distribution.locate
        return [path for path, was in entry.witnesses.items() if not holds(locate(path), was)]

    def originals(self) -> dict[str, Node | None]:
        """The patched paths as they were before any patch."""
        found = {}
        for path, file in self.ledger.files.items():
            mode = file.before_mode
            full = self.ledger.distribution.locate(path)
            if mode == file.after_mode and os.path.isfile(full) and not os.path.islink(full):
                mode = os.stat(full).st_mode & 0o7777
            found[path] = self.ledger.node(file.before, mode)
        return found
