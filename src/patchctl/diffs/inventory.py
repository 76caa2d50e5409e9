"""The files and folders that a distribution owns, indexed by how their paths end."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

from patchctl.files.tree import Tree

Parts = tuple[str, ...]
"""A path, split at its slashes."""


class Inventory:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree

    def owns(self, path: Parts) -> bool:
        return self.tree.owns("/".join(path))

    @cached_property
    def files(self) -> list[Parts]:
        """The distribution's files, except for its dist-info and any absolute paths."""
        skipped = ("/", self.tree.disk.dist_info + "/")
        return [tuple(p.split("/")) for p in self.tree.owned() if not p.startswith(skipped)]

    @cached_property
    def folders(self) -> set[Parts]:
        return {path[:depth] for path in self.files for depth in range(1, len(path))}

    @cached_property
    def packages(self) -> set[str]:
        """The names of the distribution's top-level folders."""
        return {path[0] for path in self.files if len(path) > 1}

    @cached_property
    def has_top_modules(self) -> bool:
        return any(len(path) == 1 and path[0].endswith(".py") for path in self.files)

    @cached_property
    def suffixes(self) -> set[str]:
        return {path[-1].rpartition(".")[2] for path in self.files}

    @cached_property
    def files_by_ending(self) -> dict[Parts, list[Parts]]:
        return _by_ending(self.files)

    @cached_property
    def folders_by_ending(self) -> dict[Parts, list[Parts]]:
        return _by_ending(self.folders)


def _by_ending(paths: Iterable[Parts]) -> dict[Parts, list[Parts]]:
    index: dict[Parts, list[Parts]] = {}
    for path in paths:
        for start in range(len(path)):
            index.setdefault(path[start:], []).append(path)
    return index
