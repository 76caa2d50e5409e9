from __future__ import annotations

from patchctl.engine.options import Keywords, Options, Unpack
from patchctl.engine.planning.request import Request
from patchctl.engine.session import Session, run
from patchctl.errors import StateError, machine_errors
from patchctl.export.scanners import openvex
from patchctl.export.scanners.advisories import fixed_advisories, fixed_everywhere
from patchctl.export.scanners.evidence import sentence, why_unproved
from patchctl.model import IN_PLACE, Alert, Report, VexResult
from patchctl.operations.check import check
from patchctl.target.environment import Target
from patchctl.versions import has_label


def vex(
    *, author: str = "", deep: bool = False, orphans: str = "fail", **keywords: Unpack[Keywords]
) -> Report:
    """Runs `check` on one target, and adds the fixed advisories and an OpenVEX document."""
    with machine_errors():
        options = Options(**keywords)
        target = options.target()
        report = check(deep=deep, orphans=orphans, **keywords)
        versions = {patch.package: patch.version for patch in report.patches if patch.version}
        fixed = fixed_advisories(report.patches)
        purls = {}
        for _, package in fixed:
            found = target.find(package)
            if not found or found.version != versions[package]:
                raise StateError(f"{package} was replaced during the check", "Run it again.")
            purls[package] = openvex.purls_of(found)
        reasons = _reasons(options, target, report)
    for (id, _), reason in reasons.items():
        if reason:
            report.add_notes(Alert(f"warning: {sentence(id, reason)}"))
        else:
            report.add_notes(sentence(id, reason))
    releases = [
        f"{package}=={version.partition('+')[0]}"
        for package, version in sorted(versions.items())
        if has_label(version)
    ]
    document = openvex.document(fixed, purls, author, reasons)
    report.result = VexResult(document, fixed_everywhere(report.patches, fixed), releases)
    return report


def _reasons(options: Options, target: Target, report: Report) -> dict[tuple[str, str], str]:
    """Maps the (id, package) of each fix in place to why no check proves it, or to ""."""
    claims = [row for row in report.patches if row.fixes and row.state in IN_PLACE]
    if not claims:
        return {}

    def work(session: Session) -> dict[tuple[str, str], str]:
        plans = {plan.distribution.name: plan for _, plan in session.plans()}
        now = {(row.id, row.package, row.revision) for row in session.report().patches}
        reasons = {}
        for row in claims:
            if row.package not in plans or (row.id, row.package, row.revision) not in now:
                raise StateError(f"{row.id} changed during the check", "Run it again.")
            options.progress.detail(f"Running the checks of {row.id} with its change undone", 0, 0)
            in_place = {
                each.id
                for each in report.patches
                if each.package == row.package and each.state in IN_PLACE
            }
            reasons[row.id, row.package] = why_unproved(
                target, plans[row.package], row.id, in_place
            )
        return reasons

    return run(options, Request("look", options.registry_if_any(), orphans="keep"), work, [target])
