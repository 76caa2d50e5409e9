"""A wheel, seen as the files that an installer would put in a site folder."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import IO

from patchctl import limits
from patchctl.errors import Conflict
from patchctl.files.fingerprint import digest_of
from patchctl.files.node import Node
from patchctl.files.record import OFF_LIMITS, Record, as_in_record, new_record, sha256_in
from patchctl.sources.archives import read_archive
from patchctl.system import ospath
from patchctl.system.layout import SCRIPTS, way_to_prefix
from patchctl.system.paths import PREFIX
from patchctl.system.spelling import refusal_of_name

_IN_SITE = re.compile(r"[^/]+\.data/(?:purelib|platlib)/(.+)", re.DOTALL)
_IN_PREFIX = re.compile(r"[^/]+\.data/(?:scripts/(.+)|data/([^/]+)/(.+))", re.DOTALL)
# A larger RECORD is not loaded, and counts as empty.
_RECORD_BYTES = 64 * limits.MIB


class Wheel:
    def __init__(self, source: str | IO[bytes], shown: str) -> None:
        self.is_remote = not isinstance(source, str)
        """Whether the wheel is read in parts from a server. If so, its digest is not known."""
        self._archive = members = {
            name: node for name, node in read_archive(source, shown).items() if not node.is_folder
        }
        folders = {name.removesuffix("/METADATA") for name in members if _is_metadata(name)}
        if len(folders) != 1:
            raise Conflict(f"{shown} is not a wheel: it needs exactly one dist-info folder")
        self.dist_info = folders.pop()
        self.files: dict[str, Node] = {}
        self.members: dict[str, str] = {}
        """Maps each path in `files` to its name in the archive."""
        self.elsewhere: dict[str, Node] = {}
        """The other files in the wheel's `.data` folder, such as C headers. None is patchable."""
        for name, node in members.items():
            if not node.is_file:
                raise Conflict(f"{shown}: {name} is a link, which a wheel cannot hold")
            if moved := _IN_SITE.fullmatch(name):
                self.files[moved[1]], self.members[moved[1]] = node, name
            elif (moved := _IN_PREFIX.fullmatch(name)) and str(moved[2]).lower() not in OFF_LIMITS:
                path = f"{PREFIX}/{moved[2] or SCRIPTS}/{moved[1] or moved[3]}"
                self.files[path], self.members[path] = node, name
            elif name.partition("/")[0].endswith(".data") and "/" in name:
                self.elsewhere[name] = node
            elif not name.startswith(f"{self.dist_info}/RECORD"):
                self.files[name], self.members[name] = node, name

    def as_recorded(self) -> dict[str, Node]:
        """Returns `files`, with fingerprints taken from the wheel's RECORD.

        A file with no usable RECORD entry is read and hashed. In a remote wheel, such a file raises
        `Conflict`.
        """
        record = self._archive.get(f"{self.dist_info}/RECORD")
        rows = Record.parse(record.read() if record and record.size < _RECORD_BYTES else b"").rows
        stated = {name: (digest, line.rstrip().rpartition(",")[2]) for name, digest, line in rows}
        files = {}
        for path, node in self.files.items():
            member = self.members.get(path, "")
            digest, size = stated.get(member, ("", ""))
            fits = node is self._archive.get(member) and size == str(node.size)
            recorded = with_recorded_hash(node, digest) if fits else None
            if self.is_remote and not recorded:
                raise Conflict(f"RECORD has no sha256 for {path}")
            files[path] = recorded or _with_digest(node, node.fingerprint)
        return files

    def renamed(self, files: Mapping[str, Node], dist_info: str) -> dict[str, Node]:
        """`files`, with another name for the dist-info folder."""
        old = f"{self.dist_info}/"
        return {
            f"{dist_info}/{path.removeprefix(old)}" if path.startswith(old) else path: node
            for path, node in files.items()
        }

    def unpack(self, site: str, dist_info: str) -> None:
        """Writes the files into an empty scratch folder, and names the dist-info `dist_info`."""
        written = {
            path: _with_digest(node, write_file(scratch_path(site, path), node))
            for path, node in self.renamed(self.files, dist_info).items()
        }
        write_record(site, dist_info, written)


def with_recorded_hash(node: Node, recorded: str) -> Node | None:
    """Returns the node with a RECORD hash as its fingerprint, or None if that is not a sha256."""
    return _with_digest(node, digest) if (digest := sha256_in(recorded)) else None


def scratch_path(site: str, path: str) -> str:
    return ospath.normpath(ospath.join(site, as_in_record(f"{path}/", way_to_prefix(site))))


def write_file(path: str, node: Node) -> str:
    """Returns the digest of what was written."""
    if refusal := refusal_of_name(path):
        raise Conflict(refusal)
    make_folders(os.path.dirname(path))
    with open(path, "xb") as file:
        digest = digest_of(chunk for chunk in node.chunks() if file.write(chunk))
    os.chmod(path, node.mode)
    return digest


def write_record(site: str, dist_info: str, files: Mapping[str, Node]) -> None:
    up = way_to_prefix(site)
    listed = {as_in_record(path, up): node for path, node in files.items()}
    write_file(ospath.join(site, dist_info, "RECORD"), new_record(dist_info, listed))


def make_folders(path: str) -> None:
    """Creates the folder and its parents with mode 755.

    The modes end up in a patched wheel's ledger, so they must not depend on the umask.
    """
    if not os.path.isdir(path):
        make_folders(os.path.dirname(path))
        os.mkdir(path)
        os.chmod(path, 0o755)


def _with_digest(node: Node, digest: str) -> Node:
    return Node(node.chunks, node.size, node.mode, digest)


def _is_metadata(name: str) -> bool:
    return name.endswith("/METADATA") and bool(re.fullmatch(r"[^/]+-[^/]+\.dist-info/\w+", name))
