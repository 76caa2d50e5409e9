"""How each verb's report is shown to a person. A verb with no function here gets `plain`."""

from __future__ import annotations

from patchctl.cli import text
from patchctl.errors import counted
from patchctl.model import Alert

TYPE_CHECKING = False
if TYPE_CHECKING:
    from patchctl.cli.output import Output
    from patchctl.model import Report


def plain(report: Report, out: Output) -> None:
    out.targets(report)
    out.finish(report)


def check(report: Report, out: Output) -> None:
    out.states(report)
    out.finish(report)


def status(report: Report, out: Output) -> None:
    check(report, out)
    for patch in report.patches:
        if "\n" in patch.detail:
            out.lines(["", f"{patch.id}:", *text.indented(patch.detail)])


def apply(report: Report, out: Output) -> None:
    new(report, out)
    if not report.ok:
        return
    count = counted(len(report.files), "file")
    if out.dry_run:
        out.lines([f"Dry run: {count} would change." if report.files else _NOTHING_TO_CHANGE])
    else:
        out.lines([f"Changed {count}." if report.changed else _NOTHING_CHANGED])


def new(report: Report, out: Output) -> None:
    out.states(report)
    out.finish(report, closing=_NOTHING_CHANGED)


def diff(report: Report, out: Output) -> None:
    out.diff(report.diff)
    out.finish(report, beside_data=True)


def env(report: Report, out: Output) -> None:
    from patchctl.cli.formats import variables

    out.data(variables(report.env, out.format, out.is_read_by_person))
    out.finish(report, beside_data=True)


def vex(report: Report, out: Output) -> None:
    from patchctl.cli.scanners import render

    data, warnings = render(report, out.format)
    out.data(data)
    report.add_notes(*(Alert(f"warning: {warning}") for warning in warnings))
    out.finish(report, beside_data=True)


def add(report: Report, out: Output) -> None:
    import textwrap

    for patch in report.bundled:
        about = (f"{patch.package} {patch.versions}", patch.detail)
        out.lines([patch.id, *(f"  {line}" for each in about for line in textwrap.wrap(each, 78))])
    plain(report, out)


def survey(report: Report, out: Output) -> None:
    from patchctl.cli import markdown, matrix

    if out.format == "markdown":
        out.data(markdown.survey(report, out.verbose))
        out.problems(report)
        return
    out.targets(report)
    for rows in matrix.tables(report):
        out.lines([""])
        out.table(rows, has_header=True)
    if out.verbose:
        out.lines(matrix.explanations(report))
    elif any(finding.verdict != "needed" for _, finding in matrix.runs(report)):
        out.lines(["", "Add -v to see why."])
    out.finish(report)


def refresh(report: Report, out: Output) -> None:
    from patchctl.cli import markdown, matrix

    if not report.actions:
        survey(report, out)
    elif out.format == "markdown":
        out.data(markdown.bump(report, out.verbose))
        out.problems(report)
    else:
        out.targets(report)
        out.table(matrix.actions(report))
        if out.verbose:
            out.lines(matrix.explanations(report))
        out.finish(report)


def retire(report: Report, out: Output) -> None:
    from patchctl.cli import matrix

    if out.verbose:
        survey(report, out)
        return
    out.targets(report)
    out.lines(matrix.conclusion(report))
    out.finish(report)


def scan(report: Report, out: Output) -> None:
    rows = [
        (each.change, f"{each.package} {each.version}", each.path) for each in report.differences
    ]
    listing = text.columns([[text.clean(cell) for cell in row] for row in rows])
    if report.diff:
        # The listing is written as comments, so that the output is still a valid diff.
        out.diff("".join(f"# {line}\n" for line in listing).encode() + report.diff)
    else:
        out.targets(report)
        out.data("".join(f"{line}\n" for line in listing))
    out.finish(report, beside_data=bool(report.diff))


revert = apply
record = wheel = new

_NOTHING_CHANGED = "Nothing was changed."
_NOTHING_TO_CHANGE = "Dry run: nothing to change."
