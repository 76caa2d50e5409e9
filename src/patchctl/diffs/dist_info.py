"""Reads a dist-info folder in a diff's path as the installed one, whatever its version."""

import re

from patchctl.files.tree import Disk
from patchctl.versions import canonical_name

# A dist-info deeper in a package is a vendored one, and keeps its name.
_FOLDER = re.compile(r"(?:.*(?:site|dist)-packages/|\./)?(([^/]+)-[^-/]+\.dist-info)(?:/|$)")


def dist_info_owner(path: str) -> str:
    """The name of the distribution in whose dist-info `path` lies, or ""."""
    if found := _FOLDER.match(path):
        return canonical_name(found[2])
    return ""


def as_installed(path: str, disk: Disk) -> str:
    found = _FOLDER.match(path)
    if not found or dist_info_owner(path) != disk.name:
        return path
    return path[: found.start(1)] + disk.dist_info + path[found.end(1) :]
