"""Asks whether Python would really run the files that a ledger records."""

from __future__ import annotations

from collections.abc import Container, Mapping

from patchctl.files.fingerprint import DIRECTORY
from patchctl.files.node import fingerprint_of
from patchctl.storage.ledger import Entry, Ledger
from patchctl.storage.transaction.commit import Change
from patchctl.target.bytecode import bytecode_of
from patchctl.target.interpreter import Interpreter
from patchctl.target.shadows import shadows


def shadowed_patches(
    interpreter: Interpreter, ledger: Ledger, changes: Mapping[str, Change]
) -> dict[str, str]:
    """Maps the id of each patch that is shadowed once `changes` are made to the reason."""
    entries = ledger.entries.values()
    patched = {path for entry in entries for path in patched_files(entry)}
    read = {path for entry in entries for path in read_files(entry)}
    planned = {path: fingerprint_of(change.new) for path, change in changes.items()}
    found = shadows(interpreter, ledger.distribution, patched, read, planned)
    return {
        entry.id: found[path]
        for entry in entries
        for path in (*read_files(entry), *patched_files(entry))
        if path in found
    }


def behind_bytecode(
    interpreter: Interpreter, ledger: Ledger, changing: Container[str] = ()
) -> set[str]:
    """Returns the patched source files for which Python would run bytecode that does not match.

    Rewriting such a file fixes the mismatch, because the transaction removes the file's bytecode.
    """
    sources = {full: path for full, path in patched_sources(ledger).items() if path not in changing}
    bytecode = bytecode_of(sources, interpreter.pycache_prefix, interpreter.links)
    any_tag = not interpreter.searches(ledger.distribution.site.path)
    return {sources[bytecode[file]] for file in interpreter.wrong_bytecode(bytecode, any_tag)}


def patched_sources(ledger: Ledger) -> dict[str, str]:
    """Maps each patched Python file's full path to its path in the ledger."""
    paths = (path for entry in ledger.entries.values() for path in patched_files(entry))
    return {ledger.distribution.locate(path): path for path in paths if path.endswith(".py")}


def patched_files(entry: Entry) -> list[str]:
    """Returns the files that the patch changed or, if it is `present`, the files that it read."""
    if entry.state == "present":
        return read_files(entry)
    return [
        path for path, fingerprints in entry.touched.items() if {*fingerprints} - {None, DIRECTORY}
    ]


def read_files(entry: Entry) -> list[str]:
    return [path for path, found in entry.witnesses.items() if found not in (None, DIRECTORY)]


def runs_at_start(path: str) -> bool:
    """Whether Python may run this file at start-up, as a `.pth` file or a module that it loads."""
    return "/" not in path or path.startswith(("sitecustomize/", "usercustomize/"))
