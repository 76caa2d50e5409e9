from __future__ import annotations

from patchctl.authoring.rebase.installed import InstalledReleases
from patchctl.authoring.surveys.retiring import record_fix
from patchctl.authoring.surveys.verdicts import Surveyor
from patchctl.engine.execute import execute
from patchctl.engine.options import Keywords, Options, Unpack
from patchctl.engine.planning.request import Request
from patchctl.engine.planning.selection import applied_ids
from patchctl.engine.session import run
from patchctl.errors import StateError, machine_errors
from patchctl.model import Alert, Report
from patchctl.registry.authoring import RegistryEdit, editing
from patchctl.registry.manifest_text import ManifestText
from patchctl.registry.patch import Patch

_LAST_PATCH = """\
warning: that was the last patch, and `apply` and `check` fail where they find no registry
Take them out of your scripts. If the project has a guard, run `patchctl init --remove`."""


def retire(
    id: str, *, remove: bool = False, pre: bool = False, **keywords: Unpack[Keywords]
) -> Report:
    """Records which releases have the fix. `remove` reverts and deletes the patch."""
    with machine_errors():
        options = Options(**keywords)
        registry, target = options.registry(), options.target()
        registry.prefer(target.find)
        (patch,) = registry.select([id])
        surveyor = Surveyor(InstalledReleases(options, target, pre=pre), registry)
        with editing(options.registries) as edit:
            if remove:
                report = _remove(surveyor, patch, edit)
            else:
                report = record_fix(surveyor, patch, edit)
        report.files, report.changed = edit.files, bool(edit.files)
        return report


def _require_unneeded(surveyor: Surveyor, patch: Patch) -> None:
    target = surveyor.releases.target
    found = target.find(patch.package)
    if found is None:
        if patch.coverage.fixed_in:
            return
        raise StateError(
            f"{patch.package} is not installed in {target.name}, so {patch.id} may still be needed",
            "Name the right --python. If you no longer use the package, delete the entry by hand.",
        )
    verdict = "unverified"
    if version := surveyor.releases.installed(patch.package):
        verdict = surveyor.findings([(patch, version)])[0].verdict
    if verdict not in ("not-needed", "upstream", "changed"):
        why = "is needed" if verdict == "needed" else "may be needed"
        raise StateError(
            f"{patch.id} {why} on the installed {patch.package} {found.version}, so it stays",
            "Upgrade to a release that has the fix first. `patchctl survey` shows which do.",
        )


def _remove(surveyor: Surveyor, patch: Patch, edit: RegistryEdit) -> Report:
    target = surveyor.releases.target
    _require_unneeded(surveyor, patch)
    for other in surveyor.registry.patches.values():
        if patch.id in other.after:
            manifest = ManifestText(other, edit)
            manifest.drop_dependency(patch.id)
            manifest.save()
    for path in patch.paths:
        edit.remove(path)
    was_last = not edit.read().patches

    report = Report(targets=[target.label])
    if patch.id in applied_ids(target):
        report = run(surveyor.options, Request("revert", ids={patch.id}), execute, [target])
    if report.ok:
        report.notes += [f"removed {path}" for path in patch.paths]
        if was_last:
            report.add_notes(Alert(_LAST_PATCH))
    else:
        edit.undo()
    return report
