"""Creates, replaces and removes files. On Windows, it retries while a file is in use."""

from __future__ import annotations

import errno
import os
import stat
import sys
import time
from collections.abc import Callable

from patchctl.errors import MachineError

if sys.platform == "win32":
    NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_BINARY
    # On Windows, mode 0o700 makes a folder private to its owner, and chmod cannot undo that.
    NEW_FOLDER_MODE = 0o777

    # How long to retry. A virus scanner or a search indexer briefly opens each new file.
    _PATIENCE_SECONDS = 2
    _PATH_NOT_FOUND, _PRIVILEGE_NOT_HELD = 3, 1314
    _MAX_PATH = 260

    def replace(source: str, path: str) -> None:
        _insist(path, lambda: os.replace(source, path))

    def unlink(path: str) -> None:
        _insist(path, lambda: os.unlink(path))

    def set_mode(path: str, mode: int) -> None:
        # Avoid chmod unless the file is to be read-only. Under Wine it marks our dot-named
        # temporary files as hidden, and Python ignores a hidden .pth file.
        if not mode & stat.S_IWRITE:
            os.chmod(path, stat.S_IREAD)

    def flush_file(path: str) -> None:
        def flush() -> None:
            with open(path, "r+b") as file:
                os.fsync(file.fileno())

        is_read_only = not os.access(path, os.W_OK)
        _insist(path, flush)
        if is_read_only:
            os.chmod(path, stat.S_IREAD)

    def _insist(path: str, change: Callable[[], None]) -> None:
        """Clears any read-only flag and calls `change`, retrying while the file is in use."""
        is_read_only = os.path.isfile(path) and not os.access(path, os.W_OK)
        if is_read_only:
            os.chmod(path, stat.S_IWRITE)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                return change()
            except OSError as error:
                if isinstance(error, PermissionError) and time.monotonic() < deadline:
                    time.sleep(0.02)
                    continue
                if is_read_only:
                    os.chmod(path, stat.S_IREAD)
                if isinstance(error, PermissionError):
                    error.strerror = f"{error.strerror}; close any program that has it open"
                elif error.winerror == _PATH_NOT_FOUND and len(path) >= _MAX_PATH:
                    error.strerror = "the path is too long; turn on LongPathsEnabled in Windows"
                raise

    def hard_link(path: str, name: str, *, follow: bool = False) -> None:
        # Make callers copy instead. Windows could not delete the link while any program had the
        # original file open.
        raise OSError(errno.ENOTSUP, os.strerror(errno.ENOTSUP), path)

    def require_link_possible(path: str, is_to_folder: bool) -> None:
        if is_to_folder:
            raise MachineError(
                f"{path}: Windows cannot replace a link to a folder in one step",
                "Nothing was changed. Use a `copy` step, or leave Windows out with `marker`.",
            )

    def symlink(target: str, path: str) -> None:
        require_link_possible(target, os.path.isabs(target) and os.path.isdir(target))
        try:
            os.symlink(target.replace("/", "\\"), path)
        except OSError as error:
            if error.winerror != _PRIVILEGE_NOT_HELD:
                raise
        if not os.path.islink(path):
            raise MachineError(
                f"a symbolic link to {target} is needed, and this user may not make one",
                "Nothing was changed. Turn on Developer Mode in Windows, or use a `copy` step.",
            )

    def move_out(path: str, name: str) -> None:
        import shutil

        # Copy it, because a moved file would keep the temporary folder's private permissions.
        shutil.copyfile(path, name)

    def stand_in(path: str, name: str) -> None:
        import shutil

        if os.path.isdir(path):
            shutil.copytree(path, name)
        elif os.path.exists(path):
            shutil.copyfile(path, name)

else:
    NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    NEW_FOLDER_MODE = 0o700

    def replace(source: str, path: str) -> None:
        os.replace(source, path)

    def unlink(path: str) -> None:
        os.unlink(path)

    def set_mode(path: str, mode: int) -> None:
        """Sets the mode of a file or folder that was just created."""
        os.chmod(path, mode)

    def hard_link(path: str, name: str, *, follow: bool = False) -> None:
        os.link(path, name, follow_symlinks=follow)

    def require_link_possible(path: str, is_to_folder: bool) -> None:
        pass

    def symlink(target: str, path: str) -> None:
        os.symlink(target, path)

    def move_out(path: str, name: str) -> None:
        """Moves the file at `path` out of a temporary folder, to `name`."""
        import shutil

        shutil.move(path, name)

    def stand_in(path: str, name: str) -> None:
        """Makes `name` show the contents of `path`: by a link here, and by a copy on Windows."""
        os.symlink(path, name)
