"""One attempt to lock one folder. It creates no file, and ends with the process that holds it."""

from __future__ import annotations

import os
import sys

if sys.platform == "win32":
    import hashlib

    from patchctl.system import win32

    def try_lock(folder: str, exclusive: bool) -> int | None:
        """Windows cannot lock a folder. A named event stands in, which exists while it is held.

        Each side makes its own event and then looks for the other's, so both cannot get through.
        """
        key = hashlib.sha256(os.fsencode(os.path.normcase(os.path.realpath(folder)))).hexdigest()
        writer, readers = (f"Global\\patchctl-{key}-{side}" for side in ("writer", "readers"))
        own, other = (writer, readers) if exclusive else (readers, writer)
        # Looking first too keeps one who only waits out of the way of others.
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
        """What `unlock` takes, or None if another process is in the way."""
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
