"""The base class of checks, and the script that a check may run in the target."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from patchctl import fields
from patchctl.errors import Invalid
from patchctl.fields import Key, Table
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Tree
from patchctl.pysource import Parser

if TYPE_CHECKING:
    from patchctl.sources.download import Download

DEFAULT_TIMEOUT = 300

TIMEOUT = Key(
    "timeout",
    fields.Type(
        {"type": "number", "exclusiveMinimum": 0},
        fields.require(
            lambda value: type(value) in (int, float) and 0 < value < 1e9,
            "must be a number of seconds above 0",
        ),
    ),
    "Seconds after which the check has failed.",
    default=DEFAULT_TIMEOUT,
)


class Script(NamedTuple):
    """Code for a fresh target interpreter. The check holds if it exits 0."""

    code: bytes
    timeout: float = DEFAULT_TIMEOUT
    must_finish: bool = False
    """Whether exiting 0 before the last line, as an imported module may do, is a failure."""
    arguments: tuple[str, ...] = ()
    files: tuple[tuple[str, bytes, bool], ...] = ()
    """Files to create in the script's folder, each as (path, contents, is executable)."""


class Check(ABC):
    keys: ClassVar[Sequence[Key]]
    downloads: Sequence[Download] = ()
    """The downloads that the script needs. Their cached paths are appended to its arguments."""

    @abstractmethod
    def __init__(self, values: Table, payloads: Payloads) -> None:
        """Raises `Invalid` for whatever can be seen to be wrong without the package."""

    @abstractmethod
    def inspect(self, tree: Tree, parse: Parser) -> Script | None:
        """Reads the planned files, and raises `CheckFailed` if they fail the check.

        Where reading cannot settle it, returns the script to run once the files are in place.
        """


def has_and_lacks(what: str) -> tuple[Key, Key]:
    strings = fields.any_number_of(fields.TEXT)
    return (
        Key("has", strings, f"{what} that must be there.", default=()),
        Key("lacks", strings, f"{what} that must not be there.", default=()),
    )


def require_has_or_lacks(values: Table) -> None:
    if not values["has"] and not values["lacks"]:
        raise Invalid("needs `has`, `lacks` or both")


def shortfall(has: Sequence[str], lacks: Sequence[str], holds: Callable[[str], bool]) -> str:
    missing = [f"lacks {item!r}" for item in has if not holds(item)]
    return ", ".join(missing + [f"has {item!r}" for item in lacks if holds(item)])
