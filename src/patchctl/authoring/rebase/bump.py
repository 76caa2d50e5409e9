"""Brings a whole registry up to the installed releases, and lists what is left for a person."""

from __future__ import annotations

import os
import shlex
from contextlib import suppress

from packaging.version import Version

from patchctl.authoring.rebase.refreshing import carry, registry_of
from patchctl.authoring.rebase.regression import proves_nothing
from patchctl.authoring.surveys.rehearsal import dry_run, obstacles
from patchctl.authoring.surveys.releases import Releases
from patchctl.authoring.surveys.retiring import false_claim, retire_installed
from patchctl.authoring.surveys.verdicts import UNCONFIRMED, Surveyor
from patchctl.errors import PatchctlError
from patchctl.findings import Finding, Handled, Handling
from patchctl.model import PatchStatus, Report, SurveyResult
from patchctl.registry.bare import bare_release
from patchctl.registry.patch import Patch


class Bump:
    """One run of `refresh --all`. A patch that fails does not stop the others."""

    def __init__(self, releases: Releases, command: str) -> None:
        """`command` is what the user runs to take the work up again."""
        self._releases = releases
        self._command = command
        self._report = Report(targets=[releases.target.label])
        self._findings: dict[tuple[str, str], Finding] = {}
        self._handled: dict[str, Handled] = {}
        self._left: list[Patch] = []
        self._removable: list[str] = []
        self._read_registry()

    def _read_registry(self) -> None:
        """What was done to one patch changes the states and the trials of those above it."""
        self._surveyor = Surveyor(self._releases, registry_of(self._releases))
        rows, _ = dry_run(self._releases)
        self._rows = {(row.id, row.package): row for row in rows}

    def finish(self) -> Report:
        report = self._report
        ids = list(self._surveyor.registry.patches)
        for id in _nearest_siblings_first(ids, self._releases):
            written = len(report.files)
            self._handle(self._surveyor.registry.patches[id])
            if report.files[written:]:
                self._read_registry()
        for row in obstacles(self._surveyor):
            self._leave_obstacle(row)

        # Older siblings go first, since a newer one is what excuses them.
        for id in reversed(self._removable):
            removal = f"patchctl retire {shlex.quote(id)} --remove"
            report.notes.append(f"Once no environment needs {id}: {removal}")
        findings = sorted(self._findings.values(), key=lambda f: (f.package, Version(f.version)))
        actions = sorted(self._handled.values(), key=lambda each: (each.package, each.id))
        report.result = SurveyResult(findings, actions)
        report.files = list(dict.fromkeys(report.files))
        report.changed = bool(report.files)
        return report

    def _handle(self, patch: Patch) -> None:
        row = self._rows[patch.id, patch.package]
        version = self._releases.installed(patch.package)
        self._note(row, "unchanged", "it covers this release")
        if row.state == "not-needed":
            self._note(row, "unchanged", row.detail)
        if not version:
            # If that is a problem, it is among the obstacles.
            return
        if patch.coverage.claim(row.version or version):
            self._confirm(patch, row, version)
        elif excuse := self._surveyor.excuse(patch, version):
            self._note(row, "unchanged", excuse)
            if patch.is_bare:
                self._removable.append(patch.id)
        elif row.state == "uncovered" and (sibling := self._left_sibling(patch)):
            # Carrying this one would put an older form of the change in its sibling's place.
            self._leave(patch, row, f"waits for {sibling}")
        elif row.state != "drifted":
            try:
                self._carry_or_retire(patch, row, version)
            except PatchctlError as error:
                self._leave_failed(patch, row, version, error)

    def _confirm(self, patch: Patch, row: PatchStatus, version: str) -> None:
        """Tries a release that the manifest calls fixed, which may be newer than that claim."""
        self._note(row, "unchanged", patch.coverage.claim(row.version or version))
        with suppress(PatchctlError):
            finding = self._try(patch, version)
            if finding.verdict == "not-needed" and UNCONFIRMED in finding.detail:
                self._note(row, "unchanged", finding.detail)
            elif finding.verdict in ("not-needed", "upstream"):
                self._removable.append(patch.id)
            elif patch.coverage.claim(version):
                self._leave(patch, row, finding.verdict, false_claim(patch, [version]))

    def _carry_or_retire(self, patch: Patch, row: PatchStatus, version: str) -> None:
        try:
            finding = self._try(patch, version)
        except PatchctlError:
            if row.problem:
                raise
            # The patch fits, so nothing hangs on the releases that could not be had.
            return
        trial = self._surveyor.results.get((patch.id, version))
        cannot_work = trial is not None and trial.patched.result == "unsound"
        if finding.verdict == "upstream":
            self._retire(patch, row)
        elif finding.verdict == "needed" and not patch.coverage.needs(version):
            # That includes a patch whose `when` holds only in other environments.
            self._carry(patch, row, version)
        elif row.problem or (cannot_work and row.state != "not-needed"):
            self._mend(patch, row, version)
        elif trial:
            self._report.add_notes(*proves_nothing(patch, version, trial))

    def _mend(self, patch: Patch, row: PatchStatus, version: str) -> None:
        """A merge has to start from the files as the patches below leave them."""
        lower = next((each.id for each in self._left if _builds_on(patch, each)), "")
        if lower and patch.steps:
            self._leave(patch, row, f"waits for {lower}")
        else:
            self._carry(patch, row, version)

    def _carry(self, patch: Patch, row: PatchStatus, version: str) -> None:
        done = Report()
        id, was_merged = carry(self._surveyor, patch, version, self._command, done)
        self._take(done)
        detail = "merged" if was_merged else "it fits as it is"
        if id != patch.id:
            detail += f", and is copied to {id}"
        if done.files:
            self._note(row, "carried", detail)

    def _retire(self, patch: Patch, row: PatchStatus) -> None:
        done, claim = retire_installed(self._surveyor, patch)
        self._take(done)
        if claim:
            self._note(row, "retired", claim)
            self._removable.append(patch.id)

    def _try(self, patch: Patch, version: str) -> Finding:
        (finding,) = self._surveyor.findings([(patch, version)])
        self._findings[patch.id, version] = finding
        return finding

    def _take(self, done: Report) -> None:
        """Keeps the files, findings and alerts. The patch's row stands for the routine notes."""
        self._report.files += done.files
        self._report.notes += (note for note in done.notes if note in done.alerts)
        self._report.alerts |= done.alerts
        self._findings |= {(each.id, each.version): each for each in done.findings}

    def _note(self, row: PatchStatus, action: Handling, detail: str) -> None:
        self._handled[row.id] = Handled(row.id, row.package, row.version, action, detail)

    def _leave(self, patch: Patch, row: PatchStatus, detail: str, failure: str = "") -> None:
        self._note(row, "left", detail)
        self._left.append(patch)
        if failure:
            self._report.failures.append(failure)

    def _leave_failed(
        self, patch: Patch, row: PatchStatus, version: str, error: PatchctlError
    ) -> None:
        message, detail = error.message, "it could not be tried"
        if finding := self._findings.get((patch.id, version)):
            detail = finding.verdict if finding.verdict != "needed" else row.state
        if not message.startswith(f"{patch.id} "):
            message = f"{patch.id} is not carried over to {patch.package} {version}\n{message}"
        # The other patches may have changed the registry.
        hint = error.hint.replace("The registry is as it was. ", "")
        failure = self._with_command(message, hint)
        if detail in ("conflict", "partial") and row.state == "uncovered":
            # Upstream often goes on to change the lines of a fix that it took.
            survey = f"patchctl survey --patch {shlex.quote(patch.id)}"
            failure += f"\nIf `{survey}` shows the fix in an earlier release, set `fixed-in`."
        self._leave(patch, row, detail, failure)

    def _leave_obstacle(self, row: PatchStatus) -> None:
        handled = self._handled.get(row.id)
        if handled and handled.action == "left":
            return
        self._note(row, "left", row.state)
        message = f"{row.id} would stop `apply`: {row.state}\n{row.detail}"
        hint = row.hint
        if not hint and (patch := self._surveyor.registry.patches.get(row.id)):
            hint = f"Mend {patch.file}. To try it with every other patch: patchctl apply"
        self._report.failures.append(self._with_command(message, hint))

    def _with_command(self, message: str, hint: str) -> str:
        if "patchctl " not in hint:
            hint = f"{hint}\nThen run: {self._command}"
        return f"{message}\n{hint.strip()}"

    def _left_sibling(self, patch: Patch) -> str:
        if not patch.is_bare:
            return ""
        siblings = (each for each in self._left if bare_release(each.id))
        return next((each.id for each in siblings if each.package == patch.package), "")


def _builds_on(patch: Patch, lower: Patch) -> bool:
    """Only files' names are compared, since a diff's paths may begin with repository folders."""
    own, others = (set(map(os.path.basename, each.named_files())) for each in (patch, lower))
    shares_a_file = bool(lower.steps) and patch.package == lower.package and bool(own & others)
    return lower.id in patch.after or shares_a_file


def _nearest_siblings_first(ids: list[str], releases: Releases) -> list[str]:
    """Reorders each package's bare diffs in `ids` so that the best one to refresh comes first.

    That is the diff for the newest release that is not newer than the installed one.
    """

    def closeness(id: str) -> tuple[bool, Version]:
        version = Version(bare[id].version)
        return version <= Version(releases.installed(bare[id].package) or "0"), version

    bare = {id: name for id in ids if (name := bare_release(id))}
    nearest: dict[str, list[str]] = {}
    for id in sorted(bare, key=closeness):
        nearest.setdefault(bare[id].package, []).append(id)
    return [nearest[bare[id].package].pop() if id in bare else id for id in ids]
