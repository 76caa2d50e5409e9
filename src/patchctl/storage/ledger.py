"""The patches applied to one distribution, and the data needed to revert them.

The ledger and the undo file are in the dist-info and listed in RECORD, so installers remove them
with the package. The undo file is the original files and the payloads, concatenated.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from patchctl.files.facts import Fact, Facts
from patchctl.files.fingerprint import CHUNK_BYTES, DIRECTORY, LINK
from patchctl.files.node import Node
from patchctl.files.record import OFF_LIMITS, OriginalRows, Record
from patchctl.model import State
from patchctl.storage.checksummed import Damaged, checksummed, read_checksummed, require_safe_path
from patchctl.system.paths import is_in_prefix, is_within, tidy
from patchctl.target.distribution import LEDGER, UNDO, Distribution

# Format 2 added `proof` to each entry.
FORMAT = 2
_SET_WHOLE_FILES = ("copy", "link", "delete", "backport", "archive")


class Entry(NamedTuple):
    """One patch in the stack. Its checks held when it was written."""

    id: str
    revision: str
    state: State
    behaviour: dict[str, Any]
    payloads: dict[str, tuple[str, int]]
    touched: dict[str, tuple[str | None, str | None]]
    """Each path's fingerprint before and after this patch."""
    inputs: dict[str, str | None]
    """For a patch with downloads, the other files that it read. If they are unchanged, a
    replay can reuse its result and skip the download."""
    witnesses: dict[str, str | None]
    """Unpatched files that its steps or checks relied on."""
    proof: str = ""
    """The name of the proof that the patch is `present`, from `planning.proof.judge`."""

    @property
    def lacks_proof(self) -> bool:
        """Whether the entry is `present` with no proof, and so has to be judged again.

        Format 1 ledgers recorded a patch as `present` if its new text merely seemed to be there.
        """
        edits = any(step["kind"] not in _SET_WHOLE_FILES for step in self.behaviour["steps"])
        return self.state == "present" and edits and not self.proof


class Patched(NamedTuple):
    """One path, before any patch and after them all."""

    before: str | None
    before_mode: int
    after: str | None
    after_mode: int

    @property
    def is_folder(self) -> bool:
        return {self.before, self.after} <= {None, DIRECTORY}

    @property
    def ends_executable(self) -> bool:
        return bool(self.after_mode & 0o100)

    @property
    def changes_execute_bit(self) -> bool:
        """Whether the patches change the file's execute bit.

        No other mode bit is checked later, because image builds often run `chmod -R`.
        """
        sides = (self.before or LINK, self.after or LINK)
        are_files = not any(side.startswith((LINK, DIRECTORY)) for side in sides)
        return are_files and bool((self.before_mode ^ self.after_mode) & 0o100)


class Ledger:
    def __init__(self, distribution: Distribution) -> None:
        self.distribution = distribution
        self.entries: dict[str, Entry] = {}
        self.files: dict[str, Patched] = {}
        self.rows: OriginalRows = {}
        self.outside: list[str] = []
        self.blobs: dict[str, tuple[int, int]] = {}
        """Maps the digest of each file in the undo file to its offset and size there."""

    @classmethod
    def read(cls, distribution: Distribution) -> "Ledger":
        ledger = cls(distribution)
        read_checksummed(f"{distribution.folder}/{LEDGER}", ledger._load, ledger._way_out, FORMAT)
        return ledger

    @property
    def _way_out(self) -> str:
        return (
            "Copy any edits of your own out of the package, run "
            f"`{self.distribution.reinstall_command()}`, then apply again."
        )

    def _load(self, content: Any) -> None:
        self.entries = {entry["id"]: Entry(**entry) for entry in content["patches"]}
        self.files = {path: Patched(*file) for path, file in content["files"].items()}
        self.rows = {path: list(map(tuple, rows)) for path, rows in content["rows"].items()}
        self.outside = content["outside"]
        self.blobs = content["blobs"]
        if self.outside:
            from patchctl.system.protected import refusal_to_replace

            for root in self.outside:
                if refusal := refusal_to_replace(root, [self.distribution.site.path]):
                    raise ValueError(refusal)
        for path, file in self.files.items():
            require_safe_path(path, self.outside, is_folder=file.is_folder)
            folder = [*path.split("/"), ""][1].lower()
            if is_in_prefix(path) and folder in ("", *OFF_LIMITS):
                raise ValueError(f"it names {path}, which lies outside the distribution")

    def unpatched_record(self) -> Record:
        """RECORD as the installer wrote it."""
        return self.distribution.record.restored(self.rows)

    def added(self) -> dict[str, str]:
        """Maps each added file or link that an uninstall should remove to its fingerprint."""
        return {
            path: file.after
            for path, file in self.files.items()
            if file.after and not file.is_folder and file.before in (None, DIRECTORY)
            if self.distribution.is_in_site(path)
        }

    def facts(self) -> list[Fact]:
        """What is true of the files for as long as the patches are in place."""
        facts, locate = Facts("package"), self.distribution.locate

        def add_patched(path: str, batch: str = "") -> None:
            file = self.files[path]
            if not file.is_folder:
                facts.add("fingerprint", locate(path), file.after, batch)
            if file.changes_execute_bit:
                facts.add("execute bit", locate(path), file.ends_executable, batch)

        rest = set(self.files)
        for entry in self.entries.values():
            rest.difference_update(entry.touched)
            batches = self._unpacked_folders(entry)
            for path in entry.touched:
                add_patched(path, _batch_of(path, batches))
            for path, fingerprint in entry.witnesses.items():
                facts.add("fingerprint", locate(path), fingerprint, _batch_of(path, batches))
        for path in sorted(rest):
            add_patched(path)
        return facts.all

    def _unpacked_folders(self, entry: Entry) -> dict[str, str]:
        """Maps each folder that the patch unpacks an archive into to a name for that batch."""
        steps = entry.behaviour["steps"]
        folders = [tidy(step["to"]) for step in steps if step["kind"] == "archive"]
        if folders:
            folders += self.outside
        return {each: f"{self.distribution.name} {entry.id} {each}" for each in folders}

    def encode(self) -> bytes:
        return checksummed(
            {
                "patches": [entry._asdict() for entry in self.entries.values()],
                "files": self.files,
                "rows": self.rows,
                "outside": self.outside,
                "blobs": self.blobs,
            },
            FORMAT,
        )

    def node(self, fingerprint: str | None, mode: int) -> Node | None:
        if fingerprint is None:
            return None
        if fingerprint == DIRECTORY or fingerprint.startswith(LINK):
            return Node(None, 0, mode, fingerprint)
        offset, size = self.blobs.get(fingerprint, (0, 0))
        return Node(lambda: self._blob(fingerprint, offset, size), size, mode, fingerprint)

    def _blob(self, fingerprint: str, offset: int, size: int) -> Iterator[bytes]:
        path = f"{self.distribution.folder}/{UNDO}"
        digest = hashlib.sha256()
        if os.path.exists(path):
            with open(path, "rb", buffering=0) as file:
                file.seek(offset)
                while size and (chunk := file.read(min(size, CHUNK_BYTES))):
                    size -= len(chunk)
                    digest.update(chunk)
                    yield chunk
        if digest.hexdigest() != fingerprint:
            raise Damaged(f"{path} is missing or damaged", self._way_out)

    def pack(self, nodes: Iterable[Node], mode: int) -> Node:
        """Makes the undo file out of `nodes`, and records where each lies in it."""
        files = {node.fingerprint: node for node in nodes if node.is_file}
        size = 0
        for fingerprint, node in files.items():
            self.blobs[fingerprint] = (size, node.size)
            size += node.size
        return Node(
            lambda: (chunk for node in files.values() for chunk in node.chunks()), size, mode
        )


def _batch_of(path: str, batches: dict[str, str]) -> str:
    return next((batch for folder, batch in batches.items() if is_within(path, folder)), "")
