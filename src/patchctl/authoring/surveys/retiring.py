"""Writes into a manifest which releases have the fix, as far as trials show it."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator

from patchctl.authoring.surveys.claims import Claims, claims
from patchctl.authoring.surveys.releases import in_order, is_newer
from patchctl.authoring.surveys.verdicts import Surveyor
from patchctl.errors import MachineError, StateError, first_few
from patchctl.findings import Finding
from patchctl.model import Alert, Report, SurveyResult
from patchctl.registry.authoring import RegistryEdit, editing
from patchctl.registry.coverage import Coverage
from patchctl.registry.manifest_text import ManifestText
from patchctl.registry.patch import Patch, active
from patchctl.versions import LAST_VERSION, Ranges


def record_fix(surveyor: Surveyor, patch: Patch, edit: RegistryEdit) -> Report:
    releases, coverage = surveyor.releases, patch.coverage
    report = Report(targets=[releases.target.label])
    removal = f"Once no environment needs it: patchctl retire {shlex.quote(patch.id)} --remove"
    if coverage.fixed_in and not _is_refuted(surveyor, patch):
        report.notes = [f"{patch.id} is fixed in {coverage.fixed_in} already", removal]
        return report
    _require_triable(surveyor, patch)
    report.result = SurveyResult(_search(surveyor, patch))
    listed = releases.listed(patch.package)
    found = claims(report.findings, listed)
    if not found or not any(each.verdict == "needed" for each in report.findings):
        if not coverage.fixed_in:
            report.failures = [
                f"{patch.id} is not known to be upstream in any release; nothing was changed\n"
                "Add -v to see why. If you know the fixed release, set `fixed-in` in a manifest.\n"
                f"If no environment needs the patch, delete {', '.join(patch.paths)}."
            ]
            return report
        # No release is seen to have the fix, but the false `fixed-in` still has to go.
        found = Claims(coverage.fixed_in, [], "")

    manifest = ManifestText(patch, edit)
    every = releases.every(patch.package)
    manifest.set_versions(manifest.document, _ended(coverage.versions, found.first_fixed, every))
    needed = [each.version for each in report.findings if each.verdict == "needed"]
    for version in needed:
        # A bare diff for that release is left to cover it.
        if not surveyor.excuse(patch, version):
            variant = surveyor.variant(patch, version)
            manifest.widen(version, [*active(patch.steps, variant), *active(patch.checks, variant)])
    unaffected = [*_still_unaffected(coverage, found, needed, every), *found.unaffected]
    manifest.set_ranges("unaffected", unaffected)
    manifest.set("fixed-in", found.fixed_in)
    manifest.save()

    report.notes += (f'wrote unaffected = "{each}" to {manifest.file}' for each in found.unaffected)
    if found.fixed_in:
        report.notes += [f'wrote fixed-in = "{found.fixed_in}" to {manifest.file}', removal]
    else:
        newest = report.findings[-1]
        report.add_notes(
            Alert(
                f"warning: {manifest.file} has no `fixed-in`, since {newest.version} is "
                f"{newest.verdict}\nRun this again after the next release. "
                "A check that fails without the patch also finds a fix in another form."
            )
        )
    return report


def retire_installed(surveyor: Surveyor, patch: Patch) -> tuple[Report, str]:
    """Retires a patch whose fix the installed release is proved to have.

    Also returns what the manifest now says of that release, or "" if it has to go on covering it.
    """
    found = surveyor.releases.target.find(patch.package)
    assert found
    release, report = found.release, Report()
    with editing(surveyor.options.registries) as edit:
        # A local build says nothing of the index's release that has its number.
        if "+" not in release:
            try:
                report = record_fix(surveyor, patch, edit)
            except (MachineError, StateError):
                edit.undo()
        patch = edit.read().patches[patch.id]
        if not patch.coverage.claim(release) and _exempt(patch, release, edit):
            patch = edit.read().patches[patch.id]
            report.add_notes(
                Alert(
                    f"warning: {patch.id} is retired for {found.name} {release} alone\n"
                    f"To try the index's releases too: patchctl retire {shlex.quote(patch.id)}"
                )
            )
    report.files = edit.files
    return report, patch.coverage.claim(release)


def _exempt(patch: Patch, release: str, edit: RegistryEdit) -> bool:
    """Moves one release into `unaffected`, unless the patch is for no other."""
    coverage, versions = patch.coverage, []
    for specifier in coverage.versions.specifiers:
        if not _held(specifier, [release]):
            versions.append(specifier)
        elif "+" in release or not Ranges([specifier]).is_one_release:
            versions.append(f"{specifier},!={release}".removeprefix("*,"))
    if not versions:
        return False
    unaffected = coverage.unaffected.specifiers if coverage.unaffected else []
    manifest = ManifestText(patch, edit)
    manifest.set_versions(manifest.document, versions)
    manifest.set_ranges("unaffected", [*unaffected, f"=={release}"])
    manifest.save()
    return True


def false_claim(patch: Patch, refuted: list[str]) -> str:
    """The message for releases that need the patch, though its manifest says that they do not."""
    mend = ["retire", patch.id]
    if not patch.coverage.is_fixed(refuted[-1]):
        mend = ["refresh", patch.id, "--to", refuted[-1]]
    return (
        f"{patch.id} is needed on {patch.package} {first_few(refuted)}, "
        f"but {patch.file} says it is not\n"
        "If the fix is there in another form, add a check that shows it.\n"
        f"To mend the manifest: patchctl {shlex.join(mend)}"
    )


def _is_refuted(surveyor: Surveyor, patch: Patch) -> bool:
    """Whether a release that the manifest calls fixed needs the patch."""
    claimed = filter(patch.coverage.is_fixed, surveyor.releases.every(patch.package))
    findings = surveyor.findings([(patch, version) for version in claimed])
    return any(finding.verdict != "not-needed" for finding in findings)


def _require_triable(surveyor: Surveyor, patch: Patch) -> None:
    if not patch.steps:
        raise StateError(
            f"{patch.id} is a watch, and a change upstream does not say that the fault is gone",
            "See what changed with `patchctl survey`, then set `fixed-in` in its manifest.",
        )
    marker = patch.coverage.marker
    if marker and not surveyor.releases.target.interpreter.marker_holds(marker):
        raise StateError(
            f"{patch.id} is only for a target where {marker}", "Name such a target with --python."
        )
    if not surveyor.releases.needing(patch):
        raise StateError(
            f"the index has no release of {patch.package} in {patch.coverage.versions}",
            f"Set `fixed-in` by hand or, if no environment needs it, delete {patch.paths[0]}.",
        )


def _search(surveyor: Surveyor, patch: Patch) -> list[Finding]:
    """Tries a release that needs the patch, and every later one."""
    releases = surveyor.releases

    def on(versions: Iterable[str]) -> list[Finding]:
        return surveyor.tried([(patch, version) for version in in_order(versions)])

    needing = releases.needing(patch)
    starts = [releases.installed(patch.package) or ""]
    if not patch.coverage.needs(LAST_VERSION):
        starts.insert(0, needing[-1])
    needed = (each for each in starts if each in needing and on([each])[0].verdict == "needed")
    start = next(needed, needing[0])
    versions = [start, *(each for each in releases.listed(patch.package) if is_newer(each, start))]
    # `fixed-in` is written anew, so all that it has covered is tried.
    versions += filter(patch.coverage.is_fixed, releases.listed(patch.package))
    fixed = [finding.version for finding in on(versions) if finding.verdict == "upstream"]
    if not fixed:
        return on(versions)
    # A range also holds yanked releases and pre-releases, and people run those too.
    return on(
        [*versions, *(each for each in releases.every(patch.package) if is_newer(each, fixed[0]))]
    )


def _ended(ranges: Ranges, end: str, releases: list[str]) -> list[str]:
    """The specifiers, cut so that they hold no release from `end` on."""
    later = [version for version in [*releases, LAST_VERSION] if not is_newer(end, version)]
    earlier = [version for version in releases if is_newer(end, version)]
    ended = []
    for specifier in ranges.specifiers:
        if not _held(specifier, later):
            ended.append(specifier)
        elif _held(specifier, earlier):
            clauses = specifier.split(",")
            kept = [each for each in clauses if not each.strip().startswith(("<", "*"))]
            ended.append(",".join([*kept, f"<{end}"]))
    return ended


def _still_unaffected(
    coverage: Coverage, found: Claims, needed: list[str], releases: list[str]
) -> Iterator[str]:
    """Yields the manifest's `unaffected` specifiers, less those refuted or now said again."""
    if not coverage.unaffected:
        return
    restated = Ranges([*found.unaffected, f">={found.fixed_in or LAST_VERSION}"])
    for specifier in coverage.unaffected.specifiers:
        held = _held(specifier, releases)
        is_restated = bool(held) and all(version in restated for version in held)
        is_refuted = any(map(coverage.claim, _held(specifier, needed)))
        if not (is_restated or is_refuted):
            yield specifier


def _held(specifier: str, versions: list[str]) -> list[str]:
    return [version for version in versions if version in Ranges([specifier])]
