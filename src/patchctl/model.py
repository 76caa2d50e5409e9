"""What the operations answer.

The cached check loads this module, and importing `dataclasses` or `typing` would double its time.
"""

from __future__ import annotations

import hashlib
from types import SimpleNamespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Literal

    from patchctl.findings import BundledPatch, Difference, Finding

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
    # Called with (description, done, total). Both numbers are 0 if progress cannot be measured.
    Progress = Callable[[str, int, int], None]
else:
    # These stand-ins let other modules import the types in the usual way.
    State = Progress = object

IN_PLACE = ("applied", "present")
PASSING = (*IN_PLACE, "not-needed")


class Alert(str):
    """A note that is shown even when only problems are, such as where a user's edit was saved."""


class Detail(str):
    """A routine progress message. It is logged only in verbose mode."""


class Handover(str):
    """A progress message that stops the display, since another program will use the terminal."""


class PatchStatus(SimpleNamespace):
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
        summary: str = "",
        upstream: str = "",
        fixes: Iterable[str] = (),
        label: str = "",
        hint: str = "",
        cause: str = "",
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
        self.summary = summary
        self.upstream = upstream
        self.fixes = list(fixes)
        self.label = label
        """The target's display name, as listed in the report's `targets`."""
        self.hint = hint
        """What to do about a problem."""
        self.cause = cause
        """If a check's script failed, the last line that it printed."""
        self.contents = contents
        """If the patch is in place, a digest of the files that it changed or read."""


class Report(SimpleNamespace):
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
        self.already_imported: list[str] = []
        """The calling process's modules that keep their old code until it restarts."""
        self.bundled: list[BundledPatch] = []
        self.findings: list[Finding] = []
        self.differences: list[Difference] = []
        self.failures: list[str] = []
        """Messages for failures that are not a patch's state, as from `scan` or `survey`."""
        self.env: dict[str, str] = {}
        self.diff = b""
        self.vex: dict[str, object] = {}
        """An OpenVEX document."""
        self.advisories: list[str] = []
        """The ids of fixed advisories, except those that an installed package leaves unfixed."""
        self.releases: list[str] = []
        """For each patched wheel, `name==version` of the release that it was made from."""

    @property
    def ok(self) -> bool:
        return not self.failures and not any(patch.problem for patch in self.patches)

    @property
    def digest(self) -> str:
        """A hash of the patches in place, for comparing environments.

        It is equal wherever the same revisions gave the same files on the same releases.
        """
        lines = {
            f"{patch.id} {patch.package} {patch.version} {patch.revision} {patch.contents}\n"
            for patch in self.patches
            if patch.state in IN_PLACE
        }
        return hashlib.sha256("".join(sorted(lines)).encode(errors="replace")).hexdigest()
