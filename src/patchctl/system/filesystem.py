"""Modes, owners and syncing. The cached check loads this, so it imports little."""

from __future__ import annotations

import errno
import os
import stat
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

Owner = tuple[int, int]

HAS_EXECUTE_BIT = sys.platform != "win32"
# On Windows, `st_ctime` is the creation time, so it does not show that a file changed.
HAS_CHANGE_TIME = sys.platform != "win32"


def execute_bit_is(path: str, executable: bool) -> bool:
    """Whether the file's execute bit is as given. Always true on Windows, which has none."""
    return not HAS_EXECUTE_BIT or bool(os.stat(path).st_mode & 0o100) == executable


def type_at(path: str) -> str:
    """Returns "folder", "file" or "nothing". Links are followed."""
    if os.path.isdir(path):
        return "folder"
    return "file" if os.path.exists(path) else "nothing"


def mode_of(status: os.stat_result) -> int:
    if sys.platform == "win32" and stat.S_ISDIR(status.st_mode):
        return 0o755
    return kept_mode(stat.S_IMODE(status.st_mode))


def kept_mode(mode: int) -> int:
    """The part of a mode that the system stores. Windows stores only the read-only flag."""
    if HAS_EXECUTE_BIT:
        return mode
    return 0o444 | mode & 0o200


def is_writable(folder: str) -> bool:
    if sys.platform == "win32":
        import _winapi

        # `os.access` ignores Windows permissions, so try opening the folder for adding a file.
        add_file, share_all, open_folder = 0x2, 0x7, 0x02000000
        try:
            arguments = (add_file, share_all, 0, _winapi.OPEN_EXISTING, open_folder, 0)
            _winapi.CloseHandle(_winapi.CreateFile(folder, *arguments))
        except OSError:
            return False
        return True
    return os.access(folder, os.W_OK | os.X_OK)


def share_as_folder(descriptor: int, folder: str) -> None:
    """Gives the file the read permissions of `folder`, regardless of the umask."""
    if sys.platform != "win32":
        os.fchmod(descriptor, os.stat(folder).st_mode & 0o644)


def write_cache_file(path: str, data: bytes) -> None:
    """Replaces the file in one step. It is not synced, since losing a cache does no harm."""
    draft = f"{path}.{os.urandom(6).hex()}"
    try:
        with open(draft, "xb") as file:
            share_as_folder(file.fileno(), os.path.dirname(path))
            file.write(data)
        os.replace(draft, path)
    finally:
        if os.path.lexists(draft):
            os.unlink(draft)


def set_owner(path: str, owner: Owner) -> None:
    status = os.lstat(path)
    if sys.platform != "win32" and owner != (status.st_uid, status.st_gid):
        # Only root may change a file's owner, but any user may set a group that they belong to.
        try:  # noqa: SIM105
            os.lchown(path, owner[0] if os.geteuid() == 0 else -1, owner[1])
        except PermissionError:
            pass


def is_broken_pipe(error: OSError) -> bool:
    is_windows_spelling = sys.platform == "win32" and error.errno == errno.EINVAL
    return isinstance(error, BrokenPipeError) or is_windows_spelling


def sync(paths: Iterable[str]) -> None:
    """Flushes these files and folders to the disk, so that they survive a power cut."""
    present = [p for p in dict.fromkeys(paths) if os.path.exists(p) and not os.path.islink(p)]
    for path in present:
        _flush(path)
    if sys.platform == "darwin":
        # On macOS, fsync leaves data in the drive's own cache. Flushing that is slow, so do it only
        # once for each drive.
        for path in {os.stat(path).st_dev: path for path in present}.values():
            _flush(path, whole_drive=True)


def _flush(path: str, *, whole_drive: bool = False) -> None:
    if sys.platform == "win32":
        from patchctl.system.writing import flush_file

        # Windows has no call that syncs a folder.
        if os.path.isfile(path):
            flush_file(path)
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if sys.platform == "darwin" and whole_drive:
            import fcntl

            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        else:
            os.fsync(descriptor)
    except OSError as error:
        # Some network and FUSE file systems do not support these calls. Carry on without them.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOTTY):
            raise
    finally:
        os.close(descriptor)
