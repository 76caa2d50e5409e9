"""Saves files that are about to be overwritten and that patchctl could not make again."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress

from patchctl.files.fingerprint import DIRECTORY, holds
from patchctl.system import ospath
from patchctl.system.filesystem import sync
from patchctl.system.paths import is_within, parents
from patchctl.system.user_folders import state_folder
from patchctl.system.writing import hard_link


def rescue(paths: Iterable[str], *, by_link: bool = False) -> dict[str, str]:
    """Copies the files to a new private folder, and returns a map from each path to its copy.

    patchctl never deletes the copies. `by_link` tries a hard link first, which saves space for
    large files that are about to be replaced.
    """
    root = ospath.join(state_folder(), "rescued")
    existing = next(filter(os.path.isdir, (root, *parents(root))), "/")
    _make_folder(root)
    folder = ospath.slashed(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=root))
    copies = {path: f"{folder}/{ospath.as_relative(path)}" for path in paths}
    for path, copy in copies.items():
        _make_folder(os.path.dirname(copy))
        if by_link:
            with suppress(OSError):
                hard_link(path, copy, follow=True)
                continue
        if holds(path, DIRECTORY):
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


def _make_folder(path: str) -> None:
    if not os.path.isdir(path):
        os.makedirs(path, exist_ok=True)
