"""Finds the bytecode that would outlive a change to its source."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from patchctl.files.paths import BYTECODE_FOLDER


def bytecode_folders(source: str, pycache_prefix: str) -> list[str]:
    folder = os.path.dirname(source)
    return [f"{folder}/{BYTECODE_FOLDER}", *[pycache_prefix + folder] * bool(pycache_prefix)]


def has_unchecked_bytecode(source: str) -> bool:
    """Whether some bytecode of it runs without a look at the source, by the flags of PEP 552."""
    for path in stale_bytecode([source]):
        with open(path, "rb") as file:
            if file.read(8)[4:] == b"\1\0\0\0":
                return True
    return False


def stale_bytecode(paths: Iterable[str], pycache_prefix: str = "") -> Iterator[str]:
    """Every interpreter's and every optimisation level's: an unchecked-hash file always runs."""
    stems: dict[str, set[str]] = {}
    for path in paths:
        if not path.endswith(".py"):
            continue
        for folder in bytecode_folders(path, pycache_prefix):
            stems.setdefault(folder, set()).add(os.path.basename(path).partition(".")[0])
        # `compileall -b` writes beside the source, and that file runs once the source is gone.
        if os.path.exists(path + "c") and not os.path.exists(path):
            yield path + "c"
    for folder, wanted in stems.items():
        for name in os.listdir(folder) if os.path.isdir(folder) else ():
            if name.endswith(".pyc") and name.partition(".")[0] in wanted:
                yield f"{folder}/{name}"
