"""What every step is, and what it may ask of its surroundings."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar, Literal, Protocol

from patchctl.errors import Conflict, NoTrace, PartlyPresent, Unproved
from patchctl.fields import Key, Table
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Edits, Tree
from patchctl.sources.download import Download

if TYPE_CHECKING:
    import ast

    from patchctl.checks.base import Script

Result = Literal["made", "found", "ensured"]
"""`found` means that the change was there already. A step that only ensures a state, as a copy
does, says nothing about whether the patch has been made before."""


class Context(Protocol):
    @property
    def protected(self) -> Sequence[str]:
        """The folders of the environment and the registry."""

    def parse(self, text: str) -> ast.Module: ...

    def downloaded(self, download: Download) -> str: ...

    def note(self, message: str) -> None: ...


class Step(ABC):
    keys: ClassVar[Sequence[Key]]
    download: Download | None = None
    outside: str | None = None
    """An absolute folder that the step fills."""
    replaces_files: ClassVar[bool] = False
    """Whether it writes files whatever they held."""

    @abstractmethod
    def __init__(self, values: Table, payloads: Payloads) -> None:
        """Raises `Invalid` for whatever can be seen to be wrong without the package."""

    @abstractmethod
    def apply(self, tree: Tree, context: Context) -> Result:
        """Raises `Conflict`. The caller undoes what was done to the tree."""

    def post_conditions(self, tree: Tree, edits: Edits) -> list[Script]:
        """Scripts that prove the step, with no check written.

        `tree` has the whole stack made. `edits` has each file before and after the step's patch.
        """
        return []


def judge_matches(
    what: str,
    wanted: int | None,
    places: Sequence[str],
    done: int,
    *,
    is_remnant: bool,
    was_edited: Callable[[], bool],
) -> Result:
    """Decides a step that replaces matches, from those left and those that look replaced.

    The new text may be there by chance: if it `is_remnant`, only a part of the old text, or if any
    number of it will do. Then it counts only in files that another tool has edited.
    """
    if places and wanted in (None, len(places)):
        return "made"
    expected = "1 or more matches" if wanted is None else f"{wanted} match{'es' * (wanted != 1)}"
    message = f"expected {expected} of {what}, found {len(places)}"
    if places:
        message += f": {', '.join(places[:8])}{', ...' * (len(places) > 8)}"
        message += "\nnarrow it down, or set `count`" * (len(places) > (wanted or 0))
        if not is_remnant and len(places) + done == wanted:
            raise PartlyPresent(f"{message}\nthe rest has been replaced already")
    elif done and wanted in (None, done):
        if (wanted and not is_remnant) or was_edited():
            return "found"
        raise Unproved(
            f"{message}\nthe new text is there; if upstream made this change, add a check"
        )
    raise (NoTrace if is_remnant and not places else Conflict)(message)
