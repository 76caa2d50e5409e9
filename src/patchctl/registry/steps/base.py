"""What every step is, and what it may ask of its surroundings."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, ClassVar, NamedTuple, TypeVar

from patchctl.errors import Conflict, PartlyPresent, counted
from patchctl.fields import Key, Table
from patchctl.files.node import Node, same
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Edits, Tree
from patchctl.pysource import Parser
from patchctl.sources.download import Download

if TYPE_CHECKING:
    from patchctl.registry.checks.base import Script

PLACES_TO_NAME = 8
Nodes = Mapping[str, Node | None]
Item = TypeVar("Item")


class Context(NamedTuple):
    """What the planner gives the steps of one patch."""

    protected: Sequence[str]
    """The paths of the environment and the registry, which a step must not replace."""
    packages: Sequence[str]
    """The distributions that the patch names."""
    parse: Parser
    downloaded: Callable[[Download], str]
    """Returns a download's path in the cache."""
    trusts_line_numbers: Callable[[str], bool]
    """Says whether a file is known to be the one that the patch was written for."""
    notes: list[str]
    """Steps append their messages for the user here."""


class Step(ABC):
    keys: ClassVar[Sequence[Key]]
    download: Download | None = None
    outside: str | None = None
    """The absolute path of the folder that the step writes to, if its destination is absolute."""
    paths: Sequence[str] = ()
    """The paths of the existing files that the step's payload, such as a diff, refers to."""
    replaces_files: ClassVar[bool] = False
    """Whether the step overwrites files regardless of their contents."""
    needs_proof: ClassVar[bool] = False
    """Whether the step edits part of a file, so that its new text could be there by chance.

    Such a step counts as already made only with a proof from `planning.proof`.
    """

    @abstractmethod
    def __init__(self, values: Table, payloads: Payloads) -> None:
        """Raises `Invalid` for whatever can be seen to be wrong without the package."""

    @abstractmethod
    def apply(self, tree: Tree, context: Context) -> None:
        """Makes the change, or raises `Conflict`. The caller undoes what was done to the tree."""

    def post_conditions(self, tree: Tree, edits: Edits, parse: Parser) -> list[Script]:
        """Returns scripts that verify the step without a check in the manifest.

        It may also raise `CheckFailed` itself. `tree` has every patch of the stack applied. `edits`
        has each file before and after the step's patch.
        """
        return []

    # The methods below give evidence that the change is already there. `planning.proof` judges it.

    def undo(self, tree: Tree, context: Context, *, blindly: bool) -> Iterator[Nodes]:
        """Yields guesses at the files before the step, likeliest first. It may raise `Conflict`.

        `blindly` also allows guesses with no evidence in the files, which the caller must confirm
        against a hash.
        """
        return iter(())

    def is_same_result(self, made: Node | None, found: Node | None, context: Context) -> bool:
        """Whether a file that someone else changed is as good as the one that the step makes."""
        return same(made, found)

    def has_result_hashes(self, tree: Tree, context: Context) -> bool:
        """Whether the step knows the hashes of its results, and the files have them."""
        return False


def require_count(what: str, wanted: int | None, places: Sequence[str], replaced: int) -> None:
    """Raises `Conflict` unless there are `wanted` matches, or at least one if `wanted` is None.

    `places` are the matches. `replaced` counts the places that already look like the result.
    """
    if places and wanted in (None, len(places)):
        return
    expected = counted(wanted, "match") if wanted else "1 or more matches"
    message = f"expected {expected} of {what}, found {len(places)}"
    if not places:
        raise Conflict(message)
    message += ": " + ", ".join(places[:PLACES_TO_NAME])
    if len(places) > PLACES_TO_NAME:
        message += ", ..."
    if len(places) + replaced == wanted:
        raise PartlyPresent(f"{message}\nthe rest seems to be replaced already")
    if len(places) > (wanted or 0):
        message += "\nnarrow it down, or set `count`"
    raise Conflict(message)


def selections(items: Sequence[Item], count: int | None) -> Iterator[Sequence[Item]]:
    """Yields each combination of `count` items. For None, it yields every size, largest first."""
    if count:
        yield from combinations(items, count)
        return
    for size in range(len(items), 0, -1):
        yield from combinations(items, size)
