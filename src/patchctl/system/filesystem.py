"""Modes, owners and syncing. The cached check loads this, so it imports little."""

from __future__ import annotations

import errno
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

Owner = tuple[int, int]


def is_executable(path: str) -> bool:
    return bool(os.stat(path).st_mode & 0o100)


def share_as_folder(descriptor: int, folder: str) -> None:
    """Lets whoever may read the folder read the file, whatever the umask."""
    os.fchmod(descriptor, os.stat(folder).st_mode & 0o644)


def set_owner(path: str, owner: Owner) -> None:
    status = os.lstat(path)
    if owner != (status.st_uid, status.st_gid):
        # Only root may give a file away, but anyone may keep a group that they are in.
        try:  # noqa: SIM105
            os.lchown(path, owner[0] if os.geteuid() == 0 else -1, owner[1])
        except PermissionError:
            pass


def sync(paths: Iterable[str]) -> None:
    """Makes files' contents, or folders' entries, last through a power cut."""
    for path in dict.fromkeys(paths):
        if os.path.exists(path) and not os.path.islink(path):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            except OSError as error:
                # Some network and FUSE file systems cannot sync a folder.
                if error.errno not in (errno.EINVAL, errno.ENOTSUP):
                    raise
            finally:
                os.close(descriptor)
