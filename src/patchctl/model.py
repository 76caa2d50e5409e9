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

    from patchctl.findings import BundledPatch, Difference, Finding, Handled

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


class Alert:
    """A note that is shown even when only problems are, such as where a user's edit was saved."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Alert) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)


# A note on its way to a report. A plain string is a routine one.
Note = str | Alert


class Listener:
    """Takes a verb's progress, with a function for each kind of message.

    Calling the listener itself reports a task that is worth a line in a log.
    """

    def __init__(self, task: Progress, detail: Progress, handover: Progress) -> None:
        self._task = task
        self.detail = detail
        """Reports routine work, which is logged only in verbose mode."""
        self.handover = handover
        """Reports that another program is about to use the terminal."""

    def __call__(self, what: str, done: int, total: int) -> None:
        self._task(what, done, total)

    @staticmethod
    def of(progress: Progress | None) -> Listener:
        """An API user's one function gets every kind of message."""
        if isinstance(progress, Listener):
            return progress
        if progress is None:
            return Listener.of(lambda what, done, total: None)
        return Listener(progress, progress, progress)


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


class BundledResult(SimpleNamespace):
    """From `add` with no id."""

    def __init__(self, bundled: list[BundledPatch]) -> None:
        self.bundled = bundled


class DiffResult(SimpleNamespace):
    def __init__(self, diff: bytes) -> None:
        self.diff = diff


class EnvResult(SimpleNamespace):
    def __init__(self, env: dict[str, str]) -> None:
        self.env = env


class ScanResult(SimpleNamespace):
    def __init__(self, differences: list[Difference], diff: bytes) -> None:
        self.differences = differences
        self.diff = diff


class SurveyResult(SimpleNamespace):
    """From `survey`, `refresh` and `retire`."""

    def __init__(self, findings: list[Finding], actions: Iterable[Handled] = ()) -> None:
        self.findings = findings
        self.actions = list(actions)


class VexResult(SimpleNamespace):
    def __init__(self, vex: dict[str, object], advisories: list[str], releases: list[str]) -> None:
        self.vex = vex
        self.advisories = advisories
        self.releases = releases


VerbResult = BundledResult | DiffResult | EnvResult | ScanResult | SurveyResult | VexResult


class Report(SimpleNamespace):
    """The outcome of an operation. A patch in the wrong state is reported here, not raised."""

    def __init__(
        self,
        patches: Iterable[PatchStatus] = (),
        *,
        changed: bool = False,
        targets: Iterable[str] = (),
        notes: Iterable[Note] = (),
        files: Iterable[str] = (),
    ) -> None:
        self.patches = list(patches)
        self.changed = changed
        self.targets = list(targets)
        self.notes: list[str] = []
        self.alerts: set[str] = set()
        """Those of the notes that are shown even when only problems are."""
        self.files = list(files)
        """The files that were written or removed, or on a dry run would be."""
        self.already_imported: list[str] = []
        """The calling process's modules that keep their old code until it restarts."""
        self.failures: list[str] = []
        """Messages for failures that are not a patch's state, as from `scan` or `survey`."""
        self.result: VerbResult | None = None
        """What only this verb has to say. API users read it through the properties below."""
        self.add_notes(*notes)

    def add_notes(self, *notes: Note) -> None:
        for note in notes:
            self.notes.append(str(note))
            if isinstance(note, Alert):
                self.alerts.add(note.text)

    def take_notes(self, other: Report) -> None:
        """Adds another report's notes. Its alerts stay alerts."""
        self.notes += other.notes
        self.alerts |= other.alerts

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

    # Each of these is empty unless the verb's result has it.

    @property
    def bundled(self) -> list[BundledPatch]:
        return getattr(self.result, "bundled", [])

    @property
    def findings(self) -> list[Finding]:
        return getattr(self.result, "findings", [])

    @property
    def actions(self) -> list[Handled]:
        """From `refresh --all`: what it did with each patch."""
        return getattr(self.result, "actions", [])

    @property
    def differences(self) -> list[Difference]:
        return getattr(self.result, "differences", [])

    @property
    def env(self) -> dict[str, str]:
        return getattr(self.result, "env", {})

    @property
    def diff(self) -> bytes:
        return getattr(self.result, "diff", b"")

    @property
    def vex(self) -> dict[str, object]:
        """An OpenVEX document."""
        return getattr(self.result, "vex", {})

    @property
    def advisories(self) -> list[str]:
        """The ids of fixed advisories, except those that an installed package leaves unfixed."""
        return getattr(self.result, "advisories", [])

    @property
    def releases(self) -> list[str]:
        """For each patched wheel, `name==version` of the release that it was made from."""
        return getattr(self.result, "releases", [])
