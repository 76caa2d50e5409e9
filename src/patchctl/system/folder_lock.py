"""Tries once to lock a folder. The lock creates no file, and ends when its process does."""

from __future__ import annotations

import os
import sys

if sys.platform == "win32":
    import hashlib

    from patchctl.system import win32

    def try_lock(folder: str, exclusive: bool) -> int | None:
        """Windows cannot lock a folder, so a named event stands for the lock while it is held.

        Writers and readers have one event each. A process creates its own and then checks that the
        other does not exist, so a writer and a reader can never both succeed.
        """
        key = hashlib.sha256(os.fsencode(os.path.normcase(os.path.realpath(folder)))).hexdigest()
        writer, readers = (f"Global\\patchctl-{key}-{side}" for side in ("writer", "readers"))
        own, other = (writer, readers) if exclusive else (readers, writer)
        # Check before creating our event too. Otherwise a process that is only waiting would create
        # it at every attempt, and briefly block others.
        if win32.event_exists(other):
            return None
        handle, existed = win32.create_event(own)
        if (exclusive and existed) or win32.event_exists(other):
            unlock(handle)
            return None
        return handle

    unlock = win32.close

else:
    import fcntl

    def try_lock(folder: str, exclusive: bool) -> int | None:
        """Returns the handle to pass to `unlock`, or None if another process holds the lock."""
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        except BaseException as error:
            unlock(descriptor)
            if isinstance(error, BlockingIOError):
                return None
            raise
        return descriptor

    def unlock(descriptor: int) -> None:
        os.close(descriptor)
