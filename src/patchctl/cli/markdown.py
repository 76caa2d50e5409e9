"""Reports for a pull request or a step summary."""

from __future__ import annotations

import re
from collections.abc import Sequence

from patchctl.cli import matrix, text
from patchctl.model import PatchStatus, Report


def escaped(line: str) -> str:
    plain = re.sub(r"[\\`*_\[\]<>|&~$!#]", r"\\\g<0>", text.clean(line))
    # Break up @name and #123 with an invisible space, or GitHub would notify people.
    return re.sub(r"(?<=[@#])(?=\w)", "&#8203;", plain)


def item(message: str) -> str:
    """Returns a list item. A backslash ends each line but the last, to keep the line breaks."""
    lines = [escaped(line) for line in message.split("\n") if line.strip()]
    return "- " + "\\\n  ".join(lines) + "\n"


def table(rows: Sequence[Sequence[str]]) -> str:
    lines = [" | ".join(map(escaped, row)) for row in rows]
    lines.insert(1, " | ".join(["---"] * len(rows[0])))
    return "".join(f"| {line} |\n" for line in lines)


def fenced(body: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    lines = "".join(f"{text.clean(line)}\n" for line in body.splitlines())
    return f"{fence}{language}\n{lines}{fence}\n"


def cause_first(patch: PatchStatus) -> str:
    """The patch's detail, with the cause in its first line, since that may be all that is shown."""
    if not patch.cause:
        return patch.detail
    first, newline, rest = patch.detail.partition("\n")
    return f"{first}: {patch.cause}{newline}{rest}"


def states(report: Report) -> str:
    parts = []
    failing = {patch.label for patch in report.patches if patch.problem}
    for label in sorted(report.targets, key=lambda label: label not in failing):
        rows = [
            [patch.state, patch.id, text.release(patch), cause_first(patch).split("\n")[0]]
            for patch in sorted(report.patches, key=lambda patch: not patch.problem)
            if patch.label == label
        ]
        parts += [f"{escaped(label)}\n", table([["state", "patch", "package", "detail"], *rows])]
    return "\n".join(parts)


def survey(report: Report, details: bool) -> str:
    parts = [table(rows) for rows in matrix.tables(report)]
    if details:
        parts += _details(report)
    return "\n".join([*parts, *map(item, report.notes)])


def _details(report: Report) -> list[str]:
    parts = []
    for title, finding in matrix.runs(report):
        parts += [f"**{escaped(title)}**\n", fenced(finding.detail, "text")]
        if finding.diff:
            parts.append(fenced(finding.diff, "diff"))
    return parts


def actions(report: Report) -> str:
    return table([["action", "patch", "package", "detail"], *matrix.actions(report)])


def bump(report: Report, details: bool) -> str:
    """What `refresh --all` did, and what it left."""
    parts = [actions(report)]
    if report.notes:
        parts.append("".join(map(item, report.notes)))
    if report.failures:
        parts += ["**Left for you**\n", *(fenced(each, "text") for each in report.failures)]
    if details:
        parts += _details(report)
    return "\n".join(parts)
