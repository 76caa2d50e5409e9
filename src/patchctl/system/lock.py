"""Locks the site folders directly, so that a read-only command creates no lock file."""

from __future__ import annotations

import errno
import os
import time

from patchctl.errors import MachineError
from patchctl.model import Progress
from patchctl.system.folder_lock import try_lock, unlock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

POLL_SECONDS = 0.02
# NFS gives EBADF: its exclusive locks need a file open for writing, which a folder cannot be.
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EBADF)


class Lock:
    def __init__(
        self, folders: Iterable[str], *, exclusive: bool, timeout: float, progress: Progress
    ) -> None:
        # Every run locks in the same order, so that two runs cannot deadlock.
        self._folders = sorted(set(folders))
        self._exclusive = exclusive
        self._timeout = timeout
        self._progress = progress
        self._held: list[int] = []

    def __enter__(self) -> None:
        deadline = time.monotonic() + self._timeout
        try:
            for folder in self._folders:
                self._acquire(folder, deadline)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        while self._held:
            unlock(self._held.pop())

    def _acquire(self, folder: str, deadline: float) -> None:
        announced = False
        while not self._attempt(folder):
            if time.monotonic() >= deadline:
                raise MachineError(
                    f"another process still locks {folder} after {self._timeout:g} s",
                    "Nothing was changed. Try again, or raise --lock-timeout.",
                )
            if not announced:
                self._progress(f"Waiting for another process to unlock {folder}", 0, 0)
                announced = True
            time.sleep(POLL_SECONDS)

    def _attempt(self, folder: str) -> bool:
        try:
            held = try_lock(folder, self._exclusive)
        except OSError as error:
            if error.filename:
                raise  # The folder itself cannot be opened.
            # Where the file system has no locks, a run that could write is refused. So a run that
            # only reads, or cannot write, is safe without a lock.
            is_unneeded = not self._exclusive or not os.access(folder, os.W_OK)
            if error.errno in _NO_LOCKS and is_unneeded:
                return True
            raise MachineError(
                f"the file system cannot lock {folder}: {error.strerror}",
                "Nothing was changed. Mount it with locks (`-o flock` on Lustre), or build "
                "patched wheels on a local disk with `patchctl wheel` and install those.",
            ) from error
        if held is not None:
            self._held.append(held)
        return held is not None
