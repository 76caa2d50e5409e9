"""The record of what a plan was made from. While every fact in it holds, nothing has changed.

Whatever reads an input of the planner adds its fact. Both caches are written from the record, each
by a rule that does not know the inputs: see `preflight/cache.py` and `guard/cache.py`.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from patchctl.files.fingerprint import digest_of, read_chunks
from patchctl.system.filesystem import type_at

Scope = Literal["registry", "environment", "package"]
Kind = Literal["fingerprint", "execute bit", "listing", "type", "variable", "condition"]
# No file has this fingerprint, so the fact never holds.
_UNREADABLE = "unreadable"


class Fact(NamedTuple):
    scope: Scope
    kind: Kind
    name: str
    """A path, or the name of a variable."""
    value: Any
    batch: str
    """Names the files that are written together, as from one archive. One can stand for all."""

    @property
    def is_about_path(self) -> bool:
        return self.kind not in ("variable", "condition")


class Facts:
    """Collects facts of one scope. The `observe` methods read the value themselves."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.all: list[Fact] = []

    def names(self, *kinds: Kind) -> list[str]:
        return [fact.name for fact in self.all if fact.kind in kinds]

    def add(self, kind: Kind, name: str, value: Any, batch: str = "") -> None:
        self.all.append(Fact(self._scope, kind, name, value, batch))

    def observe_file(self, path: str, batch: str = "") -> None:
        fingerprint = None
        try:
            if os.path.isfile(path):
                fingerprint = digest_of(read_chunks(path))
        except OSError:
            fingerprint = _UNREADABLE
        self.add("fingerprint", path, fingerprint, batch)

    def observe_type(self, path: str, batch: str = "") -> None:
        self.add("type", path, type_at(path), batch)

    def observe_folder(self, path: str, batch: str = "") -> None:
        """The folder may be missing or, as an entry of `sys.path`, be a zip file."""
        try:
            if os.path.isdir(path):
                self.add("listing", path, os.listdir(path), batch)
            else:
                self.observe_type(path, batch)
        except OSError:
            self.add("fingerprint", path, _UNREADABLE, batch)

    def observe_variable(self, name: str) -> None:
        self.add("variable", name, os.environ.get(name))

    def observe_conditions(self, names: Iterable[str]) -> None:
        """Adds the variables that a `when` names. Only `apply` goes by their values."""
        for name in names:
            self.add("condition", name, os.environ.get(name))
