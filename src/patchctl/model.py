"""What the operations answer.

The pre-flight loads this module, so these are plain classes: importing `dataclasses` or `typing`
would cost more than the rest of the pre-flight does.
"""

from __future__ import annotations

import hashlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Literal

    State = Literal[
        "applied",
        "present",
        "not-needed",
        "pending",
        "outdated",
        "drifted",
        "conflict",
        "failed",
        "uncovered",
        "missing",
        "orphaned",
    ]
    Verdict = Literal[
        "needed", "upstream", "partial", "conflict", "unverified", "not-needed", "changed"
    ]
    # What is going on, then how much is done of how much. Both are 0 where there is no measure.
    Progress = Callable[[str, int, int], None]

IN_PLACE = ("applied", "present")
PASSING = (*IN_PLACE, "not-needed")


class Value:
    """Compares and prints by its attributes."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


class PatchStatus(Value):
    """One patch in one target."""

    def __init__(
        self,
        id: str,
        package: str,
        version: str | None,
        state: State,
        detail: str = "",
        *,
        target: str = "",
        revision: str = "",
        problem: bool = False,
        file: str = "",
        line: int = 0,
        hint: str = "",
        contents: str = "",
    ) -> None:
        self.id = id
        self.package = package
        self.version = version
        self.state = state
        self.detail = detail
        self.target = target
        self.revision = revision
        self.problem = problem
        """Whether this patch is a reason for the report not being `ok`."""
        self.file = file
        self.line = line
        """With `file`, the place in the registry that a problem points to."""
        self.hint = hint
        """What to do about a problem."""
        self.contents = contents
        """A digest of the files of a patch that is in place."""


class Finding(Value):
    """What a survey found for one patch on one release."""

    def __init__(
        self, id: str, package: str, version: str, verdict: Verdict, detail: str = ""
    ) -> None:
        self.id = id
        self.package = package
        self.version = version
        self.verdict = verdict
        self.detail = detail
        self.diff = ""
        """For a watch that tripped, how the definition changed."""


class BundledPatch(Value):
    """A patch that comes with patchctl."""

    def __init__(self, id: str, package: str, versions: str, detail: str) -> None:
        self.id = id
        self.package = package
        self.versions = versions
        self.detail = detail


class Report(Value):
    """The outcome of an operation. A patch in the wrong state is reported here, not raised."""

    def __init__(
        self,
        patches: Iterable[PatchStatus] = (),
        *,
        changed: bool = False,
        targets: Iterable[str] = (),
        notes: Iterable[str] = (),
        files: Iterable[str] = (),
    ) -> None:
        self.patches = list(patches)
        self.changed = changed
        self.targets = list(targets)
        self.notes = list(notes)
        self.files = list(files)
        """The files that were written or removed, or on a dry run would be."""
        self.bundled: list[BundledPatch] = []
        self.findings: list[Finding] = []
        self.failures: list[str] = []
        """What a survey was told to fail on, and found."""
        self.env: dict[str, str] = {}
        self.diff = b""

    @property
    def ok(self) -> bool:
        return not self.failures and not any(patch.problem for patch in self.patches)

    @property
    def digest(self) -> str:
        """Equal wherever the same revisions have given the same files on the same releases."""
        lines = {
            f"{patch.id} {patch.package} {patch.version} {patch.revision} {patch.contents}\n"
            for patch in self.patches
            if patch.state in IN_PLACE
        }
        return hashlib.sha256("".join(sorted(lines)).encode(errors="replace")).hexdigest()
