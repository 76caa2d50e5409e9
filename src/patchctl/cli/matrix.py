"""A survey's findings, laid out as patch by release."""

from __future__ import annotations

from itertools import groupby

from patchctl.model import Finding, Report


def tables(report: Report) -> list[list[list[str]]]:
    """One table for each package, header first. Releases run down, since there are more of them."""
    found = []
    for package in dict.fromkeys(finding.package for finding in report.findings):
        verdicts = {(f.version, f.id): f.verdict for f in report.findings if f.package == package}
        ids = list(dict.fromkeys(id for _, id in verdicts))
        versions = dict.fromkeys(version for version, _ in verdicts)
        rows = [
            [version, *(verdicts.get((version, id), "-") for id in ids)] for version in versions
        ]
        found.append([[package, *ids], *rows])
    return found


def runs(report: Report, everything: bool = False) -> list[tuple[str, Finding]]:
    """The findings worth a word, each with a title. Releases in a row that agree share one."""
    found = []
    by_patch = sorted(report.findings, key=lambda finding: finding.id)
    for _, group in groupby(by_patch, key=lambda f: (f.id, f.verdict, f.detail, f.diff)):
        first, *rest = group
        if first.detail and (everything or first.verdict != "not-needed"):
            releases = first.version + (f" to {rest[-1].version}" if rest else "")
            found.append((f"{first.id} on {releases}: {first.verdict}", first))
    return found


def explanations(report: Report, everything: bool) -> list[str]:
    lines = []
    for title, finding in runs(report, everything):
        body = finding.detail.split("\n") + [f"| {line}" for line in finding.diff.splitlines()]
        lines += ["", title, *(f"  {line}" for line in body)]
    return lines + [""] * bool(lines and report.notes)
