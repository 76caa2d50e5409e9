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
    """If None, the patches come from the ledgers and from what the last `apply` recorded."""
    ids: Set[str] = frozenset()
    """The ids of the patches to act on. Empty means all patches."""
    orphans: str = "fail"
    force: bool = False
    dry_run: bool = False
    deep: bool = False
    """Whether the checks of patches that are in place run again."""
    replays_all: bool = False
    """Whether to replay a distribution's stack even if all its patches are in place."""
    for_wheel: bool = False
    for_guard: bool = False
    """Whether the guard made the request. If so, `when.env` is judged as at the last `apply`."""
    originals: Mapping[str, Node | None] = {}
    """For `new` and `record`: the original contents of files that were edited in place."""
    adopts: Set[str] = frozenset()
    """For `new` and `record`: the edited files, which the patches must reproduce exactly."""
    as_version: Mapping[str, str] = {}
    """Maps a patch id to the version by which to select its steps, instead of the installed one."""

    @property
    def writes(self) -> bool:
        return self.action in ("apply", "revert") and not self.dry_run

    def covers(self, id: str) -> bool:
        return not self.ids or id in self.ids
