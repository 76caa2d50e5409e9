"""Reads a zip or a tar as nodes. Nothing is unpacked here: contents are streamed when asked for."""

from __future__ import annotations

import stat
import sys
import tarfile
import weakref
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

from patchctl import limits
from patchctl.errors import Conflict
from patchctl.files.fingerprint import CHUNK_BYTES
from patchctl.files.node import Node
from patchctl.system.paths import is_bytecode, is_contained, parents, tidy

LONGEST_LINK = 4096
# Marks a zip's member as having Unix modes. Otherwise a wheel built on Windows would lose them.
_UNIX = 3
ZSTANDARD = b"\x28\xb5\x2f\xfd"

Members = Iterator[tuple[str, Node]]


def read_archive(source: str | IO[bytes], shown: str) -> dict[str, Node]:
    """Returns the archive's members in order. Raises `Conflict` if it is damaged or unsafe."""
    members: dict[str, Node] = {}
    size = count = 0
    with damage_as_conflict(shown):
        for written, node in _members(source, shown):
            name = tidy(written)
            size, count = size + node.size, count + 1
            if size > limits.ARCHIVE_BYTES or count > limits.ARCHIVE_MEMBERS:
                raise Conflict(
                    f"{shown} unpacks to more than the limit of "
                    f"{limits.describe(limits.ARCHIVE_BYTES)} or {limits.ARCHIVE_MEMBERS} files"
                )
            if not is_contained(name) and not (node.is_folder and not name):
                raise Conflict(f"{shown}: {written} would lie outside the destination")
            if name and not is_bytecode(name):
                members[name] = node
    # Members of one folder have the same parents, so checking one member per folder is enough.
    for name in {name.rpartition("/")[0]: name for name in members}.values():
        for above in parents(name):
            if above in members and not members[above].is_folder:
                raise Conflict(f"{shown}: {name} lies under {above}, which is not a folder")
    return members


def zip_member(name: str, node: Node) -> zipfile.ZipInfo:
    """A file's header for a new zip. It is the same on every system, and at any time."""
    member = zipfile.ZipInfo(name)
    member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, node.size
    member.create_system, member.external_attr = _UNIX, (stat.S_IFREG | node.plain_mode) << 16
    return member


def _members(source: str | IO[bytes], shown: str) -> Members:
    """Iterates over the members. A path may name a zip or a tar; an open file must be a zip."""
    if not isinstance(source, str):
        return _zip_members(source, shown)
    with open(source, "rb") as file:
        magic = file.read(4)
        is_zip = magic.startswith(b"PK") and zipfile.is_zipfile(file)
    if magic == ZSTANDARD and sys.version_info < (3, 14):
        raise Conflict(
            f"{shown} is compressed with Zstandard (.zst), which Python reads from 3.14 on\n"
            "run patchctl on such a Python, or use a zip or a tar with gzip, bzip2 or xz"
        )
    return _zip_members(source, shown) if is_zip else _tar_members(source, shown)


@contextmanager
def damage_as_conflict(shown: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Each decompressor raises its own errors. Only disk errors have an errno; pass those on.
        if isinstance(error, Conflict) or getattr(error, "errno", None):
            raise
        cause = str(error).partition("\n")[0]
        raise Conflict(f"{shown} is not a sound zip or tar archive: {cause}") from error


def _file(opener: Callable[[], IO[bytes] | None], size: int, mode: int, shown: str) -> Node:
    def chunks() -> Iterator[bytes]:
        with damage_as_conflict(shown):
            file = opener()
            while file and (chunk := file.read(CHUNK_BYTES)):
                yield chunk

    return Node(chunks, size, 0o755 if mode & stat.S_IXUSR else 0o644)


def _zip_members(source: str | IO[bytes], shown: str) -> Members:
    archive = zipfile.ZipFile(source)
    for info in archive.infolist():
        mode = info.external_attr >> 16
        # Some Windows tools use backslashes as path separators.
        name = info.filename.replace("\\", "/")
        if name.endswith("/"):
            yield name, Node.folder(0o755)
        elif stat.S_ISLNK(mode):
            yield name, Node.link(archive.open(info).read(LONGEST_LINK).decode())
        else:
            yield name, _file(partial(archive.open, info), info.file_size, mode, shown)


class _BoundedHeader(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        # tarfile reads an extended header into memory, whatever size it claims.
        if self.type in b"xXgLK" and self.size > limits.TAR_HEADER_BYTES:
            raise ValueError("it has a header of more than 1 MiB")
        return super()._proc_member(archive)  # type: ignore[misc]


def _tar_members(path: str, shown: str) -> Members:
    archive = tarfile.open(path, tarinfo=_BoundedHeader)  # noqa: SIM115
    # The nodes read from the archive later, so its file stays open until they are all collected.
    weakref.finalize(archive, archive.fileobj.close)
    files: dict[str, Node] = {}
    for info in archive:
        if info.isdir():
            yield info.name, Node.folder(0o755)
        elif info.issym():
            yield info.name, Node.link(info.linkname)
        elif info.islnk() and tidy(info.linkname) in files:
            yield info.name, files[tidy(info.linkname)]
        elif info.isreg():
            node = _file(partial(archive.extractfile, info), info.size, info.mode, shown)
            files[tidy(info.name)] = node
            yield info.name, node
            # Hash it now: seeking back in a compressed tar means decompressing from the start.
            _ = node.fingerprint
        else:
            raise Conflict(f"{shown}: {info.name} is a device, a pipe, or a hard link out of it")
