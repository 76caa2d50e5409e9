"""A patch, as the registry gives it."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from patchctl.fields import Table
from patchctl.files.node import Node
from patchctl.files.payloads import digest_with_lf
from patchctl.registry.coverage import Coverage
from patchctl.sources.download import redacted
from patchctl.system.filesystem import kept_mode
from patchctl.system.paths import is_url, is_within, tidy
from patchctl.versions import Ranges, canonical_name

if TYPE_CHECKING:
    import datetime

    from patchctl.registry.checks.base import Check
    from patchctl.registry.steps.base import Step

Action = TypeVar("Action")

_BEHAVIOUR = ("checks", "env", "editable")


class Part(Generic[Action]):
    """A step or a check, and its place in the manifest."""

    def __init__(
        self, action: Action, kind: str, key: str, versions: Ranges | None, path: str
    ) -> None:
        self.action = action
        self.kind = kind
        self.key = key
        """The part's place in the manifest, such as `steps[2]`, counted from 1."""
        self.versions = versions
        self.path = path
        """The file or folder in the package that the part names, or "" if it names none."""

    def __str__(self) -> str:
        return f"{self.key} ({self.kind})"


def active(parts: Sequence[Part[Action]], version: str) -> list[Part[Action]]:
    return [part for part in parts if part.versions is None or version in part.versions]


class Patch:
    def __init__(
        self, id: str, file: str, text: str, table: Table, values: Table, payloads: dict[str, Node]
    ) -> None:
        self.id = id
        self.file = file
        self.text = text
        """The manifest as written; empty for a bare diff."""
        self.paths = [os.path.dirname(file)]
        """The patch's paths in the registry: one folder, or the files of its bare diffs."""
        self.payloads = payloads
        self.packages = list(dict.fromkeys(map(canonical_name, values["package"])))
        self.package = self.packages[0]
        """The member of `packages` that this object applies to."""
        self.coverage = Coverage(table, values)
        self.summary: str = " ".join(values["summary"].split())
        self.expires: datetime.date | None = values["expires"]
        self.upstream: str = values["upstream"] or ""
        self.fixes: Sequence[str] = values["fixes"]
        self.requires: Sequence[str] = values["requires"]
        self.after: Sequence[str] = [*values["after"], *self.requires]
        self.purge: Sequence[str] = values["purge"]
        self.env: dict[str, str] = values["env"]
        self.editable: bool = values["editable"]
        self.steps: Sequence[Part[Step]] = values["steps"]
        self.checks: Sequence[Part[Check]] = values["checks"]

        self.behaviour: dict[str, Any] = {key: table[key] for key in _BEHAVIOUR if table.get(key)}
        """The keys that the ledger stores, to apply the patch again without the registry."""
        steps = list(map(_with_real_home, table["steps"], self.steps))
        self.behaviour["steps"] = _with_urls(steps, redacted)
        for key in ("purge", "requires"):
            if values[key]:
                self.behaviour[key] = list(values[key])
        if len(self.packages) > 1:
            self.behaviour["package"] = self.packages
        # Leave URLs and tokens out of the revision: the sha256 identifies a download on any mirror.
        pinned = self.behaviour | {"steps": _with_urls(_without_tokens(steps), lambda _: "")}
        self._copied = _copied_payloads(steps, payloads)
        exact = {
            name: (node.fingerprint, node.executable and name in self._copied)
            for name, node in payloads.items()
        }
        self.exact_revision = _revision(pinned, exact)
        """A revision that also covers payloads' line endings and execute bits.

        `revision` ignores those, so that a checkout on Windows has the same one.
        """
        # Skip the hashing for a patch rebuilt from the ledger. It has no `file`, and the ledger
        # supplies its revision.
        plain = {name: (digest_with_lf(node), False) for name, node in payloads.items() if file}
        self.revision = _revision(pinned, plain)

    def replace(self, **changes: str) -> Patch:
        """Returns a copy with another `revision`, or for another of its `packages`."""
        from copy import copy

        other = copy(self)
        vars(other).update(changes)
        return other

    def is_equal(self, other: Patch) -> bool:
        """Whether both make the same change, to the same releases, in the same order."""
        own, others = ((p.revision, p.packages, p.coverage.table, p.after) for p in (self, other))
        return own == others

    def copies_match(self, stored: Mapping[str, tuple[str, int]]) -> bool:
        """Whether the payloads of its `copy` steps exactly match those in a ledger entry."""
        for name in self._copied:
            node, (fingerprint, mode) = self.payloads[name], stored.get(name, ("", 0))
            if node.fingerprint != fingerprint or node.executable != bool(kept_mode(mode) & 0o100):
                return False
        return True

    def named_files(self) -> list[str]:
        """The files that the steps name. A diff's paths may begin with repository folders."""
        return sorted(
            {path for part in self.steps for path in (part.path, *part.action.paths) if path}
        )

    @property
    def is_bare(self) -> bool:
        return not self.text

    @property
    def has_folder(self) -> bool:
        return self.file not in self.paths

    @property
    def is_expired(self) -> bool:
        return self.expires is not None and self.expires <= self.expires.today()

    def line_of(self, key: str) -> int:
        return line_of(self.text, key)


def _with_real_home(table: Table, part: Part[Step]) -> Table:
    """Expands a step's `~`, which would mean another folder to another user."""
    if part.action.outside and table.get("to", "").startswith("~/"):
        return {**table, "to": part.action.outside}
    return table


def _without_tokens(steps: Sequence[Table]) -> list[Table]:
    return [{key: step[key] for key in step if key != "token-env"} for step in steps]


def _copied_payloads(steps: Sequence[Table], payloads: Mapping[str, Node]) -> set[str]:
    sources = [tidy(step.get("source", "/")) for step in steps if step["kind"] == "copy"]
    return {name for name in payloads if any(is_within(name, each) for each in sources)}


def _revision(behaviour: Table, payloads: Table) -> str:
    identity = json.dumps([behaviour, payloads], sort_keys=True)
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def _with_urls(steps: Sequence[Table], change: Callable[[str], str]) -> list[Table]:
    return [
        {
            name: change(value) if name in ("url", "source") and is_url(value) else value
            for name, value in step.items()
        }
        for step in steps
    ]


def line_of(text: str, key: str) -> int:
    """The line of `versions`, `steps[2]` or `steps[2].file`, or else of the enclosing table."""
    if not text:
        return 0
    start, end = 0, len(text)
    if part := re.match(r"(steps|checks)\[(\d+)]\.?", key):
        headers = list(re.finditer(rf"(?m)^[ \t]*\[\[\s*{part[1]}\s*]]", text))
        if len(headers) < int(part[2]):
            return line_of(text, part[1])
        start = headers[int(part[2]) - 1].start()
        if (following := text.find("\n[[", start)) >= 0:
            end = following
        key = key[part.end() :]
    setting = re.compile(rf"(?m)^[ \t]*(\[+\s*)?[\"']?{re.escape(key)}[\"']?\s*[]=]")
    if key and (found := setting.search(text, start, end)):
        start = found.start()
    return text.count("\n", 0, start) + 1
