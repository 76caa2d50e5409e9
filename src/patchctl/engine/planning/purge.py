"""Finds the caches that `purge` patterns name."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence

from patchctl.errors import StateError
from patchctl.system import ospath
from patchctl.system.paths import glob_parts, is_absolute_here, parents
from patchctl.system.protected import (
    expand_home,
    glob_start,
    is_protected,
    refusal_to_descend,
    refusal_to_purge,
)
from patchctl.system.walk import walk


def caches(patterns: Iterable[str], protected: Sequence[str]) -> list[str]:
    found: set[str] = set()
    # Skip a pattern that is for another operating system, such as `C:/cache` on Linux.
    for pattern in (each for each in patterns if is_absolute_here(expand_home(each))):
        # A manifest may use `**` only inside one program's cache. A wider pattern comes from a
        # ledger whose patchctl read `**` as `*`, so read it that way here too.
        is_too_wide = refusal_to_descend(pattern)
        start, rest = glob_start(re.sub(r"\*+", "*", pattern) if is_too_wide else pattern)
        found.update(walk(start, glob_parts(rest)))
    for path in sorted(found):
        folder = os.path.dirname(path)
        refusal = refusal_to_purge(path, protected)
        if not ospath.is_real(folder):
            refusal = f"{path} lies behind a link; name the real folder, {ospath.realpath(folder)}"
        elif is_protected(path, protected):
            refusal = f"{path} is part of the environment or the registry"
        if refusal:
            raise StateError(f"cannot purge: {refusal}", "Nothing was changed.")
    return sorted(path for path in found if found.isdisjoint(parents(path)))
