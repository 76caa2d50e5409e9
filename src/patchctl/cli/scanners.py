"""Renders the output formats of `vex`, with warnings about the limits of each scanner."""

from __future__ import annotations

import json

from patchctl.model import IN_PLACE, Report


def render(report: Report, format: str) -> tuple[str, list[str]]:
    if format == "requirements":
        return "".join(f"{release}\n" for release in report.releases), []
    warnings = []
    if not any(patch.fixes for patch in report.patches):
        warnings.append("no patch has `fixes`; for a patched wheel's, give the --registry")
    if format == "pip-audit":
        warnings += [
            f"pip-audit skips the patched wheel of {release}; "
            "also audit the output of `patchctl vex --format requirements`"
            for release in report.releases
        ]
        return "".join(f"--ignore-vuln {id}\n" for id in report.advisories), warnings
    warnings += [
        f"{patch.id} has no GHSA id in `fixes`, and grype does not match a CVE id to its GHSA"
        for patch in report.patches
        if patch.state in IN_PLACE
        and patch.fixes
        and not any(id.startswith("GHSA-") for id in patch.fixes)
    ]
    return json.dumps(report.vex, indent=2) + "\n", warnings
