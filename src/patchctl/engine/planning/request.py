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
    originals: Mapping[str, Node | None] = {}
    """The original contents of files that were edited in place."""
    prechecked: Set[str] = frozenset()
    """The ids of patches whose `when` and `requires` are to be taken as met."""
    variables: Literal["current", "recorded"] = "current"
    """What `apply` judges `when.env` by: this process's variables, or the last `apply`'s finding.

    The other actions always go by the last `apply`.
    """
    how_to_force: str = "add --force"
    """What a hint tells the user to do in order to repeat this request with `force`."""

    @property
    def writes(self) -> bool:
        return self.action in ("apply", "revert") and not self.dry_run

    def covers(self, id: str) -> bool:
        return not self.ids or id in self.ids
