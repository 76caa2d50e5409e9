from __future__ import annotations

from patchctl.engine.options import Keywords, Options, Unpack
from patchctl.errors import StateError, machine_errors
from patchctl.model import Report
from patchctl.operations.check import check
from patchctl.scanners import openvex
from patchctl.scanners.advisories import fixed_advisories, fixed_everywhere
from patchctl.versions import has_label


def vex(
    *, author: str = "", deep: bool = False, orphans: str = "fail", **keywords: Unpack[Keywords]
) -> Report:
    """Runs `check` on one target, and adds the fixed advisories and an OpenVEX document."""
    with machine_errors():
        target = Options(**keywords).target()
        report = check(deep=deep, orphans=orphans, **keywords)
        versions = {patch.package: patch.version for patch in report.patches if patch.version}
        fixed = fixed_advisories(report.patches)
        purls = {}
        for _, package in fixed:
            found = target.find(package)
            if not found or found.version != versions[package]:
                raise StateError(f"{package} was replaced during the check", "Run it again.")
            purls[package] = openvex.purls_of(found)
    report.vex = openvex.document(fixed, purls, author)
    report.advisories = fixed_everywhere(report.patches, fixed)
    report.releases = [
        f"{package}=={version.partition('+')[0]}"
        for package, version in sorted(versions.items())
        if has_label(version)
    ]
    return report
