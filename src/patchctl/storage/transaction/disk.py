"""The few ways in which a transaction touches the disk."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator

from patchctl.errors import MachineError
from patchctl.files.fingerprint import DIRECTORY, digest_of, holds
from patchctl.files.node import Node
from patchctl.system import ospath, writing
from patchctl.system.filesystem import Owner, set_owner, sync
from patchctl.system.paths import BYTECODE_FOLDER


def create(path: str, node: Node, owner: Owner, mtime_ns: int | None = None) -> None:
    """Makes a new file, link or folder, whatever the umask. It is not synced."""
    if node.link_target is not None:
        writing.symlink(node.link_target, path)
    elif node.is_folder:
        os.mkdir(path, writing.NEW_FOLDER_MODE)
    else:
        descriptor = os.open(path, writing.NEW_FILE, 0o600)
        try:
            written = digest_of(_write(descriptor, chunk) for chunk in node.chunks())
        finally:
            os.close(descriptor)
        if written != node.fingerprint:
            raise MachineError("a file changed while it was being copied", "Try again.")
    set_access(path, node, owner)
    if mtime_ns is not None and node.is_file:
        os.utime(path, ns=(mtime_ns, mtime_ns))


def set_access(path: str, node: Node, owner: Owner) -> None:
    set_owner(path, owner)
    if node.link_target is None:
        writing.set_mode(path, node.mode)


def _write(descriptor: int, chunk: bytes) -> bytes:
    rest = memoryview(chunk)
    while rest:
        rest = rest[os.write(descriptor, rest) :]
    return chunk


def remove_file(path: str) -> None:
    if os.path.lexists(path):
        writing.unlink(path)


def remove_tree(path: str) -> None:
    """Removes a file, or a folder with its contents, without following links."""
    if holds(path, DIRECTORY):
        for name in os.listdir(path):
            remove_tree(f"{path}/{name}")
        os.rmdir(path)
    else:
        remove_file(path)


def remove_folder(path: str) -> None:
    """Removes a folder that holds nothing but bytecode."""
    if os.listdir(path) == [BYTECODE_FOLDER]:
        remove_tree(f"{path}/{BYTECODE_FOLDER}")
    os.rmdir(path)


def is_plain_folder(path: str) -> bool:
    """Whether `path` is a folder, and no component of the path is a symbolic link."""
    return ospath.is_real(path) and os.path.isdir(path)


def keep_copy(path: str, node: Node, backup: str) -> bool:
    """Backs a file up as a hard link. Returns True if it had to copy it, which needs a sync."""
    try:
        writing.hard_link(path, backup)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.EMLINK, errno.ENOTSUP, errno.ENOSYS):
            raise
        status = os.lstat(path)
        create(backup, node, (status.st_uid, status.st_gid), status.st_mtime_ns)
        return True
    return False


def move_aside(path: str, aside: str) -> None:
    """Moves `path` to `aside` atomically. A crash may leave a partial copy, ending in `.new`."""
    try:
        writing.replace(path, aside)
    except OSError as error:
        # overlayfs gives EXDEV for a folder in a lower layer. Copy it and delete it instead.
        if error.errno != errno.EXDEV:
            raise
        sync(list(_mirror(path, aside + ".new")))
        writing.replace(aside + ".new", aside)
        sync([os.path.dirname(aside)])
        remove_tree(path)


def _mirror(path: str, copy: str) -> Iterator[str]:
    """Copies a tree, without its sockets and pipes. Yields the paths that need a sync."""
    if not (os.path.isfile(path) or os.path.isdir(path) or ospath.islink(path)):
        return
    node = Node.at(path)
    if node and node.is_folder:
        os.mkdir(copy, writing.NEW_FOLDER_MODE)
        for name in os.listdir(path):
            yield from _mirror(f"{path}/{name}", f"{copy}/{name}")
        status = os.lstat(path)
        set_access(copy, node, (status.st_uid, status.st_gid))
        yield copy
    elif node and keep_copy(path, node, copy):
        yield copy
