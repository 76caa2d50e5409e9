"""Carries one patch over to one release."""

from __future__ import annotations

import shlex

from packaging.version import Version

from patchctl.authoring.rebase.merge import Merger
from patchctl.authoring.rebase.regression import proves_nothing
from patchctl.authoring.rebase.steps import rebase
from patchctl.authoring.rebase.variants import Merged, write_variant
from patchctl.authoring.surveys.carrying import overwrites_blindly
from patchctl.authoring.surveys.releases import Releases
from patchctl.authoring.surveys.verdicts import Surveyor
from patchctl.engine.planning.request import Request
from patchctl.engine.session import run
from patchctl.engine.verify import assess
from patchctl.errors import Conflict, StateError
from patchctl.findings import Finding
from patchctl.model import PatchStatus, Report, SurveyResult
from patchctl.registry.authoring import RegistryEdit, editing
from patchctl.registry.load import Registry
from patchctl.registry.manifest_text import ManifestText
from patchctl.registry.patch import Patch


def refresh_one(releases: Releases, id: str, to: str | None, command: str, report: Report) -> None:
    """Refreshes one patch for release `to`, and adds the results to `report`.

    `command` is the command line that the user runs to finish a merge.
    """
    registry = registry_of(releases)
    (patch,) = registry.select([id])
    to = Version(to).public if to else releases.installed(patch.package)
    if not to:
        raise StateError(
            f"no release of {patch.package} is installed in {releases.target.name}",
            "Name the right --python, or name the release with --to.",
        )
    carry(Surveyor(releases, registry), patch, to, command, report)


def carry(
    surveyor: Surveyor, patch: Patch, to: str, command: str, report: Report
) -> tuple[str, bool]:
    """Returns the id of the patch that covers the release now, and whether that took a merge."""
    releases, old = surveyor.releases, patch
    finding = _finding_to_act_on(surveyor, patch, to)
    merger = Merger(releases.options, patch.id, patch.package, to, command)
    merged = _merged(surveyor, patch, finding, merger)
    merger.folder.require_all_taken()
    with editing(releases.options.registries) as edit:
        id = write_variant(patch, surveyor.variant(patch, to), to, merged, edit)
        if id != patch.id:
            _keep_order(surveyor.registry, patch.id, id, edit)
        if merged:
            surveyor = Surveyor(releases, registry_of(releases))
            patch = surveyor.registry.patches[id]
            (finding,) = surveyor.findings([(patch, to)])
            if finding.verdict != "needed":
                raise _refusal(old, finding, _hint_to_mend(surveyor, patch, to, merger))
    merger.notes += merger.folder.clear()

    report.result = SurveyResult([finding])
    report.files += edit.files
    report.changed = bool(report.files)
    report.add_notes(*merger.notes, *proves_nothing(patch, to, surveyor.results[patch.id, to]))
    report.notes += edit.notes() or [f"{id} covers {to} already"]
    return id, bool(merged)


def _keep_order(registry: Registry, id: str, sibling: str, edit: RegistryEdit) -> None:
    """Puts the patches that come after a bare diff after its new sibling too."""
    for other in registry.patches.values():
        after = [each for each in other.after if each not in other.requires]
        if id in after:
            manifest = ManifestText(other, edit)
            manifest.set_versions(manifest.document, [*after, sibling], "after")
            manifest.save()


def _finding_to_act_on(surveyor: Surveyor, patch: Patch, to: str) -> Finding:
    """Tries the patch on the release, and raises `StateError` if it is not one to carry it to."""
    (finding,) = surveyor.findings([(patch, to)])
    if finding.verdict not in ("needed", "conflict", "partial"):
        raise _refusal(patch, finding)
    if to in patch.coverage.versions and patch.coverage.is_fixed(to):
        # `versions` holds the release already, so widening it would leave `fixed-in` to win.
        retire = f"patchctl retire {shlex.quote(patch.id)}"
        raise _refusal(patch, finding, f"Correct `fixed-in` in {patch.file}, or run: {retire}")
    is_installed = to == surveyor.releases.installed(patch.package)
    if finding.verdict == "needed" and is_installed and patch.coverage.needs(to):
        # The patch fits a clean copy of the release, but may conflict with another patch or an edit
        # in the installed copy.
        for row in _states(surveyor.releases):
            if row.id == patch.id and row.state == "conflict":
                finding.verdict, finding.detail = "conflict", row.detail
    return finding


def _merged(surveyor: Surveyor, patch: Patch, finding: Finding, merger: Merger) -> Merged:
    """Merges the steps that need it, and raises `StateError` if that leaves no usable patch."""
    fits = finding.verdict == "needed"
    if fits and not (merger.folder.untaken() or _is_stacked(surveyor, patch, finding.version)):
        return {}
    try:
        merged = rebase(surveyor, patch, finding.version, merger)
    except Conflict as conflict:
        finding.detail = str(conflict)
        raise _refusal(patch, finding) from None
    if merged and not any(each.edits for each in merged.values()):
        raise _nothing_left(patch, finding, merger)
    if not (fits or merged):
        raise _refusal(patch, finding, _hint_to_mend(surveyor, patch, finding.version, merger))
    return merged


def _is_stacked(surveyor: Surveyor, patch: Patch, to: str) -> bool:
    """Whether the patch has to fit on top of others. Patches with a `when` may never meet."""
    below = surveyor.below(patch, to)
    return bool(below) and not any("when" in each.coverage.table for each in (*below, patch))


def _states(releases: Releases) -> list[PatchStatus]:
    request = Request("check", releases.options.registry(), orphans="keep")
    return run(releases.options, request, assess, [releases.target]).patches


def registry_of(releases: Releases) -> Registry:
    return releases.options.registry().prefer(releases.target.find)


def _hint_to_mend(surveyor: Surveyor, patch: Patch, to: str, merger: Merger) -> str:
    """If the result cannot work, or is the user's own, offers its files for editing."""
    is_unsound = surveyor.results[patch.id, to].patched.result == "unsound"
    if is_unsound or merger.has_users_work:
        return merger.offer_results()
    return ""


def _nothing_left(patch: Patch, finding: Finding, merger: Merger) -> StateError:
    if merger.has_users_work:
        finding.detail = f"as resolved in {merger.folder.path}, nothing is left of its diff"
        hint = f"To make the change, edit those files again, then run: {merger.folder.command}"
        return _refusal(patch, finding, hint)
    finding.detail = "merging changes nothing, so the release seems to have the change"
    if patch.is_bare:
        hint = f"If no environment needs it any more, delete {', '.join(patch.paths)}."
    else:
        hint = f'If it has, add "=={finding.version}" to `unaffected` in {patch.file}.'
    return _refusal(patch, finding, hint)


def _refusal(patch: Patch, finding: Finding, hint: str = "") -> StateError:
    return StateError(
        f"{patch.id} is not carried over to {finding.package} {finding.version}: "
        f"{finding.verdict}\n{finding.detail}",
        f"The registry is as it was. {hint or _way_out(patch, finding)}",
    )


def _way_out(patch: Patch, finding: Finding) -> str:
    if finding.verdict == "upstream":
        return f"Try: patchctl retire {shlex.quote(patch.id)}"
    if finding.verdict == "not-needed":
        return "There is nothing to do."
    if finding.verdict == "changed":
        return (
            f"If the watch is still needed, put the new digest into {patch.file}.\n"
            f"If it is not: patchctl retire {shlex.quote(patch.id)} --remove"
        )
    if patch.is_bare:
        return (
            f"Make the change again, with `patchctl edit {patch.package}` and "
            f"`patchctl new ID --package {patch.package}`."
        )
    if finding.verdict == "unverified" and any(map(overwrites_blindly, patch.steps)):
        return f"Give each `copy` its `replaces`, or add the release by hand, in {patch.file}."
    if finding.verdict == "unverified":
        return "Install that release with its dependencies, and run this again."
    return (
        f"Mend the step or check in {patch.file}, or add one with "
        f'`versions = "=={finding.version}"`. Then run this again.'
    )
