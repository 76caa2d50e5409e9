"""File names that a file system cannot store, or treats as the same as another name."""

from __future__ import annotations

import os
import re
import sys

from patchctl.system.paths import below_root

_DEVICE = r"(?i)(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\..*)?"


def refusal_of_name(path: str) -> str:
    """Why no file on this system can have that path, or ""."""
    if sys.platform == "win32":
        return refusal_on_windows(below_root(path))
    return ""


def refusal_on_windows(path: str) -> str:
    for name in path.split("/"):
        if found := re.search(r'[\0-\x1f<>:"\\|?*]', name):
            return f"{path} has {found[0]!r} in a name, which Windows does not allow"
        if name.endswith((".", " ")) and name not in (".", ".."):
            return f"{path} has a name that ends in a dot or a space, which Windows would drop"
        if re.fullmatch(_DEVICE, name):
            return f"{path} has the name {name}, which Windows keeps for a device"
    return ""


def folded(path: str) -> str:
    """Equal for paths that differ only in case, or in how their accents are encoded."""
    if path.isascii():
        return path.lower()
    import unicodedata

    return unicodedata.normalize("NFD", path).lower()


def folds_names(record: str) -> bool:
    """Whether the file system that holds this RECORD file ignores case or Unicode form in names."""
    other = os.path.join(os.path.dirname(record), "record")
    # Even a case-sensitive macOS volume treats two encodings of an accent as one name.
    return sys.platform in ("win32", "darwin") or os.path.lexists(other)


class FolderNames:
    """Detects a path that opens a file whose real name differs, as in letter case."""

    def __init__(self) -> None:
        self._names: dict[str, set[str]] = {}

    def is_alias(self, path: str) -> bool:
        folder, name = os.path.split(path)
        if not name or not os.path.lexists(path):
            return False
        if name not in self._names.get(folder, ()):
            self._names[folder] = set(os.listdir(folder))
        return name not in self._names[folder]
