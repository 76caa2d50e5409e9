"""Makes, replaces and removes files. Windows refuses some of that, for a moment or for good."""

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
    # With 0o700, Python would shut out for good those whom the folder above lets in.
    NEW_FOLDER_MODE = 0o777

    # A virus scanner or an indexer opens each new file for a moment.
    _PATIENCE_SECONDS = 2
    _PATH_NOT_FOUND, _PRIVILEGE_NOT_HELD = 3, 1314
    _MAX_PATH = 260

    def replace(source: str, path: str) -> None:
        _insist(path, lambda: os.replace(source, path))

    def unlink(path: str) -> None:
        _insist(path, lambda: os.unlink(path))

    def set_mode(path: str, mode: int) -> None:
        # Any chmod makes Wine mark a staged file as hidden, and Python skips a hidden .pth file.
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
        """Makes the change in spite of a read-only attribute, or of a passing reader."""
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
        # A second name could not be removed while any program has the first one open.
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

        # A file that was moved would stay as private as the temporary folder was.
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
        """For a path that was just made."""
        os.chmod(path, mode)

    def hard_link(path: str, name: str, *, follow: bool = False) -> None:
        os.link(path, name, follow_symlinks=follow)

    def require_link_possible(path: str, is_to_folder: bool) -> None:
        pass

    def symlink(target: str, path: str) -> None:
        os.symlink(target, path)

    def move_out(path: str, name: str) -> None:
        """Takes a file out of a temporary folder."""
        import shutil

        shutil.move(path, name)

    def stand_in(path: str, name: str) -> None:
        """Makes `name`, in a scratch folder, read as `path` does."""
        os.symlink(path, name)
