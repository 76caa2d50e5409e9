"""Finds the caches that `purge` patterns name."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Sequence

from patchctl.errors import StateError
from patchctl.files.guards import expand_home, refusal_to_purge
from patchctl.files.paths import is_within, parents, tidy


def caches(patterns: Iterable[str], protected: Sequence[str]) -> list[str]:
    found: set[str] = set()
    for pattern in patterns:
        escaped = glob.escape(expand_home("~")) + pattern[1:] if pattern[:1] == "~" else pattern
        found.update(map(tidy, glob.glob(escaped)))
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
