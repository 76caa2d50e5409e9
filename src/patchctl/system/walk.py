"""Finds a glob's matches on disk.

The `files` check runs this source in the target, so it imports only the standard library.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator


def walk(path: str, parts: list[tuple[str, str]]) -> Iterator[str]:
    """The paths below `path` that match `parts`, which come from `paths.glob_parts`."""
    if not parts:
        if os.path.lexists(path):
            yield path
        return
    kind, text = parts[0]
    if kind == "name":
        # On Windows, skip a name that ends in a dot or a space. Windows ignores that ending, and
        # would find a different file.
        if os.name != "nt" or text == ".." or not text.endswith((".", " ")):
            yield from walk(_join(path, text), parts[1:])
        return
    matches = re.compile(text, re.DOTALL).fullmatch
    # os.walk enters no symbolic link, so `**` cannot loop.
    for folder, folders, files in os.walk(path):
        for name in folders + files:
            found = _join(folder, name)
            if matches(found[len(path) :].lstrip("/")):
                yield from walk(found, parts[1:])
        if kind == "one level":
            break
        if os.name == "nt":
            folders[:] = [name for name in folders if not _is_junction(_join(folder, name))]


def _join(folder: str, name: str) -> str:
    return os.path.join(folder, name).replace(os.sep, "/")


def _is_junction(path: str) -> bool:
    return bool(getattr(os.lstat(path), "st_reparse_tag", 0) == 0xA0000003)
