from __future__ import annotations

import shlex

from patchctl.engine.execute import execute
from patchctl.engine.options import Keywords, Options, Unpack
from patchctl.engine.session import run
from patchctl.errors import StateError, machine_errors
from patchctl.findings import Finding
from patchctl.model import Report
from patchctl.planning.request import Request
from patchctl.planning.selection import applied_ids
from patchctl.rebase.installed import InstalledReleases
from patchctl.registry.authoring import RegistryEdit, editing
from patchctl.registry.manifest_text import ManifestText, specifiers_of
from patchctl.registry.patch import Patch, active
from patchctl.surveys.releases import is_newer
from patchctl.surveys.verdicts import Surveyor
from patchctl.versions import LAST_VERSION, Ranges

# How many releases are tried before the results are looked at.
AT_ONCE = 4


def retire(
    id: str, *, remove: bool = False, pre: bool = False, **keywords: Unpack[Keywords]
) -> Report:
    """Sets `fixed-in` to the first fixed release. `remove` reverts and deletes the patch."""
    with machine_errors():
        options = Options(**keywords)
        registry, target = options.registry(), options.target()
        registry.prefer(target.find)
        (patch,) = registry.select([id])
        surveyor = Surveyor(InstalledReleases(options, target, pre=pre), registry)
        with editing(options.registry_folders) as edit:
            report = (_remove if remove else _set_fixed_in)(surveyor, patch, edit)
        report.files, report.changed = edit.files, bool(edit.files)
        return report


def _set_fixed_in(surveyor: Surveyor, patch: Patch, edit: RegistryEdit) -> Report:
    report = Report(targets=[surveyor.releases.target.label])
    removal = f"Once no environment needs it: patchctl retire {shlex.quote(patch.id)} --remove"
    if patch.coverage.fixed_in:
        report.notes = [f"{patch.id} is fixed in {patch.coverage.fixed_in} already", removal]
        return report
    if not patch.steps:
        raise StateError(
            f"{patch.id} is a watch, and a change upstream does not say that the fault is gone",
            "See what changed with `patchctl survey`, then set `fixed-in` in its manifest.",
        )
    report.findings = _search(surveyor, patch)
    fixed = _first_fixed(report.findings)
    if fixed is None:
        report.failures = [
            f"{patch.id} is not known to be upstream in any release; nothing was changed\n"
            "Add -v to see why. If you know the fixed release, set `fixed-in` in a manifest.\n"
            f"If no environment needs the patch, delete {', '.join(patch.paths)}."
        ]
        return report

    manifest = ManifestText(patch, edit)
    listed = [LAST_VERSION, *surveyor.releases.listed(patch.package)]
    later = [version for version in listed if not is_newer(fixed, version)]
    earlier = [version for version in listed if is_newer(fixed, version)]
    bounded = []
    for specifier in specifiers_of(manifest.document):
        if not any(version in Ranges([specifier]) for version in later):
            bounded.append(specifier)
        elif any(version in Ranges([specifier]) for version in earlier):
            kept = [
                each for each in specifier.split(",") if not each.strip().startswith(("<", "*"))
            ]
            bounded.append(",".join([*kept, f"<{fixed}"]))
    manifest.set_versions(manifest.document, bounded)
    for finding in report.findings:
        if finding.verdict == "needed":
            variant = surveyor.variant(patch, finding.version)
            manifest.widen(
                finding.version, [*active(patch.steps, variant), *active(patch.checks, variant)]
            )
    manifest.set("fixed-in", fixed)
    manifest.save()
    report.notes = [f'wrote fixed-in = "{fixed}" to {manifest.file}', removal]
    return report


def _search(surveyor: Surveyor, patch: Patch) -> list[Finding]:
    """Tries releases in order, from one that needs the patch to one that has the fix."""
    releases = surveyor.releases
    listed, needing = releases.listed(patch.package), releases.needing(patch)
    if not needing:
        raise StateError(
            f"the index has no release of {patch.package} in {patch.coverage.versions}",
            f"Set `fixed-in` by hand or, if no environment needs it, delete {patch.paths[0]}.",
        )

    def on(versions: list[str]) -> list[Finding]:
        return surveyor.findings([(patch, version) for version in versions])

    latest = needing[-1] if not patch.coverage.needs(LAST_VERSION) else None
    starts = [each for each in (latest, releases.installed(patch.package)) if each in needing]
    start = next(
        (each for each in starts if each and on([each])[0].verdict == "needed"), needing[0]
    )
    pending = [start, *(version for version in listed if is_newer(version, start))]
    findings: list[Finding] = []
    while pending:
        findings += on(pending[:AT_ONCE])
        del pending[:AT_ONCE]
        # Try the newest release too, in case upstream reverted the fix.
        if (
            pending
            and _first_fixed(findings)
            and (newest := on(pending[-1:]))[0].verdict != "needed"
        ):
            return findings + newest
    return findings


def _first_fixed(findings: list[Finding]) -> str | None:
    """Returns the first `upstream` release after the last one that needs the patch, or None."""
    needed = [index for index, finding in enumerate(findings) if finding.verdict == "needed"]
    rest = findings[needed[-1] :] if needed else []
    return next((finding.version for finding in rest if finding.verdict == "upstream"), None)


def _remove(surveyor: Surveyor, patch: Patch, edit: RegistryEdit) -> Report:
    target = surveyor.releases.target
    found = target.find(patch.package)
    if found is None and not patch.coverage.fixed_in:
        raise StateError(
            f"{patch.package} is not installed in {target.name}, so {patch.id} may still be needed",
            "Name the right --python. If you no longer use the package, delete the entry by hand.",
        )
    if found:
        version = surveyor.releases.installed(patch.package)
        finding = surveyor.findings([(patch, version)])[0] if version else None
        if not finding or finding.verdict not in ("not-needed", "upstream", "changed"):
            why = "is needed" if finding and finding.verdict == "needed" else "may be needed"
            raise StateError(
                f"{patch.id} {why} on the installed {patch.package} {found.version}, so it stays",
                "Upgrade to a release that has the fix first. `patchctl survey` shows which do.",
            )
    for other in surveyor.registry.patches.values():
        if patch.id in other.after:
            manifest = ManifestText(other, edit)
            for key in {"after", "requires"}.intersection(manifest.document):
                ids = manifest.document[key]
                if kept := [
                    id for id in ([ids] if isinstance(ids, str) else ids) if id != patch.id
                ]:
                    manifest.document[key] = kept
                else:
                    del manifest.document[key]
            manifest.save()
    for path in patch.paths:
        edit.remove(path)
    edit.read()

    report = Report(targets=[target.label])
    if patch.id in applied_ids(target):
        report = run(surveyor.options, Request("revert", ids={patch.id}), execute, [target])
    if report.ok:
        report.notes += [f"removed {path}" for path in patch.paths]
    else:
        edit.undo()
    return report
