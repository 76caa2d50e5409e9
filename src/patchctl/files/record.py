"""A distribution's RECORD, edited line by line so that every edit can be undone to the byte."""

from __future__ import annotations

import binascii
import csv
import hashlib
import io
import re
from collections.abc import Iterable, Mapping
from itertools import islice

from patchctl.files.fingerprint import digest_of
from patchctl.files.node import Node
from patchctl.system import ospath
from patchctl.system.layout import SCRIPTS, SCRIPTS_ON_DISK
from patchctl.system.paths import PREFIX, is_bytecode, is_contained, is_in_prefix, tidy

OriginalRows = dict[str, list[tuple[int, str]]]
"""For each edited path, the index and text of each line that the installer's RECORD had for it."""

# Patches may not touch these folders of the prefix, which hold Python and other distributions.
OFF_LIMITS = ("lib", "lib64", "conda-meta")
# RECORD may use any of these. SHAKE has no fixed length, so no tool writes it.
_ALGORITHMS = hashlib.algorithms_guaranteed - {"shake_128", "shake_256"}
_URL_SAFE = bytes.maketrans(b"+/", b"-_")
_STANDARD = str.maketrans("-_", "+/")


def record_hash(digest: str, algorithm: str = "sha256") -> str:
    encoded = binascii.b2a_base64(bytes.fromhex(digest)).translate(_URL_SAFE)
    return f"{algorithm}=" + encoded.decode().rstrip("=\n")


def sha256_in(recorded: str) -> str:
    """The fingerprint of the file that has this hash in RECORD, or "" if it is not a sha256."""
    found = re.fullmatch(r"sha256=([\w-]{43})=?", recorded, re.ASCII)
    if not found:
        return ""
    return binascii.a2b_base64(f"{found[1]}=".translate(_STANDARD)).hex()


def can_judge(recorded: str) -> bool:
    """Whether a row of RECORD has a hash by a known algorithm."""
    return recorded.partition("=")[0] in _ALGORITHMS


def has_hash(node: Node | None, recorded: str) -> bool:
    """Whether `node` is a file with the hash in a row of RECORD, by that row's algorithm."""
    if node is None or not node.is_file or not can_judge(recorded):
        return False
    algorithm = recorded.partition("=")[0]
    if algorithm == "sha256":
        return record_hash(node.fingerprint) == recorded
    return record_hash(digest_of(node.chunks(), algorithm), algorithm) == recorded


def new_record(dist_info: str, files: Mapping[str, Node]) -> Node:
    rows = (_line(path, node, "\n") for path, node in files.items())
    return Node.file("".join([*rows, f"{dist_info}/RECORD,,\n"]).encode())


def _line(path: str, node: Node, ending: str) -> str:
    row = (path, "", "")
    if node.is_file:
        row = (path, record_hash(node.fingerprint), str(node.size))
    line = io.StringIO()
    csv.writer(line).writerow(row)
    return line.getvalue().removesuffix("\r\n") + ending


class Record:
    def __init__(self, rows: list[tuple[str, str, str]], up: str, prefix: str = "") -> None:
        self.rows = rows
        """Each line's path, hash and text."""
        self.up = up
        """The path from the site folder to the prefix, which RECORD uses for `{prefix}/`."""
        self.prefix = prefix

    @classmethod
    def parse(cls, data: bytes, up: str = "", prefix: str = "") -> Record:
        text = data.decode(errors="surrogateescape")
        return cls([_row(line, up, prefix) for line in io.StringIO(text, newline="")], up, prefix)

    def encode(self) -> bytes:
        return "".join(line for _, _, line in self.rows).encode(errors="surrogateescape")

    def hashes(self, *, with_prefix: bool = False) -> dict[str, str]:
        """Maps each path to its hash, without bytecode. `with_prefix` adds the `{prefix}` files."""
        return {
            path: digest
            for path, digest, _ in self.rows
            if not is_bytecode(path) and is_contained(path)
            if with_prefix or not is_in_prefix(path)
        }

    def restored(self, originals: OriginalRows) -> Record:
        """Returns RECORD as the installer wrote it, given the earlier result of `rows_of`."""
        rows = [row for row in self.rows if row[0] not in originals]
        kept = iter(rows)
        merged: list[tuple[str, str, str]] = []
        for index, line in sorted(row for found in originals.values() for row in found):
            merged += islice(kept, max(index - len(merged), 0))
            merged.append(_row(line, self.up, self.prefix))
        return Record([*merged, *kept], self.up, self.prefix)

    def rows_of(self, paths: Iterable[str]) -> OriginalRows:
        originals: OriginalRows = {path: [] for path in paths}
        for index, (path, _, line) in enumerate(self.rows):
            if path in originals:
                originals[path].append((index, line))
        return originals

    def edited(self, changes: Mapping[str, Node | None]) -> Record:
        ending = "\r\n" if self.rows and self.rows[0][2].endswith("\r\n") else "\n"
        new = {
            path: _row(_line(as_in_record(path, self.up), node, ending), self.up)
            for path, node in changes.items()
            if node
        }
        rows = [new.pop(row[0], None) if row[0] in changes else row for row in self.rows]
        # New rows go first, since the file's last line may lack a newline.
        return Record([*sorted(new.values()), *filter(None, rows)], self.up, self.prefix)


def as_in_record(path: str, up: str) -> str:
    """Returns a tree's path as RECORD spells it, with `{prefix}/` replaced by `up`."""
    if not is_in_prefix(path):
        return path
    top, slash, rest = path.removeprefix(PREFIX).lstrip("/").partition("/")
    if top == SCRIPTS:
        top = SCRIPTS_ON_DISK
    return up + top + slash + rest


def _row(line: str, up: str, prefix: str = "") -> tuple[str, str, str]:
    # Few lines have quotes, and splitting the others is quicker than csv.
    cells = line.rstrip("\r\n").split(",")
    if '"' in line:
        try:
            cells = next(csv.reader([line]))
        except csv.Error:
            return "", "", line
    path = ospath.slashed(cells[0])
    if "./" in path:
        path = tidy(path)
    # On Windows, Poetry's installer lists the files outside the site folder by their full paths.
    if path[1:2] == ":" and prefix and path.lower().startswith(f"{prefix.lower()}/"):
        path = _in_prefix(path, len(prefix) + 1)
    elif up and path.startswith(up):
        path = _in_prefix(path, len(up))
    return path, cells[1] if len(cells) > 1 else "", line


def _in_prefix(path: str, prefix_length: int) -> str:
    """Returns the path with `{prefix}/` for its start, if it is one that a patch may touch."""
    top, _, rest = path[prefix_length:].partition("/")
    if rest and top == SCRIPTS_ON_DISK:
        return f"{PREFIX}/{SCRIPTS}/{rest}"
    if rest and top != SCRIPTS and top.lower() not in OFF_LIMITS:
        return f"{PREFIX}/{top}/{rest}"
    return path
