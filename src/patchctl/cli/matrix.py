"""Lays out a survey's findings as tables, with a column per patch and a row per release."""

from __future__ import annotations

from itertools import groupby

from patchctl.findings import Finding
from patchctl.model import Report


def tables(report: Report) -> list[list[list[str]]]:
    """Returns one table per package, header first. Releases are rows, as they outnumber patches."""
    by_package = groupby(report.findings, lambda finding: finding.package)
    return [_table(package, list(findings)) for package, findings in by_package]


def _table(package: str, findings: list[Finding]) -> list[list[str]]:
    verdicts = {(finding.version, finding.id): finding.verdict for finding in findings}
    ids = sorted({finding.id for finding in findings})
    versions = dict.fromkeys(finding.version for finding in findings)
    rows = [[package, *ids]]
    for cells, group in groupby(versions, lambda v: [verdicts.get((v, id), "-") for id in ids]):
        first, *rest = group
        # No patch was tried on these releases, so they share one row.
        if rest and set(cells) <= {"not-needed", "-"}:
            rows.append([f"{first} to {rest[-1]}", *cells])
        else:
            rows += [[version, *cells] for version in (first, *rest)]
    return rows


def runs(report: Report, everything: bool = False) -> list[tuple[str, Finding]]:
    """Returns a (title, finding) pair for each finding that has details.

    Consecutive releases with the same result share one pair.
    """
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
    return [*lines, ""] if lines and report.notes else lines


def conclusion(report: Report) -> list[str]:
    """One line for each run of releases that have the same verdict."""
    lines = []
    for (package, verdict), group in groupby(report.findings, lambda f: (f.package, f.verdict)):
        first, *rest = (finding.version for finding in group)
        lines.append(f"{package} {first}{f' to {rest[-1]}' if rest else ''}: {verdict}")
    return lines
