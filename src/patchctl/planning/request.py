"""What a command asks of the planner."""

from collections.abc import Mapping, Set
from typing import Literal, NamedTuple

from patchctl.files.node import Node
from patchctl.registry.load import Registry

Action = Literal["look", "check", "apply", "revert"]
"""`look` only compares the ledgers with the files. The others also plan what is not in place."""


class Request(NamedTuple):
    action: Action
    registry: Registry | None = None
    """None stands for what the last `apply` established."""
    ids: Set[str] = frozenset()
    """The patches that it is about; empty for all."""
    orphans: str = "fail"
    force: bool = False
    dry_run: bool = False
    deep: bool = False
    """Whether the checks of patches that are in place run again."""
    replays_all: bool = False
    """Whether a distribution is planned even if all its patches are in place."""
    for_wheel: bool = False
    for_guard: bool = False
    """The guard asks. It recalls the variables that the last `apply` saw, as `check` does."""
    originals: Mapping[str, Node | None] = {}
    """Files that were edited by hand, as they were before."""
    adopts: Set[str] = frozenset()
    """Files that were edited by hand, and that the patches have to reproduce."""
    as_version: Mapping[str, str] = {}
    """By patch, another release whose variant of the steps is to be used."""

    @property
    def writes(self) -> bool:
        return self.action in ("apply", "revert") and not self.dry_run

    def covers(self, id: str) -> bool:
        return not self.ids or id in self.ids
