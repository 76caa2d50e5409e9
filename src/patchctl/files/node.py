"""A file, link or folder as a value. Contents are read only when asked for, and can be streamed."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable

from patchctl.errors import Conflict
from patchctl.files.fingerprint import DIRECTORY, LINK, digest_of, read_chunks
from patchctl.system import ospath
from patchctl.system.filesystem import mode_of

Chunks = Callable[[], Iterable[bytes]]

FILE_MODE = 0o644


class Node:
    __slots__ = ("_chunks", "_data", "_fingerprint", "mode", "size")

    def __init__(
        self, chunks: Chunks | None, size: int, mode: int, fingerprint: str | None = None
    ) -> None:
        self._chunks = chunks
        self._data: bytes | None = None
        self._fingerprint = fingerprint
        self.size = size
        self.mode = mode

    @classmethod
    def file(cls, data: bytes, mode: int = FILE_MODE) -> Node:
        return cls(lambda: (data,), len(data), mode)

    @classmethod
    def link(cls, target: str) -> Node:
        return cls(None, 0, 0o777, LINK + target)

    @classmethod
    def folder(cls, mode: int) -> Node:
        return cls(None, 0, mode, DIRECTORY)

    @classmethod
    def at(cls, path: str, *, follow: bool = False) -> Node | None:
        try:
            status = os.stat(path, follow_symlinks=follow)
        except (FileNotFoundError, NotADirectoryError):
            return None
        mode = mode_of(status)
        if ospath.is_link_status(status):
            return cls.link(ospath.readlink(path))
        if stat.S_ISDIR(status.st_mode):
            return cls.folder(mode)
        if not stat.S_ISREG(status.st_mode):
            raise Conflict(f"{path} is neither a file, a link nor a folder")
        return cls(lambda: read_chunks(path), status.st_size, mode)

    @property
    def fingerprint(self) -> str:
        if self._fingerprint is None:
            self._fingerprint = digest_of(self.chunks())
        return self._fingerprint

    @property
    def is_file(self) -> bool:
        return self._chunks is not None

    @property
    def is_folder(self) -> bool:
        return self._fingerprint == DIRECTORY

    @property
    def link_target(self) -> str | None:
        if self.is_file or self.is_folder:
            return None
        return self.fingerprint.removeprefix(LINK)

    @property
    def executable(self) -> bool:
        return bool(self.mode & stat.S_IXUSR)

    @property
    def plain_mode(self) -> int:
        """The mode to store in a wheel or a ledger, which must not depend on the umask."""
        return 0o755 if self.executable else 0o644

    def chunks(self) -> Iterable[bytes]:
        if self._data is not None:
            return (self._data,)
        return self._chunks() if self._chunks else ()

    def read(self) -> bytes:
        if self._data is None:
            self._data = b"".join(self.chunks())
        return self._data

    def with_data(self, data: bytes) -> Node:
        return Node.file(data, self.mode)

    def with_mode(self, mode: int) -> Node:
        if not self.is_file:
            return self
        return Node(self.chunks, self.size, mode, self._fingerprint)


def fingerprint_of(node: Node | None) -> str | None:
    return node.fingerprint if node else None


def data_of(node: Node | None) -> bytes:
    """A file's contents. Anything else, or nothing at all, has none."""
    return node.read() if node else b""


def as_diffed(node: Node | None) -> tuple[str, bool] | None:
    """What a diff can say of a file: its contents, and whether it is executable."""
    if node is None:
        return None
    return node.fingerprint, node.is_file and node.executable


def same(one: Node | None, other: Node | None) -> bool:
    if one is other:
        return True
    if one is None or other is None:
        return False
    return one.fingerprint == other.fingerprint and (one.is_folder or one.mode == other.mode)


def with_execute_bits(mode: int, executable: bool) -> int:
    """Sets the execute bit for everyone who may read the file, or clears it for all."""
    if bool(mode & stat.S_IXUSR) == executable:
        return mode
    if executable:
        return mode | (mode & 0o444) >> 2
    return mode & ~0o111
