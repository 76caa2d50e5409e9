"""Finds the caches that `purge` patterns name."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence

from patchctl.errors import StateError
from patchctl.system.paths import glob_parts, is_within, parents
from patchctl.system.protected import glob_start, refusal_to_descend, refusal_to_purge
from patchctl.system.walk import walk


def caches(patterns: Iterable[str], protected: Sequence[str]) -> list[str]:
    found: set[str] = set()
    for pattern in patterns:
        # Only a ledger can hold such a pattern, from a release in which `**` was one level.
        is_too_wide = refusal_to_descend(pattern)
        start, rest = glob_start(re.sub(r"\*+", "*", pattern) if is_too_wide else pattern)
        found.update(walk(start, glob_parts(rest)))
    for path in sorted(found):
        folder = os.path.dirname(path)
        refusal = refusal_to_purge(path, protected)
        if os.path.realpath(folder) != folder:
            refusal = f"{path} lies behind a link; name the real folder, {os.path.realpath(folder)}"
        elif any(is_within(path, inner) for inner in protected):
            refusal = f"{path} is part of the environment or the registry"
        if refusal:
            raise StateError(f"cannot purge: {refusal}", "Nothing was changed.")
    return sorted(path for path in found if found.isdisjoint(parents(path)))
