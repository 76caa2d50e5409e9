"""Saves files that are about to be overwritten and that patchctl could not make again."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Iterable

from patchctl.files.paths import is_within, parents, user_folder
from patchctl.storage.disk import sync


def rescue(paths: Iterable[str]) -> dict[str, str]:
    """Where each path's copy is. The folder is private, and patchctl never empties it."""
    root = os.path.join(user_folder("XDG_STATE_HOME", "~/.local/state"), "rescued")
    existing = next(filter(os.path.isdir, (root, *parents(root))), "/")
    os.makedirs(root, exist_ok=True)
    folder = tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=root)
    copies = {path: folder + path for path in paths}
    for path, copy in copies.items():
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.copytree(path, copy, symlinks=True, dirs_exist_ok=True)
        else:
            shutil.copy2(path, copy, follow_symlinks=os.path.isfile(path))
    above = [each for each in parents(folder) if is_within(each, existing)]
    below = [
        path
        for at, _, files in os.walk(folder)
        for path in (at, *(f"{at}/{name}" for name in files))
    ]
    sync([*below, *above])
    return copies
