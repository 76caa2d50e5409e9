"""Copies files, sharing their blocks where the file system can."""

from __future__ import annotations

import os
import shutil

from patchctl.system.filesystem import set_owner

_AT_ONCE = 1 << 30


def copy_file(source: str, copy: str) -> None:
    """Follows links, and keeps the owner, the mode and the times, so bytecode stays valid."""
    with open(source, "rb", buffering=0) as old, open(copy, "xb", buffering=0) as new:
        status = os.fstat(old.fileno())
        left = status.st_size
        try:
            while left > 0 and (copied := os.copy_file_range(old.fileno(), new.fileno(), _AT_ONCE)):
                left -= copied
        except (AttributeError, OSError):
            # Only Linux has the call, and it refuses some pairs of file systems.
            pass
    if left:
        shutil.copyfile(source, copy)
    set_owner(copy, (status.st_uid, status.st_gid))
    shutil.copystat(source, copy)
