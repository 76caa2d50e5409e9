"""Turns a planned tree into changes to the package's files, its ledger and its RECORD."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from patchctl.engine.planning.layer import Layer
from patchctl.files.fingerprint import holds
from patchctl.files.node import Node, fingerprint_of, same
from patchctl.files.record import Record
from patchctl.files.tree import Edits, Tree, combined
from patchctl.storage.ledger import Entry, Ledger, Patched
from patchctl.storage.transaction.commit import Change
from patchctl.system.filesystem import kept_mode
from patchctl.system.paths import is_outside
from patchctl.target.distribution import BOOKKEEPING, LEDGER, UNDO, Distribution

PRIVATE_MODE = 0o600


def file_changes(distribution: Distribution, tree: Tree) -> dict[str, Change]:
    for path in sorted(tree.overlay, reverse=True):
        node, on_disk = tree.overlay[path], tree.on_disk(path)
        if node is None and on_disk and on_disk.is_folder and tree.children(path):
            # Keep a folder that a patch made, if someone has put other files in it.
            tree.overlay[path] = on_disk
    for folder in {os.path.dirname(path) for path, node in tree.overlay.items() if node}:
        tree.make_folder(folder)
    return {
        path: change_of(distribution, path, tree.on_disk(path), node)
        for path, node in tree.overlay.items()
        if not same(node and node.with_mode(kept_mode(node.mode)), tree.on_disk(path))
    }


def change_of(distribution: Distribution, path: str, old: Node | None, new: Node | None) -> Change:
    record = ""
    if distribution.is_in_site(path):
        record = f"{distribution.folder}/RECORD"
    return Change(distribution.locate(path), old, new, record)


def new_ledger(
    distribution: Distribution, tree: Tree, layers: Sequence[Layer]
) -> tuple[Ledger, Edits]:
    edits = combined(layer.edits for layer in layers)
    ledger = Ledger(distribution)
    for path, (before, after) in sorted(edits.items()):
        modes = [node.mode if node else 0 for node in (before, after)]
        ledger.files[path] = Patched(
            fingerprint_of(before), modes[0], fingerprint_of(after), modes[1]
        )
    for layer in layers:
        patch = layer.patch
        ledger.outside += filter(None, (part.action.outside for part in layer.steps))
        ledger.entries[patch.id] = Entry(
            patch.id,
            patch.revision,
            layer.state,
            patch.behaviour,
            {name: (node.fingerprint, node.plain_mode) for name, node in patch.payloads.items()},
            {
                path: (fingerprint_of(before), fingerprint_of(after))
                for path, (before, after) in sorted(layer.edits.items())
            },
            dict(layer.inputs),
            {
                path: fingerprint_of(tree.resolve(path) or tree.get(path))
                for path in sorted(layer.looked_at - edits.keys())
            },
            layer.proof,
        )
    return ledger, edits


def bookkeeping_changes(
    ledger: Ledger, edits: Edits, layers: Sequence[Layer], installed: Record
) -> list[Change]:
    """Returns the changes to RECORD, the undo file and the ledger.

    `installed` is RECORD as the installer wrote it. With no layers, that RECORD is restored and the
    other two files are removed.
    """
    distribution = ledger.distribution
    record_path, undo_path, ledger_path = paths = distribution.bookkeeping
    current = Node.at(distribution.locate(record_path), follow=True)
    assert current
    mode = current.mode & 0o664

    files: dict[str, Node | None] = dict.fromkeys(paths)
    record = installed
    if layers:
        originals = {path: before for path, (before, _) in sorted(edits.items()) if before}
        payloads = [node for layer in layers for node in layer.patch.payloads.values()]
        undo_mode = mode & _strictest_mode(originals)
        files[undo_path] = ledger.pack([*originals.values(), *payloads], undo_mode)
        listed = _record_changes(distribution, edits)
        listed[undo_path] = files[undo_path]
        ledger.rows = installed.rows_of([*sorted(listed), ledger_path])
        listed[ledger_path] = files[ledger_path] = Node.file(ledger.encode(), mode)
        record = installed.edited(listed)
    files[record_path] = Node.file(record.encode(), current.mode)

    # RECORD is written before the ledger and undo file are added, and after they are removed. An
    # uninstall in between then leaves neither file behind.
    changes = []
    for phase, (path, node) in enumerate(files.items(), -len(files)):
        full = distribution.locate(path)
        if not holds(full, fingerprint_of(node)):
            change = change_of(distribution, path, Node.at(full), node)
            changes.append(change._replace(phase=phase if layers else -phase))
    return changes


def _strictest_mode(originals: Mapping[str, Node]) -> int:
    """The undo file holds the originals, so its mode must be as strict as each of theirs."""
    mode = 0o777
    for path, original in originals.items():
        if original.is_file and is_outside(path):
            return PRIVATE_MODE
        if original.is_file:
            mode &= original.mode | PRIVATE_MODE
    return mode


def _record_changes(distribution: Distribution, edits: Edits) -> dict[str, Node | None]:
    """The edited paths that RECORD covers, each with its file, or None if it is to have no row."""
    listed: dict[str, Node | None] = dict.fromkeys(filter(distribution.is_in_site, edits))
    for path in listed:
        _, after = edits[path]
        if after and not after.is_folder:
            listed[path] = after
    return listed


def conda_change(ledger: Ledger) -> Change | None:
    """Returns the change that makes conda's record list the files that patchctl adds, or None."""
    from patchctl.target.conda import conda_record

    distribution = ledger.distribution
    record = conda_record(distribution)
    if record is None:
        return None
    state = [f"{distribution.dist_info}/{name}" for name in (UNDO, LEDGER) if ledger.entries]
    added = {distribution.locate(path) for path in (*state, *ledger.added())}
    data, old = record.listing(added), Node.at(record.path)
    if old is None or data == record.text.encode():
        return None
    # Like RECORD, conda's record must list our files whenever they exist, so it is written first
    # when patches remain and last when none do. A rollback skips a change whose `record` file is
    # gone or replaced. This change names its own file, so a rollback never undoes conda's removal.
    phase = len(BOOKKEEPING) + 1
    new = Node.file(data, os.stat(record.path).st_mode & 0o777)
    return Change(record.path, old, new, record.path, -phase if ledger.entries else phase)
