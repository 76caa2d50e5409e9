"""Collects the paths that a verb passes over, to name them in its warnings."""

from __future__ import annotations

from collections.abc import Iterable

from patchctl.model import Alert, Note

NOT_IN_PATCH = "warning: these are not in the patch"
LITTER = "they look like leftovers; a `copy` step adds one"


class LeftOut:
    def __init__(self, heading: str = NOT_IN_PATCH) -> None:
        self._heading = heading
        self._by_reason: dict[str, set[str]] = {}

    def add(self, why: str, paths: Iterable[str]) -> None:
        self._by_reason.setdefault(why, set()).update(paths)

    def notes(self) -> list[Note]:
        return [
            Alert("\n  ".join([f"{self._heading}, since {why}:", *sorted(paths)]))
            for why, paths in self._by_reason.items()
            if paths
        ]
