"""The parts of `os.path` that would give a backslash on Windows, or overlook a junction.

patchctl spells every path with forward slashes: `/x/y`, `C:/x/y` or `//server/share/x`. Except on
Windows, these are the standard functions. The cached check loads this, so it imports little.
"""

from __future__ import annotations

import os
import stat
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

if sys.platform == "win32":
    # Windows sets this bit in the reparse tag of both symbolic links and junctions.
    _NAME_SURROGATE = 0x20000000

    def slashed(path: str) -> str:
        """Converts a path from the user, the system or another program to patchctl's spelling."""
        path = path.replace("\\", "/")
        if path[:8].upper() == "//?/UNC/":
            path = "/" + path[7:]
        elif path.startswith("//?/"):
            path = path[4:]
        if path[1:3] == ":/":
            return path[0].upper() + path[1:]
        return path

    def isabs(path: str) -> bool:
        return slashed(path).startswith("/") or slashed(path)[1:3] == ":/"

    def _slashing(function: Callable[..., str]) -> Callable[..., str]:
        return lambda *arguments: slashed(function(*arguments))

    abspath, expanduser = _slashing(os.path.abspath), _slashing(os.path.expanduser)
    getcwd, readlink = _slashing(os.getcwd), _slashing(os.readlink)
    join, normpath = _slashing(os.path.join), _slashing(os.path.normpath)
    realpath = _slashing(os.path.realpath)

    def relpath(path: str, start: str = ".") -> str:
        try:
            return slashed(os.path.relpath(path, start))
        except ValueError:
            return abspath(path)  # No relative path leads to another drive.

    def commonpath(paths: Sequence[str]) -> str:
        try:
            return slashed(os.path.commonpath(paths))
        except ValueError:
            return "/"

    def is_link_status(status: os.stat_result) -> bool:
        return stat.S_ISLNK(status.st_mode) or bool(status.st_reparse_tag & _NAME_SURROGATE)

    def islink(path: str) -> bool:
        return os.path.lexists(path) and is_link_status(os.lstat(path))

else:
    from os import getcwd as getcwd
    from os import readlink as readlink
    from os.path import abspath as abspath
    from os.path import commonpath as commonpath
    from os.path import expanduser as expanduser
    from os.path import isabs as isabs
    from os.path import islink as islink
    from os.path import join as join
    from os.path import normpath as normpath
    from os.path import realpath as realpath
    from os.path import relpath as relpath

    def slashed(path: str) -> str:
        return path

    def is_link_status(status: os.stat_result) -> bool:
        return stat.S_ISLNK(status.st_mode)


def drive_of(path: str) -> str:
    """The path's Windows drive, such as `C:` or `//server/share`, or "" if it has none."""
    return os.path.splitdrive(path)[0]


def root_of(path: str) -> str:
    return drive_of(path) + "/"


def as_relative(path: str) -> str:
    """Makes an absolute path relative, to store it under another folder: `C:/x` gives `C/x`."""
    if drive_of(path):
        path = path.replace(":", "", 1)
    return path.lstrip("/")


def is_same(one: str, other: str) -> bool:
    """Compares two paths as text, ignoring case on Windows. No link is followed."""
    return os.path.normcase(one) == os.path.normcase(other)


def is_real(path: str) -> bool:
    """Whether no part of the absolute `path` is a link."""
    return is_same(realpath(path), path)


def in_real_folder(path: str) -> str:
    """Resolves the links above `path`, but not `path` itself."""
    folder, name = os.path.split(path)
    return join(realpath(folder), name)


def upwards(folder: str) -> list[str]:
    """The absolute `folder`, then each folder above it, up to the root."""
    folders = [folder]
    while (above := os.path.dirname(folders[-1])) != folders[-1]:
        folders.append(above)
    return folders
