"""Copies files, sharing their blocks where the file system can."""

from __future__ import annotations

import os
import shutil
import sys

from patchctl.system.filesystem import set_owner

_AT_ONCE = 1 << 30


def copy_file(source: str, copy: str) -> None:
    """Copies a file, following links. Keeps its owner, mode and times, so bytecode stays valid."""
    with open(source, "rb", buffering=0) as old, open(copy, "xb", buffering=0) as new:
        status = os.fstat(old.fileno())
        left = status.st_size
        try:
            if sys.platform == "linux":
                ends = old.fileno(), new.fileno()
                while left > 0 and (copied := os.copy_file_range(*ends, _AT_ONCE)):
                    left -= copied
        except (AttributeError, OSError):
            # Fall back to a plain copy. An old C library lacks `copy_file_range`, and Linux
            # refuses it between some file systems.
            pass
    if left:
        shutil.copyfile(source, copy)
    set_owner(copy, (status.st_uid, status.st_gid))
    shutil.copystat(source, copy)
