"""Lays out a survey's findings as tables, with a column per patch and a row per run of releases."""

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
        rows.append([_span(list(group)), *cells])
    return rows


def _span(versions: list[str]) -> str:
    if len(versions) == 1:
        return versions[0]
    return f"{versions[0]} to {versions[-1]} ({len(versions)} releases)"


def runs(report: Report, everything: bool = False) -> list[tuple[str, Finding]]:
    """Returns a (title, finding) pair for each finding that has details.

    Consecutive releases with the same result share one pair.
    """
    found = []
    by_patch = sorted(report.findings, key=lambda finding: finding.id)
    for _, group in groupby(by_patch, key=lambda f: (f.id, f.verdict, f.detail, f.diff)):
        first, *rest = group
        if first.detail and (everything or first.verdict != "not-needed"):
            releases = _span([each.version for each in (first, *rest)])
            found.append((f"{first.id} on {releases}: {first.verdict}", first))
    return found


def explanations(report: Report) -> list[str]:
    lines = []
    for title, finding in runs(report, everything=True):
        body = finding.detail.split("\n") + [f"| {line}" for line in finding.diff.splitlines()]
        lines += ["", title, *(f"  {line}" for line in body)]
    if lines and report.notes:
        lines.append("")
    return lines


def actions(report: Report) -> list[list[str]]:
    """One row for each patch that `refresh --all` handled."""
    return [
        [each.action, each.id, f"{each.package} {each.version or ''}".strip(), each.detail]
        for each in report.actions
    ]


def conclusion(report: Report) -> list[str]:
    """One line for each run of releases that have the same verdict."""
    lines = []
    for (package, verdict), group in groupby(report.findings, lambda f: (f.package, f.verdict)):
        lines.append(f"{package} {_span([finding.version for finding in group])}: {verdict}")
    return lines
