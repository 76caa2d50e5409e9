"""Finds the bytecode that would outlive a change to its source."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from patchctl.files.paths import BYTECODE_FOLDER


def stale_bytecode(paths: Iterable[str], pycache_prefix: str = "") -> Iterator[str]:
    """Every interpreter's and every optimisation level's: an unchecked-hash file always runs."""
    stems: dict[str, set[str]] = {}
    for path in paths:
        folder, name = os.path.split(path)
        if not name.endswith(".py"):
            continue
        stems.setdefault(f"{folder}/{BYTECODE_FOLDER}", set()).add(name.partition(".")[0])
        if pycache_prefix:
            stems.setdefault(pycache_prefix + folder, set()).add(name.partition(".")[0])
        # `compileall -b` writes beside the source, and that file runs once the source is gone.
        if os.path.exists(path + "c") and not os.path.exists(path):
            yield path + "c"
    for folder, wanted in stems.items():
        for name in os.listdir(folder) if os.path.isdir(folder) else ():
            if name.endswith(".pyc") and name.partition(".")[0] in wanted:
                yield f"{folder}/{name}"
